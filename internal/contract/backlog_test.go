package contract

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// lanes are the two ways to make an executor that is a lane.
var lanes = map[string]laneMaker{
	"Limit": executor.Limit,
	"Keyed": func(e executor.Executor, n, capacity int) executor.Executor {
		return executor.NewKeyed[string](e, n, capacity).For("k")
	},
}

type laneMaker = func(e executor.Executor, n, capacity int) executor.Executor

func TestALaneOfOneIsSerialAndInOrder(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 4, 4)
		for _, e := range []executor.Executor{p, spawn, limit(p, 2, 9), limit(spawn, 1, 9)} {
			l := limit(e, 1, executor.Unbounded)
			release := occupy(t, l, 1)
			var order []int // needs no lock
			for i := range 300 {
				ctx := context.WithValue(bg, key{}, i)
				add := func(ctx context.Context) { order = append(order, ctx.Value(key{}).(int)) }
				if i%100 == 50 {
					executor.Go(ctx, l, func(ctx context.Context) error { add(ctx); return nil })
				} else {
					require.NoError(t, l.Execute(ctx, add))
				}
			}
			release()
			assert.Equal(t, indexes(300), order)
		}
	})
}

func TestEachTaskOfALaneHasAContextOfItsOwn(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 1, 1)
		l := limit(p, 1, 9)
		release := occupy(t, l, 1)
		var kept []context.Context
		for i := range 4 {
			require.NoError(t, l.Execute(context.WithValue(bg, key{}, i), func(ctx context.Context) {
				kept = append(kept, ctx)
				assert.NoError(t, errOf(executor.Submit(ctx, p, one).Join(ctx)))
			}))
		}
		release()
		require.Len(t, kept, 4)
		for i, ctx := range kept {
			assert.Equal(t, i, ctx.Value(key{}))
		}
		assert.EqualValues(t, 9, p.stats().Succeeded)
	})
}

func TestATaskThatAWrapperKeepsIsNeverUsedAgain(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 1, 1)
		seen := map[executor.Task]any{}
		l := limit(executor.ExecutorFunc(func(t executor.Task) error {
			seen[t] = t.Context().Value(key{})
			return p.ExecuteTask(t)
		}), 1, 9)
		release := occupy(t, p, 1)
		first := executor.Submit(bg, l, one)
		for i := range 4 {
			require.NoError(t, l.Execute(context.WithValue(bg, key{}, i), nothing))
		}
		first.Cancel()
		release()
		require.Len(t, seen, 5)
		for task, value := range seen {
			assert.Equal(t, value, task.Context().Value(key{}))
		}
	})
}

func TestALanesCapacityIsExactAndItsWaitersHoldNothing(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 0, 9, room(0))
		l := limit(p, 2, 3)
		release := occupy(t, l, 2)
		ctx, cancel := context.WithCancel(bg)
		first, second := executor.Submit(bg, l, one), executor.Submit(ctx, l, one)
		require.NoError(t, l.Execute(bg, nothing))
		assert.ErrorIs(t, l.Execute(bg, nothing), executor.ErrSaturated)
		assertNotRun(t, executor.Submit(bg, l, one), executor.ErrSaturated)
		assert.Equal(t, executor.Stats{Max: 9, Workers: 2, Active: 2, Largest: 2, Submitted: 2}, p.settled())

		assert.True(t, first.Cancel())
		cancel()
		synctest.Wait()
		assert.NoError(t, errors.Join(l.Execute(bg, nothing), l.Execute(bg, nothing)))
		assertNotRun(t, second, context.Canceled)
		release()
		s := p.stats()
		assert.Equal(t, []uint64{5, 5}, []uint64{s.Submitted, s.Succeeded})
	})
}

