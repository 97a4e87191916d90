//go:build unix

package riverexecutor_test

import (
	"context"
	"math"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

// heeding returns a function that waits until its context ends, and then fails unless its input is "succeed".
func heeding(name string) (f *riverexecutor.Func[string, string], starts, ends *atomic.Int32) {
	starts, ends = new(atomic.Int32), new(atomic.Int32)
	return riverexecutor.Define(name, func(ctx context.Context, s string) (string, error) {
		starts.Add(1)
		defer ends.Add(1)
		<-ctx.Done()
		if s == "succeed" {
			return "the first worker", nil
		}
		return "", ctx.Err()
	}, riverexecutor.Timeout(time.Hour)), starts, ends
}

func TestAtSIGTERMUnstartedTasksGoBackAndAKillThenCostsNoAttempt(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c, p := r.open(), r.spawn(part{role: "worker", lease: time.Second, pool: 1})
		futures, err := acts.SubmitAll(r.ctx, c, []string{"wait", "wait", "wait", "wait", "wait", "wait", "wait", "wait"})
		require.NoError(t, err)
		r.untilNoted("started", 1)
		require.Equal(t, 8, r.count("state = 'running'"))
		require.NoError(t, p.Signal(syscall.SIGTERM))
		r.until("seven are back", func() bool { return r.count("state = 'available' AND attempt = 0") == 7 })
		r.until("one goes on, uncounted", func() bool { return r.count("state = 'running' AND attempt = 0") == 1 })
		p.kill()
		assert.Equal(t, []string{"started wait"}, r.notes(""))
		r.serve(survives)
		for _, f := range futures {
			assert.Equal(t, "the second worker", get(r, f))
		}
		assert.Equal(t, 8, r.count("attempt = 1"))
	})
}

func TestAFunctionThatOutlastsTheDrainGoesBackUnlessItSucceeds(t *testing.T) {
	t.Parallel()
	for _, drain := range []time.Duration{0, time.Second} {
		onBoth(t, func(t *testing.T, r *rig) {
			heeds, starts, ends := heeding("acts")
			ignores, ignoring, release := gated("echo", riverexecutor.Timeout(time.Hour))
			defer release()
			c := r.open()
			fails, succeeds, stuck := submit(r, c, heeds, "fail"), submit(r, c, heeds, "succeed"), submit(r, c, ignores, "stuck")
			r.options = []riverexecutor.Option{riverexecutor.WithDrain(drain)}
			stop := r.serve(heeds, ignores)
			r.until("they run", func() bool { return starts.Load()+ignoring.Load() == 3 })
			stop()
			assert.EqualValues(t, 2, ends.Load())
			assert.Equal(t, 2, r.count("state = 'available' AND attempt = 0"))
			r.serve(survives, echo)
			assert.Equal(t, "the first worker", get(r, succeeds))
			assert.Equal(t, "the second worker", get(r, fails))
			assert.Equal(t, "stuck", get(r, stuck))
		})
	}
}

func TestALeaseIsKeptThroughADrainOfAnyLength(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		r.options = []riverexecutor.Option{riverexecutor.WithDrain(math.MaxInt64), riverexecutor.WithLease(3 * time.Second)}
		f, starts, release := gated("f")
		stop, future := r.serve(f), submit(r, r.open(), f, "kept")
		r.until("it runs", func() bool { return starts.Load() == 1 })
		r.serve(f)
		time.AfterFunc(6*time.Second, release)
		stop()
		assert.Equal(t, "kept", get(r, future))
		assert.EqualValues(t, 1, starts.Load())
	})
}

func TestShutdownNowSendsTasksBackAndEndsServe(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		f, starts, _ := heeding("acts")
		c, p, served := r.open(), r.pool(2), make(chan error, 1)
		fails, succeeds := submit(r, c, f, "fail"), submit(r, c, f, "succeed")
		go func() { served <- c.Serve(r.ctx, p, 2, f) }()
		r.until("they run", func() bool { return starts.Load() == 2 })
		p.ShutdownNow()
		assert.ErrorIs(t, <-served, executor.ErrShutdown)
		assert.Equal(t, 1, r.count("state = 'available' AND attempt = 0"))
		r.serve(survives)
		assert.Equal(t, "the first worker", get(r, succeeds))
		assert.Equal(t, "the second worker", get(r, fails))
	})
}

func TestAFunctionWhoseSubtaskIsRejectedByItsClosingPoolGoesBack(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c, p, private := r.open(), r.pool(2), r.pool(1)
		private.ShutdownNow()
		f := riverexecutor.Define("acts", func(ctx context.Context, which string) (string, error) {
			if which == "private" {
				return "", private.Execute(ctx, func(context.Context) {})
			}
			go p.Close()
			r.until("the pool drains", func() bool { return p.Stats().State != executor.StateRunning })
			return "", p.Execute(ctx, func(context.Context) {})
		})
		served := make(chan error, 1)
		go func() { served <- c.Serve(r.ctx, p, 2, f) }()
		assert.ErrorContains(t, errOf(submit(r, c, f, "private").Get(r.ctx)), "shut down", "which is its own fault")
		future := submit(r, c, f, "shared")
		assert.ErrorIs(t, <-served, executor.ErrShutdown)
		r.serve(survives)
		assert.Equal(t, "the second worker", get(r, future))
	})
}

