package contract

import (
	"context"
	"errors"
	"maps"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// connections is a backend that allows only so many. To connect takes 10 ms, and to be turned down 1 ms.
type connections struct {
	free  atomic.Int32
	tries atomic.Int32
}

func (c *connections) init(context.Context) (any, func(), error) {
	c.tries.Add(1)
	if c.free.Add(-1) < 0 {
		c.free.Add(1)
		time.Sleep(ms)
		return nil, nil, errInit
	}
	time.Sleep(10 * ms)
	return nil, func() { c.free.Add(1) }, nil
}

func TestAWorkerThatCannotConnectCostsNoTask(t *testing.T) {
	pools := map[string]func(...executor.Option) *executor.Pool{
		"fixed":     func(opts ...executor.Option) *executor.Pool { return executor.NewFixedPool(4, opts...) },
		"scheduled": func(opts ...executor.Option) *executor.Pool { return executor.NewScheduledPool(4, opts...).Pool },
		"blocking": func(opts ...executor.Option) *executor.Pool {
			p, _ := executor.New(0, 4, append(opts, room(0), under(executor.Block))...)
			return p
		},
	}
	for name, h := range map[string]helper{"futures": {run: runFutures}, "Map": wide()["Map"]} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, pools, func(t *testing.T, build func(...executor.Option) *executor.Pool, via way) {
				var c connections
				c.free.Store(3)
				p := newRig(t, func(handler executor.Option) *executor.Pool { return build(handler, executor.WithWorkerInit(c.init)) })
				assert.InDelta(t, 3350*ms, took(func() {
					require.NoError(t, errors.Join(h.run(bg, via(p.Pool), 1000, sleeps(10*ms))...))
					require.NoError(t, p.Close())
				}), float64(20*ms))
				assert.Less(t, c.tries.Load(), int32(20), "there is a pause between tries")
				assert.Len(t, p.reports.all(), int(c.tries.Load())-3)
				assert.ErrorIs(t, p.reports.all()[0], errInit)
			})
		})
	}
}

func TestAWorkerThatCouldNotConnectTriesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c connections
		c.free.Store(1)
		p := newPool(t, 2, 2, executor.WithWorkerInit(c.init))
		occupy(t, p, 1)
		f := executor.Submit(bg, p, one)
		time.Sleep(time.Minute)
		assert.Equal(t, executor.StatusPending, f.Status())
		c.free.Store(1)
		assert.LessOrEqual(t, took(func() { assert.NoError(t, errOf(f.Get(bg))) }), 2*time.Second)
	})
}

func TestWithNoHealthyWorkerEveryTaskIsDropped(t *testing.T) {
	for _, max := range []int{4, executor.Unbounded} {
		synctest.Test(t, func(t *testing.T) {
			p := newPool(t, 0, max, room(map[bool]int{true: 1000}[max == 4]), executor.WithEagerGrowth(),
				executor.WithWorkerInit(func(context.Context) (any, func(), error) { time.Sleep(100 * ms); return nil, nil, errInit }))
			var futures []*executor.Future[int]
			for i := range 200 { // so that some worker is always on its first try
				futures = append(futures, executor.Submit(bg, p, one))
				time.Sleep(30 * ms)
				if i >= 30 && max != 4 {
					assertNotRun(t, futures[i-30], errInit)
				}
			}
			for _, f := range futures {
				assert.ErrorIs(t, errOf(f.Get(bg)), errInit)
			}
			time.Sleep(time.Second)
			assert.Zero(t, p.settled().Workers)
		})
	}
}

func TestAFailedInitCostsARepeatingTaskOneRun(t *testing.T) {
	forEach(t, map[string]bool{"it goes on": false, "StopOnError": true}, func(t *testing.T, stops bool) {
		works := time.Now().Add(15 * ms)
		c := newClock(t, 1, executor.WithWorkerInit(func(context.Context) (any, func(), error) {
			return nil, nil, map[bool]error{true: errInit}[time.Now().Before(works)]
		}))
		f := c.sched.ScheduleAtFixedRate(bg, 10*ms, 10*ms, c.taking(), map[bool][]executor.RepeatOption{true: {executor.StopOnError()}}[stops]...)
		c.until(45 * ms)
		assert.EqualValues(t, 1, c.stats().Dropped)
		assert.ErrorIs(t, errors.Join(c.reports.all()...), errInit)
		if stops {
			assertNotRun(t, f.Future, errInit)
		} else {
			c.assertStarts(20, 30, 40)
		}
	})
}

