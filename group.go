package executor

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Group is errgroup on a shared executor: it runs functions, cancels the rest at
// the first error, and waits for them all.
type Group struct {
	ctx  context.Context
	exec Executor

	limit atomic.Int64  // zero for none
	freed chan struct{} // notified when there may be room under the limit

	mu       sync.Mutex // held to replace errGroup
	errGroup atomic.Pointer[errGroup]
}

// NewGroup returns a group that runs its functions on e, tied to ctx. If ctx is
// the context of a task in the same pool, Wait lends that task's place.
//
// NewGroup panics with [ErrInvalid] if ctx or e is nil.
func NewGroup(ctx context.Context, e Executor) *Group {
	check(checkCall(ctx, e, true))
	return &Group{ctx: ctx, exec: e, freed: make(chan struct{}, 1)}
}

// SetLimit makes Go block while n functions are unfinished, or until the group fails or its
// context ends. A negative n means no limit. It may be called at any time.
//
// While Go blocks, a group whose context is a task's runs its functions in that task's place. One
// of the group's own functions that calls Go counts toward the limit, and so can deadlock.
//
// SetLimit panics with [ErrInvalid] if n is 0.
func (g *Group) SetLimit(n int) {
	check(g.checkMade())
	if n == 0 {
		panic(invalid("the group's limit is 0, so Go would block for ever; it must be at least 1, or negative for none"))
	}
	g.limit.Store(int64(max(n, 0)))
	notify(g.freed)
}

// Go adds fn to the group. It may be called from any goroutine, including the
// group's own functions while Wait runs, and again after Wait.
//
// If none of the group's functions is unfinished, fn meets the executor's reject
// policy, and a refusal is the group's error. Otherwise it waits in the group for
// as long as the executor has no room. Once the group has failed, fn does not run.
//
// Until Wait is called, Go may call a wrapper itself, and so waits if that does.
func (g *Group) Go(fn func(context.Context) error) {
	if g.checkMade() != nil {
		return // Wait says why
	}
	t, full := g.add()
	if full {
		t = g.addWhenFree(t)
	}
	if t == nil {
		return
	}
	m := &member{errGroup: t, fn: fn}
	m.job.tie(t.ctx, m)
	t.submit(&m.job, checkCall(t.ctx, g.exec, fn != nil))
}

// add adds a function to the group's errGroup, unless that is full, and returns it. It returns nil
// if the group has failed and been waited for.
func (g *Group) add() (t *errGroup, full bool) {
	for {
		t = g.errGroup.Load()
		if t != nil {
			if added, full := t.add(g.limit.Load()); added || full {
				return t, full
			}
			if t.err() != nil {
				return nil, false
			}
		}
		g.renew(t)
	}
}

// renew replaces an errGroup that has finished, or nil, unless somebody else has.
func (g *Group) renew(old *errGroup) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.errGroup.Load() == old {
		t := &errGroup{freed: g.freed}
		t.init(g.ctx, g.exec, Unbounded)
		g.errGroup.Store(t)
	}
}

// addWhenFree is add for a caller that has found t full.
func (g *Group) addWhenFree(t *errGroup) *errGroup {
	defer notify(g.freed) // one notice may stand for several ends, and others may wait
	for full := true; full; {
		await(t.waiter, g.freed, t.ctx.Done())
		if t.waiter != nil {
			notify(t.waiter.signal) // in case this caller took a signal that Wait needs
		}
		t, full = g.add()
	}
	return t
}

// Wait waits until none of the group's functions is running or waiting, and
// returns the first error: a function's, a [*PanicError], a refusal, or the
// context's if that kept a function from starting. Later errors, other than the
// cancellation that the first one caused, go to the error handler.
func (g *Group) Wait() error {
	if err := g.checkMade(); err != nil {
		return err
	}
	if t := g.errGroup.Load(); t != nil {
		return t.wait(func() {})
	}
	return nil
}

func (g *Group) checkMade() error {
	if g == nil || g.exec == nil {
		return invalid("the Group is nil or zero; make one with NewGroup")
	}
	return nil
}

// A member is one of a group's functions.
type member struct {
	*errGroup
	job job
	fn  func(context.Context) error
}

func (m *member) call(ctx context.Context) error { return m.fn(ctx) }

func (m *member) done() {
	m.fn = nil
	m.errGroup.done()
}

