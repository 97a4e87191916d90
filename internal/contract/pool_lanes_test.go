package contract

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestAnOwedTaskGetsPastADelayQueueThatIsFullOfTimers(t *testing.T) {
	bothWays(t, busyThroughout(), func(t *testing.T, h helper, via way) {
		p, start := executor.NewScheduledPool(2, executor.WithQueue(executor.NewDelayQueue(2)), under(executor.Block)), time.Now()
		defer p.Close()
		result := h.start(bg, via(p), 6, sleeps(time.Second))
		for range 3 { // the last is blocked
			go executor.Schedule(bg, p, time.Hour, one)
		}
		for range 2 {
			time.Sleep(time.Second)
			assert.NoError(t, checkStats(p.Stats()))
		}
		assert.NoError(t, <-result)
		assert.Equal(t, 3*time.Second, time.Since(start))
	})
}

func TestTheTimeInALaneDoesNotOrderADelayQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executor.NewSingleScheduled(executor.WithHooks(executor.Hooks{AfterRun: func(context.Context, executor.TaskInfo, error) {}}))
		l := executor.Limit(p, 1, 9)
		var order log[string]
		require.NoError(t, errors.Join(l.Execute(bg, aSecond), l.Execute(bg, order.adder("lane"))))
		time.Sleep(ms)
		require.NoError(t, errors.Join(p.Execute(bg, order.adder("first")), p.Execute(bg, order.adder("second")), p.Close()))
		assert.Equal(t, []string{"first", "second", "lane"}, order.all())
	})
}

func TestJoinGetsItsTaskOutOfALimitThatThePoolHasNoRoomFor(t *testing.T) {
	bothWays(t, lanes, func(t *testing.T, limit laneMaker, via way) {
		p := newPool(t, 1, 1, room(1))
		l := limit(via(p.Pool), 200, 9)
		inside(t, p, func(ctx context.Context) {
			var others log[int]
			for i := range 150 {
				assert.NoError(t, l.Execute(bg, others.adder(i)))
			}
			assert.NoError(t, errOf(executor.Submit(ctx, l, one).Join(ctx)))
			assert.Empty(t, others.all())
		})
	})
}

func TestADirectLaneHoldsNoGoroutineWhileItWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, room(100))
		keys := executor.NewKeyed[int](executor.Limit(p.WithPolicy(executor.Block), 200, 0), 2, 9)
		occupy(t, p, 1)
		before := runtime.NumGoroutine()
		for i := range 600 {
			require.NoError(t, keys.For(i/6).Execute(bg, nothing))
		}
		synctest.Wait()
		assert.LessOrEqual(t, runtime.NumGoroutine(), before)
		occupy(t, keys.For(0), 1)
	})
}

func TestGoexitInAWrapperOrACallbackLosesNoSlot(t *testing.T) {
	for _, where := range []string{"wrapper", "wrapper, afterwards", "BeforeRun", "AfterRun", "handler", "OnDone"} {
		t.Run(where, func(t *testing.T) {
			bothWays(t, lanes, func(t *testing.T, limit laneMaker, via way) {
				exit := func(ctx context.Context, here string) {
					if here == where && ctx.Value(key{}) != nil {
						runtime.Goexit()
					}
				}
				p := executor.NewFixedPool(2, executor.WithErrorHandler(func(ctx context.Context, _ error) { exit(ctx, "handler") }),
					executor.WithHooks(executor.Hooks{
						BeforeRun: func(ctx context.Context, _ executor.TaskInfo) context.Context { exit(ctx, "BeforeRun"); return ctx },
						AfterRun:  func(ctx context.Context, _ executor.TaskInfo, _ error) { exit(ctx, "AfterRun") },
					}))
				defer p.Close()
				e := via(p)
				if strings.HasPrefix(where, "wrapper") {
					e = executor.ExecutorFunc(func(t executor.Task) error {
						exit(t.Context(), "wrapper")
						defer exit(t.Context(), "wrapper, afterwards")
						return p.ExecuteTask(t)
					})
				}
				l, fatal := limit(e, 1, 9), context.WithValue(bg, key{}, 1)
				for range 3 { // at the door, and from the backlog
					go executor.Go(fatal, withOnDone(l, func(error) { exit(fatal, "OnDone") }), func(context.Context) error {
						time.Sleep(ms)
						panic(errBoom)
					})
					synctest.Wait()
				}
				inside(t, l, nothing)
			})
		})
	}
}