func TestServeReturnsTheErrorOfAPoolThatHasShutDown(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c, p := r.open(), r.pool(1)
		require.NoError(t, p.Close())
		submit(r, c, echo, "")
		assert.ErrorIs(t, c.Serve(r.ctx, p, 1, echo), executor.ErrShutdown)

		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		assert.NoError(t, c.Serve(ctx, executor.ExecutorFunc(func(task executor.Task) error { cancel(); return p.ExecuteTask(task) }), 1, echo))
		assert.Equal(t, 1, r.count("state = 'available' AND attempt = 0"))
	})
}

func TestAFunctionCanUseItsClientWhileCloseDrains(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c, closed := r.open(), make(chan error, 1)
		ended, cancel := context.WithCancel(bg)
		cancel()
		parent := riverexecutor.Define("parent", func(ctx context.Context, _ int) (string, error) {
			before, err := echo.Submit(ctx, c, "before")
			if err != nil {
				return "", err
			}
			go func() { closed <- c.Close() }()
			r.until("Close has been called", func() bool { return c.Serve(ended, r.pool(1), 1, echo) != nil })
			r.serve(echo)
			after, err := echo.Submit(ctx, c, "after")
			if err != nil {
				return "", err
			}
			return get(r, before) + " and " + get(r, after), nil
		})
		f := submit(r, c, parent, 0)
		assert.ErrorIs(t, c.Serve(r.ctx, r.pool(1), 1, parent), riverexecutor.ErrClosed)
		require.NoError(t, <-closed)
		assert.Equal(t, "before and after", get(r, f))
	})
}

func TestAFunctionThatTimesOutWaitingForATaskInADrainGoesBack(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		serving, drain := context.WithCancel(r.ctx)
		defer drain()
		parent := riverexecutor.Define("acts", func(ctx context.Context, _ string) (string, error) {
			child, err := echo.Submit(ctx, c, "")
			drain()
			if err != nil {
				return "", err
			}
			return child.Get(ctx)
		}, riverexecutor.Timeout(5*time.Second))
		f := submit(r, c, parent, "")
		require.NoError(t, c.Serve(serving, r.pool(1), 1, parent))
		r.serve(survives)
		assert.Equal(t, "the second worker", get(r, f))
	})
}

func TestACallbackThatCallsCloseKeepsNoResultFromAFunction(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c, closing := r.open(riverexecutor.WithDrain(math.MaxInt64)), make(chan struct{})
		child := submit(r, c, survives, "")
		parent := riverexecutor.Define("parent", func(ctx context.Context, _ int) (string, error) {
			submit(r, c, echo, "").OnDone(func(string, error) { close(closing); assert.NoError(t, c.Close()) })
			r.serve(echo)
			<-closing
			r.serve(survives)
			return child.Get(ctx)
		}, riverexecutor.Timeout(time.Minute))
		f := submit(r, r.open(), parent, 0)
		assert.ErrorIs(t, c.Serve(r.ctx, r.pool(1), 1, parent), riverexecutor.ErrClosed)
		assert.Equal(t, "the second worker", get(r, f))
	})
}

func TestAResultThatADrainCannotStoreCostsNoAttempt(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c, p, served := r.open(riverexecutor.WithDrain(0)), r.pool(1), make(chan error, 1)
		r.refuse(`'kind' <> ''`, "disk_full")
		submit(r, c, echo, "")
		go func() { served <- c.Serve(r.ctx, p, 1, echo) }()
		r.until("it has run", func() bool { return p.Stats().Succeeded == 1 })
		require.NoError(t, c.Close())
		assert.ErrorContains(t, <-served, "could not store")
		assert.Equal(t, 1, r.count("attempt = 0"))
	})
}

func TestCloseReturnsThoughTheDatabaseNeverAnswersAgain(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		behind, away, back := r.cutOff()
		defer back()
		f, starts, release := gated("f")
		stuck, sticks, unstick := gated("stuck")
		defer unstick()
		c, served := behind.open(riverexecutor.WithDrain(time.Second)), make(chan error, 1)
		go func() { served <- c.Serve(r.ctx, r.pool(2), 1, f, stuck) }()
		future := submit(r, c, f, "")
		submit(r, c, stuck, "")
		r.until("they run", func() bool { return starts.Load()+sticks.Load() == 2 })
		away()
		release()
		submitted := make(chan error, 1)
		go func() { submitted <- errOf(echo.Submit(r.ctx, c, "")) }()

		began := time.Now()
		require.NoError(t, c.Close())
		t.Log("with a drain of 1s, Close took", time.Since(began).Round(time.Second/10))
		require.NoError(t, r.ctx.Err())
		assert.ErrorContains(t, <-served, "could not store")
		assert.ErrorIs(t, <-submitted, riverexecutor.ErrClosed)
		assert.ErrorIs(t, future.Err(), riverexecutor.ErrClosed)
	})
}