// An errGroup is a batch whose tasks have no futures: the first error cancels the rest.
type errGroup struct {
	batch
	freed chan struct{} // a Group's, or nil
	_     pad           // every task reads what is above, and writes what is below

	// unfinished counts its jobs, plus unawaited until somebody waits. Zero is final.
	unfinished atomic.Int64
	finished   chan struct{}
	failed     atomic.Pointer[error]
}

func (t *errGroup) init(ctx context.Context, e Executor, width int) {
	t.batch.init(ctx, e, width)
	t.unfinished.Store(unawaited)
	t.finished = make(chan struct{})
}

const unawaited = 1 << 62

// add counts a new job, unless the errGroup has finished or has limit jobs. A limit of zero is none.
// One that has failed is never full, since it refuses the job.
func (t *errGroup) add(limit int64) (added, full bool) {
	for {
		switch n := t.unfinished.Load(); {
		case n == 0:
			return false, false
		case limit > 0 && n&^unawaited >= limit && t.ctx.Err() == nil:
			return false, true
		case t.unfinished.CompareAndSwap(n, n+1):
			return true, false
		}
	}
}

func (t *errGroup) fail(err error) (heard bool) {
	if t.failed.CompareAndSwap(nil, &err) {
		t.abort(err)
		return true
	}
	t.cancel(t.err()) // the first may not have got that far
	return isEndOf(t.ctx, err)
}

func (t *errGroup) done() {
	t.subtract(1)
	notify(t.freed)
}

func (t *errGroup) subtract(n int64) {
	if t.unfinished.Add(-n) == 0 {
		t.close()
		close(t.finished)
	}
}

// beginWait gives up the count that keeps the errGroup open until somebody waits.
func (t *errGroup) beginWait() {
	if !t.waited.Swap(true) {
		t.subtract(unawaited)
	}
}

func (t *errGroup) err() error {
	if err := t.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// wait calls start, waits until none of the errGroup's functions is running, and
// returns the first error. It waits even if a function that it runs on this
// goroutine ends the goroutine.
func (t *errGroup) wait(start func()) error {
	returned := false
	defer func() {
		if !returned {
			t.fail(errAbandoned)
			t.beginWait()
			await(t.waiter, t.finished, nil)
		}
	}()
	start()
	t.beginWait()
	await(t.waiter, t.finished, nil)
	returned = true
	return t.err()
}

// A batch is one call of a helper: a lane, the context that its tasks share, and
// the caller's place, if it has one to lend.
type batch struct {
	settings laneSpec
	lane     lane
	waiter   *waiter
	waited   atomic.Bool // the caller is waiting, so any further task comes from a running one

	ctx     context.Context
	cancel  context.CancelCauseFunc
	unwatch func() bool
}

func (b *batch) init(ctx context.Context, e Executor, width int) {
	b.settings.init(e, width)
	b.settings.helper = true
	b.lane.init(&b.settings)
	b.waiter = newWaiter(ctx)
	if b.waiter != nil {
		b.waiter.lane = &b.lane
	}
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	// One watch serves all the tasks.
	b.unwatch = context.AfterFunc(b.ctx, func() {
		b.lane.clear(b.ctx.Err())
		if p := b.settings.pool; p != nil {
			p.purge()
		}
	})
}

func (b *batch) check() error      { return nil }
func (b *batch) spec() *laneSpec   { return &b.settings }
func (b *batch) laneLocked() *lane { return &b.lane }

// abort cancels the batch's tasks. When it returns, none is waiting in the lane.
func (b *batch) abort(cause error) {
	b.cancel(cause)
	b.lane.clear(b.ctx.Err())
}

// close lets go of the context of a batch whose tasks have all ended.
func (b *batch) close() {
	b.unwatch()
	b.cancel(errReturned)
}

// submit gives the lane a new job that is tied to the batch's context.
func (b *batch) submit(j *job, err error) {
	if err == nil {
		err = b.ctx.Err()
	}
	if err == nil {
		t := Task{job: j}
		if b.waiter != nil {
			t.mode = nested | byTask
			b.waiter.add(j)
		} else if b.waited.Load() {
			t.mode = byTask
		}
		if !b.lane.sendQuickly(j) {
			err = submitToLane(t, b)
		}
	}
	if err != nil {
		j.refuse(err, b.settings.lastPool.Load())
	}
	if b.ctx.Err() != nil {
		j.checkContext() // the watch may have fired before j was there to find
	}
}