func TestTwoLanesTakeTurnsInAFullLimit(t *testing.T) {
	bothWays(t, wide(), func(t *testing.T, h helper, via way) {
		p := newPool(t, 2, 2)
		l := executor.Limit(p.Pool, 1, 2)
		g, start := executor.NewGroup(bg, via(l)), time.Now()
		g.Go(func(ctx context.Context) error { aSecond(ctx); return nil })
		result := h.start(bg, via(l), 50, sleeps(time.Second))
		g.Go(succeed)
		assert.NoError(t, g.Wait())
		assert.LessOrEqual(t, time.Since(start), 4*time.Second)
		assert.NoError(t, <-result)
	})
}

func TestTasksThatJoinedWhileTheFirstWasAtTheDoorOutliveItsRefusal(t *testing.T) {
	bothWays(t, lanes, func(t *testing.T, limit laneMaker, via way) {
		p := newPool(t, 1, 1, room(0), under(executor.Block))
		l, release := limit(via(p.Pool), 1, 9), occupy(t, p, 1)
		ctx, cancel := context.WithCancel(bg)
		first := async(func() error { return l.Execute(ctx, nothing) })
		second := executor.Submit(bg, l, one)
		cancel()
		assert.ErrorIs(t, <-first, executor.ErrSaturated)
		release()
		assert.Equal(t, executor.StatusSucceeded, second.Status())
	})
}

func TestAWrappersErrSaturatedAtTheDoorIsARefusal(t *testing.T) {
	forEach(t, helpers(), func(t *testing.T, h helper) {
		full := executor.ExecutorFunc(func(executor.Task) error { return executor.ErrSaturated })
		for _, err := range h.run(bg, full, 3, double) {
			assert.ErrorIs(t, err, executor.ErrSaturated)
		}
	})
}

func TestOnAnInlineWrapperAGroupsOwnFunctionsAddNoConcurrency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := executor.NewGroup(bg, inline), time.Now()
		g.Go(func(ctx context.Context) error {
			g.Go(func(ctx context.Context) error { aSecond(ctx); return nil })
			aSecond(ctx)
			return nil
		})
		assert.NoError(t, g.Wait())
		assert.Equal(t, 2*time.Second, time.Since(start))
	})
}

func TestShutdownNowReturnsEveryTaskThatALaneHolds(t *testing.T) {
	all := wide()
	delete(all, "Map") // an item that has not been sent is no task
	bothWays(t, all, func(t *testing.T, h helper, via way) {
		p := newPool(t, 1, 1, room(2))
		result := h.start(bg, via(p.Pool), 30, func(ctx context.Context, _ int) (int, error) { return 0, untilEnd(ctx) })
		assert.Len(t, p.ShutdownNow(), 29)
		assert.ErrorIs(t, <-result, executor.ErrStopped)
	})
}

