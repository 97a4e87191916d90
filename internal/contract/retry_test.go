package contract

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

type again = func(attempt int, err error) (time.Duration, bool)

func always(d time.Duration) again { return func(int, error) (time.Duration, bool) { return d, true } }

// failsTimes returns a function that fails so many times. Its value is the number of the call.
func failsTimes(n int) func(context.Context) (int, error) {
	var calls atomic.Int32
	return func(context.Context) (int, error) {
		if call := int(calls.Add(1)); call <= n {
			return call, errBoom
		}
		return n + 1, nil
	}
}

func TestRetryAsksAfterEachFailureAndKeepsTheLastResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := newPool(t, 1, 1), time.Now()
		var asked log[string]
		threeTimes := func(attempt int, err error) (time.Duration, bool) {
			asked.add(fmt.Sprint(attempt, err, time.Since(start)))
			return time.Duration(attempt-1) * time.Second, attempt < 3
		}
		f := executor.Retry(bg, p.Pool, threeTimes, failsTimes(9))
		v, err := f.Get(bg)
		assert.Equal(t, 3, v)
		assert.Equal(t, errBoom, err)
		assert.Equal(t, executor.StatusFailed, f.Status())
		assert.Equal(t, []string{"1 boom 0s", "2 boom 0s", "3 boom 1s"}, asked.take())

		v, err = executor.Retry(bg, p.Pool, threeTimes, failsTimes(2)).Get(bg)
		assert.Equal(t, 3, v)
		assert.NoError(t, err)
		assert.Len(t, asked.all(), 2)
		assert.Empty(t, p.reports.all())
	})
}

func TestEachAttemptIsAnOrdinarySubmission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen log[string]
		p := newPool(t, 1, 1, room(0), executor.WithHooks(executor.Hooks{
			AfterRun: func(ctx context.Context, _ executor.TaskInfo, _ error) {
				seen.add(fmt.Sprint("ran ", ctx.Value(key{})))
			},
			NotRun: func(context.Context, executor.TaskInfo, error) { seen.add("refused") },
		}))
		l := executor.NewLimiter(p.Pool, 1, 0)
		require.NoError(t, l.SetRate(1, 1))
		w := newStopwatch()
		counted := executor.ExecutorFunc(func(t executor.Task) error { w.note(bg); return l.ExecuteTask(t) })
		require.NoError(t, p.Execute(bg, func(context.Context) { time.Sleep(50 * ms) }))
		f := executor.Retry(context.WithValue(bg, key{}, "v"), counted, always(100*ms), failsTimes(2))
		require.NoError(t, errOf(f.Get(bg)))
		assert.Equal(t, []int{0, 100, 200, 1200}, w.all())
		assert.Equal(t, 2100*ms, time.Since(w.zero))
		assert.Equal(t, []string{"refused", "ran <nil>", "ran v", "ran v", "ran v"}, seen.all())
	})
}

func TestARetryThatIsOnlyRefusedHasNotRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := executor.ExecutorFunc(func(executor.Task) error { return executor.ErrSaturated })
		f := executor.Retry(bg, full, executor.Backoff(3, ms, ms), one)
		assert.Equal(t, executor.ErrSaturated, errOf(f.Get(bg)))
		assert.Equal(t, executor.StatusNotRun, f.Status())
	})
}

func TestBetweenAttemptsARetryHoldsNoWorkerSlotOrGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		k, goroutines := executor.NewKeyed[int](p.Pool, 1, executor.Unbounded), runtime.NumGoroutine()
		futures := make([]*executor.Future[int], scaled(100_000))
		for i := range futures {
			futures[i] = executor.Retry(t.Context(), k.For(0), always(time.Second+time.Duration(i)), failsTimes(1))
		}
		assert.Zero(t, p.settled().Active)
		assert.Zero(t, k.Stats())
		assert.LessOrEqual(t, runtime.NumGoroutine()-goroutines, 1)
		assert.Equal(t, executor.StatusPending, futures[0].Status())
		for _, f := range futures {
			require.NoError(t, errOf(f.Get(bg)))
		}
	})
}

