package contract

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// A stopwatch notes when things happen, in milliseconds.
type stopwatch struct {
	log[int]
	zero time.Time
}

func newStopwatch() *stopwatch { return &stopwatch{zero: time.Now()} }

func (s *stopwatch) note(context.Context) { s.add(int(time.Since(s.zero) / ms)) }

func (s *stopwatch) submit(t *testing.T, e executor.Executor, n int) {
	t.Helper()
	for range n {
		require.NoError(t, e.Execute(bg, s.note))
	}
}

// later returns what has been noted once a minute has passed.
func (s *stopwatch) later() []int {
	time.Sleep(time.Minute)
	return s.take()
}

func TestTheBucketIsFullAtFirstAndThenFillsAtTheRate(t *testing.T) {
	eachLimiter(t, 8, 99, func(t *testing.T, _ *rig, l limiter) {
		require.NoError(t, l.SetRate(10, 3))
		w := newStopwatch()
		w.submit(t, l.exec, 6)
		assert.Equal(t, []int{0, 0, 0, 100, 200, 300}, w.later())
		w = newStopwatch()
		w.submit(t, l.exec, 4)
		assert.Equal(t, []int{0, 0, 0, 100}, w.later(), "it holds no more than burst")
	})
}

func TestALaneThatGoesIdleKeepsItsRate(t *testing.T) {
	eachLimiter(t, 1, 0, func(t *testing.T, _ *rig, l limiter) {
		require.NoError(t, l.SetRate(10, 2))
		w := newStopwatch()
		for range 5 {
			inside(t, l.exec, w.note)
			synctest.Wait()
		}
		assert.Equal(t, []int{0, 0, 100, 200, 300}, w.all())
	})
}

func TestTheNextTokenDoesNotWaitForATaskToEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := newPool(t, 3, 3), newStopwatch()
		l, release := executor.NewLimiter(p.Pool, 3, 0), occupy(t, p, 3)
		require.NoError(t, l.SetRate(10, 1))
		for range 3 {
			require.NoError(t, l.Execute(bg, func(ctx context.Context) { w.note(ctx); aSecond(ctx) }))
		}
		release()
		assert.Equal(t, []int{0, 100, 200}, w.later())
	})
}

func TestEachKeyHasABucketOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := executor.NewKeyed[int](newPool(t, 1, 1).Pool, 1, 9)
		require.NoError(t, k.SetRate(1, 1))
		w := newStopwatch()
		w.submit(t, k.For(0), 3)
		time.Sleep(300 * ms)
		w.submit(t, k.For(1), 2)
		assert.Equal(t, []int{0, 300, 1000, 1300, 2000}, w.later())
	})
}

func TestTheRateHoldsWhereverTheFunctionStarts(t *testing.T) {
	for name, run := range map[string]func(*testing.T, func(executor.Executor) executor.Executor, *stopwatch){
		"after a stall": func(t *testing.T, limit func(executor.Executor) executor.Executor, w *stopwatch) {
			p := newPool(t, 1, 1)
			require.NoError(t, p.Execute(bg, aSecond))
			w.submit(t, limit(p.Pool), 4)
		},
		"after a stall in a Limit that is on a wrapper": func(t *testing.T, limit func(executor.Executor) executor.Executor, w *stopwatch) {
			inner := executor.Limit(wrapped(newPool(t, 1, 1)), 1, 9)
			require.NoError(t, inner.Execute(bg, aSecond))
			w.submit(t, limit(inner), 4)
		},
		"after a slow init": func(t *testing.T, limit func(executor.Executor) executor.Executor, w *stopwatch) {
			ready := time.Now().Add(time.Second)
			w.submit(t, limit(newPool(t, 8, 8, executor.WithWorkerInit(func(context.Context) (any, func(), error) {
				time.Sleep(time.Until(ready))
				return nil, nil, nil
			})).Pool), 4)
		},
		"in place": func(t *testing.T, limit func(executor.Executor) executor.Executor, w *stopwatch) {
			p := newPool(t, 1, 1)
			e := limit(p.Pool)
			inside(t, p.Pool, func(ctx context.Context) {
				var futures []*executor.Future[struct{}]
				for range 4 {
					futures = append(futures, executor.Go(ctx, e, func(ctx context.Context) error { w.note(ctx); return nil }))
				}
				time.Sleep(time.Second)
				for _, f := range futures {
					assert.NoError(t, errOf(f.Join(ctx)))
				}
			})
		},
		"on a caller": func(t *testing.T, limit func(executor.Executor) executor.Executor, w *stopwatch) {
			p := newPool(t, 1, 1, room(0), under(executor.CallerRuns))
			release, e := occupy(t, p, 1), limit(p.Pool)
			time.Sleep(time.Second)
			w.submit(t, e, 4)
			assert.EqualValues(t, 2, p.stats().CallerRan)
			release()
		},
	} {
		bubble(t, name, func(t *testing.T) {
			w := newStopwatch()
			run(t, func(e executor.Executor) executor.Executor {
				l := executor.NewLimiter(e, 8, 9)
				require.NoError(t, l.SetRate(10, 2))
				return l
			}, w)
			assert.Equal(t, []int{1000, 1000, 1100, 1200}, w.later())
		})
	}
}