func TestThePoolThatAPolicySpillsToIsOwedNothing(t *testing.T) {
	bothWays(t, lanes, func(t *testing.T, limit laneMaker, via way) {
		spare := newPool(t, 1, 1)
		p := newPool(t, 1, 1, room(0), spillTo(limit(via(spare.Pool), 1, 9)))
		l, start := limit(via(p.Pool), 1, 9), time.Now()
		occupy(t, p, 1)
		require.NoError(t, errors.Join(l.Execute(bg, aSecond), l.Execute(bg, nothing), l.Execute(bg, nothing), spare.Close()))
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestATaskThatEndsInALaneIsNotThePools(t *testing.T) {
	bothWays(t, lanes, func(t *testing.T, limit laneMaker, via way) {
		p := newPool(t, 1, 1)
		ctx, cancel := context.WithCancel(bg)
		errs := runFutures(ctx, limit(via(p.Pool), 1, 999), 500, func(context.Context, int) (int, error) {
			time.Sleep(ms)
			cancel()
			return 0, nil
		})
		assert.ErrorIs(t, errs[499], context.Canceled)
		assert.EqualValues(t, 1, p.settled().Submitted)
	})
}

func TestACancelledHelperLeavesTheLine(t *testing.T) {
	bothWays(t, wide(), func(t *testing.T, h helper, via way) {
		p := newPool(t, 1, 1, room(1))
		occupy(t, p, 1)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		result := h.start(ctx, via(p.Pool), 3, double)
		require.NoError(t, p.WithPolicy(executor.DiscardOldest).Execute(bg, nothing))
		assert.Error(t, <-result)
		assert.Zero(t, p.settled().Blocked)
	})
}

func TestAGroupIsBusyUntilItsLastFunctionEnds(t *testing.T) {
	bothWays(t, map[string]int{"unbounded": executor.Unbounded, "bounded": 9}, func(t *testing.T, capacity int, via way) {
		p := newPool(t, 1, 1, room(capacity))
		g := executor.NewGroup(bg, via(p.Pool))
		g.Go(func(ctx context.Context) error { aSecond(ctx); return nil })
		require.NoError(t, p.Execute(bg, aSecond))
		g.Go(succeed)
		g.Go(succeed)
		time.Sleep(time.Second + ms)
		closed := async(p.Close)
		g.Go(succeed)
		assert.NoError(t, errors.Join(g.Wait(), <-closed))
	})
}

// Directly on a pool, Map's workers go from item to item without the pool's lock.
func TestNobodyCanTellMapsShortcutFromSending(t *testing.T) {
	type trace struct {
		order   []string
		stats   executor.Stats
		hooks   int32
		elapsed time.Duration
	}
	for name, midway := range map[string]func(p *rig, order *log[string], cancel func()){
		"nothing":       func(*rig, *log[string], func()) {},
		"a task":        func(p *rig, order *log[string], _ func()) { _ = p.Execute(bg, order.adder("other")) },
		"a cancel":      func(_ *rig, _ *log[string], cancel func()) { cancel() },
		"a smaller max": func(p *rig, _ *log[string], _ func()) { _, _ = p.Resize(1, 1), p.Resize(1, 2) },
		"a look":        func(p *rig, order *log[string], _ func()) { order.add(fmt.Sprint(p.stats().Succeeded)) },
		"ShutdownNow":   func(p *rig, _ *log[string], _ func()) { p.ShutdownNow() },
	} {
		bubble(t, name, func(t *testing.T) {
			run := func(via way, capacity int, hooked bool) (got trace) {
				var hooks atomic.Int32
				var hook executor.Hooks
				if hooked {
					hook.AfterRun = func(context.Context, executor.TaskInfo, error) { hooks.Add(1) }
				}
				p, start := newPool(t, 3, 3, room(capacity), under(executor.Block), executor.WithHooks(hook)), time.Now()
				p.Prestart(3)
				ctx, cancel := context.WithCancel(bg)
				defer cancel()
				var order log[string]
				time.AfterFunc(4500*ms, func() { midway(p, &order, cancel) })
				_, _ = executor.Map(ctx, via(p.Pool), 3, indexes(30), func(_ context.Context, i int) (int, error) {
					time.Sleep(time.Second + time.Duration(i)*ms)
					order.add(fmt.Sprint("item ", i))
					return 0, nil
				})
				return trace{order.all(), p.settled(), hooks.Load(), time.Since(start)}
			}
			for _, capacity := range []int{0, 9} {
				assert.Equal(t, run(wrapped, capacity, false), run(direct, capacity, false))
			}
			assert.Equal(t, run(wrapped, 9, true), run(direct, 9, true))
		})
	}
}

func TestATaskThatAStoreKeepsIsNeverUsedAgain(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		store := new(keepingStore)
		p := newPool(t, 1, 1, executor.WithQueue(executor.NewQueue(9, store)))
		release := occupy(t, p, 1)
		for _, l := range []executor.Executor{limit(p.Pool, 1, 9), limit(p.Pool, 1, 9)} {
			for i := range 4 {
				require.NoError(t, l.Execute(context.WithValue(bg, key{}, i), nothing))
			}
		}
		release()
		var values []any
		for _, task := range store.seen.all() {
			values = append(values, task.Context().Value(key{}))
		}
		assert.Equal(t, []any{0, 0, 1, 1, 2, 2, 3, 3}, values)
	})
}

type keepingStore struct {
	sliceStore
	seen log[executor.Task]
}

func (s *keepingStore) Push(t executor.Task) { s.seen.add(t); s.sliceStore.Push(t) }

func TestNoItemStartsAfterAnotherHasEndedMapsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(bg)
	ran := 0
	_, err := executor.Map(ctx, newPool(t, 1, 1).Pool, 1, indexes(1000), func(_ context.Context, i int) (int, error) {
		if ran++; i == 5 {
			cancel()
		}
		return 0, nil
	})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 6, ran)
}