func TestRetryNeverAsksAfterAFinalError(t *testing.T) {
	fails := func(err error) func(context.CancelFunc) error {
		return func(context.CancelFunc) error { return fmt.Errorf("inside: %w", err) }
	}
	forEach(t, map[string]func(context.CancelFunc) error{
		"panic":        func(context.CancelFunc) error { panic(errCrash) },
		"Goexit":       func(context.CancelFunc) error { runtime.Goexit(); return nil },
		"ErrInvalid":   fails(executor.ErrInvalid),
		"ErrShutdown":  fails(executor.ErrShutdown),
		"ErrStopped":   fails(executor.ErrStopped),
		"an ended ctx": func(cancel context.CancelFunc) error { cancel(); return errBoom },
	}, func(t *testing.T, fn func(context.CancelFunc) error) {
		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		f := executor.Retry(ctx, newPool(t, 1, 1).Pool, func(int, error) (time.Duration, bool) {
			t.Error("again was asked")
			return 0, false
		}, func(context.Context) (int, error) { return 0, fn(cancel) })
		assert.Error(t, errOf(f.Get(bg)))
		assert.Equal(t, executor.StatusFailed, f.Status())
	})
}

func TestARetryThatIsEndedWhileItWaitsIsDoneAtOnceWithBothErrors(t *testing.T) {
	type future = *executor.Future[int]
	for _, where := range []string{"between attempts", "in the queue", "blocked"} {
		t.Run(where, func(t *testing.T) {
			forEach(t, map[string]func(future, context.CancelFunc){
				"Cancel": func(f future, _ context.CancelFunc) { f.Cancel() },
				"Stop":   func(f future, _ context.CancelFunc) { f.Stop() },
				"ctx":    func(_ future, cancel context.CancelFunc) { cancel() },
			}, func(t *testing.T, end func(future, context.CancelFunc)) {
				ctx, cancel := context.WithCancel(bg)
				defer cancel()
				l := executor.NewLimiter(newPool(t, 1, 1).Pool, map[bool]int{true: 1, false: 2}[where == "blocked"], 0)
				l.SetBlocking(true)
				f := executor.Retry(ctx, l, always(time.Second), failsTimes(1))
				synctest.Wait()
				release := occupy(t, l, 1)
				if where != "between attempts" {
					time.Sleep(2 * time.Second)
				}
				start := time.Now()
				end(f, cancel)
				err := errOf(f.Get(bg))
				assert.Zero(t, time.Since(start))
				assert.ErrorIs(t, err, context.Canceled)
				assert.ErrorIs(t, err, errBoom)
				assert.Equal(t, executor.StatusFailed, f.Status())
				release()
				time.Sleep(time.Hour)
				assert.Zero(t, l.Stats().Active+l.Stats().Blocked)
			})
		})
	}
}

func TestTheEndOfItsContextReachesARetryThatWasLastLookedAtWhileItRan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(bg)
		time.AfterFunc(time.Minute, cancel)
		f := executor.Retry(ctx, newPool(t, 1, 1).Pool, always(time.Hour), func(context.Context) (int, error) { time.Sleep(time.Second); return 0, errBoom })
		synctest.Wait()
		start := time.Now()
		<-f.Done()
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

func TestCancelEndsARunningAttemptAndStopLetsItBeTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, 2)
		slow := func(ctx context.Context) (int, error) {
			select {
			case <-ctx.Done():
				return 0, ctx.Err()
			case <-time.After(time.Second):
				return 0, errBoom
			}
		}
		cancelled, stopped := executor.Retry(bg, p.Pool, always(0), slow), executor.Retry(bg, p.Pool, always(0), slow)
		unstarted := executor.Retry(bg, p.Pool, always(0), slow)
		synctest.Wait()
		assert.True(t, unstarted.Cancel())
		assertNotRun(t, unstarted, context.Canceled)
		assert.Equal(t, executor.StatusRunning, stopped.Status())
		assert.False(t, cancelled.Cancel() || stopped.Stop())
		assert.Equal(t, context.Canceled, errOf(cancelled.Get(bg)))
		assert.Equal(t, errBoom, errOf(stopped.Get(bg)))
		assert.EqualValues(t, 2, p.settled().Failed)
	})
}

