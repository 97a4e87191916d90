package contract

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestEveryTaskPassesThroughEveryWrapperOnceAndRunsWhereItIsSent(t *testing.T) {
	forEach(t, helpers(), func(t *testing.T, h helper) {
		pools := []*rig{newPool(t, 2, 2, executor.WithName("a")), newPool(t, 2, 2, executor.WithName("b"))}
		var outer, inner atomic.Int32
		router := executor.ExecutorFunc(func(t executor.Task) error { return pools[min(inner.Add(1)%4, 1)].ExecuteTask(t) })
		counter := executor.ExecutorFunc(func(t executor.Task) error { outer.Add(1); return router(t) })
		var where log[string]
		require.NoError(t, <-h.start(bg, counter, 20, func(ctx context.Context, _ int) (int, error) {
			where.add(poolName(ctx))
			time.Sleep(ms)
			return 0, nil
		}))
		assert.Equal(t, []int32{20, 20}, []int32{outer.Load(), inner.Load()})
		assert.Equal(t, 5, strings.Count(strings.Join(where.all(), ""), "a"))
	})
}

func TestARouterKeepsEachKeySerial(t *testing.T) {
	bothWays(t, lanes, func(t *testing.T, limit laneMaker, via way) {
		p := newPool(t, 4, 4)
		keys := executor.NewKeyed[int](via(p.Pool), 1, 99)
		l := limit(executor.ExecutorFunc(func(t executor.Task) error {
			return keys.For(t.Context().Value(key{}).(int)).ExecuteTask(t)
		}), 2, 99)
		var inKey [2]gauge
		for i := range 30 {
			k := min(i%7, 1)
			require.NoError(t, l.Execute(context.WithValue(bg, key{}, k), func(context.Context) {
				defer inKey[k].enter()()
				time.Sleep(time.Duration(1+i%3) * ms)
			}))
		}
		require.NoError(t, p.Close())
		assert.Equal(t, []int{1, 1}, []int{inKey[0].peak(), inKey[1].peak()})
		assert.EqualValues(t, 30, p.stats().Succeeded)
	})
}

func TestAWrappersRefusalIsTheTasksError(t *testing.T) {
	forEach(t, helpers(), func(t *testing.T, h helper) {
		p := newPool(t, 2, 2)
		var calls, ran atomic.Int32
		onlyOnce := executor.ExecutorFunc(func(t executor.Task) error {
			if calls.Add(1) > 1 {
				time.Sleep(ms) // the first has started by now
				return errBoom
			}
			return p.ExecuteTask(t)
		})
		errs := h.run(bg, onlyOnce, 100, func(context.Context, int) (int, error) { ran.Add(1); time.Sleep(time.Second); return 0, nil })
		assert.EqualValues(t, 1, ran.Load())
		for _, err := range errs[1:] {
			assert.ErrorIs(t, err, errBoom)
		}
	})
}

func TestTheRefusalOfAWaitingExecuteReachesTheHandler(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 1, 1)
		l := limit(executor.ExecutorFunc(func(t executor.Task) error {
			if t.Context().Value(key{}) != nil {
				return errBoom
			}
			return p.ExecuteTask(t)
		}), 1, 9)
		release := occupy(t, l, 1)
		require.NoError(t, errors.Join(l.Execute(context.WithValue(bg, key{}, 1), nothing), l.Execute(bg, nothing)))
		release()
		assert.Equal(t, []error{errBoom}, p.reports.all())
		assert.EqualValues(t, 2, p.stats().Succeeded)
	})
}

func TestAnOwedTaskThatAWrapperHasNoRoomForIsTriedAgainInItsTurn(t *testing.T) {
	forEach(t, wide(), func(t *testing.T, h helper) {
		p, start := newPool(t, 9, 9), time.Now()
		var calls atomic.Int32
		full := executor.ExecutorFunc(func(t executor.Task) error {
			if calls.Add(1) > 1 && time.Since(start) < time.Second {
				return executor.ErrSaturated
			}
			err := p.ExecuteTask(t)
			time.Sleep(time.Microsecond) // so that the starts have an order
			return err
		})
		var order log[int]
		require.NoError(t, <-h.start(bg, full, 7, func(_ context.Context, i int) (int, error) {
			order.add(i)
			time.Sleep(time.Minute)
			return 0, nil
		}))
		assert.Equal(t, indexes(7), order.all())
		assert.InDelta(t, time.Minute+time.Second, time.Since(start), float64(65*ms))
		assert.Less(t, calls.Load(), int32(40), "it backs off")
		assert.Zero(t, p.stats().Rejected)
	})
}