func TestALaneWithNoCapacityIsFreeOnceItsFutureIsDone(t *testing.T) {
	for name, limit := range lanes {
		p := newPool(t, 1, 1, room(0))
		for _, l := range []executor.Executor{limit(p, 1, 0), limit(spawn, 1, 0)} {
			for range scaled(10_000) {
				require.NoError(t, errOf(executor.Submit(bg, l, one).Get(bg)), name)
			}
		}
	}
}

func TestABusyLaneLeavesFreedRoomToABlockedSubmitter(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 1, 1, room(1), under(executor.Block))
		l := limit(p.Pool, 1, 9)
		release := occupy(t, l, 1)
		var order log[string]
		require.NoError(t, errors.Join(l.Execute(bg, order.adder("lane")), p.Execute(bg, order.adder("queued"))))
		blocked := async(func() error { return p.Execute(bg, order.adder("blocked")) })
		release()
		assert.NoError(t, <-blocked)
		assert.Equal(t, []string{"queued", "blocked", "lane"}, order.all())
	})
}

func TestALaneWidensAsThePoolGetsRoom(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 3, 3, room(0))
		l := limit(p, 3, 9)
		releaseOthers, releaseFirst := occupy(t, p, 2), occupy(t, l, 1)
		occupy(t, l, 5)
		releaseOthers()
		releaseFirst()
		assert.Equal(t, 3, p.stats().Active)
	})
}

func TestALaneThatLosesItsOnlyTaskSendsTheNextToTakeItsTurn(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 1, 1, room(2))
		l, release := limit(p, 1, 9), occupy(t, p, 1)
		var order log[string]
		first := executor.Submit(bg, l, one)
		require.NoError(t, errors.Join(l.Execute(bg, order.adder("lane")), p.Execute(bg, order.adder("queued"))))
		assert.True(t, first.Cancel())
		release()
		assert.Equal(t, []string{"queued", "lane"}, order.all())
	})
}

func TestShutdownNowDropsTheTaskThatFollowedACancelledOne(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 1, 1, room(2))
		l := limit(p, 1, 9)
		occupy(t, p, 1)
		first, next := executor.Submit(bg, l, one), executor.Submit(bg, l, one)
		assert.True(t, first.Cancel())
		synctest.Wait()
		assert.Len(t, p.ShutdownNow(), 1)
		assertNotRun(t, next, executor.ErrStopped)
	})
}

func TestTasksThatThePoolHadNoRoomForKeepTheirOrder(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 1, 1, room(2))
		l, release := limit(p, 9, 9), occupy(t, p, 1)
		var order log[int]
		filler := executor.Submit(bg, p, one)
		for i := range 3 { // the queue takes the first
			require.NoError(t, l.Execute(bg, order.adder(i)))
		}
		assert.True(t, filler.Cancel())
		require.NoError(t, l.Execute(bg, order.adder(3)))
		release()
		assert.Equal(t, indexes(4), order.all())
	})
}

func TestADropByTheExecutorCostsOneTask(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		var s shelf
		l := limit(s.executor(), 1, 9)
		executor.Submit(bg, l, one)
		next := executor.Submit(bg, l, one)
		s.all()[0].Drop(nil)
		synctest.Wait()
		s.all()[1].Run()
		assert.Equal(t, executor.StatusSucceeded, next.Status())
	})
}

func TestWhileThePoolDrainsALaneFinishesWhatItHasAndRefusesMore(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 1, 1)
		l := limit(withOnDone(p, func(error) {}), 1, 9)
		release := occupy(t, l, 1)
		held := executor.Submit(bg, l, one)
		closed := async(p.Close)
		assert.ErrorIs(t, l.Execute(bg, nothing), executor.ErrShutdown)
		release()
		assert.NoError(t, <-closed)
		assert.Equal(t, executor.StatusSucceeded, held.Status())
		assert.ErrorIs(t, l.Execute(bg, nothing), executor.ErrShutdown)
	})
}

