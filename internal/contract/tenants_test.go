package contract

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// A source is a caller that submits at a rate, from one time until another. A task is served
// if it succeeds within a second.
type source struct {
	to          executor.Executor
	tenant      string
	weight      int
	perSecond   float64
	from, until time.Duration // until is 15 s if zero
	patient     bool          // its tasks have no deadline
	call        func(context.Context) error

	sent, served, refused atomic.Int64
}

func (s *source) share() float64 { return float64(s.served.Load()) / float64(s.sent.Load()) }

// arrivals are the two ways of spacing tasks. Each returns a gap whose mean is 1.
var arrivals = map[string]func(*rand.Rand) float64{
	"steady": func(*rand.Rand) float64 { return 1 },
	"random": (*rand.Rand).ExpFloat64,
}

// drive runs sources side by side, until their tasks have ended.
func drive(gap func(*rand.Rand) float64, sources ...*source) {
	var wg sync.WaitGroup
	began := time.Now()
	for i, s := range sources {
		if s.until == 0 {
			s.until = 15 * time.Second
		}
		wg.Go(func() {
			r := rand.New(rand.NewPCG(uint64(i), 1))
			time.Sleep(s.from + time.Duration(i)*time.Microsecond)
			for ; time.Since(began) < s.until; time.Sleep(time.Duration(gap(r) * 1e9 / s.perSecond)) {
				wg.Add(1)
				s.send(wg.Done)
			}
		})
	}
	wg.Wait()
}

func (s *source) send(done func()) {
	ctx, cancel := executor.ContextWithTenant(bg, s.tenant, max(s.weight, 1)), func() {}
	if !s.patient {
		ctx, cancel = context.WithTimeout(ctx, time.Second)
	}
	s.sent.Add(1)
	sent := time.Now()
	executor.Go(ctx, s.to, s.call).OnDone(func(_ struct{}, err error) {
		defer done()
		defer cancel()
		if err == nil && time.Since(sent) <= time.Second {
			s.served.Add(1)
		} else if _, ok := executor.RetryAfter(err); ok {
			s.refused.Add(1)
		}
	})
}

// takes returns a call that lasts for d, or until its context ends.
func takes(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A sharer makes ten workers that tenants share, and returns the way in for each tenant.
type sharer func(*testing.T) func(tenant string) executor.Executor

var sharers = map[string]sharer{
	"keys": func(t *testing.T) func(string) executor.Executor {
		return executor.NewKeyed[string](newPool(t, 10, 10, executor.WithMaxWait(50*ms)).Pool, 8, 8).For
	},
	"keys behind a wrapper": func(t *testing.T) func(string) executor.Executor {
		p := newPool(t, 10, 10, executor.WithMaxWait(50*ms))
		return executor.NewKeyed[string](executor.ExecutorFunc(p.ExecuteTask), 8, 8).For
	},
	"a fair queue": func(t *testing.T) func(string) executor.Executor {
		p := fairPool(t, 10, 1024, executor.WithMaxWait(50*ms))
		return func(string) executor.Executor { return p.Pool }
	},
}

func TestAFloodIsShedAndTheQuietTenantServed(t *testing.T) {
	for name, share := range sharers {
		for _, changes := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", the flooders change: ", changes), func(t *testing.T) {
				forEach(t, arrivals, func(t *testing.T, gap func(*rand.Rand) float64) {
					to := share(t)
					sources := []*source{{to: to("quiet"), tenant: "quiet", perSecond: 10, call: takes(50 * ms)}}
					for i := range 9 {
						tenant, from := fmt.Sprint(i%3), time.Duration(i/3)*5*time.Second
						if changes {
							tenant = fmt.Sprint(i)
						}
						sources = append(sources, &source{
							to: to(tenant), tenant: tenant, weight: 1 + i%3, perSecond: 200, from: from, until: from + 5*time.Second, call: takes(50 * ms),
						})
					}
					drive(gap, sources...)
					var served int64
					for _, s := range sources {
						served += s.served.Load()
						assert.Equal(t, s.sent.Load(), s.served.Load()+s.refused.Load(), "what is accepted is served")
					}
					assert.GreaterOrEqual(t, sources[0].share(), 0.95)
					assert.GreaterOrEqual(t, served, int64(2900), "the workers stay busy")
				})
			})
		}
	}
}

