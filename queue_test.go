package executor_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestQueuesKeepOrderThroughCancels(t *testing.T) {
	forEach(t, queues, func(t *testing.T, queue func(int) *executor.Queue) {
		p := newPool(t, 1, 1, executor.WithQueue(queue(400)))
		for _, keepEvery := range []int{1, 2, 50} {
			release := occupy(t, p, 1)
			var got log[int]
			var want []int
			for i := range 400 {
				f := executor.Go(bg, p, func(context.Context) error { got.add(i); return nil })
				if i%keepEvery == 0 {
					want = append(want, i)
				} else {
					require.True(t, f.Cancel())
				}
			}
			assert.Equal(t, len(want), p.stats().Queued)
			release()
			assert.Equal(t, want, got.all())
		}
	})
}

func TestClearingOutCancelledTasksLetsNoNewcomerOvertake(t *testing.T) {
	forEach(t, queues, func(t *testing.T, queue func(int) *executor.Queue) {
		p := newPool(t, 1, 1, executor.WithQueue(queue(400)))
		release := occupy(t, p, 1)
		var got log[int]
		for i := range 200 {
			require.NoError(t, p.Execute(bg, got.adder(i)))
		}
		for range 60 { // too few to clear out, until the workers have shortened the queue
			require.True(t, executor.Submit(bg, p, one).Cancel())
		}
		for i := range 5 {
			require.NoError(t, p.Execute(bg, got.adder(200+i)))
		}
		release()
		assert.Equal(t, indexes(205), got.all())
	})
}

func TestPriorityQueueIsStable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, executor.WithQueue(executor.NewPriorityQueue(16)))
		release := occupy(t, p, 1)
		var got log[int]
		for i, priority := range []int{5, math.MinInt, 5, 5, math.MaxInt, 5, -1, 5} {
			require.NoError(t, p.Execute(executor.ContextWithPriority(bg, priority), got.adder(i)))
		}
		require.NoError(t, p.Execute(bg, got.adder(8)))
		release()
		assert.Equal(t, []int{4, 0, 2, 3, 5, 7, 8, 6, 1}, got.all())
	})
}
