//go:build unix

package riverexecutor_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

// gated returns a function that counts its starts, and echoes once it is released.
func gated(name string, opts ...riverexecutor.FuncOption) (f *riverexecutor.Func[string, string], starts *atomic.Int32, release func()) {
	starts, gate := new(atomic.Int32), make(chan struct{})
	return riverexecutor.Define(name, func(ctx context.Context, s string) (string, error) {
		starts.Add(1)
		<-gate
		return s, ctx.Err()
	}, opts...), starts, func() { close(gate) }
}

func TestServeRunsUpToNOfItsOwnFunctionsOnItsExecutorAndDrains(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		f, starts, release := gated("f")
		c, p := r.open(), r.pool(9)
		unserved := submit(r, c, echo, "")
		futures, err := f.SubmitAll(r.ctx, c, numbers(5))
		require.NoError(t, err)
		stop := r.serveOn(p, 3, f)
		r.until("three run", func() bool { return starts.Load() == 3 })
		time.AfterFunc(time.Second, release)
		stop()
		assert.EqualValues(t, 3, p.Stats().Succeeded)
		assert.Equal(t, 3, r.count("state = 'available' AND attempt = 0"))
		r.serve(f)
		for i, want := range numbers(5) {
			assert.Equal(t, want, get(r, futures[i]))
		}
		assert.Equal(t, executor.StatusPending, unserved.Status())
	})
}

func TestATaskThatTheExecutorDoesNotStartGoesBackWithItsAttempts(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		var offers, runs atomic.Int32
		f := riverexecutor.Define("f", func(context.Context, int) (int32, error) { return runs.Add(1), nil }, riverexecutor.Timeout(5*time.Second))
		var kept executor.Task
		r.serveOn(executor.ExecutorFunc(func(task executor.Task) error {
			switch offers.Add(1) {
			case 1, 2:
				return executor.ErrSaturated
			case 3:
				task.Drop(executor.ErrDiscarded)
			case 4:
				task.Drop(executor.ErrStopped)
			case 5:
				kept = task
			default:
				kept.Run() // it has been given back, so this does nothing
				task.Run()
			}
			return nil
		}), 1, f)
		assert.EqualValues(t, 1, get(r, submit(r, r.open(), f, 0)))
		assert.Equal(t, 1, r.count("attempt = 1"))
	})
}

func TestCloseEndsWaitingFuturesAndLeavesTheirTasks(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		f, starts, release := gated("f")
		c, served := r.open(), make(chan error, 1)
		running, waiting := submit(r, c, f, "running"), submit(r, c, echo, "waiting")
		go func() { served <- c.Serve(r.ctx, r.pool(1), 1, f) }()
		r.until("it runs", func() bool { return starts.Load() == 1 })
		time.AfterFunc(100*time.Millisecond, release)
		require.NoError(t, c.Close())
		assert.Equal(t, "running", get(r, running))
		for _, err := range []error{
			waiting.Err(), <-served, c.Serve(r.ctx, r.pool(1), 1, f), errOf(echo.Submit(r.ctx, c, "")), errOf(echo.Attach(r.ctx, c, waiting.ID)),
		} {
			assert.ErrorIs(t, err, riverexecutor.ErrClosed)
		}
		assert.False(t, waiting.Cancel())

		next, closed := r.open(), make(chan error)
		assert.Equal(t, "running", get(r, attach(r, next, f, running.ID)))
		attach(r, next, echo, waiting.ID).OnDone(func(s string, _ error) { assert.Equal(t, "waiting", s); closed <- next.Close() })
		r.serve(echo)
		assert.NoError(t, <-closed, "a callback may close its client")
	})
}

func TestServeNamesABadArgument(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		c, p := r.open(), r.pool(1)
		for want, err := range map[string]error{
			"the executor is nil":            c.Serve(r.ctx, nil, 1, echo),
			"n is 0":                         c.Serve(r.ctx, p, 0, echo),
			"at least one function":          c.Serve(r.ctx, p, 1),
			"function 1 is nil":              c.Serve(r.ctx, p, 1, echo, nil),
			"can only be submitted":          c.Serve(r.ctx, p, 1, riverexecutor.Define[int, int]("f", nil)),
			"option 0 is nil":                c.Serve(r.ctx, p, 1, riverexecutor.Define("f", same[int], nil)),
			`two functions are named "echo"`: c.Serve(r.ctx, p, 1, echo, riverexecutor.Define("echo", same[int])),
		} {
			assert.ErrorIs(t, err, executor.ErrInvalid, want)
			assert.ErrorContains(t, err, want)
		}
		ctx, cancel := context.WithCancel(r.ctx)
		cancel()
		assert.NoError(t, c.Serve(ctx, p, executor.Unbounded, echo))
	})
}

func TestAStartThatFailsCostsNoTaskAnything(t *testing.T) {
	r := onPostgres(t)
	c, other := r.open(), riverexecutor.Define("other", same[string])
	futures := []*riverexecutor.Future[string]{submit(r, c, echo, "kept"), submit(r, c, other, "kept")}
	r.exec(`
		CREATE FUNCTION refuse() RETURNS trigger AS $$ BEGIN RAISE 'no lease'; END $$ LANGUAGE plpgsql;
		CREATE TRIGGER refuse BEFORE INSERT ON executor_lease FOR EACH ROW EXECUTE FUNCTION refuse()`)
	p := r.pool(2)
	assert.ErrorContains(t, c.Serve(r.ctx, p, 1, echo, other), "no lease")
	assert.Zero(t, p.Stats().Submitted)
	r.exec("DROP TRIGGER refuse ON executor_lease")
	r.serve(echo, other)
	for _, f := range futures {
		assert.Equal(t, "kept", get(r, f))
	}
	assert.Equal(t, 2, r.count("attempt = 1"))
}

func TestADrainWaitsForTheLaterOfTwoAttemptsAtOneTask(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		var starts, ends atomic.Int32
		second := make(chan struct{})
		f := riverexecutor.Define("f", func(context.Context, int) (int32, error) {
			defer ends.Add(1)
			attempt := starts.Add(1)
			if attempt == 2 {
				close(second)
				time.Sleep(2 * time.Second)
			}
			<-second
			return attempt, nil
		})
		stop, future := r.serve(f), submit(r, r.open(), f, 0)
		r.until("it runs", func() bool { return starts.Load() == 1 })
		r.exec("UPDATE river_job SET state = 'available'") // as a rescue does
		first := get(r, future)
		stop()
		assert.EqualValues(t, 2, ends.Load())
		assert.Equal(t, first, get(r, attach(r, r.open(), f, future.ID)))
	})
}
