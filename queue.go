package executor

import (
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/chunks"
)

// A Queue holds a pool's tasks until a worker is free. Make one with a
// constructor and give it to one pool, with [WithQueue]. Its capacity counts live
// tasks only: one that is cancelled gives up its place.
//
// The constructors panic with [ErrInvalid] on a capacity below 1.
type Queue struct {
	order   order // nil for first in, first out
	delayed bool  // order is a *timers
	array   bool  // its chunks are kept for good
	owned   atomic.Bool
	pool    *Pool

	head atomic.Pointer[head] // nil while closed

	_ pad

	// Guarded by the pool's mu.
	capacity int
	len      int    // live tasks, less any still in the tail
	dead     int    // entries in fifo whose jobs have left
	reserved int    // places kept by repeating tasks while they run
	extra    *job   // in a delay queue, an owed task that is there over the capacity; reserved is one less
	shortcut source // open only while the queue and the line are empty
	watching bool   // every task's context is watched, until the queue is empty
	open     bool   // the tail has been given credit
	admitted uint64 // tasks that came through the tail
	polled   uint64 // tasks that succeeded, and whose workers went on through the head or the shortcut

	fifo chunks.List[entry] // submitters push to it under tail.mu while the tail is open
	tail tail

	_ pad
}

// A pad keeps fields that different cores write off each other's cache lines.
// Some processors fetch lines in pairs.
type pad [128]byte

const maxArrayCapacity = 1 << 24

// NewSynchronousQueue returns a queue with no room: a task goes straight to an
// idle worker or a new one, or is rejected.
func NewSynchronousQueue() *Queue { return &Queue{} }

// NewLinkedQueue returns a first-in, first-out queue whose memory grows and
// shrinks with its length. The capacity may be [Unbounded].
func NewLinkedQueue(capacity int) *Queue { return newQueue(capacity, nil) }

// NewArrayQueue returns a first-in, first-out queue whose memory is allocated
// once, here. The capacity is at most 1<<24.
func NewArrayQueue(capacity int) *Queue {
	if capacity > maxArrayCapacity {
		panic(invalid("array queue capacity is %d; it must be at most %d, or use NewLinkedQueue", capacity, maxArrayCapacity))
	}
	q := newQueue(capacity, nil)
	q.array = true
	q.fifo.Reserve(capacity + deadLimit(capacity))
	return q
}

// NewPriorityQueue returns a queue that gives out the highest priority first, and
// equal ones in the order of submission. See [ContextWithPriority].
func NewPriorityQueue(capacity int) *Queue { return newQueue(capacity, new(priorities)) }

// NewFairQueue returns a queue that shares starts among the tenants that have tasks in it,
// in proportion to their weights, and keeps each tenant's tasks in order. See
// [ContextWithTenant]. A tenant that is alone gets every worker. One that has been idle has
// saved no credit, and the queue keeps nothing for it.
//
// It has room for a tenant's task only while that tenant has fewer tasks queued than there are
// free places. So a flood takes at most half of the queue, and only the flooder is refused.
// The whole capacity is open to a submitter under [Block], and to the tasks of a busy [Limit],
// key or helper, each of which leaves room for others in the same way.
func NewFairQueue(capacity int) *Queue { return newQueue(capacity, new(tenants)) }

// NewDelayQueue returns a queue for a [ScheduledPool]. It gives out tasks when
// they are due, and those due together in the order of submission. A repeating
// task keeps its place while it runs.
func NewDelayQueue(capacity int) *Queue {
	q := newQueue(capacity, new(timers))
	q.delayed = true
	return q
}

// NewQueue returns a queue whose order s decides. s must be empty, and is the
// queue's from now on.
func NewQueue(capacity int, s Store) *Queue {
	if s == nil {
		panic(invalid("the store is nil"))
	}
	q := newQueue(capacity, nil)
	q.order = &storeOrder{store: s, queue: q}
	return q
}

func newQueue(capacity int, o order) *Queue {
	check(atLeast("queue capacity", capacity, 1))
	return &Queue{capacity: capacity, order: o}
}

// deadLimit is how many cancelled tasks may linger among live ones. Clearing
// them out together keeps the cost of a cancel constant.
func deadLimit(live int) int {
	if live == 0 {
		return 0
	}
	return live/4 + 32
}

