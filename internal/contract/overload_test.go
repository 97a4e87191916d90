package contract

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

var fifoQueues = map[string]func(int) *executor.Queue{"linked": executor.NewLinkedQueue, "array": executor.NewArrayQueue}

// seasoned returns a pool with a bound on waiting that has seen its tasks take a second.
func seasoned(t *testing.T, core, max int, maxWait time.Duration, opts ...executor.Option) *rig {
	p := newPool(t, core, max, append(opts, executor.WithMaxWait(maxWait))...)
	inside(t, p, aSecond)
	return p
}

// fill submits tasks of a second until one is refused, and returns how many were not.
func fill(ctx context.Context, e executor.Executor) (accepted int, refusal error) {
	for ; accepted < 10_000; accepted++ {
		if err := executor.Go(ctx, e, func(ctx context.Context) error { aSecond(ctx); return nil }).Err(); err != nil {
			return accepted, err
		}
		synctest.Wait()
	}
	return accepted, nil
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(bg, d)
	t.Cleanup(cancel)
	return ctx
}

func TestAQueueHasNoRoomForATaskThatWouldWaitTooLong(t *testing.T) {
	forEach(t, fifoQueues, func(t *testing.T, queue func(int) *executor.Queue) {
		p := seasoned(t, 2, 2, 10*time.Second, executor.WithQueue(queue(1000)), executor.WithName("p"))
		accepted, err := fill(bg, p.Pool)
		assert.Equal(t, 2+21, accepted)
		assert.ErrorIs(t, err, executor.ErrSaturated)
		assert.EqualError(t, err, `executor: no room for the task (pool "p"): it would wait about 10.5s, and the limit is 10s`)
		assert.ErrorIs(t, p.Execute(bg, nothing), executor.ErrSaturated)
		require.NoError(t, p.Close())
		assert.EqualValues(t, 1+accepted, p.stats().Succeeded)
	})
}

func TestATaskMayWaitHalfOfTheTimeThatItHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := seasoned(t, 1, 1, time.Hour)
		accepted, err := fill(within(t, 10*time.Second), p.Pool)
		assert.Equal(t, 1+6, accepted)
		assert.ErrorContains(t, err, "the limit is 5s")
		assert.NoError(t, p.Execute(within(t, time.Second), nothing), "a detached task has no deadline")
	})
}

func TestAfterARefusalTheLimitIsAFifthForAsLongAsItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := seasoned(t, 1, 1, 20*time.Second)
		_, _ = fill(bg, p.Pool) // 22 tasks
		time.Sleep(19*time.Second + ms)
		accepted, err := fill(bg, p.Pool)
		assert.Equal(t, 3, accepted, "two are still queued")
		assert.ErrorContains(t, err, "the limit is 4s while the queue drains")

		time.Sleep(20*time.Second - 1)
		accepted, _ = fill(bg, p.Pool)
		assert.Equal(t, 1+5, accepted, "each refusal starts that time anew")
		time.Sleep(20 * time.Second)
		accepted, _ = fill(bg, p.Pool)
		assert.Equal(t, 1+21, accepted)
	})
}

func TestAPoolWhoseWorkersHangStartsRefusingAndDropsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, executor.WithMaxWait(time.Second))
		release := occupy(t, p, 1)
		time.Sleep(time.Hour)
		first := executor.Go(bg, p, succeed) // alone, however long the worker has hung
		time.Sleep(time.Second)
		assert.True(t, executor.Go(bg, p, succeed).Cancel(), "it was accepted, and its going is no progress")
		time.Sleep(time.Nanosecond)
		assert.ErrorIs(t, p.Execute(bg, nothing), executor.ErrSaturated)
		time.Sleep(time.Hour)
		release()
		assert.Equal(t, executor.StatusSucceeded, first.Status())
		assert.NoError(t, p.Execute(bg, nothing))
	})
}

