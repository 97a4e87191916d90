package contract

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// A way leads from a lane to an executor.
type way = func(executor.Executor) executor.Executor

func direct(e executor.Executor) executor.Executor  { return e }
func wrapped(e executor.Executor) executor.Executor { return executor.ExecutorFunc(e.ExecuteTask) }

var twoWays = map[string]way{"direct": direct, "wrapped": wrapped}

// bothWays runs f for each case, directly and behind a wrapper.
func bothWays[T any](t *testing.T, cases map[string]T, f func(*testing.T, T, way)) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(twoWays)) {
		t.Run(name, func(t *testing.T) {
			forEach(t, cases, func(t *testing.T, c T) { f(t, c, twoWays[name]) })
		})
	}
}

// wide is helpers, with widths that never hold a task back.
func wide() map[string]helper { return helpersOf(executor.Unbounded) }

// busyThroughout is helpers, but for a Stream that could run dry and come to the door again.
func busyThroughout() map[string]helper {
	all := helpers()
	all["Stream"] = wide()["Stream"]
	return all
}

func sleeps(d time.Duration) item {
	return func(context.Context, int) (int, error) { time.Sleep(d); return 0, nil }
}

func aSecond(context.Context) { time.Sleep(time.Second) }

// start runs a helper on a new goroutine, and returns once the bubble is at rest.
func (h helper) start(ctx context.Context, e executor.Executor, n int, fn item) <-chan error {
	return async(func() error { return errors.Join(h.run(ctx, e, n, fn)...) })
}

func poolName(ctx context.Context) string { name, _ := pprof.Label(ctx, "pool"); return name }

func TestNoWorkerIdlesWhileALaneHasASlotAndATask(t *testing.T) {
	for _, capacity := range []int{0, 1, 4} {
		t.Run(fmt.Sprint(capacity), func(t *testing.T) {
			bothWays(t, wide(), func(t *testing.T, h helper, via way) {
				p := newPool(t, 4, 4, room(capacity))
				for range 3 + capacity {
					require.NoError(t, p.Execute(bg, aSecond))
				}
				var all sync.WaitGroup // none ends until all have started
				all.Add(4)
				assert.NoError(t, <-h.start(bg, via(p.Pool), 4, func(context.Context, int) (int, error) { all.Done(); all.Wait(); return 0, nil }))
			})
		})
	}
}

func TestALaneGrowsAPoolToItsMax(t *testing.T) {
	for _, capacity := range []int{0, 4, 200} {
		t.Run(fmt.Sprint(capacity), func(t *testing.T) {
			bothWays(t, wide(), func(t *testing.T, h helper, via way) {
				p := newPool(t, 1, 5, room(capacity))
				result := h.start(bg, via(p.Pool), 300, sleeps(time.Second))
				assert.Equal(t, 5, p.settled().Active)
				time.Sleep(10*time.Second + ms)
				require.NoError(t, p.Resize(1, 8))
				assert.Equal(t, 8, p.settled().Active)
				assert.NoError(t, <-result)
			})
		})
	}
}

func TestALongLaneStarvesNobody(t *testing.T) {
	for _, caller := range []string{"outside", "a task"} {
		t.Run(caller, func(t *testing.T) {
			bothWays(t, helpers(), func(t *testing.T, h helper, via way) {
				p := newPool(t, 2, 2, room(2), under(executor.Block))
				run := func(ctx context.Context) error {
					return errors.Join(h.run(ctx, via(p.Pool), 100, sleeps(time.Second))...)
				}
				result := async(func() error {
					if caller == "outside" {
						return run(bg)
					}
					return errOf(executor.Go(bg, p, run).Get(bg))
				})
				start := time.Now()
				assert.NoError(t, errors.Join(runFutures(bg, p, 4, sleeps(time.Second))...))
				assert.LessOrEqual(t, time.Since(start), 10*time.Second)
				assert.NoError(t, <-result)
			})
		})
	}
}

func TestNobodyStarvesALane(t *testing.T) {
	bothWays(t, helpers(), func(t *testing.T, h helper, via way) {
		p, start := newPool(t, 1, 1, room(1), under(executor.Block)), time.Now()
		result := h.start(bg, via(p.Pool), 5, sleeps(time.Second))
		for range 3 {
			go func() {
				for p.Execute(bg, aSecond) == nil {
				}
			}()
		}
		assert.NoError(t, <-result)
		assert.LessOrEqual(t, time.Since(start), 30*time.Second)
	})
}

func TestALaneLeavesHalfOfTheQueueToOthers(t *testing.T) {
	bothWays(t, wide(), func(t *testing.T, h helper, via way) {
		p := newPool(t, 2, 2, room(8))
		result := h.start(bg, via(p.Pool), 200, sleeps(time.Second))
		for range 3 {
			assert.Equal(t, 4, p.settled().Queued)
			assert.NoError(t, errors.Join(runFutures(bg, p, 3, sleeps(0))...))
			time.Sleep(5*time.Second + ms)
		}
		assert.NoError(t, <-result)
	})
}

