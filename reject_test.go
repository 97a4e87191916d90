package executor_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestNoFutureHangsUnderAnyPolicy(t *testing.T) {
	want := map[executor.RejectPolicy][2]error{ // for the queued task, and the one too many
		executor.Abort:         {executor.ErrStopped, executor.ErrSaturated},
		executor.CallerRuns:    {executor.ErrStopped, nil},
		executor.Discard:       {executor.ErrStopped, executor.ErrDiscarded},
		executor.DiscardOldest: {executor.ErrDiscarded, executor.ErrStopped},
		executor.Block:         {executor.ErrStopped, executor.ErrShutdown},
	}
	for way, build := range map[string]func(*testing.T, executor.RejectPolicy) (*rig, executor.Executor){
		"option": func(t *testing.T, policy executor.RejectPolicy) (*rig, executor.Executor) {
			p := newPool(t, 1, 1, room(1), under(policy))
			return p, p
		},
		"WithPolicy": func(t *testing.T, policy executor.RejectPolicy) (*rig, executor.Executor) {
			p := newPool(t, 1, 1, room(1))
			return p, p.WithPolicy(policy)
		},
		"from a user's policy": func(t *testing.T, policy executor.RejectPolicy) (*rig, executor.Executor) {
			p := newPool(t, 1, 1, room(1), under(executor.RejectFunc(policy.Reject)))
			return p, p
		},
	} {
		t.Run(way, func(t *testing.T) {
			forEach(t, policies, func(t *testing.T, policy executor.RejectPolicy) {
				p, e := build(t, policy)
				occupy(t, e, 1)
				queued := executor.Submit(bg, e, one)
				extra := async(func() error { return errOf(executor.Submit(bg, e, one).Get(bg)) })
				p.ShutdownNow()
				assert.ErrorIs(t, queued.Err(), want[policy][0])
				assert.ErrorIs(t, <-extra, want[policy][1])
				require.NoError(t, p.Close())
				assert.EqualValues(t, 3, p.stats().Submitted)
				assert.Empty(t, p.reports.all())
			})
		})
	}
}

func TestDiscardedTasksWithNoFutureReachTheHandler(t *testing.T) {
	for _, policy := range []executor.RejectPolicy{executor.Discard, executor.DiscardOldest} {
		bubble(t, fmt.Sprint(policy), func(t *testing.T) {
			p := newPool(t, 1, 1, room(1), under(policy))
			occupy(t, p, 2)
			assert.NoError(t, p.Execute(bg, nothing))
			assert.Equal(t, []error{executor.ErrDiscarded}, p.reports.all())
			assert.EqualValues(t, 1, p.stats().Dropped)
		})
	}
}

func TestDiscardOldestWithNothingQueuedRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, room(0), under(executor.DiscardOldest))
		occupy(t, p, 1)
		assert.ErrorIs(t, p.Execute(bg, nothing), executor.ErrSaturated)
	})
}

func TestABuiltinPolicyChecksThePoolItIsCalledFor(t *testing.T) {
	assertInvalid(t, executor.Block.Reject(nil, executor.Task{}), "nil")
	assertInvalid(t, executor.CallerRuns.Reject(executor.NewSinglePool(room(1)), executor.Task{}), "single pool")
}

func TestCallerRunsOnTheSubmitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, room(0), under(executor.CallerRuns))
		occupy(t, p, 1)
		f := executor.Submit(bg, p, func(context.Context) (executor.Stats, error) { return p.stats(), nil })
		assert.Equal(t, executor.StatusSucceeded, f.Status())
		during, _ := f.Get(bg)
		assert.Equal(t, 1, during.OnCaller)

		assertPanicError(t, executor.Go(bg, p, func(context.Context) error { panic(1) }).Err(), 1)
		survived := false
		go func() {
			_ = p.Execute(bg, func(context.Context) { runtime.Goexit() })
			survived = true
		}()
		s := p.settled()
		assert.False(t, survived)
		assert.Equal(t, [3]uint64{3, 2, 0}, [3]uint64{s.CallerRan, s.Panicked, uint64(s.OnCaller)})
		assert.Len(t, p.reports.all(), 2)

		stopped := async(func() error { return executor.Go(bg, p, untilEnd).Err() })
		p.ShutdownNow()
		assert.ErrorIs(t, <-stopped, executor.ErrStopped)
	})
}