func TestATaskThatAnIdleWorkerIsAboutToTakeIsNotAheadOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := seasoned(t, 50, 50, 1)
		p.Prestart(50)
		synctest.Wait()
		for range 51 {
			require.NoError(t, p.Execute(bg, aSecond))
		}
		assert.ErrorIs(t, p.Execute(bg, aSecond), executor.ErrSaturated)
	})
}

func TestLongWaitsGrowAPoolWithAnUnboundedQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := seasoned(t, 1, 4, 2*time.Second, room(executor.Unbounded), under(executor.Discard))
		accepted, err := fill(bg, p.Pool)
		assert.ErrorIs(t, err, executor.ErrDiscarded)
		assert.Equal(t, 4+9, accepted)
		assert.Equal(t, 4, p.settled().Workers)
	})
}

func TestUnderBlockATaskWaitsItsTurnUntilTheQueueIsShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := seasoned(t, 1, 1, time.Hour, under(executor.Block))
		for range 41 {
			require.NoError(t, p.Execute(bg, aSecond))
		}
		var order log[string]
		began := time.Now()
		hurried := async(func() error {
			executor.Go(within(t, time.Minute), p, func(context.Context) error { order.add("hurried"); return nil })
			return nil
		})
		async(func() error { return p.Execute(bg, order.adder("patient")) })
		assert.Equal(t, 2, p.stats().Blocked)
		require.NoError(t, <-hurried)
		assert.Equal(t, 30*time.Second, time.Since(began), "10 are queued, the limit is 15 s again")
		require.NoError(t, p.Close())
		assert.Equal(t, []string{"hurried", "patient"}, order.all())
	})
}

func TestDeadTasksDoNotCountTowardsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := seasoned(t, 1, 1, 5*time.Second)
		occupy(t, p, 1)
		ctx, cancel := context.WithCancel(bg)
		for range 6 {
			executor.Go(ctx, p, succeed)
		}
		cancel()
		accepted, _ := fill(bg, p.Pool)
		assert.Equal(t, 6, accepted)
	})
}

func TestWhatALaneHasAcceptedIsNotJudgedButCounts(t *testing.T) {
	bothWays(t, fanOutsOf(executor.Unbounded), func(t *testing.T, h helper, via way) {
		p := seasoned(t, 1, 1, time.Second)
		done := async(func() error {
			return errors.Join(h.run(bg, via(p.Pool), 20, sleeps(time.Second))...)
		})
		assert.ErrorIs(t, p.Execute(bg, nothing), executor.ErrSaturated)
		assert.Equal(t, 19, p.stats().Queued)
		assert.NoError(t, <-done)
		s := p.settled()
		assert.EqualValues(t, 1+20, s.Succeeded+s.Failed) // InvokeAny's all lose
	})
}

func TestEachItemOfAMapCountsAsARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, executor.WithMaxWait(10*time.Second))
		require.NoError(t, errOf(executor.Map(bg, p.Pool, 1, indexes(50), sleeps(time.Second))))
		accepted, _ := fill(bg, p.Pool)
		assert.Equal(t, 1+11, accepted)
	})
}

func newAdaptive(t *testing.T, min, max int, opts ...executor.Option) *rig {
	return newRig(t, func(handler executor.Option) *executor.Pool {
		return executor.NewAdaptivePool(min, max, append(opts, handler)...)
	})
}

func (r *rig) size() int {
	s := r.stats()
	assert.Equal(r.t, s.Core, s.Max)
	return s.Max
}

func TestAnAdaptivePoolsDefaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, 4, newAdaptive(t, 1, 4).size())
		assert.Equal(t, 40, newAdaptive(t, 40, executor.Unbounded).size())
		goroutines := runtime.NumGoroutine()
		p := newAdaptive(t, 1, 100)
		assert.Equal(t, 16, p.size())
		assert.Equal(t, 1024, p.stats().Capacity)
		assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines)

		inside(t, p, aSecond)
		_, err := fill(bg, p.Pool)
		assert.ErrorContains(t, err, "the limit is 1m0s")
		time.Sleep(time.Hour)
		assert.Zero(t, p.settled().Workers)
	})
}