func TestALaneCountsThePlacesThatOthersHaveTakenSinceItsLastTask(t *testing.T) {
	bothWays(t, lanes, func(t *testing.T, limit laneMaker, via way) {
		p := newPool(t, 1, 1, room(8))
		l := limit(via(p.Pool), 9, 9)
		occupy(t, l, 2)
		occupy(t, p, 6)
		occupy(t, l, 1)
		assert.Equal(t, 7, p.stats().Queued)
	})
}

func TestADirectLanesTasksKeepTheirPriority(t *testing.T) {
	all := helpersOf(1)
	all["Stream"] = helpersOf(3)["Stream"] // its next item is not taken until the last has been yielded
	for _, capacity := range []int{4, 99} {
		forEach(t, all, func(t *testing.T, h helper) {
			p := newPool(t, 1, 1, executor.WithQueue(executor.NewPriorityQueue(capacity)))
			release := occupy(t, p, 1)
			var order log[string]
			result := h.start(executor.ContextWithPriority(bg, 1), p.Pool, 3, func(context.Context, int) (int, error) {
				order.add("H")
				return 0, nil
			})
			plain := min(3, capacity-p.stats().Queued)
			for range plain {
				require.NoError(t, p.Execute(bg, order.adder("L")))
			}
			release()
			require.NoError(t, <-result)
			assert.Equal(t, "HHH"+strings.Repeat("L", plain), strings.Join(order.all(), ""))
		})
	}
}

func TestASinglePoolKeepsTheOrderOfSubmissionWhileItsQueueHasRoom(t *testing.T) {
	bothWays(t, wide(), func(t *testing.T, h helper, via way) {
		p := newRig(t, func(handler executor.Option) *executor.Pool { return executor.NewSinglePool(handler, room(101)) })
		release := occupy(t, p, 1)
		var order log[int]
		result := h.start(bg, via(p.Pool), 100, func(_ context.Context, i int) (int, error) { order.add(i); return 0, nil })
		require.NoError(t, p.Execute(bg, order.adder(100)))
		release()
		require.NoError(t, <-result)
		assert.Equal(t, indexes(101), order.all())
	})
}

func TestCallerRunsRunsOnlyTheCallersOwnTask(t *testing.T) {
	bothWays(t, lanes, func(t *testing.T, limit laneMaker, via way) {
		p, start := newPool(t, 1, 1, room(0), under(executor.CallerRuns)), time.Now()
		l, release := limit(via(p.Pool), 1, 99), occupy(t, p, 1)
		caller := async(func() error { return l.Execute(bg, aSecond) })
		for range 50 {
			require.NoError(t, l.Execute(bg, aSecond))
		}
		require.NoError(t, <-caller)
		assert.Equal(t, time.Second, time.Since(start))
		release()
		require.NoError(t, p.Close())
		s := p.stats()
		assert.Equal(t, []uint64{52, 1}, []uint64{s.Succeeded, s.CallerRan})
	})
}

func TestAMapGoesOnOnWorkersWhileItsCallerRunsTheFirstItem(t *testing.T) {
	bothWays(t, map[string]helper{"Map": fanOuts["Map"]}, func(t *testing.T, h helper, via way) {
		p, start := newPool(t, 1, 1, room(0), under(executor.CallerRuns)), time.Now()
		require.NoError(t, p.Execute(bg, aSecond))
		require.NoError(t, <-h.start(bg, via(p.Pool), 50, func(_ context.Context, i int) (int, error) {
			time.Sleep([]time.Duration{10 * time.Second, time.Second}[min(i, 1)])
			return 0, nil
		}))
		assert.Equal(t, 50*time.Second, time.Since(start))
		assert.EqualValues(t, 1, p.stats().CallerRan)
	})
}

func TestOneEvictionCostsOneTask(t *testing.T) {
	bothWays(t, lanes, func(t *testing.T, limit laneMaker, via way) {
		p := newPool(t, 1, 1, room(1), under(executor.DiscardOldest))
		l, release := limit(via(p.Pool), 1, 99), occupy(t, p, 1)
		var ran log[int]
		for i := range 50 {
			require.NoError(t, l.Execute(bg, ran.adder(i)))
		}
		require.NoError(t, p.Execute(bg, nothing))
		release()
		assert.Equal(t, indexes(50)[1:], ran.all())
		assert.EqualValues(t, 1, p.stats().Dropped)
	})
}

func TestACancelOpensNoWayRoundThePoolsCapacity(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		p := newPool(t, 1, 1, room(1))
		keys := executor.NewKeyed[int](via(p.Pool), 1, 9)
		occupy(t, p, 1)
		accepted := 0
		for k := range 1000 {
			first := executor.Submit(bg, keys.For(k), one)
			if keys.For(k).Execute(bg, nothing) == nil {
				accepted++
			}
			first.Cancel()
			synctest.Wait()
		}
		assert.Equal(t, 1, accepted)
	})
}

func TestADrainingPoolFinishesWhatLanesOweIt(t *testing.T) {
	bothWays(t, busyThroughout(), func(t *testing.T, h helper, via way) {
		p := newPool(t, 1, 1, room(1))
		result := h.start(bg, via(p.Pool), 20, sleeps(time.Second))
		require.NoError(t, p.Close())
		s := p.stats()
		assert.EqualValues(t, 20, s.Succeeded+s.Failed)
		assert.NoError(t, <-result)
	})
}

