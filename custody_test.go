package executor_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor"
)

// fullPool returns a pool of one that has no room, and applies policy.
func fullPool(t *testing.T, policy executor.RejectPolicy, opts ...executor.Option) (p *rig, release func()) {
	p = newPool(t, 1, 1, append(opts, room(0), under(policy))...)
	return p, occupy(t, p, 1)
}

func TestWhatAUsersPolicyDoesIsCounted(t *testing.T) {
	type policyCase struct {
		act    func(p, other *executor.Pool, task executor.Task) error
		err    error
		totals [4]uint64 // Rejected, Dropped, CallerRan, NotRun hooks
	}
	type pool = *executor.Pool
	forEach(t, map[string]policyCase{
		"refuse":           {func(_, _ pool, _ executor.Task) error { return errBoom }, errBoom, [4]uint64{1, 0, 0, 1}},
		"drop":             {func(_, _ pool, k executor.Task) error { k.Drop(errBoom); return nil }, errBoom, [4]uint64{0, 1, 0, 1}},
		"run":              {func(_, _ pool, k executor.Task) error { k.Run(); return nil }, nil, [4]uint64{0, 0, 1, 0}},
		"run later":        {func(_, _ pool, k executor.Task) error { return spawn(k) }, nil, [4]uint64{0, 0, 1, 0}},
		"run, then refuse": {func(_, _ pool, k executor.Task) error { k.Run(); return errBoom }, nil, [4]uint64{0, 0, 1, 0}},
		"pass to a pool":   {func(_, o pool, k executor.Task) error { return o.ExecuteTask(k) }, nil, [4]uint64{1, 0, 0, 1}},
		"pass to a Limit": {func(_, o pool, k executor.Task) error {
			return executor.Limit(o, 1, 0).ExecuteTask(k)
		}, nil, [4]uint64{1, 0, 0, 1}},
		"run what another pool refused": {func(_, o pool, k executor.Task) error {
			if _ = o.Close(); o.ExecuteTask(k) != nil {
				k.Run()
			}
			return nil
		}, nil, [4]uint64{0, 0, 1, 0}},
		"retry, then refuse": {func(p, _ pool, k executor.Task) error {
			_ = executor.Abort.Reject(p, k)
			return executor.Abort.Reject(p, k)
		}, executor.ErrSaturated, [4]uint64{1, 0, 0, 1}},
	}, func(t *testing.T, c policyCase) {
		other := newPool(t, 1, 1)
		var notRun atomic.Uint64
		p, _ := fullPool(t, executor.RejectFunc(func(p *executor.Pool, task executor.Task) error {
			assert.Equal(t, 1, p.Stats().Blocked)
			return c.act(p, other.Pool, task)
		}), executor.WithHooks(executor.Hooks{NotRun: func(context.Context, executor.TaskInfo, error) { notRun.Add(1) }}))
		assert.ErrorIs(t, errOf(executor.Submit(bg, p, one).Get(bg)), c.err)
		s := p.settled()
		assert.Equal(t, c.totals, [4]uint64{s.Rejected, s.Dropped, s.CallerRan, notRun.Load()})
		assert.EqualValues(t, 2, s.Submitted)
	})
}

func TestShutdownWaitsForATaskThatAPolicyHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shelf
		p, release := fullPool(t, &s)
		f := executor.Submit(bg, p, one)
		release()
		closed := async(p.Close)
		assert.Empty(t, closed)
		s.all()[0].Run()
		assert.NoError(t, <-closed)
		assert.Equal(t, executor.StatusSucceeded, f.Status())
	})
}

func TestATaskThatAPolicyHasCanEndWithoutIt(t *testing.T) {
	type future = *executor.Future[int]
	forEach(t, map[string]func(*rig, future) error{
		"Cancel":      func(_ *rig, f future) error { f.Cancel(); return context.Canceled },
		"deadline":    func(*rig, future) error { time.Sleep(time.Hour); return context.DeadlineExceeded },
		"ShutdownNow": func(p *rig, _ future) error { p.ShutdownNow(); return executor.ErrStopped },
	}, func(t *testing.T, end func(*rig, future) error) {
		var s shelf
		var outer, inner log[error]
		p, _ := fullPool(t, &s)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		f := executor.Submit(ctx, withOnDone(p, outer.add), one)
		held := s.all()[0].OnDone(inner.add)
		want := end(p, f)
		assert.Equal(t, []error{want}, outer.all())
		assertNotRun(t, f, want)

		assert.NoError(t, p.ExecuteTask(held))
		held.Run()
		assert.Equal(t, []error{want}, outer.all())
		assert.Equal(t, []error{want}, inner.all())
	})
}

func TestAPolicyCannotRunATaskOnAStoppedPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := fullPool(t, executor.RejectFunc(func(p *executor.Pool, task executor.Task) error {
			if executor.Block.Reject(p, task) != nil {
				task.Run()
			}
			return nil
		}))
		result := async(func() error { return executor.Submit(bg, p, one).Err() })
		p.ShutdownNow()
		assert.ErrorIs(t, <-result, executor.ErrStopped)
	})
}

func TestAPolicyThatPanicsReachesTheSubmitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, release := fullPool(t, executor.RejectFunc(func(*executor.Pool, executor.Task) error { panic(errBoom) }))
		limit := executor.Limit(p, 1, 0)
		assert.Equal(t, errBoom, recovered(func() { _ = limit.Execute(bg, nothing) }))
		assert.EqualValues(t, 1, p.stats().Dropped)
		assert.Len(t, p.reports.all(), 1)
		release()
		inside(t, limit, nothing)
	})
}