func TestWithAPriorityQueueAnAdaptivePoolDoesNotRefuseByTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newAdaptive(t, 1, 1, executor.WithQueue(executor.NewPriorityQueue(100)))
		inside(t, p, aSecond)
		accepted, _ := fill(within(t, time.Second), p.Pool)
		assert.Equal(t, 1+100, accepted)
	})
}

func TestResizeSetsAnAdaptivePoolsBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newAdaptive(t, 1, 100)
		for _, c := range [][3]int{{2, 50, 16}, {20, 50, 20}, {1, 50, 20}, {1, 3, 3}} {
			require.NoError(t, p.Resize(c[0], c[1]))
			assert.Equal(t, c[2], p.size())
		}
		assertInvalid(t, p.Resize(0, 9), "min is 0")
		assertInvalid(t, p.Resize(9, 8), "min is 9")
		occupy(t, p, 5)
		assert.Equal(t, 3, p.stats().Active)
		require.NoError(t, p.Resize(5, 5))
		assert.Equal(t, 5, p.settled().Active)
	})
}

// press offers fn to p every gap, for a minute, and returns the sizes that p had.
func press(p *rig, gap time.Duration, fn func(context.Context) error) (least, most, last int) {
	least = math.MaxInt
	for range time.Minute / gap {
		executor.Go(bg, p.Pool, fn)
		time.Sleep(gap)
		last = p.Stats().Max
		least, most = min(least, last), max(most, last)
	}
	return least, most, last
}

// backendOf returns a call that takes 50 ms, n at a time, and beyond that waits or fails.
func backendOf(n int, failsFast bool) func(context.Context) error {
	busy := make(chan struct{}, n)
	return func(context.Context) error {
		if failsFast && len(busy) == n {
			return errBoom
		}
		busy <- struct{}{}
		time.Sleep(50 * ms)
		<-busy
		return nil
	}
}

func TestAnAdaptivePoolFindsTheBackendsCapacityWithAnyQueue(t *testing.T) {
	forEach(t, map[string]*executor.Queue{
		"linked": executor.NewLinkedQueue(100), "synchronous": executor.NewSynchronousQueue(), "fair": executor.NewFairQueue(100),
	}, func(t *testing.T, q *executor.Queue) {
		p := newAdaptive(t, 1, 5000, executor.WithQueue(q))
		_, most, last := press(p, 400*time.Microsecond, backendOf(50, false))
		assert.InDelta(t, 60, last, 25)
		assert.LessOrEqual(t, most, 256)
	})
}

func TestAnAdaptivePoolStaysWithinItsBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		least, _, _ := press(newAdaptive(t, 10, 20), 10*ms, backendOf(2, false))
		_, most, _ := press(newAdaptive(t, 10, 20), 2*ms, backendOf(200, false))
		assert.Equal(t, []int{10, 20}, []int{least, most})
	})
}

func TestABackendThatFailsFastShrinksAnAdaptivePool(t *testing.T) {
	for _, capacity := range []int{0, 4} {
		bubble(t, fmt.Sprint(capacity), func(t *testing.T) {
			_, most, last := press(newAdaptive(t, 1, 5000), 3*ms, backendOf(capacity, true))
			assert.LessOrEqual(t, most, 16)
			assert.LessOrEqual(t, last, 2*capacity+2)
		})
	}
}

func TestAnAdaptivePoolDoesNotGrowForCallsThatFailSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := backendOf(8, true)
		_, most, _ := press(newAdaptive(t, 1, 5000), ms/2, func(ctx context.Context) error {
			err := backend(ctx)
			if err != nil {
				time.Sleep(50 * ms)
			}
			return err
		})
		assert.LessOrEqual(t, most, 64)
	})
}

