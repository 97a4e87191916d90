package executor

import (
	"sync/atomic"

	"github.com/executor/executor/internal/chunks"
)

// A head is a run of entries at the front of a linked queue, which workers take
// without the pool's lock. While it is open, a worker whose task has succeeded
// ends that task and polls the next in one atomic step.
//
// It is open only while such a poll needs no decision: see
// worker.goOnAndUnlock. Whatever could change that, or needs the queue's length
// or the totals, closes it first, and closing counts each poll as one success
// and one pop. So the step is still the single moment at which a task ends and
// the next is taken.
//
// After the step, the worker empties its entry and moves the job to running.
// Whoever has the lock may get there first: see Pool.locateLocked.
type head struct {
	next    atomic.Int32 // the entry to take; past the end once closed
	entries []entry
	chunk   *chunks.Chunk[entry] // is told when the entries have been emptied

	// Its tasks are all plain, or all have jobs with this chain of links: none,
	// or one direct helper that has nothing to send. A worker polls only after
	// a task that has the same chain.
	plain bool
	link  *link
}

const minHead = 8 // a shorter backlog does not repay opening the head

// poll ends the task that the worker has performed and assigns it the next from
// the head. It reports false if that needs the lock.
func (w *worker) poll() bool {
	p, last := w.pool, w.job.Load()
	h := p.queue.head.Load()
	if h == nil || w.outcome != success || last.hasCallbacks() || h.link != last.chain() {
		return false
	}
	i, ok := h.claim()
	if ok {
		w.takeFrom(h, i)
	}
	return ok
}

// claim is the atomic step of a poll. It returns the index of the entry that is
// now the caller's.
func (h *head) claim() (i int, ok bool) {
	i = int(h.next.Add(1)) - 1
	return i, i < len(h.entries)
}

// takeFrom is the rest of a poll.
func (w *worker) takeFrom(h *head, i int) {
	p, last, e := w.pool, w.job.Load(), h.entries[i].take()
	h.release(1)
	next := e.job()
	w.job.Store(next)
	w.plain = plainTask{}
	if next == nil {
		w.plain = plainTask(e)
	} else {
		next.at.Store(&p.running)
		if p.ctl.state() == StateStopped && p.life.Err() != nil && next.is(tied) { // interruptLocked may have missed it
			next.interrupt(endedByStop)
		}
	}
	if last != nil {
		last.ending |= aside // a callback may have been added just now
		last.complete(p)
	}
}

// chain returns the links of j, which is nil for a plain task.
func (j *job) chain() *link {
	if j == nil {
		return nil
	}
	return j.links
}

// runStreak does what perform and poll would, for plain tasks in a pool with no
// hooks. It defers one call for them all, and keeps each on its stack. The last
// is left to be ended.
func (w *worker) runStreak() {
	p, task := w.pool, w.plain
	var running *taskContext
	var from *head
	taken := 0 // from that head
	defer func() {
		from.release(taken)
		if running != nil {
			w.plain = task
			w.crashed(recover())
			w.leave(running, nil)
			p.resetLabels()
		}
	}()
	w.plain, w.outcome, w.panicked = plainTask{}, success, false
	for {
		if running = w.contexts.fromBlock(task.ctx); running == nil {
			running = w.contexts.nextDetached(task.ctx, w.env)
		}
		task.fn(running)
		running.closePlace()
		running = nil
		p.resetLabels()

		h := p.queue.head.Load()
		if h == nil || !h.plain {
			return
		}
		i, ok := h.claim()
		if !ok {
			return
		}
		task = plainTask(h.entries[i].take())
		if h != from {
			from.release(taken)
			from, taken = h, 0
		}
		taken++
	}
}

// release says that n of the entries have been emptied. h may be nil.
func (h *head) release(n int) {
	if h != nil {
		h.chunk.Release(n)
	}
}

// The methods below need the pool's lock.

// openHead opens the head for the tasks that are like the one that a worker has
// just taken, whose job is j.
//
// It writes to each of them, which fetches them from their submitter's cache
// together. Otherwise a worker would wait for each.
func (q *Queue) openHead(j *job) {
	if q.len < minHead || q.dead > 0 || q.array || q.pool.next.Len() > 0 {
		return
	}
	links := j.chain()
	if links != nil && (!links.isHelperOn(q.pool) || !links.lane().isAtRestLocked()) {
		return
	}
	entries, chunk := q.fifo.Front(q.len)
	n := 0
	if j == nil {
		for n < len(entries) && entries[n].fn != nil {
			if entries[n].since == 0 {
				entries[n].since = 0 // just for the write
			}
			n++
		}
	} else {
		most := min(len(entries), minHead+2*q.lastPolled) // marks are wasted if the head is closed again at once
		for n < most && entries[n].fn == nil && entries[n].job().links == links {
			entries[n].job().marks |= inHead
			n++
		}
	}
	if n > 0 {
		q.head.Store(&head{entries: entries[:n], chunk: chunk, plain: j == nil, link: links})
		q.opened |= headOpen
	}
}

// closeHead counts the polls that have been made, and stops any more.
func (q *Queue) closeHead() {
	if q.opened&headOpen != 0 {
		q.countPolls()
	}
}

func (q *Queue) countPolls() {
	h := q.head.Load()
	n := min(int(h.next.Swap(int32(len(h.entries)))), len(h.entries))
	q.head.Store(nil)
	q.opened &^= headOpen
	q.fifo.Skip(n)
	q.len -= n
	q.polled += uint64(n)
	q.lastPolled = n
	for i := n; i < len(h.entries) && !h.plain; i++ {
		h.entries[i].job().marks &^= inHead
	}
	if h.link != nil {
		h.link.lane().sentLocked(-n) // each poll ended one of its tasks, and started one
	}
}

// locateLocked returns where j is. If a worker has polled j and has yet to move
// it, this does that for the worker. The head must be closed.
func (p *Pool) locateLocked(j *job) *location {
	if j.at.Load() == &p.inQueue && j.has(inHead) {
		j.at.CompareAndSwap(&p.inQueue, &p.running)
	}
	return j.at.Load()
}
