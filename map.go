package executor

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/fifo"
)

// Map calls fn for each item of in, on e, with at most window calls unfinished, and
// returns the results in the order of in. It returns only when none is running.
//
// The first error, or a panic as a [*PanicError], cancels the rest, and Map returns
// it with no results. Later errors, other than that cancellation, go to the error
// handler. Only the first item meets the executor's reject policy; once that is
// in, Map goes on, even while the pool drains.
//
// An item counts as submitted when it enters the window.
//
// Items may share a context, so that an item costs no allocation: fn must not use its
// context after it has returned. A context whose Done has been called, as deriving a
// cancellable one does, is not shared, and ends when its item returns.
func Map[In, Out any](ctx context.Context, e Executor, window int, in []In, fn func(context.Context, In) (Out, error)) ([]Out, error) {
	if err := cmp.Or(checkCall(ctx, e, fn != nil), atLeast("window", window, 1)); err != nil {
		return nil, err
	}
	m := &mapping[In, Out]{in: in, out: make([]Out, len(in)), fn: fn}
	if len(in) == 0 {
		return m.out, nil
	}
	m.init(ctx, e, window)
	m.unfinished.Add(1) // until the lane has asked for its last item
	m.unclaimed.Store(int64(len(in)))
	if m.settings.timed() {
		m.began = clock.Now()
	}
	first := m.item(nil)
	m.lane.mu.Lock() // ctx may have ended already
	m.lane.source = m
	m.lane.mu.Unlock()
	err := m.wait(func() {
		m.submit(first, 0, nil)
		m.lane.advance()
	})
	switch {
	case err != nil:
		return nil, err
	case m.fed == len(in):
		return m.out, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, m.settings.lastPool.Load().errStopped
}

// A mapping is a call of Map, and its lane's source. The lane pulls items from it as
// slots come free, so an item that has not been sent is nothing but an index.
//
// Directly on a pool it has a shortcut. While nothing waits in the pool and nothing
// times its tasks, a worker that finishes an item would send the next and take it straight back.
// So it claims the next index with one atomic step instead. Whatever looks at the queue or
// the totals closes the shortcut first, and counts each claim as a submission and a success.
type mapping[In, Out any] struct {
	errGroup
	in  []In
	out []Out
	fn  func(context.Context, In) (Out, error)

	// Guarded by the lane's lock.
	fed     int                      // how many items have been given out, but for claims not yet counted
	began   clock.Instant            // when the first window of items entered it; zero unless the lane is timed
	entered fifo.List[clock.Instant] // when later ones did, until they are sent

	_         pad
	unclaimed atomic.Int64 // the next index, or len(in) and up while the shortcut is closed
	_         pad
}

func (m *mapping[In, Out]) more() bool {
	m.countClaims()
	return m.fed < len(m.in) && m.ctx.Err() == nil
}

func (m *mapping[In, Out]) detach() {
	m.countClaims()
	m.done()
}

func (m *mapping[In, Out]) countClaims() {
	if p := m.settings.pool; p != nil && p.queue.shortcut != nil {
		p.queue.closeFastPaths()
	}
}

func (m *mapping[In, Out]) next(spare *job) *job {
	j := m.item(spare)
	if spare == nil {
		m.waiter.add(j)
	}
	return j
}

func (m *mapping[In, Out]) slotFreed() {
	if m.began != 0 && m.settings.width < len(m.in) {
		m.entered.Push(clock.Now())
	}
}

func (m *mapping[In, Out]) paused() {
	p := m.settings.pool
	q := p.queue
	q.closeFastPaths()
	if q.len+p.next.Len()+p.line.Len()+len(p.hooks) == 0 && m.settings.inner == nil && p.load == nil && p.ctl.workers() <= p.max {
		q.shortcut, q.opened = m, shortcutOpen
		m.unclaimed.Store(int64(m.fed))
	}
}

func (m *mapping[In, Out]) close() (claims int) {
	end := int64(len(m.in))
	claims = int(min(m.unclaimed.Swap(end), end)) - m.fed
	m.fed += claims
	return claims
}

// item gives the next item to the job j, or if that is nil to a new one.
func (m *mapping[In, Out]) item(j *job) *job {
	if j == nil {
		m.unfinished.Add(1)
		it := &mapItem[In, Out]{mapping: m}
		j = &it.job
		j.tie(m.ctx, it)
		j.kind |= reusable
	} else {
		j.run.Store(nil)
	}
	switch {
	case m.began == 0:
	case m.fed < m.settings.width:
		j.due.Store(int64(m.began))
	default:
		j.due.Store(int64(m.entered.Pop()))
	}
	j.links, j.body.(*mapItem[In, Out]).index = nil, m.fed
	m.fed++
	return j
}

// A mapItem is a job that runs one item after another.
type mapItem[In, Out any] struct {
	*mapping[In, Out]
	job   job
	index int
}

func (it *mapItem[In, Out]) function() uintptr { return entryOf(it.fn) }

func (it *mapItem[In, Out]) call(ctx context.Context) (err error) {
	m, run := it.mapping, it.job.run.Load()
	p := m.settings.pool
	mayClaim := p != nil && run.pool() == p && it.job.links == &m.lane.link
	for i := int64(it.index); ; {
		m.out[i], err = m.fn(ctx, m.in[i])
		// Any flag means that this is no worker, or that the item has lent its place.
		used := run.flags.Load() != 0 || run.built.Load() != nil
		if err != nil || !mayClaim || used || m.ctx.Err() != nil {
			return err
		}
		i = m.unclaimed.Add(1) - 1
		if i >= int64(len(m.in)) {
			return nil
		}
		p.resetLabels()
	}
}