// The methods from here to jobs need the pool's lock. All but ready, and a pop that follows it,
// need the queue closed.

func (q *Queue) full() bool { return q.len+q.reserved >= q.capacity }

// hasFIFORoom reports whether the queue is linked or an array.
func (q *Queue) hasFIFORoom() bool { return q.order == nil && q.capacity > 0 }

func (q *Queue) holds(j *job) bool { return j.at.Load() == &q.pool.inQueue }

// ready reports whether pop has a task to give.
func (q *Queue) ready() bool {
	q.closeHead()
	if q.len == 0 {
		return q.open && q.collect()
	}
	return !q.delayed || q.timers().ready()
}

func (q *Queue) timers() *timers { return q.order.(*timers) }

func (q *Queue) push(e entry) {
	q.len++
	if e.job != nil {
		e.job.at.Store(&q.pool.inQueue)
	}
	if q.order != nil {
		q.order.push(e.job)
	} else {
		*q.fifo.Push() = e
	}
}

// pop removes and claims the first task. There must be one.
func (q *Queue) pop() entry {
	var e entry
	if q.order != nil {
		e.job = q.order.pop()
	} else {
		for e = q.fifo.Pop().take(); e.job != nil && !q.holds(e.job); e = q.fifo.Pop().take() {
			q.dead--
		}
	}
	if e.job != nil {
		e.job.at.Store(&q.pool.running)
	}
	q.shrink(e.job)
	return e
}

// remove takes out a job that has just been moved to another location.
func (q *Queue) remove(j *job) {
	switch {
	case q.order != nil:
		q.order.remove(j)
	case q.fifo.Front(1)[0].job == j:
		q.fifo.Pop().take()
	default:
		j.marks |= leftEntry
		q.dead++
	}
	q.shrink(j)
}

// shrink follows the departure of a task, whose job is j if it has one.
func (q *Queue) shrink(j *job) {
	q.len--
	if j == q.extra && j != nil {
		q.extra = nil
		q.reserved++
	}
	if q.len == 0 || q.dead > 0 {
		q.tidy()
	}
}

// tidy clears out dead entries once there are enough, and stops watching
// contexts in a queue that is empty.
func (q *Queue) tidy() {
	if q.dead > deadLimit(q.len) {
		q.close()
		q.compact(func(*job) bool { return true })
	}
	if q.len == 0 && q.watching {
		q.close()
		q.watching = q.len > 0
	}
}

// compact removes the dead entries from fifo, and calls visit for each live job.
func (q *Queue) compact(visit func(*job) bool) {
	for range q.len + q.dead {
		e := q.fifo.Pop().take()
		if e.job != nil {
			if !q.holds(e.job) {
				continue
			}
			visit(e.job)
		}
		*q.fifo.Push() = e
	}
	q.dead = 0
}

// jobs returns the queued jobs for which want is true.
func (q *Queue) jobs(want func(*job) bool) (jobs []*job) {
	visit := func(j *job) bool {
		if want(j) {
			jobs = append(jobs, j)
		}
		return true
	}
	if q.order != nil {
		q.order.all(visit)
	} else {
		q.compact(visit)
	}
	return jobs
}

// What follows are the ways past the pool's lock. The offer methods and pollHead need no
// lock. The others, which open and close those ways, need the pool's.

// A tail is the end at which submitters append to a first-in, first-out queue under a lock
// of their own, so that they do not contend with workers.
//
// It works on credit. A submitter that has been through full admission grants
// some if the next submissions would need no decision and no wake-up: see
// Pool.openLocked. Whatever could change that closes the tail first, which is
// done by admission, by Pool.lock, and by a worker that finds the queue dry. So a
// decision sees the queue's exact length, and a worker parks only after a look
// that left the tail both empty and closed.
type tail struct {
	mu       sync.Mutex
	credit   int
	added    int  // since the last collect
	watching bool // a copy of Queue.watching

	// One helper at a time may use the credit too, while its lane would do nothing but
	// send. The lane hears of those tasks when they are counted in. link is written
	// under both locks.
	link *link
	sent int // of added
}

// offer appends a plain entry if there is credit.
func (q *Queue) offer(e entry) bool {
	tail := &q.tail
	tail.mu.Lock()
	ok := tail.added < tail.credit
	if ok {
		tail.added++
		*q.fifo.Push() = e
	}
	tail.mu.Unlock()
	return ok
}

