package executor

import (
	"github.com/executor/executor/internal/fifo"
)

// What happens when a running task waits for a job that is in a lane's backlog.
// The job can run in that task's place only once it is in the pool, and the
// task may be the only worker. So the lane sends past its share of the queue,
// and:
//
//   - If the task has a slot of the lane, it lends it, and the job is sent at
//     once.
//   - If the lane has a rate, the job is sent before those ahead of it, which
//     would take its token. A serial lane keeps its order.

// urgent is the jobs in a backlog that may pass the others, in the order in
// which they were awaited, and some that have since left.
type urgent struct {
	borrowers, joined fifo.List[*job]
	next              *job // what hasUrgentLocked last found
}

// await notes that a task waits for j, which was last seen in the backlog, and
// whether it has lent j its slot.
func (l *lane) await(j *job, lent bool) {
	l.mu.Lock()
	defer l.advanceAndUnlock()
	if j.at.Load() != &l.location {
		return
	}
	if l.urgent == nil {
		l.urgent = new(urgent)
	}
	if !j.has(awaited) {
		j.marks |= awaited
		l.awaited++
		l.urgent.joined.Push(j)
	}
	if lent && !j.has(borrows) {
		j.marks |= borrows
		l.urgent.borrowers.Push(j)
	}
}

// recall takes back the slot that j has been lent, and reports false if j has
// left the backlog.
func (l *lane) recall(j *job) bool {
	l.mu.Lock()
	defer l.unlock()
	if j.at.Load() != &l.location {
		return false
	}
	j.marks &^= borrows
	return true
}

// unmarkLocked follows j's removal from the backlog.
func (l *lane) unmarkLocked(j *job) {
	if !j.has(awaited) {
		return
	}
	j.marks &^= awaited | borrows
	l.awaited--
	if l.awaited == 0 {
		l.urgent = nil
	}
}

// hasUrgentLocked reports whether the lane may now send a job out of its turn.
func (l *lane) hasUrgentLocked() bool {
	if l.urgent == nil {
		return false
	}
	// A direct lane's task can wait for a token in the pool. Any other takes
	// one that is reserved.
	hasToken := l.hasTokenLocked() || l.pool != nil || l.bucket.Tokens > 0
	j, joined := l.firstLocked(&l.urgent.borrowers, borrows), l.firstLocked(&l.urgent.joined, awaited)
	if j == nil && l.bucket != nil && l.width > 1 && l.active < l.width {
		j = joined
	}
	if j != nil && (!hasToken || j.contextErr() != nil) {
		j = nil
	}
	l.urgent.next = j
	return j != nil
}

// firstLocked returns the first of jobs that is still in the backlog and has
// the mark m, or nil.
func (l *lane) firstLocked(jobs *fifo.List[*job], m marks) *job {
	for ; jobs.Len() > 0; jobs.Pop() {
		if j := jobs.First(); j.at.Load() == &l.location && j.has(m) {
			return j
		}
	}
	return nil
}

// awaitIn tells l that the waiter's task waits for j, which was last seen in
// l's backlog.
func (w *waiter) awaitIn(l *lane, j *job) {
	lent := w.lender.hasLentSlot(j, l) // it may have borrowed the slot of a lane further out
	if !lent && w.lender.hasSlot(func(other *lane) bool { return other == l }) {
		w.mu.Lock()
		w.unlent.Push(j)
		w.mu.Unlock()
	}
	if lent || l.pool == nil || l.pool == w.lender.pool() {
		l.await(j, lent)
	}
}

// A slotLoan is the loan of a task's slots that one call of await has made.
type slotLoan struct {
	job  *job
	lane *lane           // in whose backlog the job was
	back <-chan struct{} // closed when the slots come back from whoever has them; may be nil
}

// lendSlot lends the task's slots to the first job that needs them, unless they
// are lent.
func (w *waiter) lendSlot(loan *slotLoan) {
	if loan.back != nil && !isClosed(loan.back) {
		return
	}
	*loan = slotLoan{}
	j, l, back := w.nextBorrower()
	loan.back = back
	if j == nil {
		return
	}
	loan.job, loan.lane = j, l
	lender := w.lender
	j.listen(&listener{call: func(j *job) {
		if j.isDone() {
			lender.returnSlots(j)
		}
		w.note(j) // it may be the job of a pipe's input
	}})
	l.await(j, true)
}

func (w *waiter) nextBorrower() (*job, *lane, chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ; w.unlent.Len() > 0; w.unlent.Pop() {
		j := w.unlent.First()
		at := j.at.Load()
		if at == nil || at.lane == nil || !w.lender.hasSlot(func(other *lane) bool { return other == at.lane }) {
			continue
		}
		ok, back := w.lender.takeSlots(j)
		if !ok {
			return nil, nil, back
		}
		return w.unlent.Pop(), at.lane, back
	}
	return nil, nil, nil
}

// end follows a wait, after which the task goes on with its slots. So it takes
// them back if the borrower has not been sent, and otherwise waits for that to
// end.
func (loan *slotLoan) end(w *waiter) {
	j := loan.job
	if j == nil || isClosed(loan.back) {
		return
	}
	if loan.lane.recall(j) {
		w.lender.returnSlots(j)
		w.note(j)
		return
	}
	only := w.lender.newWaiter(w.ctx)
	defer j.unlisten(only.add(j))
	j.watch()
	await(only, loan.back, nil)
}