func TestARunThatWaitingHasCutShortDoesNotShortenTheMean(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := seasoned(t, 1, 1, 10*time.Second)
		require.NoError(t, p.Execute(bg, aSecond))
		<-executor.Go(within(t, time.Second+ms), p, untilEnd).Done()
		accepted, _ := fill(bg, p.Pool)
		assert.Equal(t, 1+11, accepted)
	})
}

func TestAnAdaptivePoolGrowsWhileItsTasksWaitForEachOther(t *testing.T) {
	forEach(t, map[string]int{"queued": 10, "in line": 0}, func(t *testing.T, capacity int) {
		p := newAdaptive(t, 1, 19, room(capacity), under(executor.Block))
		time.Sleep(time.Hour)
		began := time.Now()
		var started atomic.Int32
		var submitters sync.WaitGroup
		for range 25 {
			submitters.Go(func() { _ = p.Execute(bg, func(ctx context.Context) { started.Add(1); <-ctx.Done() }) })
		}
		for _, want := range []int{16, 17, 18, 19, 19} {
			time.Sleep(time.Second - 1)
			synctest.Wait()
			assert.EqualValues(t, want, started.Load(), "after %v", time.Since(began))
			time.Sleep(time.Nanosecond)
		}
		p.ShutdownNow()
		submitters.Wait()
	})
}

func TestLongTasksAreNoStallUntilTenOfThemCouldHaveRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newAdaptive(t, 1, 100)
		inside(t, p, aSecond)
		release := occupy(t, p, 1)
		occupy(t, p, 17)
		time.Sleep(time.Second)
		release() // the mean is still a second
		time.Sleep(10*time.Second - 1)
		assert.Equal(t, 16, p.size())
		time.Sleep(time.Nanosecond)
		assert.Equal(t, 17, p.settled().Active)
	})
}

func TestADrainingAdaptivePoolStillGrowsOutOfAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newAdaptive(t, 1, 100)
		gate := make(chan struct{})
		for range 16 {
			require.NoError(t, p.Execute(bg, func(context.Context) { <-gate }))
		}
		require.NoError(t, p.Execute(bg, func(context.Context) { close(gate) }))
		require.NoError(t, p.Close())
		assert.EqualValues(t, 17, p.stats().Succeeded)
	})
}

func TestBadSettingsForOverloadAreNamed(t *testing.T) {
	bounded := func(q *executor.Queue) func() {
		return func() { executor.NewAdaptivePool(1, 1, executor.WithQueue(q), executor.WithMaxWait(time.Second)) }
	}
	fair := executor.WithQueue(executor.NewFairQueue(1))
	for want, f := range map[string]func(){
		"max wait is 0s; it must be above 0": func() { executor.NewFixedPool(1, executor.WithMaxWait(0)) },
		"max wait is -1s":                    func() { executor.NewFixedPool(1, executor.WithMaxWait(-time.Second)) },
		"max wait is 1s, which needs":        bounded(executor.NewPriorityQueue(1)),
		"use NewLinkedQueue or":              bounded(executor.NewSynchronousQueue()),
		"max wait is 2s, which needs":        func() { executor.NewScheduledPool(1, executor.WithMaxWait(2*time.Second)) },
		"min is 0; it must be at least 1":    func() { executor.NewAdaptivePool(0, 1) },
		"min is 3; it must be at most max":   func() { executor.NewAdaptivePool(3, 2) },
		"capacity is 0":                      func() { executor.NewFairQueue(0) },
		"DiscardOldest needs":                func() { executor.NewFixedPool(1, fair, under(executor.DiscardOldest)) },
		"reorders":                           func() { executor.NewSinglePool(fair) },
		`tenant "a\n" is 0; it must be from`: func() { executor.ContextWithTenant(bg, "a\n", 0) },
		"is 1000001":                         func() { executor.ContextWithTenant(bg, "a", 1_000_001) },
		"context is nil":                     func() { executor.ContextWithTenant(noCtx, "a", 1) },
	} {
		assertInvalid(t, recovered(f), want)
	}
}