func TestAnAdaptivePoolServesAsMuchWithAFairQueueAsWithout(t *testing.T) {
	forEach(t, arrivals, func(t *testing.T, gap func(*rand.Rand) float64) {
		served := func(opts ...executor.Option) float64 {
			s := &source{to: newAdaptive(t, 1, 500, opts...).Pool, perSecond: 600, call: backendOf(10, false)}
			drive(gap, s)
			return float64(s.served.Load())
		}
		plain := served()
		assert.Greater(t, plain, 2700.0)
		assert.Greater(t, served(executor.WithQueue(executor.NewFairQueue(1024))), 0.95*plain)
	})
}

func TestAFairQueueSharesTimeAndNotStarts(t *testing.T) {
	forEach(t, arrivals, func(t *testing.T, gap func(*rand.Rand) float64) {
		p := fairPool(t, 10, 256)
		light := &source{to: p.Pool, tenant: "light", perSecond: 50, patient: true, call: takes(10 * ms)}
		drive(gap, light, &source{to: p.Pool, tenant: "heavy", perSecond: 100, patient: true, call: takes(900 * ms)})
		assert.GreaterOrEqual(t, light.share(), 0.95)
	})
}

func TestAFairQueueSharesTimeByWeight(t *testing.T) {
	forEach(t, arrivals, func(t *testing.T, gap func(*rand.Rand) float64) {
		for _, maxWait := range []time.Duration{50 * ms, time.Second} {
			p := fairPool(t, 10, 1024, executor.WithMaxWait(maxWait))
			slow := &source{to: p.Pool, tenant: "slow", weight: 3, perSecond: 200, call: takes(100 * ms)}
			quick := &source{to: p.Pool, tenant: "quick", weight: 1, perSecond: 1000, call: takes(10 * ms)}
			drive(gap, slow, quick)
			assert.InEpsilon(t, 15*7.5/0.1, slow.served.Load(), 0.05)
			assert.InEpsilon(t, 15*2.5/0.01, quick.served.Load(), 0.05)
		}
	})
}

func TestAFloodUnderEverNewNamesStarvesNobody(t *testing.T) {
	forEach(t, arrivals, func(t *testing.T, gap func(*rand.Rand) float64) {
		p, n := fairPool(t, 10, 1024, executor.WithMaxWait(time.Minute)), 0
		quiet := &source{to: p.Pool, tenant: "quiet", perSecond: 10, call: takes(50 * ms)}
		go func() {
			for began := time.Now(); time.Since(began) < 14*time.Second; time.Sleep(ms) {
				n++
				(&source{to: p.Pool, tenant: fmt.Sprint(n), call: takes(50 * ms)}).send(func() {})
			}
		}()
		drive(gap, quiet)
		assert.GreaterOrEqual(t, quiet.share(), 0.95)
	})
}

func TestAFloodThroughManyKeysLeavesRoomForAnotherTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fairPool(t, 4, 64)
		keys, flooder := executor.NewKeyed[int](p.Pool, 8, 100), executor.ContextWithTenant(bg, "flood", 1)
		for i := range 2000 {
			_ = keys.For(i%50).Execute(flooder, aSecond)
		}
		quiet := executor.ContextWithTenant(bg, "quiet", 1)
		for range 10 {
			assert.LessOrEqual(t, p.settled().Queued, 33)
			assert.LessOrEqual(t, took(func() {
				assert.NoError(t, errOf(executor.Map(quiet, p.Pool, 2, indexes(2), sleeps(ms))))
			}), 2*time.Second)
		}
	})
}