func TestADrainingPoolWaitsForATaskThatAWrapperIsHolding(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 1, 1)
		l := limit(executor.ExecutorFunc(func(task executor.Task) error {
			time.AfterFunc(time.Second, func() { assert.NoError(t, p.ExecuteTask(task)) })
			return nil
		}), 1, 9)
		for range 3 {
			require.NoError(t, l.Execute(bg, aSecond))
		}
		time.Sleep(time.Second + ms)
		require.NoError(t, p.Close())
		assert.EqualValues(t, 3, p.stats().Succeeded)
	})
}

func spillTo(e executor.Executor) executor.Option {
	return under(executor.RejectFunc(func(_ *executor.Pool, t executor.Task) error { return e.ExecuteTask(t) }))
}

func TestShutdownDoesNotWaitForATaskThatThePolicyPassedOn(t *testing.T) {
	bothWays(t, lanes, func(t *testing.T, limit laneMaker, via way) {
		for waiting, want := range []time.Duration{0, time.Hour} {
			spare := newPool(t, 1, 1)
			p := newPool(t, 1, 1, room(0), spillTo(spare))
			l, release, start := limit(via(p.Pool), 1, 9), occupy(t, p, 1), time.Now()
			require.NoError(t, l.Execute(bg, func(context.Context) { time.Sleep(time.Hour) }))
			for range waiting {
				require.NoError(t, l.Execute(bg, nothing))
			}
			release()
			require.NoError(t, p.Close())
			assert.Equal(t, want, time.Since(start))
			assert.EqualValues(t, 1+waiting, p.stats().Succeeded)
			require.NoError(t, spare.Close())
		}
	})
}

func TestTheEndOfOnePoolBehindARouterCostsTheOtherNoTask(t *testing.T) {
	for name, stop := range map[string]func(*rig){
		"Shutdown": func(p *rig) { _ = p.Close() }, "ShutdownNow": func(p *rig) { assert.Empty(t, p.ShutdownNow()) },
	} {
		t.Run(name, func(t *testing.T) {
			forEach(t, lanes, func(t *testing.T, limit laneMaker) {
				a, b := newPool(t, 1, 1), newPool(t, 1, 1)
				l := limit(executor.ExecutorFunc(func(t executor.Task) error {
					return t.Context().Value(key{}).(*rig).ExecuteTask(t)
				}), 2, 9)
				submit := func(p *rig) error { return l.Execute(context.WithValue(bg, key{}, p), aSecond) }
				require.NoError(t, errors.Join(submit(a), submit(b), submit(b), submit(b)))
				synctest.Wait()
				stop(a)
				<-a.Done()
				require.NoError(t, errors.Join(submit(b), submit(b), b.Close()))
				assert.EqualValues(t, 5, b.stats().Succeeded)
			})
		})
	}
}

func TestALaneStartsWorkersOnlyAsItsTasksStart(t *testing.T) {
	for name, h := range wide() {
		n := 8000
		if name == "Map" {
			n = scaled(200_000)
		}
		for wayName, via := range twoWays {
			p := executor.NewCachedPool()
			assert.NoError(t, errors.Join(h.run(bg, via(p), n, double)...))
			assert.Less(t, p.Stats().Largest, n/4, "%s, %s", name, wayName)
			assert.NoError(t, p.Close())
		}
	}
}

func TestWaitedIncludesTheTimeInALane(t *testing.T) {
	bothWays(t, helpersOf(1), func(t *testing.T, h helper, via way) {
		var waited log[time.Duration]
		p := newPool(t, 1, 1, room(0), executor.WithHooks(executor.Hooks{
			AfterRun: func(_ context.Context, info executor.TaskInfo, _ error) { waited.add(info.Waited) },
		}))
		require.NoError(t, <-h.start(bg, via(p.Pool), 3, sleeps(time.Second)))
		want := []time.Duration{0, time.Second, 2 * time.Second}
		if h.windowed {
			want = make([]time.Duration, 3)
		}
		assert.Equal(t, want, waited.all())
	})
}

func TestAnItemAndAnExecuteWaitFromWhenTheyEnterTheirLane(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		var waited log[int]
		p := newPool(t, 1, 1, room(0), executor.WithHooks(executor.Hooks{
			AfterRun: func(_ context.Context, info executor.TaskInfo, _ error) { waited.add(int(info.Waited / time.Second)) },
		}))
		require.NoError(t, errOf(executor.Map(bg, via(p.Pool), 4, indexes(7), sleeps(time.Second))))
		assert.Equal(t, []int{0, 1, 2, 3, 3, 3, 3}, waited.take())
		l := executor.Limit(via(p.Pool), 1, 9)
		require.NoError(t, errors.Join(l.Execute(bg, aSecond), l.Execute(bg, aSecond), l.Execute(bg, aSecond), p.Close()))
		assert.Equal(t, []int{0, 1, 2}, waited.all())
	})
}
