package contract

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestALimitersShutdownRejectsNewAndBlockedSubmittersAndFinishesTheRest(t *testing.T) {
	eachLimiter(t, 1, 1, func(t *testing.T, p *rig, l limiter) {
		l.SetBlocking(true)
		release := occupy(t, l.exec, 1)
		waiting := executor.Go(bg, l.exec, succeed)
		blocked := block(bg, t, l.exec, nothing)
		assert.ErrorIs(t, l.Shutdown(endedCtx()), context.Canceled)
		assert.ErrorIs(t, <-blocked, executor.ErrShutdown)
		assert.ErrorIs(t, l.exec.Execute(bg, nothing), executor.ErrShutdown)
		closers := make([]<-chan error, 20) // more than there will be notices
		for i := range closers {
			closers[i] = async(l.Close)
		}
		assert.Empty(t, closers[0])
		release()
		for _, closed := range closers {
			assert.NoError(t, <-closed)
		}
		assert.Equal(t, executor.StatusSucceeded, waiting.Status())
		assertNotRun(t, executor.Go(bg, l.exec, succeed), executor.ErrShutdown)
		assert.NoError(t, l.Shutdown(endedCtx()))
		inside(t, p, nothing)
	})
}

func TestALimitersCloseWaitsForCallbacksHoweverTheTaskEnds(t *testing.T) {
	slow := func(struct{}, error) { time.Sleep(time.Minute) }
	for name, start := range map[string]func(t *testing.T, p *rig, e executor.Executor){
		"it ran": func(_ *testing.T, _ *rig, e executor.Executor) {
			executor.Go(bg, e, func(context.Context) error { time.Sleep(ms); return nil }).OnDone(slow)
			time.Sleep(ms)
		},
		"Task.OnDone": func(t *testing.T, _ *rig, e executor.Executor) {
			require.NoError(t, withOnDone(e, func(error) { time.Sleep(time.Minute) }).Execute(bg, nothing))
		},
		"canceled in the limiter": func(t *testing.T, _ *rig, e executor.Executor) {
			defer occupy(t, e, 1)()
			f := executor.Go(bg, e, succeed)
			f.OnDone(slow)
			go f.Cancel()
			synctest.Wait()
		},
		"its context ended in the pool": func(t *testing.T, p *rig, e executor.Executor) {
			defer occupy(t, p, 8)()
			ctx, cancel := context.WithCancel(bg)
			executor.Go(ctx, e, succeed).OnDone(slow)
			cancel()
			synctest.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachLimiter(t, 1, 1, func(t *testing.T, p *rig, l limiter) {
				start(t, p, l.exec)
				began := time.Now()
				require.Zero(t, l.settled().Active, "the slot is free already")
				require.NoError(t, l.Close())
				assert.Equal(t, time.Minute, time.Since(began))
			})
		})
	}
}

func TestABusyHelperGoesOnWhileItsLimiterDrains(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, front way) {
		for _, via := range twoWays {
			l := executor.NewLimiter(via(newPool(t, 2, 2).Pool), 2, 0)
			var ran atomic.Int32
			item := func(_ context.Context, i int) (int, error) { time.Sleep(time.Second); ran.Add(1); return i, nil }
			mapped := async(func() error { return errOf(executor.Map(bg, front(l), 1, indexes(20), item)) })
			parent := executor.Go(bg, l, func(ctx context.Context) error {
				time.Sleep(ms)
				assert.ErrorIs(t, executor.Go(ctx, l, succeed).Err(), executor.ErrShutdown)
				return errOf(executor.Map(ctx, front(l), 2, indexes(5), item))
			})
			require.NoError(t, l.Close())
			assert.EqualValues(t, 25, ran.Load())
			assert.NoError(t, <-mapped)
			assert.Equal(t, executor.StatusSucceeded, parent.Status())
			assert.ErrorIs(t, errOf(executor.Map(bg, front(l), 1, indexes(1), item)), executor.ErrShutdown)
		}
	})
}

func TestALimiterInFrontOfOneThatDrainsFinishesWhatItHasAndRejectsMore(t *testing.T) {
	bothWays(t, limiters, func(t *testing.T, build makeLimiter, via way) {
		inner := build(newPool(t, 2, 2).Pool, 2, 2)
		front := build(via(inner.exec), 1, 9)
		require.NoError(t, front.SetRate(1, 1)) // so that the inner one is empty between tasks
		var ran log[int]
		for i := range 4 {
			require.NoError(t, front.exec.Execute(bg, ran.adder(i)))
		}
		closed := async(inner.Close)
		assert.ErrorIs(t, front.exec.Execute(bg, nothing), executor.ErrShutdown)
		require.NoError(t, <-closed)
		assert.Equal(t, indexes(4), ran.all())
	})
}