func TestOnAWrapperTheRateIsOfTheSends(t *testing.T) {
	forEach(t, limiters, func(t *testing.T, build makeLimiter) {
		var held shelf
		w := newStopwatch()
		l := build(executor.ExecutorFunc(func(t executor.Task) error {
			w.note(bg)
			if len(w.all()) == 2 {
				return executor.ErrSaturated
			}
			held.add(t)
			return nil
		}), 8, 9)
		require.NoError(t, l.SetRate(10, 1))
		for range 3 {
			require.NoError(t, l.exec.Execute(bg, nothing))
		}
		assert.Equal(t, []int{0, 100, 200, 300}, w.later())
		for _, task := range held.take() {
			task.Run()
		}
		assert.Zero(t, l.Stats())
	})
}

func TestATaskThatWaitsForItsTokenIsOwedAndHoldsNothing(t *testing.T) {
	bothWays(t, limiters, func(t *testing.T, build makeLimiter, via way) {
		p := newPool(t, 1, 1, room(0))
		l := build(via(p.Pool), 2, 1)
		require.NoError(t, l.SetRate(1, 1))
		inside(t, l.exec, nothing)
		synctest.Wait()
		w := newStopwatch()
		w.submit(t, l.exec, 3)
		require.ErrorIs(t, l.exec.Execute(bg, nothing), executor.ErrSaturated, "n and capacity are ahead of it")
		assert.Equal(t, executor.LimitStats{Waiting: 3, Keys: l.keys, Rejected: 1}, l.settled())
		s := p.stats()
		assert.Zero(t, s.Active+s.Queued+s.Blocked)

		require.NoError(t, p.Execute(bg, func(context.Context) { time.Sleep(1500 * ms) }))
		starts := w.later()
		assert.Len(t, starts, 3, "a full pool refuses none")
		assert.Equal(t, 1500, starts[0])
	})
}

func TestATaskThatDoesNotStartUsesNoToken(t *testing.T) {
	for name, via := range map[string]way{
		"direct": direct, "by a Limit on a wrapper": func(e executor.Executor) executor.Executor { return executor.Limit(wrapped(e), 9, 9) },
	} {
		t.Run(name, func(t *testing.T) {
			forEach(t, limiters, func(t *testing.T, build makeLimiter) {
				p := newPool(t, 1, 1, room(1))
				l := build(via(p.Pool), 8, 9)
				require.NoError(t, l.SetRate(1, 1))
				release := occupy(t, p, 2)
				assertNotRun(t, executor.Go(bg, l.exec, succeed), executor.ErrSaturated)
				release()

				release = occupy(t, p, 1)
				queued, waiting := executor.Go(bg, l.exec, succeed), executor.Go(bg, l.exec, succeed)
				w := newStopwatch()
				w.submit(t, l.exec, 2)
				assert.True(t, waiting.Cancel())
				assert.True(t, queued.Cancel())
				release()
				assert.Equal(t, []int{0, 1000}, w.later())
			})
		})
	}
}

func TestShutdownWaitsForTasksThatWaitForTokensAndShutdownNowDropsThem(t *testing.T) {
	start := func(t *testing.T, l limiter) *stopwatch {
		require.NoError(t, l.SetRate(1, 1))
		inside(t, l.exec, nothing)
		synctest.Wait()
		w := newStopwatch()
		w.submit(t, l.exec, 2)
		return w
	}
	eachLimiter(t, 4, 9, func(t *testing.T, p *rig, l limiter) {
		w := start(t, l)
		require.NoError(t, p.Close())
		assert.Equal(t, []int{1000, 2000}, w.all())
		assert.ErrorIs(t, l.exec.Execute(bg, nothing), executor.ErrShutdown)
	})
	eachLimiter(t, 4, 9, func(t *testing.T, p *rig, l limiter) {
		w := start(t, l)
		assert.Len(t, p.ShutdownNow(), 2)
		<-p.Done()
		assert.Zero(t, time.Since(w.zero))
		assert.Empty(t, w.later())
	})
}