func TestAnEvictionOpensNoWayRoundThePoolsCapacity(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		p := newPool(t, 1, 1, room(2), under(executor.DiscardOldest))
		occupy(t, p, 1)
		keys := executor.NewKeyed[int](via(p.Pool), 1, 9)
		for k := range 100 {
			_, _ = keys.For(k).Execute(bg, nothing), keys.For(k).Execute(bg, nothing)
			synctest.Wait()
		}
		assert.Equal(t, 2, p.stats().Blocked)
		assert.NoError(t, p.Execute(bg, nothing))
	})
}

func TestATaskThatWaitsInThePoolThatItSpilledToHoldsUpNoOther(t *testing.T) {
	bothWays(t, lanes, func(t *testing.T, limit laneMaker, via way) {
		spare, start := newPool(t, 1, 1), time.Now()
		p := newPool(t, 1, 1, room(1), spillTo(spare))
		occupy(t, spare, 1)
		l := limit(via(p.Pool), 4, 9)
		require.NoError(t, errors.Join(p.Execute(bg, aSecond), p.Execute(bg, aSecond), l.Execute(bg, nothing), l.Execute(bg, aSecond), p.Close()))
		assert.Equal(t, 3*time.Second, time.Since(start))
	})
}

func TestAWrapperWithNoRoomGetsNoTaskIntoADrainingPool(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 2, 2)
		var calls atomic.Int32
		l := limit(executor.ExecutorFunc(func(t executor.Task) error {
			if calls.Add(1) == 2 {
				return executor.ErrSaturated
			}
			return p.ExecuteTask(t)
		}), 4, 9)
		occupy(t, l, 1)
		_ = p.Shutdown(endedCtx())
		assert.ErrorIs(t, l.Execute(bg, nothing), executor.ErrShutdown)
	})
}

func TestALanesTasksKeepTheirPriorityOverThoseOwedToOthers(t *testing.T) {
	for othersPriority, want := range []string{"HHHLLLooo", "HoooHHLLL"} {
		bubble(t, want, func(t *testing.T) {
			p := newPool(t, 4, 4, executor.WithQueue(executor.NewPriorityQueue(4)))
			release := occupy(t, p, 1)
			var order log[string]
			l, others := executor.Limit(p.Pool, 1, 9), executor.NewKeyed[int](p.Pool, 2, 9)
			for k := range 3 {
				occupy(t, others.For(k), 1)
			}
			for range 3 {
				require.NoError(t, errors.Join(l.Execute(executor.ContextWithPriority(bg, 1), order.adder("H")), p.Execute(bg, order.adder("L"))))
			}
			for k := range 3 {
				require.NoError(t, others.For(k).Execute(executor.ContextWithPriority(bg, othersPriority), order.adder("o")))
			}
			release()
			assert.Equal(t, want, strings.Join(order.all(), ""))
		})
	}
}