func TestASubmitterThatIsBlockedForItsTenantsWaitHoldsUpNoOtherTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := seasoned(t, 1, 1, 3*time.Second, executor.WithQueue(executor.NewFairQueue(100)), under(executor.Block))
		for range 20 {
			async(func() error { return p.Execute(bg, aSecond) })
		}
		require.Positive(t, p.stats().Blocked)
		assert.Zero(t, took(func() { assert.NoError(t, p.Execute(executor.ContextWithTenant(bg, "quiet", 1), nothing)) }))
		time.Sleep(time.Minute)
		assert.EqualValues(t, 22, p.settled().Succeeded)
	})
}

func TestAKeyJudgesItsBacklogByTheDeadlineAlone(t *testing.T) {
	forEach(t, limiters, func(t *testing.T, build makeLimiter) {
		l := build(seasoned(t, 2, 2, ms).Pool, 1, 20)
		accepted, err := fill(within(t, 10*time.Second), l.exec)
		assert.Equal(t, 1+6, accepted)
		wait, ok := executor.RetryAfter(fmt.Errorf("wrapped: %w", err))
		assert.True(t, ok)
		assert.Equal(t, 6*time.Second, wait)

		accepted, err = fill(bg, l.exec)
		assert.Equal(t, 20-6, accepted)
		wait, _ = executor.RetryAfter(err)
		assert.Equal(t, 20*time.Second, wait)
	})
}

func TestAKeyThatBlocksWaitsUntilItsBacklogIsShortEnough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := executor.NewLimiter(seasoned(t, 1, 1, time.Hour).Pool, 1, 100)
		l.SetBlocking(true)
		for range 41 {
			require.NoError(t, l.Execute(bg, aSecond))
		}
		var f *executor.Future[struct{}]
		assert.Equal(t, 20*time.Second, took(func() { f = executor.Go(within(t, time.Minute), l, succeed) }))
		assert.NoError(t, errOf(f.Get(bg)))
	})
}

func TestRetryAfterIsKnownOnlyWithAMaximumWaitOrARate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, byTime := fill(bg, seasoned(t, 1, 1, 5*time.Second).Pool)
		_, byCount := fill(bg, seasoned(t, 1, 1, time.Hour, room(3)).Pool)
		_, plain := fill(bg, newPool(t, 1, 1, room(3)).Pool)
		l := executor.NewLimiter(newPool(t, 1, 1).Pool, 1, 1)
		_, full := fill(bg, l)
		time.Sleep(time.Hour)
		require.NoError(t, l.SetRate(0.25, 1))
		_, byRate := fill(bg, l)
		for i, c := range []struct {
			err  error
			want time.Duration
		}{{byTime, 6 * time.Second}, {byCount, 3 * time.Second}, {byRate, 4 * time.Second}, {plain, 0}, {full, 0}, {errBoom, 0}, {nil, 0}} {
			wait, ok := executor.RetryAfter(c.err)
			assert.Equal(t, c.want, wait, i)
			assert.Equal(t, c.want > 0, ok, i)
		}
	})
}

func TestOneLongTaskDoesNotHaveALaterBurstRefused(t *testing.T) {
	forEach(t, map[string]int{"alone": 0, "after others": 100}, func(t *testing.T, others int) {
		for _, queue := range []*executor.Queue{executor.NewLinkedQueue(100), executor.NewFairQueue(100)} {
			p := newPool(t, 4, 4, executor.WithMaxWait(100*ms), executor.WithQueue(queue))
			for range others {
				require.NoError(t, errOf(executor.Go(bg, p.Pool, takes(ms)).Get(bg)))
			}
			require.NoError(t, errOf(executor.Go(bg, p.Pool, takes(time.Minute)).Get(bg)))
			time.Sleep(time.Hour)
			for range 40 {
				require.NoError(t, executor.Go(bg, p.Pool, takes(ms)).Err())
			}
		}
	})
}

func TestAMapGrowsAPoolInWhichItWouldWaitTooLong(t *testing.T) {
	forEach(t, map[string][2]time.Duration{"by the maximum": {100 * ms, time.Hour}, "by a deadline": {time.Minute, 1500 * ms}},
		func(t *testing.T, limits [2]time.Duration) {
			p := newPool(t, 1, 16, room(executor.Unbounded), executor.WithMaxWait(limits[0]))
			assert.NoError(t, errOf(executor.Map(within(t, limits[1]), p.Pool, 32, indexes(32), sleeps(100*ms))))
			assert.Greater(t, p.stats().Largest, 3)
		})
}

