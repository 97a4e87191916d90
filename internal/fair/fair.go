// Package fair is a queue that shares workers' time among tenants in proportion
// to their weights, and keeps each tenant's elements in order.
//
// It is start-time fair queueing. Each tenant has a virtual time at which its
// next element is due, and the clock is that of the latest turn. A start moves
// the tenant's time on by the run that is expected, over its weight, and the
// finish corrects that. No tenant's time is left behind the clock, so one that
// has been idle has no credit.
//
// Tenants that have never had a start are spaced out as if they were one, so a
// stream of new names starves nobody.
package fair

import (
	"slices"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/heap"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/shrink"
)

const (
	// MaxWeight is the greatest weight, and 1 the least.
	MaxWeight = 1_000_000

	// How many tenants with nothing queued or running are remembered: of those
	// that have had one start, and of the others. So a stream of new names
	// evicts no regular.
	maxPassing, maxRegular = 256, 1024

	few      = 4       // elements, as one request may fan out to
	scale    = 1 << 12 // of virtual time, so that a microsecond at MaxWeight is more than nothing
	farthest = 1 << 60 // that a tenant is ahead of the clock
	rewindAt = 1 << 61
)

// A Queue is empty when it is zero. Each call takes O(log n) for n tenants.
type Queue[T any, P list.Element[T]] struct {
	// Usual is how long a run is expected to take for a tenant that has
	// finished none.
	Usual time.Duration

	tenants shrink.Map[string, *tenant[T, P]]
	turns   heap.Heap[*tenant[T, P]] // those that have elements
	clock   int64

	passing, regular list.List[tenant[T, P], *tenant[T, P]] // the idle ones, longest idle first

	known, unknown group // the tenants in turns that have had a start, and the others
	active         tally // the weights of the tenants that have asked for a run
	fresh          int64 // when the next of the unknown is due
}

// A group is the totals of some tenants that have elements.
type group struct {
	weight  int // in which each that is unknown counts as 1
	tenants int
	few     int // their elements, but only the first few of each
	modest  int // those of them that are not floods'
	refused clock.Instant
}

// A tenant is what a Queue knows of one name.
type tenant[T any, P list.Element[T]] struct {
	links    list.Links[tenant[T, P]]
	name     string
	weight   int
	due      int64
	index    int32
	known    bool // it has had a start,
	regular  bool // and another
	elements list.List[T, P]

	refused   clock.Instant
	asked     tally         // its starts and refusals
	floodsTil clock.Instant // it has been refused while it asked for more than its share
	flooding  bool          // now is before that, as last seen

	running, runs int
	mean          time.Duration
	moved         clock.Instant // when it last had a start, or began to have elements
	finished      clock.Instant // when it last had a finish, or began to have runs
}

func (t *tenant[T, P]) Links() *list.Links[tenant[T, P]] { return &t.links }

// A Turn is a run that has started.
type Turn[T any, P list.Element[T]] struct {
	tenant  *tenant[T, P]
	charged int64
	paidTil int64 // its tenant's time, after that charge
}

func (t *tenant[T, P]) cost(run time.Duration) int64 {
	return int64(min(float64(max(run, time.Microsecond))*scale/float64(t.weight), farthest))
}

func (q *Queue[T, P]) meanOf(t *tenant[T, P]) time.Duration {
	if t.runs == 0 {
		return q.Usual
	}
	return t.mean
}

// Len returns how many elements a tenant has.
func (q *Queue[T, P]) Len(name string) int {
	if t := q.tenants.Get(name); t != nil {
		return t.elements.Len()
	}
	return 0
}

// Push adds e behind the tenant's other elements. The tenant has the latest
// weight given.
func (q *Queue[T, P]) Push(name string, weight int, e *T, now clock.Instant) {
	t := q.open(name)
	q.count(t, -1)
	defer q.count(t, 1)
	t.weight = weight
	t.noteFlooding(now)
	t.elements.PushBack(e)
	if t.elements.Len() > 1 {
		return
	}
	t.moved, t.due = now, max(t.due, q.clock)
	if !t.known {
		if q.unknown.weight > 0 {
			t.due = max(t.due, q.fresh)
		}
		q.fresh = q.bound(t.due + t.cost(q.Usual))
	}
	q.turns.Push(t.due, t, &t.index)
}

// open returns a tenant that is about to have an element or a run.
func (q *Queue[T, P]) open(name string) *tenant[T, P] {
	t := q.tenants.Get(name)
	switch {
	case t == nil:
		t = &tenant[T, P]{name: name}
		q.tenants.Set(name, t)
	case t.running+t.elements.Len() == 0:
		idle, _ := q.idleLike(t)
		idle.Remove(t)
	}
	return t
}