func TestShutdownNowReturnsALanesTasksAfterTheQueues(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		p := newPool(t, 1, 1)
		inner := limit(p, 1, 9)
		outer := limit(inner, 1, 9)
		occupy(t, inner, 1)
		named := func(name string) context.Context { return context.WithValue(bg, key{}, name) }
		f := executor.Submit(named("inner"), outer, one)
		require.NoError(t, errors.Join(outer.Execute(named("outer"), nothing), p.Execute(named("queue"), nothing)))
		var names []any
		for _, task := range p.ShutdownNow() {
			names = append(names, task.Context().Value(key{}))
		}
		assert.Equal(t, []any{"queue", "inner", "outer"}, names)
		assertNotRun(t, f, executor.ErrStopped)
		assert.EqualValues(t, 1, p.settled().Dropped)
		assert.Empty(t, p.reports.all())
	})
}

func TestALongBacklogEndsOnAShortStack(t *testing.T) {
	const n = 3000
	for name, end := range map[string]func(first executor.Task, cancel func()){
		"dropped":   func(first executor.Task, _ func()) { first.Drop(nil) },
		"run":       func(first executor.Task, _ func()) { first.Run() },
		"cancelled": func(first executor.Task, cancel func()) { cancel(); first.Drop(nil) },
	} {
		bubble(t, name, func(t *testing.T) {
			var first executor.Task
			l := executor.Limit(executor.ExecutorFunc(func(t executor.Task) error {
				if first == (executor.Task{}) {
					first = t
				} else {
					t.Drop(nil)
				}
				return nil
			}), 1, n)
			var depths log[int]
			e := withOnDone(l, func(error) { depths.add(runtime.Callers(2000, make([]uintptr, 1))) })
			ctx, cancel := context.WithCancel(bg)
			defer cancel()
			for range n {
				executor.Submit(ctx, e, one)
			}
			end(first, cancel)
			synctest.Wait()
			assert.Len(t, depths.all(), n)
			assert.NotContains(t, depths.all(), 1, "the stack is over 2,000 frames deep")
		})
	}
}

func TestAnExecutorThatPanicsStallsNoLane(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		broken := true
		l := limit(executor.ExecutorFunc(func(t executor.Task) error {
			if broken {
				panic(errBoom)
			}
			return spawn(t)
		}), 1, 0)
		assert.Equal(t, errBoom, recovered(func() { executor.Submit(bg, l, one) }))
		broken = false
		inside(t, l, nothing)
	})
}

func TestAnExecuteThatWaitsInALaneIsSmall(t *testing.T) {
	const n = 20_000
	for name, limit := range lanes {
		l := limit(newPool(t, 1, 1), 1, n)
		hold(t, l)
		before := heapInUse()
		for range n {
			require.NoError(t, l.Execute(bg, nothing))
		}
		assert.LessOrEqual(t, (heapInUse()-before)/n, 64, name)
	}
}

func TestBadLanesAreNamed(t *testing.T) {
	forEach(t, lanes, func(t *testing.T, limit laneMaker) {
		assertInvalid(t, recovered(func() { limit(nil, 1, 0) }), "executor is nil")
		assertInvalid(t, recovered(func() { limit(spawn, 0, 0) }), "n is 0")
		assertInvalid(t, recovered(func() { limit(spawn, 1, -1) }), "capacity is -1")
		l := limit(newPool(t, 1, 1), 1, 9)
		occupy(t, l, 1)
		assertInvalid(t, l.Execute(bg, nil), "function is nil")
		assertInvalid(t, l.Execute(noCtx, nothing), "context is nil")
		assertInvalid(t, l.ExecuteTask(executor.Task{}), "zero Task")
	})
	assertInvalid(t, executor.NewKeyed[float64](spawn, 1, 0).For(math.NaN()).Execute(bg, nothing), "NaN")
}

