package contract

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

const (
	ms      = time.Millisecond
	forever = time.Duration(math.MaxInt64)
)

// A clockRig is a scheduled pool under test, with the times at which its tasks started.
type clockRig struct {
	*rig
	sched  *executor.ScheduledPool
	zero   time.Time
	starts log[time.Duration]
}

func newClock(t *testing.T, n int, opts ...executor.Option) *clockRig {
	t.Helper()
	c := &clockRig{zero: time.Now()}
	c.rig = newRig(t, func(handler executor.Option) *executor.Pool {
		c.sched = executor.NewScheduledPool(n, append([]executor.Option{handler}, opts...)...)
		return c.sched.Pool
	})
	return c
}

func delayRoom(capacity int) executor.Option {
	return executor.WithQueue(executor.NewDelayQueue(capacity))
}

// taking returns a function that notes its start. Its first runs last as long as
// the given times, and later ones no time.
func (c *clockRig) taking(times ...time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		c.starts.add(time.Since(c.zero))
		if len(times) == 0 {
			return nil
		}
		d := times[0]
		times = times[1:]
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *clockRig) after(delay time.Duration, fn func(context.Context) error) *executor.ScheduledFuture[struct{}] {
	return executor.Schedule(bg, c.sched, delay, func(ctx context.Context) (struct{}, error) { return struct{}{}, fn(ctx) })
}

// until sleeps until the given time, and for everything that happens then.
func (c *clockRig) until(at time.Duration) {
	time.Sleep(at - time.Since(c.zero))
	synctest.Wait()
}

// assertStarts checks every start so far, in milliseconds.
func (c *clockRig) assertStarts(want ...time.Duration) {
	c.t.Helper()
	synctest.Wait()
	for i := range want {
		want[i] *= ms
	}
	assert.Equal(c.t, want, c.starts.all())
}

func TestScheduledTasksStartWhenDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClock(t, 1)
		late := c.after(300*ms, c.taking())
		c.until(10 * ms) // the worker is waiting for that one
		c.after(90*ms, c.taking())
		c.after(-time.Hour, c.taking())
		assert.Equal(t, 290*ms, late.Delay())
		c.until(20 * ms)
		executor.Go(bg, c.sched, c.taking())
		require.NoError(t, c.sched.Execute(bg, func(ctx context.Context) { _ = c.taking()(ctx) }))
		require.NoError(t, errOf(late.Get(bg)))
		c.assertStarts(10, 20, 20, 100, 300)
		assert.Zero(t, late.Delay())
	})
}

func TestTasksDueTogetherKeepTheirOrderAndUseEveryWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		single, wide := executor.NewSingleScheduled(), newClock(t, 4)
		defer single.Close()
		var order log[int]
		for i := range 9 {
			executor.Schedule(bg, single, 10*ms, func(context.Context) (int, error) { order.add(i); return i, nil })
			wide.after(10*ms, wide.taking(5*ms))
		}
		wide.until(time.Second)
		assert.Equal(t, []int{0, 1, 2, 3, 4, 5, 6, 7, 8}, order.all())
		wide.assertStarts(10, 10, 10, 10, 15, 15, 15, 15, 20)
		assertInvalid(t, single.Resize(2, 2), "single")
	})
}

func TestAnotherWorkerKeepsTimeWhileOneIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClock(t, 3)
		for _, at := range []time.Duration{10, 20, 30, 40} {
			c.after(at*ms, c.taking(100*ms))
		}
		c.until(time.Second)
		c.assertStarts(10, 20, 30, 110)
	})
}

func TestTheLargestDurationDisturbsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClock(t, 1)
		far := []*executor.ScheduledFuture[struct{}]{
			c.after(forever, c.taking()),
			c.sched.ScheduleAtFixedRate(bg, ms, forever, c.taking()),
			c.sched.ScheduleAtFixedRate(bg, 2*ms, forever, c.taking(), executor.CatchUp()),
			c.sched.ScheduleWithFixedDelay(bg, 3*ms, forever, c.taking()),
			c.sched.ScheduleAtFixedRate(bg, forever, forever, c.taking(), executor.Jitter(forever)),
		}
		c.after(5*ms, c.taking())
		c.until(time.Hour)
		c.assertStarts(1, 2, 3, 5)
		for _, f := range far {
			assert.Greater(t, f.Delay(), forever/2)
		}
	})
}

func TestAScheduledTaskIsTiedToItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClock(t, 1, delayRoom(2))
		ctx, cancel := context.WithTimeout(bg, 10*ms)
		defer cancel()
		expired, cancelled := executor.Schedule(ctx, c.sched, 20*ms, one), c.after(20*ms, c.taking())
		assertNotRun(t, c.after(0, c.taking()).Future, executor.ErrSaturated) // only capacity counts
		assert.True(t, cancelled.Cancel())
		c.until(10 * ms)
		assert.Zero(t, c.stats().Queued)
		assertNotRun(t, expired.Future, context.DeadlineExceeded)
		assertNotRun(t, cancelled.Future, context.Canceled)
		assert.Zero(t, cancelled.Delay())
		c.until(time.Second)
		c.assertStarts()
	})
}

func TestATaskNeverStartsEarly(t *testing.T) {
	bubble(t, "Join", func(t *testing.T) {
		c := newClock(t, 1)
		inside(t, c, func(ctx context.Context) {
			assert.NoError(t, errOf(c.after(30*ms, c.taking()).Join(ctx)))
		})
		c.assertStarts(30)
	})
	bubble(t, "Block", func(t *testing.T) {
		c := newClock(t, 1, delayRoom(1), under(executor.Block))
		c.after(10*ms, c.taking())
		c.after(30*ms, c.taking())
		assert.Equal(t, 10*ms, time.Since(c.zero))
		c.until(time.Second)
		c.assertStarts(10, 30)
	})
	bubble(t, "Block in a task", func(t *testing.T) {
		c := newClock(t, 1, delayRoom(1), under(executor.Block))
		inside(t, c, func(ctx context.Context) {
			c.after(time.Hour, succeed)
			executor.Schedule(ctx, c.sched, 30*ms, func(ctx context.Context) (int, error) { return 0, c.taking()(ctx) })
		})
		c.assertStarts(30)
	})
	plain := func(t *testing.T) executor.RejectPolicy {
		other := newPool(t, 1, 1)
		return executor.RejectFunc(func(_ *executor.Pool, task executor.Task) error { return other.ExecuteTask(task) })
	}
	for name, tc := range map[string]struct {
		policy func(*testing.T) executor.RejectPolicy
		want   error
	}{
		"CallerRuns": {func(*testing.T) executor.RejectPolicy { return executor.CallerRuns }, executor.ErrSaturated},
		"a policy that runs it": {func(*testing.T) executor.RejectPolicy {
			return executor.RejectFunc(func(_ *executor.Pool, task executor.Task) error { task.Run(); return nil })
		}, executor.ErrSaturated},
		"a policy that passes it to a plain pool": {plain, executor.ErrInvalid},
	} {
		bubble(t, name, func(t *testing.T) {
			c := newClock(t, 1, delayRoom(1), under(tc.policy(t)))
			c.after(time.Hour, succeed)
			assertNotRun(t, c.after(ms, c.taking()).Future, tc.want)
			assertNotRun(t, c.sched.ScheduleAtFixedRate(bg, 0, ms, c.taking()).Future, tc.want)
			assert.NoError(t, errOf(c.after(0, c.taking()).Get(bg)))
			c.assertStarts(0)
		})
	}
}

func TestShutdownRunsWhatIsDueAndFailsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClock(t, 1)
		c.after(0, c.taking(50*ms))
		due, later := c.after(20*ms, c.taking()), c.after(21*ms, c.taking())
		repeating := c.sched.ScheduleAtFixedRate(bg, 10*ms, ms, c.taking())
		c.until(20 * ms)
		require.NoError(t, c.Close())
		c.assertStarts(0, 50)
		assert.Equal(t, executor.StatusSucceeded, due.Status())
		assertNotRun(t, later.Future, executor.ErrStopped)
		assertNotRun(t, repeating.Future, executor.ErrStopped)
		assert.Empty(t, c.reports.all())
		assertNotRun(t, c.after(0, succeed).Future, executor.ErrShutdown)
	})
}

func TestShutdownNowReturnsTimersInOrderOfDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClock(t, 2)
		for _, n := range []int{3, 1, 2} {
			executor.Schedule(context.WithValue(bg, key{}, n), c.sched, time.Duration(n)*ms, one)
		}
		dropped := c.ShutdownNow()
		require.Len(t, dropped, 3)
		for i, task := range dropped {
			assert.Equal(t, i+1, task.Context().Value(key{}))
		}
	})
}

