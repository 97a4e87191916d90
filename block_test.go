package executor_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestBlockIsFirstComeFirstServed(t *testing.T) {
	for _, capacity := range []int{0, 1, 3} {
		bubble(t, fmt.Sprint(capacity), func(t *testing.T) {
			p := newPool(t, 1, 1, room(capacity), under(executor.Block))
			release := occupy(t, p, 1+capacity)
			var got log[int]
			for i := range 5 {
				async(func() error { return p.Execute(bg, got.adder(i)) })
			}
			assert.Equal(t, 5, p.stats().Blocked)
			release()
			assert.Equal(t, []int{0, 1, 2, 3, 4}, got.all())
		})
	}
}

func TestWhateverMakesRoomWakesABlockedSubmitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, room(2), under(executor.Block))
		release := occupy(t, p, 1)
		occupy(t, p, 1)
		queued := executor.Submit(bg, p, one)
		first := async(func() error { return p.Execute(bg, nothing) })
		second := async(func() error { return p.Execute(bg, nothing) })
		queued.Cancel()
		assert.NoError(t, <-first)
		assert.Empty(t, second)
		release()
		assert.NoError(t, <-second)
	})
}

func TestABlockedWaitExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, room(0), under(executor.Block))
		occupy(t, p, 1)
		for _, submit := range []func(context.Context) error{
			func(ctx context.Context) error { return p.Execute(ctx, nothing) },
			func(ctx context.Context) error { return executor.Submit(ctx, p, one).Err() },
		} {
			ctx, cancel := context.WithTimeout(bg, time.Second)
			err := submit(ctx)
			cancel()
			assert.ErrorIs(t, err, executor.ErrSaturated)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		}
		assert.EqualValues(t, 2, p.stats().Rejected)
	})
}

func TestShutdownRefusesBlockedSubmitters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, room(0), under(executor.Block))
		occupy(t, p, 1)
		a := async(func() error { return p.Execute(bg, nothing) })
		b := async(func() error { return executor.Submit(bg, p, one).Err() })
		_ = p.Shutdown(endedCtx())
		p.stats()
		assert.ErrorIs(t, <-a, executor.ErrShutdown)
		assert.ErrorIs(t, <-b, executor.ErrShutdown)
	})
}

func TestCancellingABlockedTaskReleasesItsSubmitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, room(0), under(executor.Block))
		occupy(t, p, 1)
		var s shelf
		f := executor.Submit(bg, s.executor(), one)
		blocked := async(func() error { return p.ExecuteTask(s.all()[0]) })
		assert.True(t, f.Cancel())
		assert.NoError(t, <-blocked)
		assert.EqualValues(t, 1, p.stats().Canceled)
	})
}

func TestNoWakeUpIsLostUnderBlock(t *testing.T) {
	p := newPool(t, 100, 100, room(5), under(executor.Block))
	n := scaled(1_000_000)
	for range n {
		if err := p.Execute(bg, nothing); err != nil {
			t.Fatal(err)
		}
	}
	require.NoError(t, p.Close())
	assert.EqualValues(t, n, p.stats().Succeeded)
}

func TestTerminationWaitsForTheRefusalOfABlockedSubmitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := executor.Hooks{NotRun: func(context.Context, executor.TaskInfo, error) { time.Sleep(time.Second) }}
		p, start := newPool(t, 1, 1, room(0), under(executor.Block), executor.WithHooks(slow)), time.Now()
		occupy(t, p, 1)
		refused := async(func() error { return p.Execute(bg, nothing) })
		p.ShutdownNow()
		<-p.Done()
		assert.Equal(t, time.Second, time.Since(start))
		assert.ErrorIs(t, <-refused, executor.ErrShutdown)
	})
}
