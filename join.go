package executor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/heap"
)

// lenderOf returns the context of the task that ctx belongs to, if that has a place in a pool.
func lenderOf(ctx context.Context) *taskContext {
	if r := taskContextOf(ctx); r != nil && r.flags.Load()&placeClosed == 0 && r.pool() != nil {
		return r
	}
	return nil
}

// A waiter is a running task that waits for work of its own, and runs what it can
// of that work in its place. Join, Block and every helper wait through one. A nil
// waiter is a caller with no place, who only waits.
type waiter struct {
	lender *taskContext
	lane   *lane           // its own, which always has a task in the pool when it has one to send
	ctx    context.Context // the one that it waits with
	onMove func(*job)      // note, bound once
	signal chan struct{}

	mu    sync.Mutex
	moved []*job          // its jobs that have arrived somewhere since it last looked at them
	later heap.Heap[*job] // those that were not yet due
	index int32           // for later, from which only the first is ever removed
}

// newWaiter returns a waiter for the task whose context ctx is, or nil.
func newWaiter(ctx context.Context) *waiter {
	lender := lenderOf(ctx)
	if lender == nil {
		return nil
	}
	w := &waiter{lender: lender, ctx: ctx, signal: make(chan struct{}, 1)}
	w.onMove = w.note
	return w
}

// add makes j part of the waiter's work. It returns the listener, to be removed from a job
// that may outlive the waiter.
func (w *waiter) add(j *job) *listener {
	if w == nil {
		return nil
	}
	l := &listener{call: w.onMove}
	j.listen(l)
	return l
}

// note has the waiter look at j, or at the attempt that stands for it, if that is waiting somewhere.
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

// await receives from c, unless quit is closed first, and meanwhile lets w help.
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
	defer func() { notify(turn) }()
	for {
		select {
		case v = <-c:
			return v, true
		default:
		}
		if isClosed(quit) {
			return v, false
		}
		l := w.help()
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
		case <-due:
		}
	}
}

// help runs one of the waiter's jobs, or says what to wait for.
func (w *waiter) help() loan {
	for w.lender.flags.Load()&placeClosed == 0 {
		j, wait := w.next()
		if j == nil {
			return loan{early: wait}
		}
		if at := j.at.Load(); at != nil && at.lane != nil && at.lane != w.lane {
			at.lane.await(j, w.lender.pool())
		}
		l := w.lender.pool().lend(w.ctx, j, w.lender)
		if l.placeBack != nil || l.early > 0 {
			w.putBack(j, l.early)
		}
		if l.ran || l.placeBack != nil {
			return l
		}
	}
	return loan{}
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

func (r *taskContext) takePlaceLocked() (ok bool, back chan struct{}) {
	for {
		switch flags := r.flags.Load(); {
		case flags&placeClosed != 0:
			return false, nil
		case flags&placeLent != 0:
			return false, r.placeBackLocked()
		case r.flags.CompareAndSwap(flags, flags|placeLent):
			return true, nil
		}
	}
}

// placeBackLocked returns a channel that has a turn in it when r's place has come back.
// Only one of those who wait gets the turn, and must pass it on unless it takes the place
// or finds it taken. Waking them all each time would take quadratic time.
func (r *taskContext) placeBackLocked() chan struct{} {
	p := r.pool()
	if p.placeBack == nil {
		p.placeBack = map[*taskContext]chan struct{}{}
	}
	if p.placeBack[r] == nil {
		p.placeBack[r] = make(chan struct{}, 1)
		r.flags.Or(placeWanted)
	}
	return p.placeBack[r]
}

// notify makes c ready, unless it is already, or is nil.
func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// returnPlaceLocked ends a loan. lender may be nil.
func (p *Pool) returnPlaceLocked(lender *taskContext) {
	if lender == nil {
		return
	}
	lender.flags.And(^uint32(placeLent))
	notify(p.placeBack[lender])
}

// closePlace is called when r's function has returned. It ends lending, and waits
// for a run that another goroutine has going in r's place.
func (r *taskContext) closePlace() {
	if r.flags.Or(placeClosed)&(placeLent|placeWanted) != 0 {
		r.awaitPlace()
	}
}

func (r *taskContext) awaitPlace() {
	p := r.pool()
	p.mu.Lock()
	defer p.mu.Unlock()
	for r.flags.Load()&placeLent != 0 {
		back := r.placeBackLocked()
		p.mu.Unlock()
		<-back
		p.mu.Lock()
	}
	delete(p.placeBack, r)
}

func (p *Pool) lend(caller context.Context, j *job, lender *taskContext) (l loan) {
	if at := j.at.Load(); at == nil || at.pool != p {
		return l
	}
	p.lock()
	if at := j.at.Load(); at == &p.inQueue || at == &p.inLine {
		l.early = j.untilDue()
		if l.early == 0 {
			l.ran, l.placeBack = lender.takePlaceLocked()
		}
	}
	if l.ran {
		p.withdrawLocked(j)
		p.runOnCallerAndUnlock(caller, j, lender)
	} else {
		p.unlock()
	}
	return l
}
