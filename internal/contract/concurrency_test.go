package contract

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// These promises hold because a direct Limiter shares its pool's lock. One that
// had a lock of its own would break them, but only on goroutines that really run
// at once, so no bubble shows it.

func TestOnASinglePoolATaskNeverOvertakesItsSubmittersEarlierOneInALimiter(t *testing.T) {
	p := executor.NewSinglePool()
	l := executor.NewLimiter(p, executor.Unbounded, 0)
	var overtaken atomic.Int64
	var submitters sync.WaitGroup
	for range 4 {
		submitters.Go(func() {
			firstsRun := 0 // only the pool's one worker uses it
			for i := range scaled(200_000) / 4 {
				assert.NoError(t, l.Execute(bg, func(context.Context) { firstsRun++ }))
				assert.NoError(t, p.Execute(bg, func(context.Context) {
					if firstsRun <= i {
						overtaken.Add(1)
					}
				}))
			}
		})
	}
	submitters.Wait()
	require.NoError(t, p.Close())
	assert.Zero(t, overtaken.Load())
	assert.EqualValues(t, 2*scaled(200_000), p.Stats().Succeeded)
}

func TestNoPlainTaskStartsWhileAnUrgentLimiterHasABacklog(t *testing.T) {
	n, gate := scaled(100_000), make(chan struct{})
	p := executor.NewFixedPool(4, executor.WithQueue(executor.NewPriorityQueue(executor.Unbounded)))
	l, urgent := executor.NewLimiter(p, 4, executor.Unbounded), executor.ContextWithPriority(bg, 1)
	for range 4 {
		require.NoError(t, p.Execute(bg, func(context.Context) { <-gate }))
	}
	var early atomic.Int64
	for range n {
		require.NoError(t, l.Execute(urgent, nothing))
		require.NoError(t, p.Execute(bg, func(context.Context) {
			if l.Stats().Waiting > 0 {
				early.Add(1)
			}
		}))
	}
	close(gate)
	require.NoError(t, p.Close())
	assert.Zero(t, early.Load())
	assert.EqualValues(t, 2*n+4, p.Stats().Succeeded)
}

func TestEverySnapshotHasEachOfALimitersTasksOnce(t *testing.T) {
	n, gate := scaled(200_000), make(chan struct{})
	p := executor.NewFixedPool(2)
	defer p.Close()
	l := executor.NewLimiter(p, 1, executor.Unbounded)
	for range n {
		require.NoError(t, l.Execute(bg, func(context.Context) { <-gate }))
	}
	close(gate)
	for s := p.Stats(); s.Succeeded < uint64(n); s = p.Stats() {
		require.Equal(t, n, s.Waiting+int(s.Submitted))
	}
}
