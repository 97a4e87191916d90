package executor

import (
	"context"
)

// Status is how far a future's task has come.
type Status int

// The statuses of a future. The last three are final.
const (
	StatusPending   Status = iota // waiting to run
	StatusRunning                 // its function has started
	StatusSucceeded               // its function returned no error
	StatusFailed                  // its function returned an error, panicked or called Goexit
	StatusNotRun                  // refused, dropped or cancelled before it started
)

// String returns "pending", "running", "succeeded", "failed" or "not run".
func (s Status) String() string {
	return enumName("Status", int(s), "pending", "running", "succeeded", "failed", "not run")
}

// A Future is the result of a task, now or later. It is made by [Submit], [Go],
// [Retry], [NewPromise] or one of the helpers, and may be used by any number of goroutines.
//
// Everything that the task's function did happens before the future is done, and
// by then the task's place in its executor is free.
//
// With a nil or zero Future, a method returns [ErrInvalid] if it can, and otherwise
// panics with that.
type Future[T any] struct {
	job   job
	value T
}

// Submit runs fn on e and returns its future. Tasks of any result types can
// share one executor. If e refuses the task, or an argument is nil, the future is
// already done with that error.
//
// The task is tied to ctx. If ctx ends first, the task never starts and the
// future fails with ctx's error. The context that fn gets has ctx's values and
// deadline and, like an HTTP handler's, ends when fn returns: read a response
// body inside fn.
func Submit[T any](ctx context.Context, e Executor, fn func(context.Context) (T, error)) *Future[T] {
	f := new(valueCall[T]).init(ctx, fn)
	f.job.submit(e, 0, checkCall(ctx, e, fn != nil))
	return f
}

// Go is [Submit] for a function with no result.
func Go(ctx context.Context, e Executor, fn func(context.Context) error) *Future[struct{}] {
	c := &errorCall{fn: fn}
	c.job.tie(ctx, c)
	c.job.submit(e, 0, checkCall(ctx, e, fn != nil))
	return &c.Future
}

// Get waits until the future is done and returns what the function returned, or
// why it did not. If ctx ends first, Get returns ctx's error and leaves the task
// alone. A done future answers even an ended ctx.
//
// A task that calls Get on a subtask holds a worker while it waits, and can
// deadlock its pool. Use [Future.Join] there.
func (f *Future[T]) Get(ctx context.Context) (T, error) { return f.get(ctx, false) }

// Join is [Future.Get] for a task that waits for its subtask. If ctx is the
// context of a task running in the pool where the subtask is still waiting, Join
// runs the subtask on the calling goroutine, in the caller's place, and returns
// only after it. A scheduled task is not run before it is due. From anywhere else
// Join is Get.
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

// Err returns the future's error, which is nil until it is done. Like
// [Future.Status], it does not wait.
func (f *Future[T]) Err() error {
	if err := f.checkMade(); err != nil {
		return err
	}
	if f.Status() < StatusSucceeded {
		return nil
	}
	return f.job.err
}

// Status returns how far the task has come. It does not wait, and runs no hook or
// callback. If the context of a waiting task has ended, the future is done at once,
// unless a hook, the error handler or [Task.OnDone] must be called first.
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

// Cancel reports whether this call kept the function from starting. If so, the
// task's place is free and the future is done, with [context.Canceled].
//
// If a worker already has the task, Cancel ends its context and returns false
// without waiting; the future then carries what the function returns.
func (f *Future[T]) Cancel() bool { return f.made().stop(true) }

// Stop is [Future.Cancel] for a task that has not started, and leaves a running one alone, as
// [time.Timer.Stop] does. A repeating task finishes the run in progress and starts no other, and its
// future then fails with [context.Canceled]. Stop reports what Cancel would.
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

// OnDone calls fn once with the result, after the future is done, however it ended.
// If the future is done already, fn is called at once. Otherwise it is called under
// no lock, after the callbacks that were added before it, and usually by the
// goroutine that ended the future. Waiting costs no goroutine.
//
// A worker takes no task while it is in fn, so other tasks go to other workers, and
// the next task of a [Limiter] or key may start before fn returns. A pool terminates
// only after its tasks' callbacks have returned. A panic in fn is not recovered.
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

// done lets go of what the function captured, since the future may be kept long.
func (c *valueCall[T]) done() { c.fn = nil }

// An errorCall is a valueCall for a function with no result.
type errorCall struct {
	Future[struct{}]
	fn func(context.Context) error
}

func (c *errorCall) call(ctx context.Context) error { return c.fn(ctx) }
func (c *errorCall) function() uintptr              { return entryOf(c.fn) }
func (c *errorCall) done()                          { c.fn = nil }

// tie sets up a new job that ends with ctx. A nil ctx is refused afterwards.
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
