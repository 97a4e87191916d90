package executor

import (
	"context"
	"sync"
)

// A batch is one call of a helper: a lane, the context that its tasks share, and
// the caller's place, if it has one to lend.
type batch struct {
	spec   laneSpec
	mu     sync.Mutex
	lane   lane
	waiter *waiter

	ctx     context.Context
	cancel  context.CancelCauseFunc
	unwatch func() bool
}

func (b *batch) init(ctx context.Context, e Executor, width int) {
	b.spec.init(e, width, Unbounded)
	b.spec.helper = true
	b.lane.init(&b.spec, &b.mu)
	if b.waiter = newWaiter(lenderOf(ctx)); b.waiter != nil {
		b.waiter.lane = &b.lane
	}
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	// One watch serves all the tasks.
	b.unwatch = context.AfterFunc(b.ctx, func() {
		b.lane.clear(b.ctx.Err())
		if p := b.lane.held.Load(); p != nil {
			p.sweep()
		}
	})
}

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
			t.mode = nested
			b.waiter.add(j)
		}
		err = submitToLane(t, &b.lane)
	}
	if err != nil {
		j.refuse(err, b.lane.pool())
	}
	j.poll() // the watch may have fired before j was there to find
}

// await waits until j is done, and reports whether that was before quit was closed.
func (b *batch) await(j *job, quit <-chan struct{}) bool {
	if j.isDone() {
		return true
	}
	_, ok := await(b.waiter, j.channel(), quit)
	return ok
}
