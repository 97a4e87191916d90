package executor_test

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestPanicsAndGoexitCostNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		for i := range 5 {
			require.NoError(t, p.Execute(bg, func(context.Context) { panic(i) }))
		}
		exited := executor.Go(bg, p, func(context.Context) error { runtime.Goexit(); return nil })
		inside(t, p, nothing)

		assert.Equal(t, executor.ErrGoexit, exited.Err())
		reports := p.reports.all()
		require.Len(t, reports, 6)
		assertPanicError(t, reports[4], 4)
		assert.Equal(t, executor.ErrGoexit, reports[5])
		s := p.settled()
		assert.Equal(t, [4]uint64{1, 6, 6, 1}, [4]uint64{s.Succeeded, s.Failed, s.Panicked, uint64(s.Largest)})
	})
}

func TestAPanicFailsTheFutureAndIsReported(t *testing.T) {
	p := newPool(t, 1, 1)
	var nothingAtAll error
	_, err := executor.Go(bg, p, func(context.Context) error { panic(nothingAtAll) }).Get(bg)
	var crash *executor.PanicError
	require.ErrorAs(t, err, &crash)
	assert.Contains(t, string(crash.Stack), t.Name())

	// To return a subtask's panic is not to panic again.
	require.Error(t, errOf(executor.Go(bg, p, func(context.Context) error { return err }).Get(bg)))
	assert.Equal(t, []error{err}, p.reports.all())
	assert.EqualValues(t, 1, p.stats().Panicked)
}

// goroutineID is the calling goroutine's number, from the first line of its stack.
func goroutineID() string { return strings.Fields(string(debug.Stack()))[1] }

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

// faults are the ways in which a callback can fail to return.
var faults = map[string]func(){"panic": func() { panic(errBoom) }, "Goexit": runtime.Goexit}

// initFailing is a worker init that takes a second, and fails while failing is set.
func initFailing(failing *atomic.Bool, fault func()) executor.Option {
	return executor.WithWorkerInit(func(context.Context) (any, func(), error) {
		if time.Sleep(time.Second); failing.Load() {
			fault()
			return nil, func() { panic("the cleanup of a failed init") }, errBoom
		}
		return nil, nil, nil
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

func TestWorkersCarryThePoolsProfilerLabel(t *testing.T) {
	p := newPool(t, 1, 1, executor.WithName("images"))
	for range 2 {
		inside(t, p, func(ctx context.Context) {
			var profile strings.Builder
			assert.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
			assert.Contains(t, profile.String(), `"pool":"images"`)
			name, _ := pprof.Label(ctx, "pool")
			assert.Equal(t, "images", name)
			pprof.SetGoroutineLabels(bg)
		})
	}
}
