package executor_test

import (
	"context"
	"errors"
	"maps"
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

func TestWorkerStateLivesAndDiesOnTheWorkersGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open gauge
		p := newPool(t, 2, 2, room(0), under(executor.CallerRuns),
			executor.WithWorkerInit(func(ctx context.Context) (any, func(), error) {
				assert.NoError(t, ctx.Err())
				id, leave := goroutineID(), open.enter()
				return id, func() { time.Sleep(time.Second); assert.Equal(t, id, goroutineID()); leave() }, nil
			}))
		ownState := func(ctx context.Context) { assert.Equal(t, goroutineID(), executor.WorkerState(ctx)) }
		inside(t, p, func(ctx context.Context) {
			ownState(ctx)
			for e, check := range map[executor.Executor]func(context.Context){
				p: func(ctx context.Context) {
					ownState(ctx)
					assert.NoError(t, p.Execute(ctx, func(ctx context.Context) { assert.Nil(t, executor.WorkerState(ctx)) }))
				},
				newPool(t, 1, 1): func(ctx context.Context) { assert.Nil(t, executor.WorkerState(ctx)) },
			} {
				assert.NoError(t, errOf(executor.Go(ctx, e, func(ctx context.Context) error { check(ctx); return nil }).Get(ctx)))
			}
		})
		<-executor.Go(bg, p, func(context.Context) error { runtime.Goexit(); return nil }).Done()
		inside(t, p, ownState)
		require.NoError(t, p.Close())
		now, most := open.read()
		assert.Equal(t, [2]int{0, 2}, [2]int{now, most})
		assert.EqualValues(t, 1, p.stats().CallerRan)
		assert.Nil(t, executor.WorkerState(bg))
		assert.Nil(t, executor.WorkerState(noCtx))
	})
}

func TestAFailedInitDropsTheTaskThatItWouldHaveRun(t *testing.T) {
	cases := maps.Clone(faults)
	cases["error"] = func() {}
	forEach(t, cases, func(t *testing.T, fault func()) {
		var failing atomic.Bool
		failing.Store(true)
		p := newPool(t, 1, 1, initFailing(&failing, fault))
		first := executor.Submit(bg, p, one)
		require.NoError(t, p.Execute(bg, nothing))
		third := executor.Submit(bg, p, one)
		time.Sleep(2500 * time.Millisecond)
		failing.Store(false)
		assert.NoError(t, errOf(third.Get(bg)))

		assert.Equal(t, executor.StatusNotRun, first.Status())
		assert.ErrorContains(t, first.Err(), "worker init")
		assert.True(t, errors.Is(first.Err(), errBoom) || errors.Is(first.Err(), executor.ErrGoexit))
		assert.EqualValues(t, 2, p.stats().Dropped)
		if strings.HasSuffix(t.Name(), "error") {
			assert.Len(t, p.reports.all(), 1, "only for the task with no future")
		} else {
			assert.Len(t, p.reports.all(), 2)
		}
	})
}

func TestAFailedInitOfAPrestartedWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failing atomic.Bool
		failing.Store(true)
		p := newPool(t, 2, 2, initFailing(&failing, func() {}))
		p.Prestart(2)
		f := executor.Submit(bg, p, one)
		time.Sleep(time.Minute)
		assertNotRun(t, f, errBoom)
		assert.Len(t, p.reports.all(), 1, "for the worker that had no task")
		assert.Zero(t, p.stats().Workers)
	})
}

func TestASlowInitDoesNotHoldUpATimerThatAnotherWorkerCanRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inits atomic.Int32
		p := executor.NewScheduledPool(2, executor.WithWorkerInit(func(context.Context) (any, func(), error) {
			if inits.Add(1) == 1 {
				time.Sleep(time.Hour)
			}
			return nil, nil, nil
		}))
		defer p.Close()
		for range 2 {
			require.Equal(t, 1, p.Prestart(1))
			synctest.Wait()
		}
		start := time.Now()
		assert.NoError(t, errOf(executor.Schedule(bg, p, time.Second, one).Get(bg)))
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestInitMayCallThePoolAndEndsWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p *rig
		p = newPool(t, 1, 1, executor.WithWorkerInit(func(ctx context.Context) (any, func(), error) {
			assert.Equal(t, 1, p.stats().Workers)
			<-ctx.Done()
			return nil, nil, context.Cause(ctx)
		}))
		f := executor.Submit(bg, p, one)
		assert.Equal(t, 1, p.settled().Active)
		p.ShutdownNow()
		assert.ErrorIs(t, errOf(f.Get(bg)), executor.ErrStopped)
	})
}

func TestACleanupThatFailsIsReported(t *testing.T) {
	forEach(t, faults, func(t *testing.T, fault func()) {
		p := newPool(t, 1, 1, executor.WithWorkerInit(func(context.Context) (any, func(), error) { return nil, fault, nil }))
		inside(t, p, nothing)
		require.NoError(t, p.Close())
		require.Len(t, p.reports.all(), 1)
		assert.ErrorContains(t, p.reports.all()[0], "worker cleanup")
	})
}