// offerTask is offer for a loose job. It also reports whether its context must be watched.
func (q *Queue) offerTask(t Task) (ok, watching bool) {
	tail := &q.tail
	tail.mu.Lock()
	ok = tail.added < tail.credit && t.moveTo(nil, &q.pool.inQueue)
	if ok {
		tail.added++
		q.fifo.Push().job = t.job
	}
	watching = tail.watching
	tail.mu.Unlock()
	return ok, watching
}

// offerLinked is offerTask for a new job of the helper whose link is l. It reports false
// unless the helper has been admitted to the tail.
func (q *Queue) offerLinked(j *job, l *link) (ok, watching bool) {
	tail := &q.tail
	tail.mu.Lock()
	ok = tail.link == l && tail.added < tail.credit && Task{job: j, links: l}.moveTo(nil, &q.pool.inQueue)
	if ok {
		tail.added++
		tail.sent++
		q.fifo.Push().job = j
	}
	watching = tail.watching
	tail.mu.Unlock()
	return ok, watching
}

// grant opens the tail for n tasks, which may be those of the helper whose link is l.
func (q *Queue) grant(n int, l *link) {
	tail := &q.tail
	tail.mu.Lock()
	tail.credit, tail.watching, tail.link = n, q.watching, l
	tail.mu.Unlock()
	q.open = true
}

// collect counts in what has been added, and reports whether there was any. If
// there was none, it closes the tail.
func (q *Queue) collect() bool { return q.drain(false) }

// close closes the tail, the head and any shortcut, and counts what went through them.
func (q *Queue) close() {
	if q.shortcut != nil {
		n := uint64(q.shortcut.close())
		q.shortcut = nil
		q.admitted += n
		q.polled += n
	}
	q.closeHead()
	if q.open {
		q.drain(true)
	}
}

func (q *Queue) drain(closing bool) bool {
	tail := &q.tail
	tail.mu.Lock()
	n := tail.added
	tail.added = 0
	tail.credit -= n
	if tail.sent > 0 {
		tail.link.lane().sentLocked(tail.sent)
		tail.sent = 0
	}
	if closing || n == 0 {
		tail.credit, tail.link, q.open = 0, nil, false
	}
	tail.mu.Unlock()
	q.len += n
	q.admitted += uint64(n)
	return n > 0
}

// A head is the tail's counterpart: a run of plain entries at the front of a
// linked queue. While it is open, a worker whose plain task has succeeded ends
// that and polls the next in one atomic step, with no lock.
//
// It is open only while such a poll needs no decision: see worker.finishAndUnlock.
// Whatever could change that, or needs the queue's length or the totals, closes
// it first, and closing counts each poll as one success and one pop. So the step
// is still the single moment at which a task ends and the next is taken.
//
// The worker empties its entry after that step, so the entry's chunk is not used again.
type head struct {
	next    atomic.Int32 // the entry to take; past the end once closed
	entries []entry
}

const minHead = 8 // a shorter backlog does not repay opening the head

// pollHead replaces the plain task at e with the next, and reports false if that needs the lock.
func (q *Queue) pollHead(e *entry) bool {
	h := q.head.Load()
	if h == nil {
		return false
	}
	i := int(h.next.Add(1)) - 1
	if i >= len(h.entries) {
		return false
	}
	next := h.entries[i].take()
	e.ctx, e.fn, e.since = next.ctx, next.fn, next.since // others read e.job under the lock
	return true
}

func (q *Queue) openHead() {
	if q.len < minHead || q.dead > 0 || q.array {
		return
	}
	entries, n := q.fifo.Front(q.len), 0
	for n < len(entries) && entries[n].job == nil {
		n++
	}
	if n > 1 {
		q.head.Store(&head{entries: entries[:n]})
	}
}

// closeHead counts the polls that have been made, and stops any more.
func (q *Queue) closeHead() {
	if h := q.head.Load(); h != nil {
		q.countPolls(h)
	}
}

func (q *Queue) countPolls(h *head) {
	n := min(int(h.next.Swap(int32(len(h.entries)))), len(h.entries))
	q.head.Store(nil)
	q.fifo.Skip(n)
	q.len -= n
	q.polled += uint64(n)
}