func TestChangingTheRateDoesNotRefillTheBucket(t *testing.T) {
	eachLimiter(t, 8, 99, func(t *testing.T, _ *rig, l limiter) {
		require.NoError(t, l.SetRate(1, 1))
		require.NoError(t, l.SetRate(1, 5))
		w := newStopwatch()
		w.submit(t, l.exec, 7)
		time.Sleep(500 * ms)
		require.NoError(t, l.SetRate(10, 9)) // half of a token has formed
		time.Sleep(200 * ms)
		require.NoError(t, l.SetRate(0.5, 1))
		time.Sleep(1300 * ms)
		require.NoError(t, l.SetRate(math.Inf(1), 1))
		assert.Equal(t, []int{0, 550, 650, 1700, 2000, 2000, 2000}, w.later())
	})
}

func TestExtremeRatesNeitherOverflowNorStall(t *testing.T) {
	eachLimiter(t, 8, 99, func(t *testing.T, _ *rig, l limiter) {
		require.NoError(t, l.SetRate(math.SmallestNonzeroFloat64, 2))
		w := newStopwatch()
		w.submit(t, l.exec, 4)
		time.Sleep(1000 * time.Hour)
		assert.Len(t, w.take(), 2)
		require.NoError(t, l.SetRate(math.MaxFloat64, math.MaxInt))
		assert.Len(t, w.later(), 2)
	})
}

func TestTasksThatWaitForTokensHoldNoGoroutineAndIdleKeysAreForgotten(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		n, p := scaled(100_000), newPool(t, 2, 2, room(executor.Unbounded))
		k := executor.NewKeyed[int](via(p.Pool), 1, 1)
		require.NoError(t, k.SetRate(1, 1))
		heap, goroutines := heapInUse(), runtime.NumGoroutine()
		for i := range 2 * n {
			require.NoError(t, k.For(i/2).Execute(bg, nothing))
		}
		synctest.Wait()
		assert.Equal(t, executor.LimitStats{Waiting: n, Keys: n}, k.Stats())
		assert.LessOrEqual(t, runtime.NumGoroutine()-goroutines, 2+8, "the workers, and some that have yet to exit")
		time.Sleep(2 * time.Second)
		assert.EqualValues(t, 2*n, p.settled().Succeeded)
		assert.Less(t, heapInUse()-heap, slack)
		runtime.KeepAlive(k)
	})
}

// A rateChange is a setting, and when it was made.
type rateChange struct {
	at        time.Time
	perSecond float64
	burst     int
}

// allowance returns the most starts that changes allow between two moments.
func allowance(changes []rateChange, from, to time.Time) float64 {
	var tokens float64
	var burst int
	for i, c := range changes {
		begin, end := c.at, to
		if i+1 < len(changes) && changes[i+1].at.Before(to) {
			end = changes[i+1].at
		}
		if begin.Before(from) {
			begin = from
		}
		tokens += c.perSecond * max(end.Sub(begin).Seconds(), 0)
		if !c.at.After(to) { // tasks that were sent under an earlier burst may still be in the pool
			burst = max(burst, c.burst)
		}
	}
	return tokens + float64(burst)
}

func TestNoIntervalHasMoreStartsThanTheRateAllows(t *testing.T) {
	first := firstSeed()
	for seed := first; seed < first+uint64(20+scaled(200)); seed++ {
		bubble(t, fmt.Sprint("-seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			moment := func() time.Duration { return time.Duration(r.IntN(300e6) >> r.IntN(8)) }
			workers := 1 + r.IntN(3)
			p := newPool(t, workers, workers, room(r.IntN(6)), under([]executor.RejectPolicy{executor.Abort, executor.Block, executor.CallerRuns, executor.Discard}[r.IntN(4)]))
			l := limiters[[]string{"Limiter", "key"}[r.IntN(2)]]([]executor.Executor{p.Pool, executor.Limit(p.Pool, 2, 9)}[r.IntN(2)], 1+r.IntN(8), r.IntN(20))
			l.SetBlocking(r.IntN(2) == 0)
			var changes []rateChange
			change := func(burst int) {
				c := rateChange{time.Now(), 1 + 40*r.Float64(), burst}
				require.NoError(t, l.SetRate(c.perSecond, c.burst))
				changes = append(changes, c)
			}
			burst := 1 + r.IntN(4)
			change(burst)

			var starts log[time.Time]
			var futures log[*executor.Future[struct{}]]
			var clients sync.WaitGroup
			for range 150 {
				switch d := moment(); r.IntN(12) {
				case 0:
					change(1 + r.IntN(burst))
				case 1:
					clients.Go(func() { _ = p.Execute(bg, func(context.Context) { time.Sleep(10 * d) }) })
				case 2, 3:
					if all := futures.all(); len(all) > 0 {
						all[len(all)-1-r.IntN(min(len(all), 10))].Cancel()
					}
				case 4, 5, 6:
					time.Sleep(d)
				default:
					clients.Go(func() {
						futures.add(executor.Go(bg, l.exec, func(context.Context) error { starts.add(time.Now()); time.Sleep(d); return nil }))
					})
				}
			}
			clients.Wait()
			for _, f := range futures.all() {
				<-f.Done() // a lane that had missed a token would hang here
			}
			times := starts.all()
			slices.SortFunc(times, time.Time.Compare)
			for i, from := range times {
				for j, to := range times[i:] {
					if allowed := allowance(changes, from, to); float64(j+1) > allowed+1e-6 {
						t.Fatalf("%d started in %v, and the rate allows %.2f", j+1, to.Sub(from), allowed)
					}
				}
			}
			s := l.settled()
			assert.Equal(t, executor.LimitStats{Rejected: s.Rejected}, s)
		})
	}
}

