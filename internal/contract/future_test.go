package contract

import (
	"context"
	"errors"
	"fmt"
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

func TestFuturesOfAnyTypeShareAPool(t *testing.T) {
	p := newPool(t, 2, 2)
	text := executor.Submit(bg, p, func(context.Context) (string, error) { return "partial", errBoom })
	null := executor.Submit(bg, p, func(context.Context) (any, error) { return nil, nil })

	s, err := text.Get(bg)
	assert.Equal(t, "partial", s)
	assert.Equal(t, errBoom, err)
	assert.Equal(t, executor.StatusFailed, text.Status())
	v, err := null.Join(bg)
	assert.Nil(t, v)
	assert.NoError(t, err)
	assert.Empty(t, p.reports.all(), "the future carries the error")
}

func TestAFutureGoesFromPendingToDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		release := occupy(t, p, 1)
		f := executor.Submit(bg, p, func(context.Context) (int, error) { time.Sleep(time.Minute); return 7, nil })
		assert.Equal(t, executor.StatusPending, f.Status())
		release()
		assert.Equal(t, executor.StatusRunning, f.Status())
		assert.NoError(t, f.Err())
		assert.False(t, isClosed(f.Done()))

		short, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		assert.ErrorIs(t, errOf(f.Get(short)), context.DeadlineExceeded)

		var wg sync.WaitGroup
		for range 5 {
			wg.Go(func() {
				v, err := f.Get(bg)
				assert.NoError(t, err, "a Get that timed out spoils nothing")
				assert.Equal(t, 7, v)
			})
		}
		wg.Wait()
		assert.True(t, isClosed(f.Done()))
		assert.False(t, f.Cancel())
		assert.NoError(t, errOf(f.Get(short)), "a done future answers an ended context")
		assert.Equal(t, executor.StatusSucceeded, f.Status())
	})
}

func TestDoneIsClosedWheneverTheStatusIsFinal(t *testing.T) {
	p := newPool(t, 1, 1)
	for range 20_000 {
		written := false // unguarded: the function happens before the future is done
		f := executor.Go(bg, p, func(context.Context) error { written = true; return nil })
		done := f.Done()
		for f.Status() != executor.StatusSucceeded {
			runtime.Gosched()
		}
		require.True(t, isClosed(done) && written)
	}
}

func TestTheEndOfATaskComesInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p *rig
		var f *executor.Future[struct{}]
		var steps log[string]
		note := func(step string) {
			s := p.Stats()
			steps.add(fmt.Sprintf("%s: failed %d, active %d, %v", step, s.Failed, s.Active, f.Status()))
		}
		p = newPool(t, 1, 1,
			executor.WithHooks(executor.Hooks{AfterRun: func(context.Context, executor.TaskInfo, error) { note("hook") }}),
			executor.WithErrorHandler(func(context.Context, error) { note("handler") }))
		gate := make(chan struct{})
		f = executor.Go(bg, withOnDone(p, func(error) { note("OnDone") }), func(context.Context) error { <-gate; panic("x") })
		close(gate)
		<-f.Done()
		assert.Equal(t, []string{
			"hook: failed 0, active 1, running",
			"handler: failed 0, active 1, running",
			"OnDone: failed 1, active 0, running",
		}, steps.all())
	})
}

func TestCancelKeepsAQueuedTaskFromStarting(t *testing.T) {
	forEach(t, queues, func(t *testing.T, queue func(int) *executor.Queue) {
		p := newPool(t, 1, 1, executor.WithQueue(queue(2)))
		release := occupy(t, p, 1)
		var ran log[int]
		submit := func(ctx context.Context, n int) *executor.Future[struct{}] {
			return executor.Go(ctx, p, func(context.Context) error { ran.add(n); return nil })
		}
		ctx, cancel := context.WithCancel(bg)
		byCall, byContext := submit(bg, 1), submit(ctx, 2)
		assert.True(t, byCall.Cancel())
		assert.False(t, byCall.Cancel())
		assertNotRun(t, byCall, context.Canceled)
		cancel()
		submit(bg, 3)
		submit(bg, 4) // dead work holds no place
		assertNotRun(t, byContext, context.Canceled)
		release()
		assertNotRun(t, submit(ctx, 5), context.Canceled)
		assert.Equal(t, []int{3, 4}, ran.all())
		assert.EqualValues(t, 3, p.stats().Canceled)
	})
}