// blocksAfter is a worker init that succeeds n times, and then takes two minutes.
func blocksAfter(n int32) executor.Option {
	var inits atomic.Int32
	return executor.WithWorkerInit(func(context.Context) (any, func(), error) {
		if inits.Add(1) > n {
			time.Sleep(2 * time.Minute)
		}
		return nil, nil, nil
	})
}

func TestADeadlineEndsATaskWhoseWorkerIsStillInItsInit(t *testing.T) {
	all := maps.Clone(fanOuts)
	all["futures"] = helper{run: runFutures}
	bothWays(t, all, func(t *testing.T, h helper, via way) {
		p := newPool(t, 2, 2, blocksAfter(0))
		ctx, cancel := context.WithTimeout(bg, 100*ms)
		defer cancel()
		assert.Equal(t, 100*ms, took(func() {
			assert.ErrorIs(t, errors.Join(h.run(ctx, via(p.Pool), 5, sleeps(0))...), context.DeadlineExceeded)
		}))
		f := executor.Submit(bg, p, one)
		assert.True(t, f.Cancel())
	})
}

func TestAReadyWorkerTakesATaskFromOneThatIsStillInItsInit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 3, 3, blocksAfter(1))
		inside(t, p, nothing)
		p.Prestart(1)
		assert.Zero(t, took(func() { inside(t, p, nothing) }), "it is idle")
		require.NoError(t, p.Execute(bg, aSecond))
		assert.Equal(t, time.Second, took(func() { inside(t, p, nothing) }), "it has become free")
		inside(t, p, func(ctx context.Context) {
			assert.Zero(t, took(func() { assert.NoError(t, errOf(executor.Submit(ctx, p, one).Join(ctx))) }), "it joins")
		})
	})
}

func TestADrainStartsNoWorkerForEachOfALimitersTasks(t *testing.T) {
	for _, perSecond := range []float64{math.Inf(1), 100} {
		forEach(t, twoWays, func(t *testing.T, via way) {
			var c connections
			c.free.Store(4)
			p := newPool(t, 4, 4, executor.WithWorkerInit(c.init))
			l := executor.NewLimiter(via(p.Pool), 1, executor.Unbounded)
			require.NoError(t, l.SetRate(perSecond, 1))
			for range 1000 {
				require.NoError(t, l.Execute(bg, func(context.Context) { time.Sleep(ms) }))
			}
			require.NoError(t, p.Close())
			assert.EqualValues(t, 1000, p.stats().Succeeded)
			assert.LessOrEqual(t, c.tries.Load(), int32(4))
		})
	}
}

func TestAQuickRefusalWaitsForTheWorkersThatAreStillConnecting(t *testing.T) {
	for _, d := range []time.Duration{10 * ms, 20 * ms, 100 * ms, time.Second} {
		bubble(t, d.String(), func(t *testing.T) {
			var n atomic.Int32
			p := newPool(t, 4, 4, executor.WithWorkerInit(func(context.Context) (any, func(), error) {
				if n.Add(1) > 3 {
					time.Sleep(ms)
					return nil, nil, errInit
				}
				time.Sleep(d)
				return nil, nil, nil
			}))
			for range 1000 {
				require.NoError(t, p.Execute(bg, func(context.Context) { time.Sleep(10 * ms) }))
			}
			require.NoError(t, p.Close())
			assert.Zero(t, int(p.stats().Dropped))
		})
	}
}

func TestLoweringMaxKeepsTheHealthyWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n atomic.Int32
		p := newPool(t, 4, 4, executor.WithWorkerInit(func(context.Context) (any, func(), error) {
			if n.Add(1) > 2 {
				time.Sleep(ms)
				return nil, nil, errInit
			}
			return nil, nil, nil
		}))
		for range 1000 {
			require.NoError(t, p.Execute(bg, func(context.Context) { time.Sleep(10 * ms) }))
		}
		time.Sleep(505 * ms)
		require.NoError(t, p.Resize(2, 2))
		require.NoError(t, p.Close())
		assert.Zero(t, int(p.stats().Dropped))
	})
}

func TestAHealthyCoreWorkerDoesNotTimeOutBesideOneThatIsStarting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n atomic.Int32
		p := newPool(t, 1, 2, executor.WithEagerGrowth(), executor.WithWorkerInit(func(context.Context) (any, func(), error) {
			if n.Add(1) > 1 {
				time.Sleep(2 * time.Minute)
			}
			return nil, nil, nil
		}))
		require.NoError(t, p.Execute(bg, aSecond))
		synctest.Wait()
		require.NoError(t, p.Execute(bg, aSecond))
		time.Sleep(70 * time.Second)
		assert.Zero(t, took(func() { inside(t, p, nothing) }))
	})
}
