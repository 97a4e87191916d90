package executor

import (
	"context"
)

// An Executor runs tasks. [Pool], [Limit], [Keyed.For] and [ExecutorFunc] give one.
type Executor interface {
	// Execute arranges for fn to run, detached from ctx, or returns why not.
	Execute(ctx context.Context, fn func(context.Context)) error

	// ExecuteTask takes a task. If it returns nil, the executor owes the task one
	// call of [Task.Run] or [Task.Drop]. An error leaves the task with the caller.
	ExecuteTask(Task) error
}

// ExecutorFunc makes an [Executor] of a function that does what ExecuteTask
// does: a wrapper around another executor, or a way of your own to run tasks.
type ExecutorFunc func(Task) error

// Execute calls f with a detached task for fn.
func (f ExecutorFunc) Execute(ctx context.Context, fn func(context.Context)) error {
	return execute(ctx, f, fn)
}

// ExecuteTask calls f(t).
func (f ExecutorFunc) ExecuteTask(t Task) error {
	if f == nil {
		return errNilExecutor
	}
	return f(t)
}

// execute is Execute in terms of ExecuteTask.
func execute(ctx context.Context, e Executor, fn func(context.Context)) error {
	if err := checkCall(ctx, e, fn != nil); err != nil {
		return err
	}
	return e.ExecuteTask(newDetached(plainTask{ctx: ctx, fn: fn}))
}

// checkCall checks the three arguments that every way of submitting has.
func checkCall(ctx context.Context, e Executor, hasFunction bool) error {
	switch {
	case ctx == nil:
		return errNilContext
	case e == nil:
		return errNilExecutor
	case e == (*ScheduledPool)(nil): // it has no embedded Pool, whose methods would return this
		return errNoPool
	case !hasFunction:
		return errNilFunction
	}
	return nil
}

// lastPoolOf returns the pool that e leads to, or last did, or nil if that is not known.
func lastPoolOf(e Executor) *Pool {
	p, ours := identify(e)
	if lanes, ok := e.(laneFinder); ok && ours {
		return lanes.spec().lastPool.Load()
	}
	return p
}

// identify reports whether e is a pool, a Limiter or a key, and not a wrapper, as
// a user's struct that embeds one is. If e is a pool, identify also returns that.
func identify(e Executor) (p *Pool, ours bool) {
	switch e := e.(type) {
	case *Pool:
		p = e
	case *ScheduledPool:
		p = e.embedded()
	case policyView:
		p = e.pool
	case *Limiter, interface{ isKey() }:
	default:
		return nil, false
	}
	if p.checkMade() != nil {
		return nil, true
	}
	return p, true
}