// count adds t to the totals of its group, or with -1 takes it off.
func (q *Queue[T, P]) count(t *tenant[T, P], sign int) {
	g, weight := &q.unknown, 1
	if t.known {
		g, weight = &q.known, t.weight
	}
	g.weight += sign * min(t.elements.Len(), 1) * weight
	g.tenants += sign * min(t.elements.Len(), 1)
	g.few += sign * min(t.elements.Len(), few)
	if !t.flooding {
		g.modest += sign * min(t.elements.Len(), few)
	}
}

// Pop removes the element whose turn it is. There must be one.
func (q *Queue[T, P]) Pop() *T {
	due, t := q.turns.First()
	q.advance(due)
	e := t.elements.Front()
	q.remove(t, e)
	return e
}

func (q *Queue[T, P]) advance(to int64) {
	q.clock = max(q.clock, to)
	if q.clock < rewindAt {
		return
	}
	q.turns.Shift(-q.clock)
	for t := range q.tenants.Values {
		t.due = max(t.due-q.clock, -farthest)
	}
	q.fresh, q.clock = max(q.fresh-q.clock, 0), 0
}

func (q *Queue[T, P]) bound(due int64) int64 { return min(max(due, q.clock), q.clock+farthest) }

// Remove takes out e, which the tenant must have. That costs the tenant
// nothing.
func (q *Queue[T, P]) Remove(name string, e *T) { q.remove(q.tenants.Get(name), e) }

func (q *Queue[T, P]) remove(t *tenant[T, P], e *T) {
	q.count(t, -1)
	t.elements.Remove(e)
	q.count(t, 1)
	if t.elements.Len() == 0 {
		q.turns.Remove(t.index)
		q.close(t)
	}
}

// close lists t as idle, if it is, and forgets the tenant that has been so for
// longest.
func (q *Queue[T, P]) close(t *tenant[T, P]) {
	if t.elements.Len() > 0 || t.running > 0 {
		return
	}
	if !t.known {
		q.tenants.Delete(t.name)
		return
	}
	idle, most := q.idleLike(t)
	idle.PushBack(t)
	if idle.Len() > most {
		q.tenants.Delete(idle.PopFront().name)
	}
}

func (q *Queue[T, P]) idleLike(t *tenant[T, P]) (idle *list.List[tenant[T, P], *tenant[T, P]], most int) {
	if t.regular {
		return &q.regular, maxRegular
	}
	return &q.passing, maxPassing
}

// Start charges a tenant for a run, whether or not its element was queued. A
// tenant whose runs hang is charged more for each, without waiting for a
// finish.
func (q *Queue[T, P]) Start(name string, weight int, now clock.Instant) Turn[T, P] {
	t := q.open(name)
	q.count(t, -1)
	defer q.count(t, 1)
	if t.elements.Len() == 0 {
		t.weight = weight
	}
	if t.running == 0 {
		if now.Since(t.finished)/10 > max(t.mean, time.Second) { // it may now have other work
			t.runs = 0
		}
		t.finished = now
	}
	t.regular, t.known, t.moved = t.known, true, now
	t.running++
	q.noteAsked(t, now)
	charged := t.cost(max(q.meanOf(t), now.Since(t.finished)))
	q.charge(t, charged)
	return Turn[T, P]{t, charged, t.due}
}

// Finish corrects the charge for a turn that took ran, which becomes part of
// its tenant's mean if it is typical.
func (q *Queue[T, P]) Finish(turn Turn[T, P], ran time.Duration, typical bool, now clock.Instant) {
	t := turn.tenant
	t.running--
	t.finished = now
	if typical {
		sample := ran
		if t.runs > 0 && t.mean > 0 && t.elements.Len() == 0 { // one long run must not have its next burst refused
			sample = min(ran, 8*t.mean)
		}
		t.runs = min(t.runs+1, 16)
		t.mean += (sample - t.mean) / time.Duration(t.runs)
	}
	cost := t.cost(ran) - turn.charged
	if cost > 0 && t.elements.Len() == 0 { // the share that it has left unused meanwhile pays for a long run
		cost = max(cost-max(q.clock-turn.paidTil, 0), 0)
	}
	q.charge(t, cost)
	q.close(t)
}

func (q *Queue[T, P]) charge(t *tenant[T, P], cost int64) {
	was := t.due
	t.due = q.bound(q.bound(t.due) + cost)
	switch {
	case q.turns.Len() == 0: // it has kept nobody waiting, and so owes nothing
		q.advance(t.due)
	case t.elements.Len() > 0 && t.due != was:
		q.turns.Remove(t.index)
		q.turns.Push(t.due, t, &t.index)
	}
}

// All yields the elements in no particular order. If the queue changes
// meanwhile, some may be missed or repeated.
func (q *Queue[T, P]) All(yield func(*T) bool) {
	for _, t := range slices.Collect(q.turns.All) { // a copy, since each Pop reorders the turns
		for e := range t.elements.All {
			if !yield(e) {
				return
			}
		}
	}
}
