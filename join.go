package executor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/fifo"
	"github.com/executor/executor/internal/heap"
)

// lenderOf returns the context of the task that ctx belongs to, if that is
// running and has something to lend: a place in a pool, or a slot.
func lenderOf(ctx context.Context) *taskContext {
	r := taskContextOf(ctx)
	if r == nil {
		return nil
	}
	if flags := r.flags.Load(); flags&placeClosed != 0 || r.pool() == nil && flags&hasSlots == 0 {
		return nil
	}
	return r
}

// A waiter is a running task that waits for its own subtasks, and meanwhile
// runs those that no worker has taken. Join, Block and every helper wait
// through one. A nil waiter is a caller that is not a task, and only waits.
type waiter struct {
	lender *taskContext
	ctx    context.Context // the one that it waits with
	onMove func(*job)      // note, bound once
	signal chan struct{}

	mu     sync.Mutex
	moved  []*job          // its jobs that have arrived somewhere since it last looked at them
	unlent fifo.List[*job] // those in a backlog, that wait for the lender's slot
	later  heap.Heap[*job] // those that were not yet due
	index  int32           // for later, from which only the first is ever removed
}

// newWaiter returns a waiter for the task whose context ctx is, or nil.
func newWaiter(ctx context.Context) *waiter {
	lender := lenderOf(ctx)
	if lender == nil {
		return nil
	}
	return lender.newWaiter(ctx)
}

func (r *taskContext) newWaiter(ctx context.Context) *waiter {
	w := &waiter{lender: r, ctx: ctx, signal: make(chan struct{}, 1)}
	w.onMove = w.note
	if loop := w.outermost(); loop != w { // a pipe's input may be waiting for room when its job needs help
		w.onMove = func(j *job) {
			w.note(j)
			loop.note(j)
		}
	}
	return w
}

// add makes j part of the waiter's work. It returns the listener, to be removed
// from a job that may outlive the waiter.
func (w *waiter) add(j *job) *listener {
	if w == nil {
		return nil
	}
	l := &listener{call: w.onMove}
	j.listen(l)
	return l
}

// note has the waiter look at j, or at the attempt that stands for it, if that
// is waiting somewhere.
func (w *waiter) note(j *job) {
	if j.is(promised) {
		j = j.body.(promiser).attempt()
	}
	if j != nil && j.isWaiting() {
		w.mu.Lock()
		if len(w.moved) == cap(w.moved) { // a waiter that never has to wait never looks
			w.moved = slices.DeleteFunc(w.moved, func(j *job) bool { return j.final() != StatusPending })
			w.moved = slices.Grow(w.moved, len(w.moved))
		}
		w.moved = append(w.moved, j)
		w.mu.Unlock()
		notify(w.signal)
	}
}

// await receives from c, unless quit is closed first, and meanwhile lets w
// help.
func await[T any](w *waiter, c <-chan T, quit <-chan struct{}) (v T, ok bool) {
	if w == nil {
		if quit == nil {
			return <-c, true
		}
		select {
		case v = <-c:
			return v, true
		case <-quit:
			return v, false
		}
	}
	var turn chan struct{} // not nil while it has the turn at a place that has come back
	var slot slotLoan
	defer func() {
		notify(turn)
		slot.end(w)
	}()
	for {
		select {
		case v = <-c:
			return v, true
		default:
		}
		if isClosed(quit) {
			return v, false
		}
		l := w.help(&slot)
		if !l.ran && l.placeBack == nil {
			notify(turn)
		}
		turn = nil
		if l.ran {
			continue
		}
		var due <-chan time.Time
		if l.early > 0 {
			due = time.After(l.early)
		}
		select {
		case v = <-c:
			return v, true
		case <-quit:
		case <-w.signal:
		case <-l.placeBack:
			turn = l.placeBack
		case <-slot.back:
		case <-due:
		}
	}
}

// help runs one of the waiter's jobs, or says what to wait for. It also lends
// the lender's slot to one that needs it.
func (w *waiter) help(slot *slotLoan) loan {
	loop := w.lender.standsIn()
	for {
		j, wait := w.next()
		switch {
		case j == nil && loop == nil:
			w.lendSlot(slot)
			return loan{early: wait}
		case j == nil:
			return loan{}
		case loop != nil:
			loop.note(j)
			continue
		}
		if at := j.at.Load(); at != nil && at.lane != nil && !at.lane.helper {
			w.awaitIn(at.lane, j)
		}
		l := w.lender.pool().lend(w.ctx, j, w.lender)
		if l.placeBack != nil || l.early > 0 {
			w.putBack(j, l.early)
		}
		if l.placeBack != nil {
			w.lendSlot(slot)
		}
		if l.ran || l.placeBack != nil {
			return l
		}
	}
}

// next returns a job to look at, or how long it is until one falls due.
func (w *waiter) next() (j *job, wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(w.moved) > 0:
		j, w.moved[0], w.moved = w.moved[0], nil, w.moved[1:]
	case w.later.Len() > 0:
		due, first := w.later.First()
		wait = clock.Instant(due).Since(clock.Now())
		if wait == 0 {
			j = first
			w.later.Remove(0)
		}
	}
	return j, wait
}

func (w *waiter) putBack(j *job, early time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if early > 0 {
		w.later.Push(int64(clock.Now().Add(early)), j, &w.index)
	} else {
		w.moved = append(w.moved, j)
	}
}

// A loan is how an attempt to run a job in place went. The zero loan means that
// there is no point in trying again until the job moves.
type loan struct {
	ran       bool
	placeBack chan struct{} // the place is in use until this is ready
	early     time.Duration // the job is not due for this long
}

// notify makes c ready, unless it is already, or is nil.
func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// lend runs j on the calling goroutine in lender's place, if j is waiting in
// the pool. p may be nil.
func (p *Pool) lend(caller context.Context, j *job, lender *taskContext) (l loan) {
	if at := j.at.Load(); p == nil || at == nil || at.pool != p {
		return l
	}
	p.lock()
	if at := p.locateLocked(j); at != nil && at.pool == p && !at.rejected {
		l.early = max(j.untilDue(), p.untilTokensLocked(j))
		if l.early == 0 {
			l.ran, l.placeBack = lender.takePlace(j)
		}
	}
	if l.ran {
		p.withdrawLocked(j)
		p.reserveTokensLocked(j)
		p.runOnCallerAndUnlock(caller, j, lender)
	} else {
		p.unlock()
	}
	return l
}
