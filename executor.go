// Package executor runs functions on pools of goroutines. It is Java's
// ThreadPoolExecutor, with contexts, typed futures and errors in place of
// interrupts and exceptions.
//
// # Pools
//
// [New] makes a [Pool] with a core size, a maximum size, a [Queue] and a
// [RejectPolicy]. A task that arrives takes the first of four ways that is open:
//
//  1. With fewer than core workers, a new worker starts with it.
//  2. An idle worker or the queue takes it.
//  3. With fewer than max workers, a new worker starts with it.
//  4. The reject policy decides.
//
// [NewFixedPool], [NewCachedPool] and [NewSinglePool] are presets, each
// unbounded in one way. [NewScheduledPool] runs tasks later or repeatedly.
//
// For overload, [WithMaxWait] bounds a queue in time, [NewAdaptivePool] also finds
// its own size, and [NewFairQueue] shares a pool among tenants.
//
// # Two ways to submit
//
// [Submit] and [Go] return a [Future] and are tied to their caller: when the
// caller's context ends, a queued task never starts and a running one sees its
// own context end. [Pool.Execute] is detached: the task has the context's values
// and outlives it. [Retry] is Submit that tries again, and a [Promise] is a future
// that you complete yourself.
//
// # Every task ends once
//
// A task runs once or is dropped with a reason. The end comes in this order: the
// function returns, [Hooks] and the error handler run, the totals in [Stats]
// move, the task's place is freed, [Task.OnDone] runs, the future is done,
// [Future.OnDone] runs. A panic or [runtime.Goexit] costs the pool no capacity
// and reaches the error handler, as does every error that no future or return
// value carries. Tasks live in memory and end with the process; the module
// contrib/riverexecutor has durable ones.
//
// # Composition
//
// [Map], [Stream], [Pipe], [Group], [InvokeAll] and [InvokeAny] fan work out on an
// [Executor]; [Limiter] and [Keyed] share one out. Each is a lane: it has at most
// so many tasks in its executor, keeps the rest in order, and sends every one to
// the executor as any other submitter would. So each passes through every wrapper
// once, and takes its turn in the pool's queue.
//
// A lane is idle until its executor has accepted a task, and busy until its last
// task ends. Only an idle lane's task meets the reject policy, so overload is shed
// at the door. A busy lane's tasks are owed: a pool never refuses them for lack of
// room, and finishes them while it drains. When the queue is full, one waits in
// line with the submitters under [Block], holding no goroutine. Once the pool is at
// max, a lane queues another task only while it has fewer queued than there are
// free places, which leaves room for others.
//
// A wrapper is any executor but a pool, [Pool.WithPolicy], a Limit or a key; a
// struct that embeds a pool is one. Its refusal is the task's error, except that
// [ErrSaturated] for an owed task is tried again, after at most 64 ms. It is called
// on the submitter's goroutine or on one of the lane's own, where nothing recovers
// a panic. Behind a wrapper, a lane's next task is sent only after the last one's
// worker has moved on, so a task of lower priority may come between them.
//
// A task that ends while it waits in a lane is seen by no hook and is not in [Stats].
//
// # Nesting
//
// A running task has one place in its pool. By passing its own context to
// [Future.Join], [AsCompleted], a submission under [Block] or one of the fan-out
// helpers, it says that it is waiting, and lends that place to one run at a
// time. The call uses it to run its own work, never anybody else's, on the
// calling goroutine. So recursion finishes on a pool of one, and callers outside
// the pool add no concurrency.
//
// Recursion through Submit and Join needs room in the queue, Block or
// [CallerRuns], and is refused while the pool drains. The fan-out helpers need
// none of that and go on while it drains. A run in place sees the lender's
// [WorkerState], may overtake the queue, and is not cut short: the call that
// started it returns after it, and so does the lender.
//
// # Testing
//
// The package starts no goroutine until a task arrives, and everything in it
// works inside a [testing/synctest] bubble.
package executor

import (
	"context"
	"errors"
	"fmt"
	"strconv"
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

// The errors of this package are these, or wrap them to add the pool's name or
// a setting. Test for them with [errors.Is].
var (
	// ErrRejected is matched by ErrSaturated, ErrShutdown and ErrDiscarded.
	ErrRejected = errors.New("executor: task rejected")

	// ErrSaturated means that there was no room for the task.
	ErrSaturated error = &kindError{ErrRejected, "executor: no room for the task"}

	// ErrShutdown means that the pool no longer accepts tasks.
	ErrShutdown error = &kindError{ErrRejected, "executor: the pool is shut down"}

	// ErrDiscarded means that a policy dropped the task.
	ErrDiscarded error = &kindError{ErrRejected, "executor: task discarded"}

	// ErrStopped means that the pool stopped before the task started, or while it ran.
	ErrStopped = errors.New("executor: the pool stopped")

	// ErrGoexit means that the function called [runtime.Goexit].
	ErrGoexit = errors.New("executor: the function called runtime.Goexit")

	// ErrInvalid means a bad argument or setting, which the message names.
	ErrInvalid = errors.New("executor: invalid argument")
)

var (
	errNilContext  = invalid("the context is nil")
	errNilFunction = invalid("the function is nil")
	errNilExecutor = invalid("the executor is nil")
	errNoPool      = invalid("the executor is nil or a zero pool; make one with New, or a preset such as NewFixedPool or NewScheduledPool")

	// errAbandoned ends a task whose hook, policy or executor did not return.
	errAbandoned = errors.New("executor: a hook, policy or executor panicked or called runtime.Goexit")
)

// A kindError matches a more general error without repeating its text.
type kindError struct {
	kind error
	text string
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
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

// check is how constructors that return no error report a bad argument.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// atLeast checks a number against its lower bound.
func atLeast[N ~int | ~int64](name string, value, least N) error {
	if value < least {
		return invalid("%s is %v; it must be at least %v", name, value, least)
	}
	return nil
}

// A PanicError is the error of a function that panicked. It is used as *PanicError.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // the goroutine's stack at the panic
}

// Error gives the panic's value, without the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("executor: panic: %v", e.Value) }

// Unwrap returns Value if that is an error, and otherwise nil.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// is is errors.Is for a user's error. That may be a nil pointer, whose Unwrap panics.
func is(err, target error) bool {
	defer func() { _ = recover() }()
	return errors.Is(err, target)
}

// panicOf returns the *PanicError in a user's error, or nil.
func panicOf(err error) (crash *PanicError) {
	defer func() { _ = recover() }()
	errors.As(err, &crash)
	return crash
}

func enumName(kind string, value int, names ...string) string {
	if value < 0 || value >= len(names) {
		return kind + "(" + strconv.Itoa(value) + ")"
	}
	return names[value]
}
