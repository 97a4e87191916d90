package executor

import (
	"cmp"
	"context"
	"sync/atomic"
)

// Map calls fn for each item of in, on e, with at most window calls unfinished, and
// returns the results in the order of in. It returns only when none is running.
//
// The first error, or a panic as a [*PanicError], cancels the rest, and Map returns
// it with no results. Later errors, other than that cancellation, go to the error
// handler. Only the first item meets the executor's reject policy; once that is
// in, Map goes on, even while the pool drains.
//
// Items share contexts, so that an item costs no allocation: fn must not use its
// context after it has returned.
func Map[In, Out any](ctx context.Context, e Executor, window int, in []In, fn func(context.Context, In) (Out, error)) ([]Out, error) {
	if err := cmp.Or(checkCall(ctx, e, fn != nil), atLeast("window", window, 1)); err != nil {
		return nil, err
	}
	m := &mapping[In, Out]{in: in, out: make([]Out, len(in)), fn: fn}
	if len(in) == 0 {
		return m.out, nil
	}
	m.init(ctx, e, window)
	first := m.slot(nil)
	m.lane.feed = m
	err := m.wait(func() {
		if m.submit(first, nil); m.err() == nil {
			m.admitted.Store(true)
			m.lane.lock().pumpLocked(false, nil)
		}
	})
	if err == nil && m.fed < len(in) {
		err = ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return m.out, nil
}

// A mapping is a call of Map. Its lane pulls items from it as slots come free, so
// an item that has not started is nothing but an index.
type mapping[In, Out any] struct {
	team
	in  []In
	out []Out
	fn  func(context.Context, In) (Out, error)
	fed int // how many items have been given out; guarded by the lane's lock

	admitted atomic.Bool // the first item is through the door, so others may follow
}

func (m *mapping[In, Out]) more() bool {
	return m.fed < len(m.in) && m.admitted.Load() && m.ctx.Err() == nil
}

func (m *mapping[In, Out]) next(reuse *job) *job {
	j := m.slot(reuse)
	if reuse == nil {
		m.waiter.add(j)
	}
	return j
}

// slot gives the next item to the job j, or if that is nil to a new one.
func (m *mapping[In, Out]) slot(j *job) *job {
	if j == nil {
		m.unfinished.Add(1)
		s := &mapSlot[In, Out]{mapping: m}
		j = &s.job
		j.tie(m.ctx, s)
		j.kind |= reusable
	}
	j.links, j.body.(*mapSlot[In, Out]).item = nil, m.fed
	m.fed++
	return j
}

// A mapSlot is a job that runs one item after another.
type mapSlot[In, Out any] struct {
	*mapping[In, Out]
	job  job
	item int
}

func (s *mapSlot[In, Out]) call(ctx context.Context) (err error) {
	if s.item == 0 { // the executor may run it before it returns
		s.admitted.Store(true)
	}
	s.out[s.item], err = s.fn(ctx, s.in[s.item])
	return err
}

func (s *mapSlot[In, Out]) done() {
	s.job.end(endedByReturn)
	s.mapping.done()
}