func TestTheEndOfATaskEndsTheWaitToTryAgain(t *testing.T) {
	forEach(t, wide(), func(t *testing.T, h helper) {
		p, start := newPool(t, 9, 9), time.Now()
		var taken atomic.Bool
		oneAtATime := executor.ExecutorFunc(func(t executor.Task) error {
			if taken.Swap(true) {
				return executor.ErrSaturated
			}
			return p.ExecuteTask(t)
		})
		require.NoError(t, <-h.start(bg, oneAtATime, 3, func(context.Context, int) (int, error) {
			time.Sleep(time.Second)
			taken.Store(false)
			return 0, nil
		}))
		assert.Equal(t, 3*time.Second, time.Since(start))
	})
}

// paced is a wrapper that lets a task through every 10 ms.
func paced(e executor.Executor, seen *atomic.Int32) executor.Executor {
	turn := make(chan struct{}, 1)
	return executor.ExecutorFunc(func(t executor.Task) error {
		turn <- struct{}{}
		time.Sleep(10 * ms)
		<-turn
		seen.Add(1)
		return e.ExecuteTask(t)
	})
}

func TestAWrapperThatWaitsSeesEveryTaskAndHoldsNoWorker(t *testing.T) {
	forEach(t, helpers(), func(t *testing.T, h helper) {
		p, start := newPool(t, 1, 1), time.Now()
		var seen atomic.Int32
		result := h.start(bg, paced(p.Pool, &seen), 1000, sleeps(15*ms/2))
		time.Sleep(5*time.Second - ms)
		assert.Zero(t, p.settled().Active)
		require.NoError(t, <-result)
		assert.EqualValues(t, 1000, seen.Load())
		assert.Equal(t, 10*time.Second+15*ms/2, time.Since(start))
	})
}

func TestATaskThatAddsToItsOwnLaneDoesNotWaitInTheWrapper(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		e := paced(p.Pool, new(atomic.Int32))
		atOnce := func(add func()) error {
			time.Sleep(ms)
			start := time.Now()
			add()
			assert.Zero(t, time.Since(start))
			return nil
		}
		g := executor.NewGroup(bg, e)
		g.Go(func(context.Context) error { return atOnce(func() { g.Go(succeed) }) })
		require.NoError(t, g.Wait())
		l := executor.Limit(e, 2, 0)
		inside(t, l, func(ctx context.Context) { _ = atOnce(func() { assert.NoError(t, l.Execute(ctx, nothing)) }) })
		require.NoError(t, p.Close())
		assert.EqualValues(t, 4, p.stats().Succeeded)
	})
}

var inline = executor.ExecutorFunc(func(t executor.Task) error { t.Run(); return nil })

func TestOnAWrapperThatRunsTasksInlineAHelperIsSerial(t *testing.T) {
	forEach(t, fanOuts, func(t *testing.T, h helper) {
		start := time.Now()
		require.NoError(t, <-h.start(bg, inline, 6, sleeps(time.Second)))
		assert.Equal(t, 6*time.Second, time.Since(start))
	})
}

func TestOnAWrapperThatRunsTasksInlineABacklogRunsNAtOnce(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		l, start := limit(inline, 3, 99), time.Now()
		for range 3 {
			async(func() error { return l.Execute(bg, aSecond) })
		}
		require.NoError(t, errors.Join(runFutures(bg, l, 9, sleeps(time.Second))...))
		assert.Equal(t, 4*time.Second, time.Since(start))
	})
}

func TestABusyKeyFollowsItsWrapperToANewPool(t *testing.T) {
	for _, reached := range []bool{false, true} {
		forEach(t, limiters, func(t *testing.T, build makeLimiter) {
			old, next := newPool(t, 1, 1), newPool(t, 1, 1)
			var current atomic.Pointer[executor.Pool]
			current.Store(old.Pool)
			l := build(executor.ExecutorFunc(func(task executor.Task) error { return current.Load().ExecuteTask(task) }), 1, 99)
			for range 3 {
				require.NoError(t, l.exec.Execute(bg, aSecond))
			}
			current.Store(next.Pool)
			if reached {
				time.Sleep(1500 * ms)
			}
			require.Error(t, old.Shutdown(endedCtx()))
			for range 10 { // the backlog never runs out
				require.NoError(t, l.exec.Execute(bg, aSecond))
				time.Sleep(900 * ms)
			}
			assert.True(t, isClosed(old.Done()))
			require.Error(t, next.Shutdown(endedCtx()))
			assert.ErrorIs(t, l.exec.Execute(bg, nothing), executor.ErrShutdown)
			<-next.Done()
			assert.EqualValues(t, 12, next.stats().Submitted)
		})
	}
}
