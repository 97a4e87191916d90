package executor

import "sync/atomic"

// An outlet is the intake's counterpart: a run of bare slots at the head of a
// linked queue. While it is open, a worker whose bare task has succeeded trades
// that for the next in one atomic step, with no lock.
//
// It is open only while such a trade needs no decision: see worker.tradeLocked.
// Whatever could change that, or needs the queue's length or the totals, closes
// it first, and closing counts each trade as one success and one pop. So the step
// is still the single moment at which a task ends and the next is taken.
//
// A slot that is taken in this way becomes its task's context, so the task costs
// no allocation, and the slot's chunk is never used again. The price is that a
// context that is kept also keeps those of its neighbours in the chunk.
type outlet struct {
	next  atomic.Int32 // the slot to take; past the end once closed
	slots []slot
}

const minOutlet = 8 // a shorter backlog does not repay giving up its chunk

// trade returns the caller's next task, or nil if it must take the lock for that.
func (q *Queue) trade() *slot {
	if o := q.outlet.Load(); o != nil {
		if i := int(o.next.Add(1)) - 1; i < len(o.slots) {
			return &o.slots[i]
		}
	}
	return nil
}

// The methods below need the pool's lock.

func (q *Queue) openOutlet() {
	if q.len < minOutlet || q.dead > 0 || q.array {
		return
	}
	slots, n := q.fifo.Front(q.len), 0
	for n < len(slots) && slots[n].fn != nil {
		n++
	}
	if n > 1 {
		q.outlet.Store(&outlet{slots: slots[:n]})
	}
}

// closeOutlet counts the trades that have been made, and stops any more.
func (q *Queue) closeOutlet() {
	if o := q.outlet.Load(); o != nil {
		q.countTrades(o)
	}
}

func (q *Queue) countTrades(o *outlet) {
	n := min(int(o.next.Swap(int32(len(o.slots)))), len(o.slots))
	q.outlet.Store(nil)
	q.fifo.GiveAway(n)
	q.len -= n
	q.traded += uint64(n)
}