func TestAQuietTenantIsServedBesideFortyFlooders(t *testing.T) {
	forEach(t, arrivals, func(t *testing.T, gap func(*rand.Rand) float64) {
		p := fairPool(t, 10, 1024, executor.WithMaxWait(time.Minute))
		sources := []*source{{to: p.Pool, tenant: "quiet", perSecond: 2, call: takes(50 * ms)}}
		for i := range 40 {
			sources = append(sources, &source{to: p.Pool, tenant: fmt.Sprint(i), perSecond: 50, call: takes(50 * ms)})
		}
		drive(gap, sources...)
		assert.GreaterOrEqual(t, sources[0].share(), 0.95)
	})
}

func TestOneLongTaskWithinItsShareLeavesATenantNoDebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const end = 82 * time.Second
		p := fairPool(t, 10, 1024, executor.WithMaxWait(time.Second))
		sources := []*source{
			{to: p.Pool, tenant: "quiet", perSecond: 10, from: 62 * time.Second, until: end, call: takes(50 * ms)},
			{to: p.Pool, tenant: "quiet", perSecond: 10, until: time.Second, call: takes(50 * ms)},
			{to: p.Pool, tenant: "quiet", perSecond: 1, from: 1500 * ms, until: 2 * time.Second, patient: true, call: takes(time.Minute)},
		}
		for i := range 3 {
			sources = append(sources, &source{to: p.Pool, tenant: fmt.Sprint(i), perSecond: 200, until: end, call: takes(50 * ms)})
		}
		drive(arrivals["steady"], sources...)
		assert.GreaterOrEqual(t, sources[0].share(), 0.95)
	})
}

func TestARecentLongTaskDoesNotHaveABurstRefused(t *testing.T) {
	forEach(t, map[string]func(int) *executor.Queue{"linked": executor.NewLinkedQueue, "fair": executor.NewFairQueue},
		func(t *testing.T, queue func(int) *executor.Queue) {
			p := newPool(t, 4, 4, executor.WithMaxWait(100*ms), executor.WithQueue(queue(1024)))
			for range 100 {
				require.NoError(t, errOf(executor.Go(bg, p.Pool, takes(ms)).Get(bg)))
			}
			require.NoError(t, errOf(executor.Go(bg, p.Pool, takes(time.Minute)).Get(bg)))
			for range 40 {
				require.NoError(t, executor.Go(bg, p.Pool, takes(ms)).Err())
			}
		})
}

func TestNewTenantsAreServedWhateverTheScaleOfTheWeights(t *testing.T) {
	forEach(t, map[string]int{"1": 1, "100": 100}, func(t *testing.T, weight int) {
		p := fairPool(t, 10, 1024, executor.WithMaxWait(100*ms))
		sources := []*source{{to: p.Pool, tenant: "flood", weight: weight, perSecond: 400, call: takes(50 * ms)}}
		for i := range 50 {
			from := time.Second + time.Duration(i)*250*ms
			sources = append(sources, &source{
				to: p.Pool, tenant: fmt.Sprint(i), weight: weight, perSecond: 1000, from: from, until: from + 3*ms, call: takes(50 * ms),
			})
		}
		drive(arrivals["steady"], sources...)
		var served int64
		for _, s := range sources[1:] {
			served += s.served.Load()
		}
		assert.GreaterOrEqual(t, served, int64(140), "of 150")
	})
}

func TestAKeyThatBlocksDoesNotWaitForItsOwnLongTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := seasoned(t, 2, 2, 500*ms)
		keys := executor.NewKeyed[string](p.Pool, 8, 8)
		keys.SetBlocking(true)
		occupy(t, keys.For("a"), 1)
		_, _ = fill(bg, p.Pool)
		assert.Less(t, took(func() { executor.Go(bg, keys.For("a"), succeed) }), time.Minute)
	})
}