func TestClosingALimiterWaitsForAPipelinesEarlierStages(t *testing.T) {
	eachLimiter(t, 8, executor.Unbounded, func(t *testing.T, _ *rig, l limiter) {
		ctx, cancel := context.WithCancel(bg)
		var running gauge
		first := executor.Pipe(ctx, l.exec, 4, countTo(100, nil), func(ctx context.Context, i int) (int, error) {
			defer running.enter()()
			if i > 0 {
				<-ctx.Done()
			}
			time.Sleep(time.Second)
			return i, nil
		})
		for _, err := range executor.Pipe(ctx, l.exec, 4, first, same) {
			require.NoError(t, err)
			break
		}
		cancel()
		require.NoError(t, l.Close())
		now, most := running.read()
		assert.Equal(t, []int{0, 4}, []int{now, most})
	})
}

func TestNothingStartsOnALimiterAfterCloseHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, 2)
		inner := executor.NewLimiter(p.Pool, 2, 2)
		front := executor.NewLimiter(executor.NewLimiter(wrapped(inner), 1, 9), 1, 9)
		require.NoError(t, front.SetRate(1, 1))
		var ran log[int]
		for i := range 4 {
			require.NoError(t, front.Execute(bg, ran.adder(i)))
		}
		closed := async(inner.Close)
		assert.ErrorIs(t, front.Execute(bg, nothing), executor.ErrShutdown)
		require.NoError(t, <-closed)
		assert.Equal(t, indexes(4), ran.all())

		unaware := executor.NewLimiter(wrapped(inner), 1, 1)
		unaware.Pause()
		f := executor.Go(bg, unaware, succeed)
		unaware.Resume()
		<-f.Done()
		assertNotRun(t, f, executor.ErrShutdown)
	})
}

func TestABusyLimiterFollowsItsWrapperFromALimiterThatIsShutDownToAnother(t *testing.T) {
	for _, n := range []int{1, 4} { // with its slots full, and free
		synctest.Test(t, func(t *testing.T) {
			p := newPool(t, 4, 4)
			old, next := executor.NewLimiter(p.Pool, 2, 2), executor.NewLimiter(p.Pool, 2, 2)
			var current atomic.Pointer[executor.Limiter]
			current.Store(old)
			front := executor.NewLimiter(executor.ExecutorFunc(func(t executor.Task) error { return current.Load().ExecuteTask(t) }), n, 9)
			release := occupy(t, front, 1)
			closed := async(old.Close)
			assert.ErrorIs(t, front.Execute(bg, nothing), executor.ErrShutdown)
			current.Store(next)
			f := executor.Go(bg, front, succeed)
			release()
			assert.NoError(t, errors.Join(<-closed, errOf(f.Get(bg))))
		})
	}
}

func TestASubmitterBlockedInFrontOfALimiterIsToldOfItsShutdown(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		inner := executor.NewLimiter(newPool(t, 2, 2).Pool, 2, 2)
		front := executor.NewLimiter(via(inner), 1, 0)
		front.SetBlocking(true)
		defer occupy(t, front, 1)()
		blocked := block(bg, t, front, nothing)
		require.Error(t, inner.Shutdown(endedCtx()))
		assert.ErrorIs(t, <-blocked, executor.ErrShutdown)
	})
}

func TestALimitersCloseWaitsForTheCallbacksOfATaskThatRanOffAPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := executor.NewLimiter(spawn, 1, 1), time.Now()
		executor.Go(bg, l, func(context.Context) error { time.Sleep(ms); return nil }).OnDone(func(struct{}, error) { time.Sleep(time.Minute) })
		require.NoError(t, l.Close())
		assert.Equal(t, time.Minute+ms, time.Since(began))
	})
}

func TestALimitersCloseWaitsForATaskWhoseHookIsBehindAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, executor.WithHooks(executor.Hooks{NotRun: func(context.Context, executor.TaskInfo, error) { time.Sleep(time.Minute) }}))
		defer occupy(t, p, 1)()
		ctx, cancel := context.WithCancel(bg)
		var closers []<-chan error
		limiters, futures := make([]*executor.Limiter, 3), make([]*executor.Future[struct{}], 3)
		for i := range limiters {
			limiters[i] = executor.NewLimiter(p.Pool, 1, 1)
			futures[i] = executor.Go(ctx, limiters[i], succeed)
		}
		cancel()
		synctest.Wait()
		for i, l := range limiters {
			closers = append(closers, async(func() error { return errors.Join(l.Close(), futures[i].Err()) }))
		}
		for _, closed := range closers {
			assert.ErrorIs(t, <-closed, context.Canceled, "the future is done when Close returns")
		}
	})
}

func TestAFutureIsDoneWhenItsLimitersCloseReturns(t *testing.T) {
	p := newPool(t, 2, 2)
	for range scaled(100_000) {
		l := executor.NewLimiter(p.Pool, 1, 1)
		f := executor.Go(bg, l, succeed)
		for l.Shutdown(endedCtx()) != nil { // polling finds the moment at which the slot is freed
			runtime.Gosched()
		}
		require.Equal(t, executor.StatusSucceeded, f.Status())
	}
}
