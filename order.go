package executor

import (
	"context"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/heap"
)

// An order holds the jobs of a queue that is not first in, first out. A new
// kind of queue is an order and a constructor in queue.go. The pool's lock is
// held for its methods.
type order interface {
	push(*job)
	pop() *job // there is one
	remove(*job)
	all(yield func(*job) bool)
}

// A jobHeap implements all of order except push, which chooses the key.
type jobHeap struct{ heap heap.Heap[*job] }

func (h *jobHeap) remove(j *job)             { h.heap.Remove(j.index) }
func (h *jobHeap) all(yield func(*job) bool) { h.heap.All(yield) }

func (h *jobHeap) pop() *job {
	_, j := h.heap.First()
	h.remove(j)
	return j
}

type priorityKey struct{}

// ContextWithPriority returns a copy of ctx with a priority, for a pool that
// has a [NewPriorityQueue]. Higher priorities start first, and the default is
// 0. Subtasks inherit the priority.
func ContextWithPriority(ctx context.Context, priority int) context.Context {
	if ctx == nil {
		panic(errNilContext)
	}
	return context.WithValue(ctx, priorityKey{}, priority)
}

type priorities struct{ jobHeap }

func (h *priorities) push(j *job) {
	h.heap.Push(^int64(priorityOf(j)), j, &j.index) // reverses the order and cannot overflow
}

func priorityOf(j *job) int {
	priority, _ := j.parent.Value(priorityKey{}).(int)
	return priority
}

// wallCheck is how often a calendar's time is checked against the wall clock.
// The monotonic clock does not notice when that is set, and may stand still
// during a suspend.
const wallCheck = time.Minute

// timers are in order of when they are due, or for a calendar's, next to be
// checked.
type timers struct{ jobHeap }

func (h *timers) push(j *job) {
	due := j.due.Load()
	if !j.is(scheduled) && j.links.hasLane() { // its stamp is from when it entered the lane
		due = int64(clock.Now())
	}
	if j.is(byCalendar) {
		due = min(due, int64(clock.Now().Add(wallCheck)))
	}
	h.heap.Push(due, j, &j.index)
}

// due returns when the first job is due. There must be one.
func (h *timers) due() clock.Instant {
	key, _ := h.heap.First()
	return clock.Instant(key)
}

// ready reports whether the first job is due. A calendar's that has only come
// up to be checked goes back in its new order.
func (h *timers) ready() bool {
	for t := clock.Now(); h.due() <= t; {
		_, j := h.heap.First()
		if !j.is(byCalendar) {
			return true
		}
		next := min(clock.Instant(j.due.Load()), t)
		if wait := j.untilDue(); wait > 0 {
			j.due.Store(int64(t.Add(wait)))
			next = t.Add(min(wait, wallCheck))
		}
		if next <= h.due() {
			return true
		}
		h.heap.Postpone(int64(next))
	}
	return false
}
