package fair

import (
	"time"

	"github.com/executor/executor/internal/clock"
)

// Refused returns where the caller notes for how long a refusal is held against
// a tenant. A modest one with nothing queued is refused for a wait that it
// shares with its like, and so is the note.
func (q *Queue[T, P]) Refused(name string) *clock.Instant {
	switch t := q.tenants.Get(name); {
	case t == nil:
		return &q.unknown.refused
	case t.elements.Len() == 0 && !t.flooding:
		return &q.known.refused
	default:
		return &t.refused
	}
}

// Wait returns how long another element of a tenant would wait for one of so
// many workers.
//
// A tenant with nothing queued goes ahead of floods and long backlogs. But the
// pool can also be overloaded by many tenants that each send little, and it
// waits with those.
func (q *Queue[T, P]) Wait(name string, workers int, now clock.Instant) time.Duration {
	usual, all := float64(q.Usual), float64(workers)
	var wait float64
	t := q.tenants.Get(name)
	if t != nil {
		q.count(t, -1)
		t.noteFlooding(now)
		q.count(t, 1)
	}
	switch {
	case t == nil || !t.known:
		wait = float64(max(q.known.modest+q.unknown.modest, q.unknown.weight*(q.known.tenants+1))) * usual / all
	case t.elements.Len() == 0 && t.flooding: // a few floods must each keep a task queued, to get their shares
		wait = float64(max(q.known.few-workers/4, 0)) * usual / all
	case t.elements.Len() == 0:
		wait = float64(q.known.modest) * usual / all
	}
	if t != nil && t.elements.Len() > 0 {
		share := all * float64(t.weight) / float64(max(q.known.weight+min(q.unknown.weight, 1), t.weight))
		own := float64(t.elements.Len()) * float64(q.meanOf(t)) / max(share, float64(t.running))
		wait = max(wait, own, float64(now.Since(t.moved)))
	}
	return time.Duration(min(wait, 1<<62))
}

func (t *tenant[T, P]) noteFlooding(now clock.Instant) {
	t.flooding = t.floodsTil != 0 && now < t.floodsTil
}

// Refuse notes that a tenant has been turned away from a pool of so many
// workers.
func (q *Queue[T, P]) Refuse(name string, workers int, now clock.Instant) {
	t := q.tenants.Get(name)
	if t == nil {
		return
	}
	q.noteAsked(t, now)
	share := float64(workers) * float64(t.weight) / float64(max(q.active.most(), 1))
	if float64(t.asked.most())*q.meanOf(t).Seconds() > share {
		t.floodsTil = now.Add(time.Second)
	}
}

func (q *Queue[T, P]) noteAsked(t *tenant[T, P], now clock.Instant) {
	if t.asked.add(1, now) == 1 {
		q.active.add(t.weight, now)
	}
}

// A tally is a count for the current second, and for the one before.
type tally struct {
	second        int64
	current, last int
}

// add returns the count for the current second.
func (c *tally) add(n int, now clock.Instant) int {
	switch second := int64(now) / int64(time.Second); second {
	case c.second:
	case c.second + 1:
		*c = tally{second: second, last: c.current}
	default:
		*c = tally{second: second}
	}
	c.current += n
	return c.current
}

func (c *tally) most() int { return max(c.current, c.last) }
