package executor

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/observe"
	"github.com/executor/executor/internal/share"
)

// A Promise lets you complete a [Future] yourself, for work that no executor
// runs, such as the answer to a message. It is safe for concurrent use. Only
// the first call that ends the future has an effect, and each method reports
// whether it had one.
type Promise[T any] struct {
	promisedFuture[T]
	shareHolder
	followed atomic.Pointer[job] // works toward the result; nil unless package batch has set it
	turn     chan struct{}       // full while onCancel is being called; nil if there never was one

	// Guarded by mu.
	onCancel func() bool
	canceler string // the goroutine that has the turn
}

// NewPromise returns a promise whose future is pending.
//
// cancel decides what [Future.Cancel] does while the future is not done. If
// cancel returns true, the future ends as if by Drop([context.Canceled]). Calls
// of cancel never overlap, and a Cancel from inside cancel does not call it
// again. If cancel is nil, Cancel succeeds until [Promise.Start] is called.
//
// [Future.Stop] is the same as Cancel before Start, and does nothing
// afterwards.
func NewPromise[T any](cancel func() bool) *Promise[T] {
	p := &Promise[T]{onCancel: cancel}
	if cancel != nil {
		p.turn = make(chan struct{}, 1)
	}
	p.future.job.body, p.future.job.kind = p, promised
	p.shareHolder = share.Hold[Task](sharedPromise[T]{p})
	return p
}

// Future returns the promise's future. Every call returns the same one.
func (p *Promise[T]) Future() *Future[T] {
	p.checkMade()
	return &p.future
}

// Start moves the future from [StatusPending] to [StatusRunning].
func (p *Promise[T]) Start() bool {
	p.checkMade()
	p.mu.Lock()
	defer p.mu.Unlock()
	pending := p.future.job.at.Load() == nil
	if pending {
		p.startLocked()
	}
	return pending
}

// Complete ends the future with a result. Its status becomes [StatusSucceeded]
// if err is nil, and [StatusFailed] otherwise.
func (p *Promise[T]) Complete(value T, err error) bool {
	p.checkMade()
	p.mu.Lock()
	if !p.future.job.isDone() {
		p.future.job.run.Store(begun)
	}
	return p.endAndUnlock(value, err)
}

// Drop fails the future with reason. Its status becomes [StatusNotRun], or
// [StatusFailed] if Start has been called. A nil reason means [ErrDiscarded].
func (p *Promise[T]) Drop(reason error) bool {
	p.checkMade()
	p.mu.Lock()
	return p.endAndUnlock(*new(T), cmp.Or(reason, ErrDiscarded))
}

func (p *Promise[T]) checkMade() {
	if p == nil || p.future.job.body == nil {
		panic(invalid("the Promise is nil or zero; make one with NewPromise"))
	}
}

func (p *Promise[T]) cancel(err error, interrupt bool) bool {
	j := &p.future.job
	if p.turn == nil {
		p.mu.Lock()
		if j.isClaimed() {
			p.mu.Unlock()
			return false
		}
		return p.endAndUnlock(*new(T), err)
	}
	self := goroutineID()
	if p.onCancelFor(self, interrupt) == nil { // a callback may be running in the turn
		return false
	}
	p.turn <- struct{}{}
	defer func() { p.setCanceler(""); <-p.turn }()
	onCancel := p.onCancelFor(self, interrupt)
	p.setCanceler(self)
	if onCancel == nil || !onCancel() {
		return false
	}
	return p.Drop(err) || is(j.err, err) // onCancel may have dropped it itself
}

// onCancelFor returns onCancel for a goroutine to call. It returns nil if that
// goroutine is calling it already, or the future is done, or is running and not
// to be interrupted.
func (p *Promise[T]) onCancelFor(goroutine string, interrupt bool) func() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if goroutine == p.canceler || !interrupt && p.future.job.isClaimed() {
		return nil
	}
	return p.onCancel
}

func (p *Promise[T]) setCanceler(goroutine string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.canceler = goroutine
}

func (p *Promise[T]) attempt() *job { return p.followed.Load() }

func (p *Promise[T]) done() {
	p.onCancel = nil
	p.followed.Store(nil)
}

// A promiser is the body of a promised job, which no executor ever has.
type promiser interface {
	// cancel stands in for Future.Cancel, or without interrupt for Future.Stop.
	// It reports whether it ended the job.
	cancel(err error, interrupt bool) bool
	// attempt returns the job that is working toward its result, or nil.
	attempt() *job
	// observed is called by Future.Done and Future.OnDone, whose callers may
	// then let go of the future.
	observed()
}

// A promisedFuture is the future of a promised job, and the lock under which
// that moves.
type promisedFuture[T any] struct {
	future Future[T]
	mu     sync.Mutex
	observeHook
}

type observeHook = observe.Hook // so that the embedded field is not exported

func (o *promisedFuture[T]) observed() { observe.Report(&o.observeHook) }

// begun stands for the context of a promised job that has started.
var begun = new(tiedContext)

func (o *promisedFuture[T]) startLocked() {
	o.future.job.run.Store(begun)
	o.future.job.at.Store(claimed)
}

// endAndUnlock makes the future done, unless it is already.
func (o *promisedFuture[T]) endAndUnlock(value T, err error) bool {
	j := &o.future.job
	if j.isDone() {
		o.mu.Unlock()
		return false
	}
	o.future.value, j.err = value, err
	callbacks := j.publish()
	o.mu.Unlock()
	if callbacks != nil {
		j.callBack(nil, callbacks)
	}
	return true
}

func (*promisedFuture[T]) call(context.Context) error { return errSpent }
func (*promisedFuture[T]) fail(error) (heard bool)    { return true }
func (*promisedFuture[T]) function() uintptr          { return 0 }
