package executor

import (
	"context"
)

// A Status says how far a future's task has come.
type Status int

// The statuses of a future. The last three are final.
const (
	StatusPending   Status = iota // waiting to run
	StatusRunning                 // its function has started
	StatusSucceeded               // its function returned no error
	StatusFailed                  // its function returned an error, panicked or called Goexit
	StatusNotRun                  // rejected, dropped or canceled before it started
)

// String returns "pending", "running", "succeeded", "failed" or "not run".
func (s Status) String() string {
	return enumName("Status", int(s), "pending", "running", "succeeded", "failed", "not run")
}

// A Future is the result of a task that may not have finished yet. [Submit],
// [Go] and [Retry] return one. It is safe for concurrent use.
//
// When a future is done, its function has returned or will never start, and the
// task no longer counts toward its executor's limits. Everything that the
// function did happens before the future is done.
//
// The methods of a nil or zero Future return [ErrInvalid], or panic with it if
// they return no error.
type Future[T any] struct {
	job   job
	value T
}

// Submit runs fn on e, and returns a future for its result. If e rejects the
// task, or an argument is nil, the future has already failed with that error.
//
// The task is canceled with ctx. If ctx is done before the task starts, fn is
// never called, and the future fails with ctx's error. To let a task outlive
// its caller, use [context.WithoutCancel] or [Pool.Execute].
//
// fn's context has the values and the deadline of ctx. Like an HTTP handler's,
// it is canceled when fn returns, so read a response body inside fn.
func Submit[T any](ctx context.Context, e Executor, fn func(context.Context) (T, error)) *Future[T] {
	f := new(valueCall[T]).init(ctx, fn)
	f.job.submit(e, 0, checkCall(ctx, e, fn != nil))
	return f
}

// Go is like [Submit], for a function that returns only an error.
func Go(ctx context.Context, e Executor, fn func(context.Context) error) *Future[struct{}] {
	c := &errorCall{fn: fn}
	c.job.tie(ctx, c)
	c.job.submit(e, 0, checkCall(ctx, e, fn != nil))
	return &c.Future
}

// Get waits until the future is done. It returns the function's result, or the
// reason why the function did not run.
//
// If ctx is done first, Get returns ctx's error, and does not cancel the task.
// If the future is already done, Get returns its result whatever the state of
// ctx.
//
// Inside a task, use [Future.Join] instead. A task that calls Get holds its
// worker while it waits, and so can deadlock a full pool.
func (f *Future[T]) Get(ctx context.Context) (T, error) { return f.get(ctx, false) }

// Join is like [Future.Get], for a task that waits for a subtask. If a task
// calls Join with its own context, and the subtask is still waiting in the same
// pool, Join runs the subtask on the calling goroutine. So nested tasks do not
// deadlock, even on a pool of one worker. With any other context, Join is the
// same as Get.
//
// A subtask that Join runs may start before earlier tasks, and sees the
// caller's [WorkerState]. Join returns only after such a subtask has, even if
// ctx is done. It runs no other task, and does not run a scheduled task before
// it is due.
//
// Submitting the subtask can still fail, if the pool is full or shut down.
// [Map], [Group] and the other fan-out calls wait as Join does, and inside a
// task of the same pool they are never rejected for those reasons.
func (f *Future[T]) Join(ctx context.Context) (T, error) { return f.get(ctx, true) }

func (f *Future[T]) get(ctx context.Context, lend bool) (zero T, err error) {
	if ctx == nil {
		return zero, errNilContext
	}
	if err := f.checkMade(); err != nil {
		return zero, err
	}
	switch j := &f.job; {
	case j.isDone():
	case lend && !j.join(ctx), !lend && !j.await(nil, ctx.Done()):
		return zero, ctx.Err()
	}
	return f.value, f.job.err
}

// Done returns a channel that is closed when the future is done.
func (f *Future[T]) Done() <-chan struct{} {
	j := f.made()
	j.reportObserver()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.watchLocked(nil)
	return j.channelLocked()
}

func (j *job) reportObserver() {
	if j.is(promised) {
		j.body.(promiser).observed()
	}
}

// Err returns the future's error, or nil if the future is not done. It does not
// wait.
func (f *Future[T]) Err() error {
	if err := f.checkMade(); err != nil {
		return err
	}
	if f.Status() < StatusSucceeded {
		return nil
	}
	return f.job.err
}

