package executor

import (
	"bytes"
	"cmp"
	"runtime"
	"sync"
)

// loans records what a running task has lent to the subtasks that it waits for.
// Without lending, a pool of one whose task waits for a subtask would deadlock.
// A task has two things to lend, each to one subtask at a time:
//
//   - Its place in its pool. The subtask then runs on the waiting goroutine.
//   - Its slots in Limiters and keys. The subtask is then sent even though
//     those have their n tasks.
//
// The task does not end while either is lent.
type loans struct {
	slots *link // the task's links, if it has slots; written before and after the function

	mu        sync.Mutex
	placeLent bool
	// placeBack has a turn in it when the place has come back. Only one of
	// those who wait gets the turn, and must pass it on unless it takes the
	// place or finds it taken. Waking them all each time would take quadratic
	// time.
	placeBack chan struct{}
	lender    *taskContext       // whose slots are lent,
	borrower  *job               // and to whom
	slotsBack chan struct{}      // closed when it is done
	inputs    map[string]*waiter // for each goroutine that reads a pipe's input, the loop's
}

// lockLoans locks r's loans, unless its function has returned. r may be nil.
//
// The loans belong to a runner, which goes on to other tasks. So closePlace
// takes the lock too, but only if somebody has been here.
func (r *taskContext) lockLoans() bool {
	if r == nil {
		return false
	}
	r.env.mu.Lock()
	if r.flags.Or(visited)&placeClosed != 0 {
		r.env.mu.Unlock()
		return false
	}
	return true
}

// closePlace is called when r's function has returned. It ends lending, and
// waits for what another goroutine has borrowed.
func (r *taskContext) closePlace() {
	if r.flags.Or(placeClosed)&(visited|hasSlots) != 0 {
		r.awaitLoans()
	}
}

func (r *taskContext) awaitLoans() {
	l := &r.env.loans
	if r.flags.Load()&visited == 0 { // and whoever comes now finds the place closed
		l.slots = nil
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.placeLent || l.borrower != nil {
		back := l.slotsBack // first, since the borrower may still need a turn at the place
		if l.borrower == nil {
			back = l.placeBackLocked()
		}
		l.mu.Unlock()
		<-back
		l.mu.Lock()
	}
	l.slots, l.placeBack, l.inputs = nil, nil, nil
}

// takePlace takes r's place for j, or returns a channel to wait on if it is
// lent.
func (r *taskContext) takePlace(j *job) (ok bool, back chan struct{}) {
	l := &r.env.loans
	l.mu.Lock()
	defer l.mu.Unlock()
	switch closed := r.flags.Or(visited)&placeClosed != 0; {
	case closed && (l.borrower != j || l.lender != r):
		return false, nil
	case l.placeLent:
		return false, l.placeBackLocked()
	}
	l.placeLent = true
	return true, nil
}

func (l *loans) placeBackLocked() chan struct{} {
	if l.placeBack == nil {
		l.placeBack = make(chan struct{}, 1)
	}
	return l.placeBack
}

// returnPlace undoes takePlace. r may be nil.
func (r *taskContext) returnPlace() {
	if r == nil {
		return
	}
	r.env.mu.Lock()
	defer r.env.mu.Unlock()
	r.env.placeLent = false
	notify(r.env.placeBack)
}

// hasSlot reports whether r's task is running, and has a slot in a lane for
// which want is true. r may be nil.
func (r *taskContext) hasSlot(want func(*lane) bool) bool {
	if r == nil || r.flags.Load()&hasSlots == 0 || !r.lockLoans() {
		return false
	}
	defer r.env.mu.Unlock()
	return r.env.slots.hasSlot(want)
}

// takeSlots lends r's slots to j. If another job has them, it returns a channel
// to wait on. If r's function has returned, it returns neither.
func (r *taskContext) takeSlots(j *job) (ok bool, back chan struct{}) {
	if !r.lockLoans() {
		return false, nil
	}
	l := &r.env.loans
	defer l.mu.Unlock()
	if l.borrower != nil {
		return false, l.slotsBack
	}
	l.lender, l.borrower, l.slotsBack = r, j, make(chan struct{})
	return true, l.slotsBack
}

// hasLentSlot reports whether j is the borrower, and r's task has a slot in in.
func (r *taskContext) hasLentSlot(j *job, in *lane) bool {
	l := &r.env.loans
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lender == r && l.borrower == j && l.slots.hasSlot(func(other *lane) bool { return other == in })
}

// returnSlots undoes takeSlots, unless that has been done.
func (r *taskContext) returnSlots(j *job) {
	l := &r.env.loans
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lender == r && l.borrower == j {
		close(l.slotsBack)
		l.lender, l.borrower, l.slotsBack = nil, nil, nil
	}
}

// A pipe reads its input on a goroutine of its own, while the task that called
// it goes on with the loop's body. If the input ran tasks in that task's place,
// two goroutines would have its WorkerState and its slots at once. So the
// input's waiters hand their jobs to the loop's, which runs them when it next
// waits.
//
// An input is any iterator, and has the same context as the loop's body.
// Nothing but the goroutine tells a Join in one from a Join in the other.

// standIn has w do the lending for the calling goroutine, until undo is called.
// w may be nil.
func (w *waiter) standIn() (undo func()) {
	if w == nil || !w.lender.lockLoans() {
		return func() {}
	}
	l, id := &w.lender.env.loans, goroutineID()
	defer l.mu.Unlock()
	if l.inputs == nil {
		l.inputs = map[string]*waiter{}
	}
	l.inputs[id] = w
	w.lender.flags.Or(piped)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.inputs, id)
	}
}

// standsIn returns the waiter that does r's lending for the calling goroutine,
// or nil.
func (r *taskContext) standsIn() *waiter {
	if r.flags.Load()&piped == 0 {
		return nil
	}
	id := goroutineID()
	if !r.lockLoans() {
		return nil
	}
	defer r.env.mu.Unlock()
	return r.env.inputs[id]
}

// outermost returns the waiter that lends for w, which may be nil, on the
// calling goroutine.
func (w *waiter) outermost() *waiter {
	if w == nil {
		return nil
	}
	return cmp.Or(w.lender.standsIn(), w)
}

// goroutineID returns the number in the first line of a stack, "goroutine 7
// [running]:".
func goroutineID() string {
	var line [32]byte
	return string(bytes.Fields(line[:runtime.Stack(line[:], false)])[1])
}
