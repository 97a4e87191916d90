package executor

import (
	"sync/atomic"

	"github.com/executor/executor/internal/chunks"
)

// A Queue holds a pool's tasks until a worker is free. Make one with a
// constructor such as [NewLinkedQueue], and pass it to [WithQueue]. A task that
// is canceled no longer counts toward the capacity.
//
// The constructors panic with [ErrInvalid] if the capacity is less than 1.
type Queue struct {
	order   order // a heap, tenants' turns or a Store; nil for first in, first out, which uses fifo
	delayed bool  // order is a *timers
	array   bool  // its chunks are kept for good
	owned   atomic.Bool
	pool    *Pool

	head atomic.Pointer[head] // nil while closed

	_ pad

	// Guarded by the pool's mu.
	capacity int
	len      int  // live tasks; exact only while the fast paths are closed
	dead     int  // entries in fifo whose jobs were canceled or taken by Join
	reserved int  // places kept by repeating tasks while they run
	extra    *job // a lane's task that a full delay queue has let in: see admitExtraLocked
	watching bool // no task's context can end unnoticed, until the queue is empty: see purge.go

	// The state of the fast paths, as are head and tail: see fastpath.go.
	shortcut   source // a Map that workers may run without the lock
	lastPolled int    // from the last head
	opened     fastPaths
	admitted   uint64 // tasks that came through the tail
	polled     uint64 // tasks that succeeded, and whose workers went on through the head or the shortcut

	fifo chunks.List[entry] // submitters push to it under tail.mu while the tail is open
	tail tail

	_ pad
}

// An entry is a task in a queue, or on its way to one or to a worker. Nobody
// else can refer to a task given straight to Execute, so that is plain: it
// needs no job. Any other has only ctx, which is its job.
//
// A field for the job would make it five words, which the compiler no longer
// keeps in registers. That costs an empty task a quarter of its time.
type entry plainTask

func (j *job) entry() entry { return entry{ctx: j} }

// job returns the entry's job, or nil if it is plain.
func (e entry) job() *job {
	j, _ := e.ctx.(*job)
	return j
}

// take empties the entry, and returns what it had.
func (e *entry) take() (was entry) {
	was, *e = *e, entry{}
	return was
}

// toJob returns the entry's job, which it makes if need be.
func (e entry) toJob() *job {
	if j := e.job(); j != nil {
		return j
	}
	return newDetached(plainTask(e)).job
}

const maxArrayCapacity = 1 << 24

// NewSynchronousQueue returns a queue that holds no tasks. Each task goes
// straight to an idle worker or a new one, or else to the reject policy.
func NewSynchronousQueue() *Queue { return &Queue{} }

// NewLinkedQueue returns a first-in, first-out queue whose memory grows and
// shrinks with its length. The capacity may be [Unbounded].
func NewLinkedQueue(capacity int) *Queue { return newQueue(capacity, nil) }

// NewArrayQueue returns a first-in, first-out queue that allocates all its
// memory at once. The capacity must be at most 1<<24.
func NewArrayQueue(capacity int) *Queue {
	if capacity > maxArrayCapacity {
		panic(invalid("array queue capacity is %d; it must be at most %d, or use NewLinkedQueue", capacity, maxArrayCapacity))
	}
	q := newQueue(capacity, nil)
	q.array = true
	q.fifo.Reserve(capacity + deadLimit(capacity))
	return q
}

// NewPriorityQueue returns a queue in which tasks with a higher priority start
// first. Tasks with equal priorities start in the order of submission. See
// [ContextWithPriority].
func NewPriorityQueue(capacity int) *Queue { return newQueue(capacity, new(priorities)) }