func TestAnUnrelatedKeyDoesNotWait(t *testing.T) {
	for workers, wait := range map[int]time.Duration{2: 0, 1: time.Second} {
		bubble(t, fmt.Sprint(workers), func(t *testing.T) {
			p := newPool(t, workers, workers)
			k := executor.NewKeyed[string](p, 1, 99)
			for range 10 {
				require.NoError(t, k.For("A").Execute(bg, func(context.Context) { time.Sleep(time.Second) }))
			}
			start := time.Now()
			inside(t, k.For("B"), nothing)
			assert.Equal(t, wait, time.Since(start))
			require.NoError(t, p.Close())
			assert.Equal(t, 10*time.Second, time.Since(start))
		})
	}
}

func TestIdleKeysLeaveNothingBehind(t *testing.T) {
	p := newPool(t, 1, 1, room(executor.Unbounded))
	k := executor.NewKeyed[int](p, 1, 0)
	release, before := hold(t, p), heapInUse()
	for i := range scaled(1_000_000) {
		if err := k.For(i).Execute(bg, nothing); err != nil {
			t.Fatal(err)
		}
		if i == scaled(200_000) { // so far all are busy at once
			release()
		}
	}
	inside(t, p, nothing)
	assert.Less(t, heapInUse()-before, slack)
	runtime.KeepAlive(k)
}

func TestNothingPassesTheDoorBeforeALanesFirstTaskHas(t *testing.T) {
	forEach(t, limiters, func(t *testing.T, build makeLimiter) {
		p := newPool(t, 1, 1)
		l := build(executor.ExecutorFunc(func(t executor.Task) error { time.Sleep(ms); return p.ExecuteTask(t) }), 1, 9)
		first := block(bg, t, l.exec, nothing)
		require.NoError(t, errors.Join(l.exec.Execute(bg, nothing), l.Resize(2, 9)))
		assert.Equal(t, 1, l.settled().Waiting)
		require.NoError(t, <-first)
		time.Sleep(time.Second)
		assert.Zero(t, l.Stats())
	})
}

func TestTheTasksBehindOneWhoseWrapperDidNotReturnAreStillSent(t *testing.T) {
	forEach(t, limiters, func(t *testing.T, build makeLimiter) {
		p := newPool(t, 1, 1)
		l := build(executor.ExecutorFunc(func(t executor.Task) error {
			if t.Context().Value(key{}) != nil {
				runtime.Goexit()
			}
			return p.ExecuteTask(t)
		}), 1, 9)
		release := occupy(t, l.exec, 1)
		abandoned, behind := executor.Go(context.WithValue(bg, key{}, true), l.exec, succeed), executor.Go(bg, l.exec, succeed)
		release()
		assert.Equal(t, []executor.Status{executor.StatusNotRun, executor.StatusSucceeded}, []executor.Status{abandoned.Status(), behind.Status()})
	})
}

// A tellingStore calls onPop, if that is not nil, before it gives up a task.
type tellingStore struct {
	sliceStore
	onPop func()
}

func (s *tellingStore) Pop() (executor.Task, bool) {
	if s.onPop != nil {
		s.onPop()
	}
	return s.sliceStore.Pop()
}

func TestALaneThatGetsASlotDuringShutdownNowLeavesItsBacklogToThat(t *testing.T) {
	store, running, emptying := new(tellingStore), make(chan struct{}), make(chan struct{})
	p := newPool(t, 1, 1, executor.WithQueue(executor.NewQueue(9, store)))
	l := executor.NewLimiter(wrapped(p), 1, 9)
	require.NoError(t, l.Execute(bg, func(ctx context.Context) { close(running); <-ctx.Done() }))
	<-running
	require.NoError(t, errors.Join(l.Execute(bg, nothing), p.Execute(bg, nothing)))
	store.onPop = func() { close(emptying); time.Sleep(20 * ms) } // the pool has stopped, and has yet to clear its lanes
	resized := make(chan error)
	go func() { <-emptying; resized <- l.Resize(2, 9) }()
	assert.Len(t, p.ShutdownNow(), 2)
	assert.NoError(t, <-resized)
}
