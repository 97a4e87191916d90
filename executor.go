package executor

import (
	"context"
)

// An Executor runs tasks. [Pool], [Limiter] and the result of [Keyed.For] are
// Executors. To write your own, use [ExecutorFunc].
//
// In this package, a key is the result of Keyed.For. A fan-out call is a
// [Group], or a call that runs many tasks: [Map], [ForEach], [Pipe] and its
// variants, [Stream], [InvokeAll] or [InvokeAny]. A wrapper is an Executor of
// your own.
//
// An executor that is full may reject a task. But it can reject a Limiter, a
// key or a fan-out call only while that has no unfinished tasks. Once one of
// its tasks is accepted, the later ones wait for room instead, and
// [Pool.Shutdown] lets them finish.
type Executor interface {
	// Execute arranges for fn to run, or returns why it will not. fn's context
	// has the values of ctx, but is not canceled with ctx.
	Execute(ctx context.Context, fn func(context.Context)) error

	// ExecuteTask accepts or rejects a task. If it returns nil, the executor
	// must see that [Task.Run] or [Task.Drop] is called. If it returns an
	// error, the task is still the caller's.
	ExecuteTask(Task) error
}

// ExecutorFunc adapts a function to the [Executor] interface. The function does
// what ExecuteTask does. Usually it is a wrapper, which looks at a task and
// then passes it to another executor. Any other executor of your own, even a
// struct that embeds a [Pool], counts as a wrapper too.
//
// A [Limiter], a key or a fan-out call passes each of its tasks through a
// wrapper once, from the submitter's goroutine or from a new one, where a panic
// is not recovered. An error from the wrapper fails the task. The exception is
// [ErrSaturated] while the Limiter, key or call has other unfinished tasks: the
// task is then offered again within 64 ms.
type ExecutorFunc func(Task) error

// Execute makes a [Task] of fn, and calls f with it.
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

// lastPoolOf returns the pool that e leads to, or last did, or nil if that is
// not known.
func lastPoolOf(e Executor) *Pool {
	p, ours := identify(e)
	if lanes, ok := e.(laneFinder); ok && ours {
		return lanes.spec().lastPool.Load()
	}
	return p
}

// identify reports whether e is a pool, a Limiter or a key, and not a wrapper,
// as a user's struct that embeds one is. If e is a pool, identify also returns
// that.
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
