package executor_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// Submitters skip admission while the queue has given them credit. These tests open
// that way in, and then change what admission would decide.

// busyWithCredit returns a pool with one busy worker, and one task queued.
func busyWithCredit(t *testing.T, core, max, capacity int) (p *rig, release func()) {
	p = newPool(t, core, max, room(capacity))
	release = occupy(t, p, 1)
	require.NoError(t, p.Execute(bg, nothing))
	return p, release
}

// ways are the two kinds of submission that the intake takes.
var ways = map[string]func(executor.Executor, func(context.Context)) error{
	"Execute": func(e executor.Executor, fn func(context.Context)) error { return e.Execute(bg, fn) },
	"Go": func(e executor.Executor, fn func(context.Context)) error {
		return executor.Go(bg, e, func(ctx context.Context) error { fn(ctx); return nil }).Err()
	},
}

func TestABurstStopsAtTheQueuesCapacity(t *testing.T) {
	forEach(t, ways, func(t *testing.T, submit func(executor.Executor, func(context.Context)) error) {
		p, _ := busyWithCredit(t, 1, 1, 5)
		for range 4 {
			require.NoError(t, submit(p, nothing))
		}
		assert.ErrorIs(t, submit(p, nothing), executor.ErrSaturated)
		assert.Equal(t, 5, p.stats().Queued)
	})
}

func TestShutdownCutsIntoABurst(t *testing.T) {
	forEach(t, ways, func(t *testing.T, submit func(executor.Executor, func(context.Context)) error) {
		p, release := busyWithCredit(t, 1, 1, 5)
		require.NoError(t, submit(p, nothing))
		assert.ErrorIs(t, p.Shutdown(endedCtx()), context.Canceled)
		for range 2 {
			assert.ErrorIs(t, submit(p, nothing), executor.ErrShutdown)
		}
		release()
		assert.EqualValues(t, 3, p.stats().Succeeded)
	})
}

func TestATaskAfterABurstWakesTheWorker(t *testing.T) {
	forEach(t, ways, func(t *testing.T, submit func(executor.Executor, func(context.Context)) error) {
		p, release := busyWithCredit(t, 1, 1, 5)
		release()
		var ran log[int]
		require.NoError(t, submit(p, ran.adder(1)))
		synctest.Wait()
		assert.Equal(t, []int{1}, ran.all())
	})
}

func TestABurstStillGrowsThePoolToCore(t *testing.T) {
	forEach(t, ways, func(t *testing.T, submit func(executor.Executor, func(context.Context)) error) {
		p := newPool(t, 3, 3, room(5))
		var running gauge
		for range 4 {
			require.NoError(t, submit(p, func(ctx context.Context) { defer running.enter()(); <-ctx.Done() }))
		}
		synctest.Wait()
		assert.Equal(t, 3, running.peak())
	})
}