func TestBehindARouterEachKeyGoesByItsOwnPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := []*rig{newPool(t, 2, 2), newPool(t, 2, 2), newPool(t, 2, 2)}
		k := executor.NewKeyed[int](executor.ExecutorFunc(func(t executor.Task) error {
			return pools[t.Context().Value(key{}).(int)].ExecuteTask(t)
		}), 1, 0)
		k.SetBlocking(true)
		require.NoError(t, k.SetRate(1, 1))
		to := func(i int) context.Context { return context.WithValue(bg, key{}, i) }
		for i, fn := range []func(context.Context){nothing, aSecond, nothing} {
			require.NoError(t, k.For(i).Execute(to(i), fn))
			synctest.Wait()
		}
		blocked := block(to(1), t, k.For(1), nothing)
		_ = pools[1].Shutdown(endedCtx())
		synctest.Wait()
		require.Len(t, blocked, 1)
		assert.ErrorIs(t, <-blocked, executor.ErrShutdown)

		f := executor.Go(to(0), k.For(0), succeed)
		require.NoError(t, pools[0].Close())
		assert.Equal(t, executor.StatusSucceeded, f.Status(), "Close waited for its token")
	})
}

func TestKeysWhoseWrapperBlocksDoNotKeepOthersFromTheirTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 2000
		p, slow := newPool(t, 2, 2, room(executor.Unbounded)), time.Now().Add(time.Second)
		k := executor.NewKeyed[int](executor.ExecutorFunc(func(task executor.Task) error {
			if !time.Now().Before(slow) {
				time.Sleep(time.Hour)
			}
			return p.ExecuteTask(task)
		}), 1, 1)
		require.NoError(t, k.SetRate(1, 1))
		for i := range 2 * keys {
			require.NoError(t, k.For(i/2).Execute(bg, nothing))
		}
		time.Sleep(1100 * ms)
		assert.Equal(t, keys, k.Stats().Active)
		time.Sleep(2 * time.Hour)
	})
}

func TestARateIsKeptUpThoughTasksWaitInASharedQueue(t *testing.T) {
	forEach(t, limiters, func(t *testing.T, build makeLimiter) {
		p, starts := newPool(t, 4, 4, room(executor.Unbounded)), newStopwatch()
		var other func(context.Context)
		other = func(context.Context) { time.Sleep(time.Duration(1+rand.IntN(3)) * ms); _ = p.Execute(bg, other) }
		for range 104 { // so a task waits 50 ms
			require.NoError(t, p.Execute(bg, other))
		}
		l := build(p.Pool, 100, executor.Unbounded)
		require.NoError(t, l.SetRate(100, 1))
		starts.submit(t, l.exec, 1000)
		time.Sleep(5 * time.Second)
		at := starts.all()
		assert.Greater(t, len(at), 400)
		for i := 1; i < len(at); i++ {
			require.GreaterOrEqual(t, at[i]-at[i-1], 10)
		}
		require.NoError(t, l.SetRate(1e-3, 1))
		time.Sleep(time.Second)
		assert.NotZero(t, p.stats().Blocked, "those that were on their way wait, with no worker")
		require.NoError(t, l.SetRate(math.Inf(1), 1))
		require.NoError(t, p.Close())
		assert.Len(t, starts.all(), 1000)
	})
}
