package executor_test

import (
	"context"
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

func TestWorkersCarryThePoolsProfilerLabel(t *testing.T) {
	check := func(ctx context.Context) {
		var profile strings.Builder
		assert.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		assert.Contains(t, profile.String(), `"pool":"images"`)
		name, _ := pprof.Label(ctx, "pool")
		assert.Equal(t, "images", name)
		pprof.SetGoroutineLabels(bg) // the next task must not see this
	}
	hooks := executor.WithHooks(executor.Hooks{AfterRun: func(context.Context, executor.TaskInfo, error) {}})
	for _, opt := range []executor.Option{room(9), hooks} {
		p := newPool(t, 1, 1, executor.WithName("images"), opt)
		release := hold(t, p)
		for range 2 {
			require.NoError(t, p.Execute(bg, check))
		}
		release()
		inside(t, p, check) // a future's context is of another kind
		inside(t, p, check)
		require.NoError(t, p.Close())
	}
}
