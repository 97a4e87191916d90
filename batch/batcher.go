// Package batch gathers single inputs into batches, and runs each batch as one
// task on an [executor.Executor]. Each caller gets a future for its own input.
// It suits bulk inserts, multi-gets and GraphQL loaders.
//
//	users := batch.New(pool, 100, 5*time.Millisecond, loadUsers)
//	defer users.Close()
//	user, err := users.Submit(ctx, id).Join(ctx)
package batch

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/share"
)

// A Batcher gathers inputs into batches. Make one with [New], and close it
// before its executor. It has no goroutine while a batch fills. Its methods may
// be called from any goroutine.
type Batcher[In, Out any] struct {
	exec executor.Executor
	size int
	wait time.Duration
	fn   func(context.Context, []In) ([]Out, error)

	latest   share.Promise[executor.Task] // follows the last batch, so that a blocked task can run it
	inFlight sync.WaitGroup

	// No input is accepted while a batch is on its way to the executor. That
	// keeps the batches in order, and bounds memory when the executor blocks.
	mu      sync.Mutex
	filling *batch[In, Out] // nil if there is no input, as when sending is not nil
	sending *batch[In, Out]
	blocked list.List[input[In, Out], *input[In, Out]]
	closed  bool
}

type input[In, Out any] struct {
	value   In
	promise *executor.Promise[Out]

	// Guarded by Batcher.mu.
	links     list.Links[input[In, Out]]
	isBlocked bool
	resume    chan struct{} // closed when its Submit may return; nil if that need not wait
}

func (in *input[In, Out]) Links() *list.Links[input[In, Out]] { return &in.links }

var (
	errNoBatcher = invalid("the Batcher is nil or zero; make one with New")
	errClosed    = fmt.Errorf("executor: batch: the Batcher is closed: %w", executor.ErrShutdown)
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: batch: %s", executor.ErrInvalid, fmt.Sprintf(format, args...))
}

// New returns a Batcher that calls fn on e for each batch. A batch is submitted
// once it has size inputs, or wait after its first input. Inputs keep their
// order within a batch, and batches reach e in order.
//
// fn must return one result for each input, in the same order; if there is
// nothing to return, use make([]struct{}, len(in)). If fn returns an error or
// panics, or e rejects the batch, every future of the batch fails with that
// error. To fail only some, return [Errors]. fn's context has no caller's
// values, since it serves many callers, and is canceled if the pool stops.
//
// New panics with [executor.ErrInvalid] if e or fn is nil, size < 1 or wait <
// 0.
func New[In, Out any](e executor.Executor, size int, wait time.Duration, fn func(context.Context, []In) ([]Out, error)) *Batcher[In, Out] {
	switch {
	case e == nil, e == (*executor.ScheduledPool)(nil):
		panic(invalid("the executor is nil"))
	case size < 1:
		panic(invalid("size is %d; it must be at least 1", size))
	case wait < 0:
		panic(invalid("wait is %v; it must not be negative", wait))
	case fn == nil:
		panic(invalid("the function is nil"))
	}
	return &Batcher[In, Out]{exec: e, size: size, wait: wait, fn: fn, latest: share.Of(executor.NewPromise[struct{}](nil))}
}

// Submit adds in to the current batch, and returns the future of its result.
//
// If ctx is done or the future is canceled before fn starts, the input is left
// out of its batch, and the future's status is [executor.StatusNotRun]. Once fn
// has started, Cancel returns false and has no effect.
//
// If the executor blocks, so does the call that fills a batch, and so do later
// calls, each until its own ctx is done.
//
// A task that runs on the same pool as the batches must wait for the future
// with [executor.Future.Join] and its own context, or it can deadlock the pool.
// So can a blocking Limiter between the Batcher and that pool. A task keeps its
// worker while it waits. So if each input comes from a task that waits for it,
// batches can fill only if those tasks' pool has at least size workers.
func (b *Batcher[In, Out]) Submit(ctx context.Context, in In) *executor.Future[Out] {
	promise := executor.NewPromise[Out](nil)
	if err := b.submit(ctx, &input[In, Out]{value: in, promise: promise}); err != nil {
		promise.Drop(err)
	}
	return promise.Future()
}