func TestNoPoolWaitsForARetryThatIsBackingOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := newPool(t, 1, 1), time.Now()
		f := executor.Retry(bg, p.Pool, always(time.Hour), failsTimes(1))
		require.NoError(t, p.Close())
		assert.Zero(t, time.Since(start))
		err := errOf(f.Get(bg))
		assert.ErrorIs(t, err, executor.ErrShutdown)
		assert.ErrorIs(t, err, errBoom)
	})
}

func TestJoinOnARetryFinishesOnAPoolOfOneAndLendsOnlyMeanwhile(t *testing.T) {
	bothWays(t, map[string]int{"a queue": 9, "no queue": 0}, func(t *testing.T, capacity int, via way) {
		p := newPool(t, 1, 1, room(capacity), under(executor.Block))
		inside(t, p.Pool, func(ctx context.Context) {
			w, fn := newStopwatch(), failsTimes(3)
			f := executor.Retry(ctx, via(p.Pool), always(100*ms), func(ctx context.Context) (int, error) { w.note(ctx); return fn(ctx) })
			time.Sleep(time.Second)
			before := len(w.all())
			assert.LessOrEqual(t, before, 1, "only the first may run inside Retry")
			brief, cancel := context.WithTimeout(ctx, 50*ms)
			defer cancel()
			assert.ErrorIs(t, errOf(f.Join(brief)), context.DeadlineExceeded)
			time.Sleep(time.Second)
			assert.Len(t, w.all(), before+1)
			v, err := f.Join(ctx)
			assert.Equal(t, 4, v)
			assert.NoError(t, err)
		})
	})
}

func TestAnAgainOrAWrapperThatDoesNotReturnEndsTheRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		err := errOf(executor.Retry(bg, p.Pool, func(int, error) (time.Duration, bool) { panic(errCrash) }, failsTimes(1)).Get(bg))
		assertPanicError(t, err, errCrash)
		assert.ErrorIs(t, err, errBoom)
		err = errOf(executor.Retry(bg, p.Pool, func(int, error) (time.Duration, bool) { runtime.Goexit(); return 0, true }, failsTimes(1)).Get(bg))
		assert.ErrorIs(t, err, executor.ErrGoexit)
		assert.Len(t, p.reports.all(), 2)

		calls := 0
		exits := executor.ExecutorFunc(func(t executor.Task) error {
			calls++
			if calls > 1 {
				runtime.Goexit()
			}
			return p.ExecuteTask(t)
		})
		assert.ErrorContains(t, errOf(executor.Retry(bg, exits, always(0), failsTimes(1)).Get(bg)), "Goexit")
	})
}

func TestRetryAndBackoffNameABadArgument(t *testing.T) {
	for name, err := range map[string]error{
		"context":        executor.Retry(noCtx, spawn, always(0), one).Err(),
		"executor is":    executor.Retry(bg, nil, always(0), one).Err(),
		"again":          executor.Retry(bg, spawn, nil, one).Err(),
		"function":       executor.Retry[int](bg, spawn, always(0), nil).Err(),
		"attempts is 0":  recovered(func() { executor.Backoff(0, ms, ms) }),
		"base is -1ms":   recovered(func() { executor.Backoff(1, -ms, ms) }),
		"limit is 1ms; ": recovered(func() { executor.Backoff(1, time.Second, ms) }),
	} {
		assert.ErrorIs(t, err, executor.ErrInvalid, name)
		assert.ErrorContains(t, err, name)
	}
}

func TestBackoffWaitsBetweenHalfAndAllOfADoublingTime(t *testing.T) {
	next := executor.Backoff(1000, time.Second, 5*time.Second)
	for attempt, most := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second, 4: 5 * time.Second, 64: 5 * time.Second, 999: 5 * time.Second} {
		least, greatest := most, time.Duration(0)
		for range 1000 {
			wait, ok := next(attempt, errors.New("any"))
			require.True(t, ok)
			least, greatest = min(least, wait), max(greatest, wait)
		}
		assert.InDelta(t, most*11/20, least, float64(most/20), "attempt %d", attempt)
		assert.InDelta(t, most*19/20, greatest, float64(most/20), "attempt %d", attempt)
	}
	_, ok := next(1000, errBoom)
	assert.False(t, ok)
	wait, _ := executor.Backoff(99, 3, math.MaxInt64)(70, errBoom)
	assert.Greater(t, wait, 100*365*24*time.Hour)
	wait, _ = executor.Backoff(99, 0, 0)(70, errBoom)
	assert.Zero(t, wait)
}