// Status reports how far the task has come. It does not wait, and calls no hook
// or callback.
//
// If a waiting task's context is done, Status reports [StatusNotRun] at once,
// unless a hook, the error handler or [Task.OnDone] has yet to be called for
// it.
func (f *Future[T]) Status() Status {
	j := f.made()
	if !j.isDone() {
		j.noticeEnd(nil)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.started() && j.isClaimed() {
		return StatusRunning
	}
	return j.final()
}

// Cancel cancels the task, and reports whether that kept its function from
// starting. If so, the future has failed with [context.Canceled].
//
// If the function is already running, Cancel cancels its context and returns
// false without waiting. The future will have whatever the function returns.
func (f *Future[T]) Cancel() bool { return f.made().stop(true) }

// Stop is like [Future.Cancel], but leaves a running function alone, as
// [time.Timer.Stop] does. A repeating task finishes its current run and starts
// no other, and its future then fails with [context.Canceled].
func (f *Future[T]) Stop() bool { return f.made().stop(false) }

// stop is Cancel, or without interrupt Stop.
func (j *job) stop(interrupt bool) bool {
	if j.is(promised) {
		return j.body.(promiser).cancel(context.Canceled, interrupt) && j.final() == StatusNotRun
	}
	if !j.cancel(context.Canceled) {
		if interrupt {
			j.interrupt(endedByCancel)
		} else if j.is(repeating) {
			j.body.(*repeat).stopped.Store(true)
		}
		// A repeating task may have gone back to the queue before it saw that.
		if !j.is(repeating) || !j.cancel(context.Canceled) {
			return false
		}
	}
	return j.final() == StatusNotRun
}

// OnDone arranges for fn to be called once with the result, after the future is
// done. It uses no goroutine while it waits. If the future is already done,
// OnDone calls fn before it returns.
//
// Callbacks are called in the order in which they were added, usually by the
// worker that ran the task. That worker takes no other task until fn returns,
// but the next task of a [Limiter] or key may start on another worker. A pool
// terminates only after its tasks' callbacks have returned. A panic in fn is
// not recovered.
//
// OnDone panics with [ErrInvalid] if fn is nil.
func (f *Future[T]) OnDone(fn func(T, error)) {
	if fn == nil {
		panic(errNilFunction)
	}
	j := f.made()
	j.reportObserver()
	call := func() { fn(f.value, j.err) }
	j.mu.Lock()
	done := j.isDone()
	if !done {
		o := j.observersLocked()
		o.callbacks.CompareAndSwap(nil, new([]func()))
		callbacks := o.callbacks.Load()
		*callbacks = append(*callbacks, call)
		j.watchLocked(nil)
	}
	j.mu.Unlock()
	if done {
		call()
	}
}

const noFuture = "is nil or zero; make one with Submit, Go, Schedule or NewPromise"

func (f *Future[T]) checkMade() error {
	if f == nil || f.job.body == nil {
		return invalid("the Future %s", noFuture)
	}
	return nil
}

// made returns the future's job, for a method that can return no error.
func (f *Future[T]) made() *job {
	check(f.checkMade())
	return &f.job
}

func (*Future[T]) fail(error) (heard bool) { return true }

// A valueCall is a future and its function, in one allocation.
type valueCall[T any] struct {
	Future[T]
	fn func(context.Context) (T, error)
}

func (c *valueCall[T]) init(ctx context.Context, fn func(context.Context) (T, error)) *Future[T] {
	c.fn = fn
	c.job.tie(ctx, c)
	return &c.Future
}

func (c *valueCall[T]) call(ctx context.Context) (err error) {
	c.value, err = c.fn(ctx)
	return err
}

func (c *valueCall[T]) function() uintptr { return entryOf(c.fn) }

// done lets go of what the function captured, since the future may be kept
// long.
func (c *valueCall[T]) done() { c.fn = nil }

// An errorCall is a valueCall for a function with no result.
type errorCall struct {
	Future[struct{}]
	fn func(context.Context) error
}

func (c *errorCall) call(ctx context.Context) error { return c.fn(ctx) }
func (c *errorCall) function() uintptr              { return entryOf(c.fn) }
func (c *errorCall) done()                          { c.fn = nil }

// tie sets up a new job that ends with ctx. A nil ctx is rejected afterwards.
func (j *job) tie(ctx context.Context, b body) {
	if ctx == nil {
		ctx = context.Background()
	}
	j.parent, j.body, j.kind = ctx, b, tied
}

// submit gives a new job to e, unless its arguments were bad.
func (j *job) submit(e Executor, mode mode, err error) {
	t := Task{job: j, run: j.run.Load(), mode: mode}
	p, ours := identify(e)
	if !ours {
		t = t.exposed()
	}
	if err == nil {
		err = e.ExecuteTask(t)
	}
	if err != nil {
		Task{job: j}.dropFrom(p, err)
	}
}
