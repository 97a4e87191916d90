package executor

import (
	"context"
	"sync/atomic"
)

// An errGroup is a batch whose tasks have no futures: the first error cancels
// the rest.
type errGroup struct {
	batch
	freed chan struct{} // a Group's, or nil
	_     pad           // every task reads what is above, and writes what is below

	// unfinished counts its jobs, plus unawaited until somebody waits. Zero is
	// final.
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

// add counts a new job, unless the errGroup has finished or has limit jobs. A
// limit of zero is none. One that has failed is never full, since it rejects
// the job.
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

// beginWait lets the errGroup finish. Until somebody waits, it stays open even
// with no jobs, since Go may add more.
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

// wait calls start, waits until none of the errGroup's functions is running,
// and returns the first error. It waits even if a function that it runs on this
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

// A batch is one call of a helper such as Map. It has a lane, the context that
// its tasks share, and a waiter if the caller is itself a task.
type batch struct {
	lane     lane
	_        pad // workers write what is above, and the submitter reads what is below
	settings laneSpec
	waiter   *waiter
	waited   atomic.Bool // the caller is waiting, so any further task comes from a running one

	ctx     context.Context
	cancel  context.CancelCauseFunc
	unwatch func() bool
	onEnd   func() // called first when ctx ends; nil, or set before init
}

func (b *batch) init(ctx context.Context, e Executor, width int) {
	b.settings.init(e, width)
	b.settings.helper = true
	b.lane.init(&b.settings)
	b.waiter = newWaiter(ctx)
	if b.waiter != nil && b.settings.inner != nil {
		b.settings.pastTotal = b.waiter.lender.hasSlot(b.settings.sharesTotalWith)
	}
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	// One watch serves all the tasks.
	b.unwatch = context.AfterFunc(b.ctx, func() {
		if b.onEnd != nil {
			b.onEnd()
		}
		b.lane.clear(b.ctx.Err())
		if p := b.settings.pool; p != nil {
			p.purgeFor(&b.lane)
		}
	})
}

func (b *batch) check() error      { return nil }
func (b *batch) spec() *laneSpec   { return &b.settings }
func (b *batch) laneLocked() *lane { return &b.lane }

// abort cancels the batch's tasks. When it returns, none is waiting in the
// lane.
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
func (b *batch) submit(j *job, m mode, err error) {
	if err == nil {
		err = b.ctx.Err()
	}
	defer func() {
		if err != nil {
			Task{job: j}.dropFrom(b.settings.lastPool.Load(), err)
		}
		if b.ctx.Err() != nil {
			j.checkContext() // the watch may have fired before j was there to find
		}
	}()
	if err == nil {
		t := Task{job: j, mode: m}
		if b.waiter != nil {
			t.mode |= nested | byTask
			b.waiter.add(j)
		} else if b.waited.Load() {
			t.mode |= byTask
		}
		if !b.sendQuickly(j) {
			err = errAbandoned // in case a hook for its rejection does not return
			err = submitToLane(t, b)
		}
	}
}
