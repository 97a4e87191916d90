package executor

import (
	"context"
	"sync"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/watch"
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
	f.job.submit(e, checkCall(ctx, e, fn != nil))
	return f
}

// Go is [Submit] for a function with no result.
func Go(ctx context.Context, e Executor, fn func(context.Context) error) *Future[struct{}] {
	c := &errorCall{fn: fn}
	c.job.tie(ctx, c)
	c.job.submit(e, checkCall(ctx, e, fn != nil))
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
	switch j := &f.job; {
	case j.isDone():
	case !lend && ctx.Done() == nil:
		c, s := j.subscribe(nil)
		<-c // here, because each frame between a wake-up and the caller costs a mispredicted return
		s.release()
	case !j.wait(ctx, lend):
		return zero, ctx.Err()
	}
	return f.value, f.job.err
}

// Done returns a channel that is closed when the future is done.
func (f *Future[T]) Done() <-chan struct{} {
	j := &f.job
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

// Err returns the future's error, which is nil until it is done. It does not wait.
func (f *Future[T]) Err() error {
	if f.Status() < StatusSucceeded {
		return nil
	}
	return f.job.err
}

// Status returns how far the task has come. It does not wait.
func (f *Future[T]) Status() Status {
	j := &f.job
	if !j.isDone() {
		j.checkContext()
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
func (f *Future[T]) Cancel() bool { return f.job.stop(true) }

// Stop is [Future.Cancel] for a task that has not started, and leaves a running one alone, as
// [time.Timer.Stop] does. A repeating task finishes the run in progress and starts no other, and its
// future then fails with [context.Canceled]. Stop reports what Cancel would.
func (f *Future[T]) Stop() bool { return f.job.stop(false) }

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

// OnDone calls fn once with the result, after the future is done, however it ended. If it is done already,
// the call is made at once. Otherwise it is made by the goroutine that ends the future, under no lock,
// in the order in which callbacks were added. Waiting costs no goroutine.
//
// The rules for [Hooks] apply to fn: it should not block, and its panic is not recovered. A pool
// terminates only after the callbacks of its tasks have returned.
//
// OnDone panics with [ErrInvalid] if fn is nil.
func (f *Future[T]) OnDone(fn func(T, error)) {
	if fn == nil {
		panic(errNilFunction)
	}
	j := &f.job
	j.reportObserver()
	call := func() { fn(f.value, j.err) }
	j.mu.Lock()
	done := j.isDone()
	if !done {
		o := j.observersLocked()
		if o.callbacks == nil {
			o.callbacks = new([]func())
		}
		*o.callbacks = append(*o.callbacks, call)
		j.watchLocked(nil)
	}
	j.mu.Unlock()
	if done {
		call()
	}
}

// callAll calls callbacks in order, also after one that does not return.
func callAll(callbacks []func()) {
	defer func() {
		if len(callbacks) > 0 {
			callAll(callbacks)
		}
	}()
	for len(callbacks) > 0 {
		call := callbacks[0]
		callbacks = callbacks[1:]
		call()
	}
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

// done lets go of what the function captured, since the future may be kept long.
func (c *valueCall[T]) done() { c.fn = nil }

// An errorCall is a valueCall for a function with no result.
type errorCall struct {
	Future[struct{}]
	fn func(context.Context) error
}

func (c *errorCall) call(ctx context.Context) error { return c.fn(ctx) }
func (c *errorCall) done()                          { c.fn = nil }

// tie sets up a new job that ends with ctx. A nil ctx is refused afterwards.
func (j *job) tie(ctx context.Context, b body) {
	if ctx == nil {
		ctx = context.Background()
	}
	j.parent, j.body, j.kind = ctx, b, tied
}

// submit gives a new job to e, unless its arguments were bad.
func (j *job) submit(e Executor, err error) {
	t := Task{job: j}
	p, ours := identify(e)
	if !ours {
		t = t.exposed()
	}
	if err == nil {
		err = e.ExecuteTask(t)
	}
	if err != nil {
		j.refuse(err, p)
	}
}

// Most jobs are never waited for and never outlive their context, so all that observes
// a job is made on demand. job.mu guards it, and a job becomes done under that lock.

// observers is the rarer part of what observes a job.
type observers struct {
	done      chan struct{}
	listeners list.List[listener, *listener]
	callbacks *[]func()  // few jobs have any, and each in a long queue has observers
	admitted  chan error // ends the wait of a submitter under Block
	watch     watch.Watch
}

func (j *job) observersLocked() *observers {
	o := j.observers.Load()
	if o == nil {
		o = new(observers)
		j.observers.Store(o)
	}
	return o
}

func (j *job) final() Status {
	if at := j.at.Load(); at != nil {
		return at.final
	}
	return StatusPending
}

// isDone reports whether the job is done. If so, its channel is closed.
func (j *job) isDone() bool { return j.final() != StatusPending }

// publishLocked makes the job done, and tells its observers. Somebody who sees the channel
// closed and the job not yet done takes the lock next, and so waits for the rest.
func (j *job) publishLocked(final *location) (callbacks []func()) {
	o := j.observers.Load()
	if o != nil {
		o.watch.Stop()
	}
	if o != nil && o.done != nil {
		close(o.done)
	}
	j.at.Store(final)
	if wc := j.waitChan; wc != nil {
		j.waitChan = nil
		wc.wake <- struct{}{}
	}
	if o != nil {
		o.tell(j)
		o.listeners = list.List[listener, *listener]{}
	}
	if o != nil && o.callbacks != nil {
		callbacks, o.callbacks = *o.callbacks, nil
	}
	return callbacks
}

// closed stands for the channel of every job that was done before anybody asked for that.
var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// channelLocked returns the channel that is closed when the job is done.
func (j *job) channelLocked() chan struct{} {
	if o := j.observers.Load(); o != nil && o.done != nil {
		return o.done
	}
	if j.isDone() {
		return closed
	}
	o := j.observersLocked()
	o.done = make(chan struct{})
	return o.done
}

// A waitChan is a channel that a pool keeps for whoever waits first for one of its jobs,
// so that waiting allocates nothing. It is empty whenever it is back in home. One kept by
// the package could be made outside a synctest bubble and then used inside one.
type waitChan struct {
	wake chan struct{}
	home *sync.Pool
}

// subscribe returns a channel that is ready once the job is done, and its waitChan, if it has
// one, to release afterwards. The caller checks the job's context when quit is closed, so a job whose
// context ends with quit needs no watch.
func (j *job) subscribe(quit <-chan struct{}) (chan struct{}, *waitChan) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.watchLocked(quit)
	at := j.at.Load()
	if at == nil || at.waitChans == nil || j.waitChan != nil {
		return j.channelLocked(), nil
	}
	wc, _ := at.waitChans.Get().(*waitChan)
	if wc == nil {
		wc = &waitChan{make(chan struct{}, 1), at.waitChans}
	}
	j.waitChan = wc
	return wc.wake, wc
}

// release gives back a waitChan, which may be nil, that has been woken.
func (wc *waitChan) release() {
	if wc != nil {
		wc.home.Put(wc)
	}
}

// await waits until the job is done or quit is closed, lets w help meanwhile, and reports
// whether the job is done.
func (j *job) await(w *waiter, quit <-chan struct{}) bool {
	if j.isDone() {
		return true
	}
	c, wc := j.subscribe(quit)
	if _, ok := await(w, c, quit); ok {
		wc.release()
		return true
	}
	j.mu.Lock()
	if j.waitChan == wc {
		j.waitChan = nil
	}
	j.mu.Unlock()
	j.checkContext()
	return j.isDone()
}

// A listener is called, under locks, when a job arrives at a location and when it is
// done. It may be called more often than that.
type listener struct {
	call func(*job)
	list list.Links[listener]
}

func (l *listener) Links() *list.Links[listener] { return &l.list }

func (o *observers) tell(j *job) {
	for l := range o.listeners.All {
		l.call(j)
	}
}

// listen adds l to the job's listeners, and calls it. A holder moves the job and then looks
// for observers, and l is called after those are there, so no arrival is missed.
func (j *job) listen(l *listener) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.isDone() {
		j.observersLocked().listeners.PushBack(l)
	}
	l.call(j)
}

// unlisten undoes listen.
func (j *job) unlisten(l *listener) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.isDone() {
		j.observers.Load().listeners.Remove(l)
	}
}

// arrived is called by a job's new holder.
func (j *job) arrived(watch bool) {
	if !watch && j.observers.Load() == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if o := j.observers.Load(); o != nil {
		o.tell(j)
	}
	if watch {
		j.watchLocked(nil)
	}
}

// watch makes the end of a tied job's context cancel it then and there. Without
// a watch, that end is found when a worker takes the job or somebody asks for its status.
func (j *job) watch() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.watchLocked(nil)
}

// watchLocked is watch, unless the context's channel is except.
func (j *job) watchLocked(except <-chan struct{}) {
	if !j.is(tied) || j.parent == nil {
		return
	}
	if j.isClaimed() && !j.is(repeating) {
		return
	}
	done := j.parent.Done()
	if done == nil || done == except {
		return
	}
	j.observersLocked().watch.Start(j.parent, j)
}

// ContextEnded implements watch.Target.
func (j *job) ContextEnded() {
	// If the cancel finds the job claimed and it then waits again, it needs a new watch.
	j.mu.Lock()
	j.observers.Load().watch.Stop()
	j.mu.Unlock()
	j.checkContext()
}