// NewFairQueue returns a queue that shares the workers' time among tenants, so
// that one tenant's flood does not delay the others. Submit each task with a
// context from [ContextWithTenant]. In a server, use it with [NewAdaptivePool]
// or [WithMaxWait], so that tasks are rejected before they would time out.
//
// Tenants that have tasks waiting get time in proportion to their weights, and
// each tenant's tasks start in order. A tenant that is alone gets every worker.
// Being idle earns no credit. The queue remembers about a thousand idle
// tenants, and tenants that it does not know share one turn until their first
// tasks start.
//
// The queue is full for a tenant once that tenant has as many tasks queued as
// the queue has room left. So a flood fills at most half of the queue, and only
// the flooding tenant is rejected. Submitters under [Block] may use the whole
// capacity. With [WithMaxWait], each task is judged by its own tenant's wait. A
// task that waits for room delays no other tenant.
func NewFairQueue(capacity int) *Queue { return newQueue(capacity, new(tenants)) }

// NewDelayQueue returns a queue for a [ScheduledPool]. Tasks start when they
// are due, and tasks that are due together start in the order of submission. A
// repeating task counts toward the capacity even while it runs.
func NewDelayQueue(capacity int) *Queue {
	q := newQueue(capacity, new(timers))
	q.delayed = true
	return q
}

// NewQueue returns a queue whose tasks start in the order that s decides. s
// must be empty, and must not be used for anything else afterwards.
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

// deadLimit is how many canceled tasks may linger among live ones. Clearing
// them out together keeps the cost of a cancel constant.
func deadLimit(live int) int {
	if live == 0 {
		return 0
	}
	return live/4 + 32
}

// The methods below need the pool's lock. All but ready, and a pop that follows
// it, need the fast paths closed.

func (q *Queue) full() bool { return q.len+q.reserved >= q.capacity }

// canForecast reports whether the queue is linked, an array or fair.
func (q *Queue) canForecast() bool {
	_, fair := q.order.(*tenants)
	return fair || q.order == nil && q.capacity > 0
}

func (q *Queue) holds(j *job) bool { return j.at.Load() == &q.pool.inQueue }

// ready reports whether pop has a task to give.
func (q *Queue) ready() bool {
	q.closeHead()
	if q.len == 0 {
		return q.opened&tailOpen != 0 && q.drain(false)
	}
	return !q.delayed || q.timers().ready()
}

func (q *Queue) timers() *timers { return q.order.(*timers) }

func (q *Queue) push(e entry) {
	q.len++
	j := e.job()
	if j != nil {
		j.at.Store(&q.pool.inQueue)
	}
	if q.order != nil {
		q.order.push(j)
	} else {
		*q.fifo.Push() = e
	}
}

// pop removes the first task. There must be one. The caller moves its job.
func (q *Queue) pop() (e entry) {
	if q.order != nil {
		e = q.order.pop().entry()
	} else {
		for e = q.fifo.Pop().take(); q.dead > 0 && q.isDead(e); e = q.fifo.Pop().take() {
			q.dead--
		}
	}
	q.shrink(e.job())
	return e
}

// isDead reports whether e's job has been taken out of the queue.
func (q *Queue) isDead(e entry) bool {
	j := e.job()
	return j != nil && !q.holds(j)
}

// remove takes out a job that has just been moved to another location.
func (q *Queue) remove(j *job) {
	switch {
	case q.order != nil:
		q.order.remove(j)
	case q.fifo.First().job() == j:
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
		q.reserved++ // admitExtraLocked made its place by taking one off
	}
	if q.len == 0 || q.dead > 0 {
		q.tidy()
	}
}

// tidy clears out dead entries once there are enough, and stops watching
// contexts in a queue that is empty.
func (q *Queue) tidy() {
	if q.dead > deadLimit(q.len) {
		q.closeFastPaths()
		q.compact(func(*job) bool { return true })
	}
	if q.len == 0 && q.watching {
		q.closeFastPaths()
		q.watching = q.len > 0 // the tail may have had tasks
	}
}

// compact removes the dead entries from fifo, and calls visit for each live
// job.
func (q *Queue) compact(visit func(*job) bool) {
	for range q.len + q.dead {
		e := q.fifo.Pop().take()
		if q.isDead(e) {
			continue
		}
		if j := e.job(); j != nil {
			visit(j)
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