// A queued task's context is watched only when somebody could tell. These are the somebodies.
func TestTheEndOfAQueuedTasksContextIsNoticed(t *testing.T) {
	type future = *executor.Future[int]
	late := func(look func(*rig, future) bool) func(*rig, context.Context) bool {
		return func(p *rig, ctx context.Context) bool {
			f := executor.Submit(ctx, p, one)
			<-ctx.Done()
			return look(p, f)
		}
	}
	forEach(t, map[string]func(*rig, context.Context) bool{
		"Err":    late(func(_ *rig, f future) bool { return errors.Is(f.Err(), context.DeadlineExceeded) }),
		"Status": late(func(_ *rig, f future) bool { return f.Status() == executor.StatusNotRun }),
		"Stats":  late(func(p *rig, _ future) bool { return p.Stats().Canceled == 1 }),
		"Stats, earlier": func(p *rig, ctx context.Context) bool {
			executor.Submit(ctx, p, one)
			p.Stats()
			executor.Submit(ctx, p, one)
			executor.Submit(ctx, p, one)
			<-ctx.Done()
			return p.settled().Canceled == 3
		},
		"Done": func(p *rig, ctx context.Context) bool { <-executor.Submit(ctx, p, one).Done(); return true },
		"Get": func(p *rig, ctx context.Context) bool {
			return errors.Is(errOf(executor.Submit(ctx, p, one).Get(bg)), context.DeadlineExceeded)
		},
		"OnDone": func(p *rig, ctx context.Context) bool {
			ends := make(chan error, 2)
			for range 2 {
				executor.Submit(ctx, withOnDone(p, func(err error) { ends <- err }), one)
			}
			a, b := <-ends, <-ends
			return a != nil && b != nil
		},
		"a blocked submitter": func(p *rig, ctx context.Context) bool {
			for range 3 {
				executor.Submit(ctx, p, one)
			}
			return p.WithPolicy(executor.Block).Execute(bg, nothing) == nil
		},
	}, func(t *testing.T, noticed func(*rig, context.Context) bool) {
		p := newPool(t, 1, 1, room(3))
		occupy(t, p, 1)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		assert.True(t, noticed(p, ctx))
	})
}

func TestAWorkerSkipsATaskWhoseContextHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		release := occupy(t, p, 1)
		ctx, cancel := context.WithCancel(bg)
		f := executor.Submit(ctx, p, one)
		cancel()
		release()
		assertNotRun(t, f, context.Canceled)
		assert.EqualValues(t, 1, p.stats().Canceled)
	})
}

func TestCancelEndsTheContextOfARunningTask(t *testing.T) {
	forEach(t, map[string]func(context.Context){
		"waiting on Done": func(ctx context.Context) { <-ctx.Done() },
		"polling Err": func(ctx context.Context) {
			for ctx.Err() == nil {
				time.Sleep(time.Second)
			}
		},
		"through a child": func(ctx context.Context) {
			child, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			<-child.Done()
		},
	}, func(t *testing.T, wait func(context.Context)) {
		p := newPool(t, 1, 1)
		f := executor.Submit(bg, p, func(ctx context.Context) (error, error) { wait(ctx); return context.Cause(ctx), nil })
		synctest.Wait()
		assert.False(t, f.Cancel())
		cause, err := f.Get(bg)
		assert.NoError(t, err, "the future carries what the function returns")
		assert.Equal(t, context.Canceled, cause)
	})
}

func TestCancelRacesTheWorker(t *testing.T) {
	p := newPool(t, 2, 2)
	for range 10_000 {
		var ran atomic.Bool
		f := executor.Go(bg, p, func(context.Context) error { ran.Store(true); return nil })
		kept := f.Cancel()
		_, err := f.Get(bg)
		require.Equal(t, kept, !ran.Load())
		require.Equal(t, kept, err != nil)
	}
	p.stats()
}

// Watching a context that has ended starts a goroutine, which a loop over old futures
// would do thousands of times.
func TestADoneFutureDoesNotWatchItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(bg)
	f := executor.Submit(ctx, newPool(t, 1, 1), one)
	<-f.Done()
	cancel()
	assert.Zero(t, testing.AllocsPerRun(100, func() { <-f.Done() }))
}

func TestOnDoneIsCalledOnceInOrderHoweverTheFutureEnds(t *testing.T) {
	type future = *executor.Future[int]
	type end func(*rig, future, context.CancelFunc)
	for name, via := range map[string]way{
		"on the pool": direct, "in a lane": func(e executor.Executor) executor.Executor { return executor.Limit(e, 1, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			forEach(t, map[string]end{
				"it runs":          func(*rig, future, context.CancelFunc) { time.Sleep(time.Second) },
				"Cancel":           func(_ *rig, f future, _ context.CancelFunc) { go f.Cancel() },
				"its context ends": func(_ *rig, _ future, cancel context.CancelFunc) { cancel() },
				"ShutdownNow":      func(p *rig, _ future, _ context.CancelFunc) { go p.ShutdownNow() },
			}, func(t *testing.T, end end) {
				p := newPool(t, 1, 1)
				e := via(p.Pool)
				require.NoError(t, e.Execute(bg, aSecond))
				ctx, cancel := context.WithCancel(bg)
				defer cancel()
				goroutines, f := runtime.NumGoroutine(), executor.Submit(ctx, e, one)
				var calls log[int]
				for i := range 4 {
					f.OnDone(func(v int, err error) {
						calls.add(i)
						assert.Equal(t, v == 0, err != nil)
						assert.Equal(t, err, errOf(f.Get(bg)), "the future is done")
						p.Stats() // no lock is held
						switch i {
						case 1:
							runtime.Goexit()
						case 3:
							time.Sleep(time.Hour)
							calls.add(4)
						}
					})
				}
				assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines)
				end(p, f, cancel)
				synctest.Wait()
				assert.Equal(t, indexes(4), calls.all())
				require.NoError(t, p.Close())
				f.OnDone(func(int, error) { calls.add(5) })
				assert.Equal(t, indexes(6), calls.all(), "the pool waits for the last, and a late one is called at once")
			})
		})
	}
}

func TestAGoexitInOnDoneCostsNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		release := occupy(t, p, 1)
		for range 3 {
			executor.Submit(bg, p.Pool, one).OnDone(func(int, error) { runtime.Goexit() })
		}
		release()
		inside(t, p.Pool, nothing)
		assert.EqualValues(t, 5, p.settled().Succeeded)
		assert.ErrorIs(t, recovered(func() { executor.Submit(bg, p.Pool, one).OnDone(nil) }), executor.ErrInvalid)
	})
}

func TestStopCancelsOnlyATaskThatHasNotStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		running := executor.Go(bg, p.Pool, func(ctx context.Context) error { time.Sleep(time.Second); return ctx.Err() })
		queued := executor.Go(bg, p.Pool, succeed)
		synctest.Wait()
		assert.True(t, queued.Stop())
		assertNotRun(t, queued, context.Canceled)
		assert.False(t, queued.Stop() || running.Stop())
		assert.NoError(t, errOf(running.Get(bg)))
		assert.False(t, running.Stop())
	})
}

func TestStopLetsARepeatingTaskFinishItsRunAndStartsNoOther(t *testing.T) {
	type moment struct {
		at   time.Duration
		runs int
	}
	forEach(t, map[string]moment{"before the first": {500 * ms, 0}, "during a run": {3500 * ms, 2}, "between runs": {2500 * ms, 1}}, func(t *testing.T, m moment) {
		p := executor.NewSingleScheduled()
		defer p.Close()
		var ends log[error]
		f := p.ScheduleWithFixedDelay(bg, time.Second, time.Second, func(ctx context.Context) error {
			time.Sleep(time.Second)
			ends.add(ctx.Err())
			return nil
		})
		time.Sleep(m.at)
		assert.Equal(t, m.runs == 0, f.Stop())
		assert.Equal(t, context.Canceled, errOf(f.Get(bg)))
		assert.Len(t, ends.all(), m.runs)
		time.Sleep(time.Hour)
		assert.ElementsMatch(t, make([]error, m.runs), ends.all())
	})
}

// stopsWhenAsked is a calendar that is asked after a run has been judged, and before the next is queued.
type stopsWhenAsked struct{ stop func() bool }

func (c *stopsWhenAsked) Next(t time.Time) time.Time {
	if c.stop != nil {
		c.stop()
	}
	return t.Add(time.Second)
}

func TestStopIsNotMissedAsARepeatingTaskGoesBackToTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, c := executor.NewSingleScheduled(), new(stopsWhenAsked)
		defer p.Close()
		var runs log[int]
		var f *executor.ScheduledFuture[struct{}]
		ready := make(chan struct{})
		f = p.ScheduleOn(bg, c, func(context.Context) error { <-ready; runs.add(0); c.stop = f.Stop; return nil })
		close(ready)
		assert.Equal(t, context.Canceled, errOf(f.Get(bg)))
		assert.Len(t, runs.all(), 1)
	})
}

func TestANilOrZeroFutureSaysHowToMakeOne(t *testing.T) {
	type future interface {
		Get(context.Context) (int, error)
		Join(context.Context) (int, error)
		Err() error
		Done() <-chan struct{}
		Status() executor.Status
		Cancel() bool
		Stop() bool
		OnDone(func(int, error))
	}
	var errs []error
	for _, f := range []future{(*executor.Future[int])(nil), new(executor.Future[int]), (*executor.ScheduledFuture[int])(nil), new(executor.ScheduledFuture[int])} {
		errs = append(errs, errOf(f.Get(endedCtx())), errOf(f.Join(endedCtx())), f.Err())
		for _, call := range []func(){func() { f.Done() }, func() { f.Status() }, func() { f.Cancel() }, func() { f.Stop() }, func() { f.OnDone(func(int, error) {}) }} {
			errs = append(errs, recovered(call))
		}
		if s, ok := f.(*executor.ScheduledFuture[int]); ok {
			errs = append(errs, recovered(func() { s.Delay() }))
		}
	}
	for _, f := range []*executor.Future[int]{nil, {}} {
		_, yielded := collect(executor.AsCompleted(endedCtx(), f))
		errs = append(errs, yielded[0])
	}
	for i, err := range errs {
		assert.ErrorIs(t, err, executor.ErrInvalid, i)
		assert.ErrorContains(t, err, "Submit", i)
	}
}