func TestTimersKeepTheirTimesAcrossResize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClock(t, 1, executor.WithKeepAlive(ms))
		for _, at := range []time.Duration{10, 10, 10, 200, 200, 500} {
			c.after(at*ms, c.taking(50*ms))
		}
		c.until(20 * ms)
		require.NoError(t, c.Resize(3, 3))
		c.until(100 * ms)
		require.NoError(t, c.Resize(0, 1))
		c.until(400 * ms)
		assert.Equal(t, 1, c.stats().Workers, "one outlives its keep-alive to wait for the timer")
		c.until(time.Second)
		c.assertStarts(10, 20, 20, 200, 250, 500)
		assert.Zero(t, c.stats().Workers)
	})
}

func TestAFailedInitDropsOnlyTheTimerThatIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		works := time.Now().Add(15 * ms)
		c := newClock(t, 1, executor.WithWorkerInit(func(context.Context) (any, func(), error) {
			if time.Now().Before(works) {
				return nil, nil, errBoom
			}
			return nil, nil, nil
		}))
		first, second := c.after(10*ms, c.taking()), c.after(20*ms, c.taking())
		c.until(15 * ms)
		assertNotRun(t, first.Future, errBoom)
		require.NoError(t, errOf(second.Get(bg)))
		c.assertStarts(20)
	})
}

func TestHooksCountATimersWaitFromWhenItWasDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waits log[time.Duration]
		c := newClock(t, 1, executor.WithHooks(executor.Hooks{
			AfterRun: func(_ context.Context, info executor.TaskInfo, _ error) { waits.add(info.Waited) },
		}))
		c.after(10*ms, c.taking(15*ms))
		c.sched.ScheduleAtFixedRate(bg, 20*ms, 10*ms, succeed)
		c.until(30 * ms)
		assert.Equal(t, []time.Duration{0, 5 * ms, 0}, waits.all())
	})
}

func TestHooksAreToldWhichTasksRepeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ran, notRun log[bool]
		c := newClock(t, 1, executor.WithHooks(executor.Hooks{
			AfterRun: func(_ context.Context, info executor.TaskInfo, _ error) { ran.add(info.Repeating) },
			NotRun:   func(_ context.Context, info executor.TaskInfo, _ error) { notRun.add(info.Repeating) },
		}))
		c.after(10*ms, c.taking())
		late := c.after(time.Hour, c.taking())
		ticks := c.sched.ScheduleAtFixedRate(bg, 20*ms, 10*ms, succeed)
		c.until(35 * ms)
		late.Cancel()
		ticks.Cancel()
		assert.Equal(t, []bool{false, true, true}, ran.all())
		assert.Equal(t, []bool{false, true}, notRun.all())
	})
}

func TestCancelledTimersGiveTheirMemoryBack(t *testing.T) {
	c := newClock(t, 2)
	c.after(time.Hour, succeed)
	before := heapInUse()
	timers := make([]*executor.ScheduledFuture[int], 100_000)
	for i := range timers {
		timers[i] = executor.Schedule(bg, c.sched, time.Hour+rand.N(time.Hour), one)
	}
	for _, f := range timers {
		require.True(t, f.Cancel())
	}
	assert.Less(t, heapInUse()-before, slack)
}

func TestPendingTimersCostNoGoroutineAndNoRuntimeTimer(t *testing.T) {
	c, goroutines := newClock(t, 2), runtime.NumGoroutine()
	// A timer is one allocation, its future, which leaves none for a runtime timer.
	assert.LessOrEqual(t, testing.AllocsPerRun(scaled(1_000_000), func() { executor.Schedule(bg, c.sched, time.Hour, one) }), 1.0)
	assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines+2)
	assert.Greater(t, c.stats().Queued, scaled(1_000_000))
}

func TestAWorkerThatTimesOutAsRoomIsMadeTakesTheBlockedTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inits atomic.Int32
		p := executor.NewScheduledPool(2, executor.WithQueue(executor.NewDelayQueue(1)), under(executor.Block),
			executor.WithCoreTimeout(), executor.WithKeepAlive(time.Second),
			executor.WithWorkerInit(func(context.Context) (any, func(), error) { inits.Add(1); return nil, nil, nil }))
		defer p.ShutdownNow()
		p.Prestart(2)
		executor.Schedule(bg, p, time.Second, func(ctx context.Context) (int, error) { return 0, untilEnd(ctx) })
		assert.NoError(t, errOf(executor.Submit(bg, p, one).Get(bg)))
		assert.EqualValues(t, 2, inits.Load())
	})
}
