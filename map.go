package executor

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/fifo"
)

// Map calls fn on e for each element of in, and returns the results in the same
// order. At most window calls are unfinished at once. No call is still running
// when Map returns.
//
// The first error cancels the other calls, and Map returns that error and no
// results. A panic is returned as a [*PanicError]. Later errors go to the
// pool's error handler, unless they only repeat the cancellation.
//
// A full pool can reject only the first call. After that, Map waits for room,
// and finishes even during [Pool.Shutdown]. If ctx is the context of a task on
// the same pool, Map cannot deadlock: see [Future.Join].
//
// fn must not use its context after it returns, since calls may share one. If
// fn calls Done on its context, or derives a cancelable context from it, that
// context is not shared, and is canceled when fn returns.
//
// For [TaskInfo], a call's wait begins when it enters the window.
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

// A mapping is a call of Map, and its lane's source. The lane pulls items from
// it as slots come free, so an item that has not been sent is nothing but an
// index.
//
// Directly on a pool it has a shortcut. While nothing waits in the pool and
// nothing times its tasks, a worker that finishes an item would send the next
// and take it straight back. So it claims the next index with one atomic step
// instead. Whatever looks at the queue or the totals closes the shortcut first,
// and counts each claim as a submission and a success.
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
		// Any flag means that this is no worker, or that the item has lent its
		// place.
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