func TestARetryDoesNotWaitForAnAttemptThatItsDeadlineRulesOut(t *testing.T) {
	forEach(t, map[string]time.Duration{"at": time.Second, "after": time.Hour, "for ever": forever}, func(t *testing.T, wait time.Duration) {
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		f := executor.Retry(ctx, newPool(t, 1, 1), func(int, error) (time.Duration, bool) { return wait, true },
			func(context.Context) (int, error) { return 0, errBoom })
		assert.Zero(t, took(func() { <-f.Done() }))
		assert.ErrorIs(t, f.Err(), context.DeadlineExceeded)
		assert.ErrorIs(t, f.Err(), errBoom)
	})
}

func TestAnAttemptThatIsCutShortKeepsTheErrorOfTheOneBefore(t *testing.T) {
	type cut = func(*rig, *executor.Future[int], context.CancelFunc) error
	forEach(t, map[string]cut{
		"deadline": func(*rig, *executor.Future[int], context.CancelFunc) error { return context.DeadlineExceeded },
		"context": func(_ *rig, _ *executor.Future[int], cancel context.CancelFunc) error {
			cancel()
			return context.Canceled
		},
		"Cancel": func(_ *rig, f *executor.Future[int], _ context.CancelFunc) error { f.Cancel(); return context.Canceled },
		"ShutdownNow": func(p *rig, _ *executor.Future[int], _ context.CancelFunc) error {
			p.ShutdownNow()
			return executor.ErrStopped
		},
	}, func(t *testing.T, cutShort cut) {
		p, attempts := newPool(t, 1, 1), 0
		ctx, cancel := context.WithTimeout(bg, time.Minute)
		defer cancel()
		f := executor.Retry(ctx, p, executor.Backoff(9, ms, ms), func(ctx context.Context) (int, error) {
			if attempts++; attempts == 1 {
				return 0, errBoom
			}
			return 0, untilEnd(ctx)
		})
		time.Sleep(time.Second)
		want := cutShort(p, f, cancel)
		assert.ErrorIs(t, errOf(f.Get(bg)), want)
		assert.ErrorIs(t, f.Err(), errBoom)
	})
}

func TestUnderCallerRunsAnAttemptThatHasNoCallerWaitsForRoom(t *testing.T) {
	forEach(t, map[string]executor.RejectPolicy{
		"CallerRuns": executor.CallerRuns, "as a fallback": executor.RejectFunc(executor.CallerRuns.Reject),
	}, func(t *testing.T, policy executor.RejectPolicy) {
		p := newPool(t, 4, 4, room(4), under(policy))
		var running gauge
		var futures []*executor.Future[int]
		for range 1000 {
			attempts := 0
			futures = append(futures, executor.Retry(bg, p, executor.Backoff(2, ms, ms), func(context.Context) (int, error) {
				defer running.enter()()
				if attempts++; attempts == 1 {
					return 0, errBoom
				}
				time.Sleep(time.Second)
				return 1, nil
			}))
		}
		for _, f := range futures {
			require.NoError(t, errOf(f.Get(bg)))
		}
		assert.LessOrEqual(t, running.peak(), 5)
	})
}

func TestAPanicInAgainReachesThePoolsHandlerThroughALimiter(t *testing.T) {
	eachLimiter(t, 1, 0, func(t *testing.T, p *rig, l limiter) {
		again := func(int, error) (time.Duration, bool) { panic(errCrash) }
		fails := func(context.Context) (int, error) { return 0, errBoom }
		assertPanicError(t, errOf(executor.Retry(bg, l.exec, again, fails).Get(bg)), errCrash)
		occupy(t, l.exec, 1) // so that the next attempt is rejected, and reaches no pool
		assertPanicError(t, errOf(executor.Retry(bg, l.exec, again, fails).Get(bg)), errCrash)
		assert.Len(t, p.reports.all(), 2)
	})
}