func (b *Batcher[In, Out]) submit(ctx context.Context, in *input[In, Out]) error {
	switch {
	case b == nil || b.fn == nil:
		return errNoBatcher
	case ctx == nil:
		return invalid("the context is nil")
	case ctx.Err() != nil:
		return ctx.Err()
	}
	if goOn, ok := ctx.Value(runKey{}).(func()); ok {
		goOn()
	}
	share.Of(in.promise).Tie(ctx)
	b.mu.Lock()
	switch {
	case b.closed:
		b.mu.Unlock()
		return errClosed
	case b.sending != nil:
		in.isBlocked, in.resume = true, make(chan struct{})
		b.blocked.PushBack(in)
	case b.addLocked(in):
		in.resume = make(chan struct{})
	}
	resume := in.resume
	b.mu.Unlock()
	if resume == nil || b.latest.Await(ctx, resume) {
		return nil
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if !in.isBlocked {
		return nil // it is in a batch, which will leave it out
	}
	b.unblockLocked(in)
	return fmt.Errorf("%w: %w", executor.ErrSaturated, ctx.Err())
}

func (b *Batcher[In, Out]) unblockLocked(in *input[In, Out]) {
	b.blocked.Remove(in)
	in.isBlocked = false
}

// addLocked adds an input, and reports whether that filled the batch.
func (b *Batcher[In, Out]) addLocked(in *input[In, Out]) (filled bool) {
	if b.filling == nil {
		next := &batch[In, Out]{Batcher: b, sent: make(chan struct{})}
		next.timer = time.AfterFunc(b.wait, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			if b.filling == next {
				b.flushLocked()
			}
		})
		next.goOn = sync.OnceFunc(b.admitBlocked)
		b.filling = next
	}
	b.filling.inputs = append(b.filling.inputs, in)
	if len(b.filling.inputs) < b.size {
		return false
	}
	b.filling.filler = in
	b.flushLocked()
	return true
}

// flushLocked sends the batch that is filling, if there is one. The call of the
// executor gets a goroutine, since no caller's context may cut it short.
func (b *Batcher[In, Out]) flushLocked() {
	if b.filling != nil {
		b.filling.timer.Stop()
		b.sending, b.filling = b.filling, nil
		b.inFlight.Add(1)
		go b.sending.send()
	}
}

// admitBlocked follows the sending of a batch, and lets in the blocked inputs.
func (b *Batcher[In, Out]) admitBlocked() {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.sending.sent)
	if filler := b.sending.filler; filler != nil {
		close(filler.resume)
	}
	b.sending = nil
	for b.sending == nil && b.blocked.Len() > 0 {
		in := b.blocked.Front()
		b.unblockLocked(in)
		if !b.addLocked(in) {
			close(in.resume)
		}
	}
}

// Flush submits the current batch however small it is, and waits until the
// executor has accepted or rejected it.
//
// Flush has no context, so it cannot run the batch as [executor.Future.Join]
// does. A task must not call it if the batch could block on the task's own
// pool.
func (b *Batcher[In, Out]) Flush() {
	if b == nil || b.fn == nil {
		panic(errNoBatcher)
	}
	b.mu.Lock()
	b.flushLocked()
	sending := b.sending
	b.mu.Unlock()
	if sending != nil {
		<-sending.sent
	}
}

// Close submits the current batch, and waits for all batches to finish. Calls
// of Submit that are waiting behind a batch, and later calls, get
// [executor.ErrShutdown]. Close may be called any number of times. It does not
// return the batches' errors, which only the futures have.
func (b *Batcher[In, Out]) Close() error {
	if b == nil || b.fn == nil {
		return errNoBatcher
	}
	b.mu.Lock()
	b.closed = true
	for in := b.blocked.Front(); in != nil; in = b.blocked.Front() {
		b.unblockLocked(in)
		in.promise.Drop(errClosed) // nobody has its future yet, so it has no callback
		close(in.resume)
	}
	b.flushLocked()
	b.mu.Unlock()
	b.inFlight.Wait()
	return nil
}
