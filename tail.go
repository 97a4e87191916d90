package executor

import (
	"context"
	"sync"

	"github.com/executor/executor/internal/clock"
)

// A tail is the end at which submitters append to a first-in, first-out queue
// under a lock of their own, so that they do not contend with workers.
//
// It works on credit. A submitter that has been through full admission grants
// some if the next submissions would need no decision and no wake-up: see
// Pool.openLocked. Whatever could change that closes the tail first, which is
// done by admission, by Pool.lock, and by a worker that finds the queue dry. So
// a decision sees the queue's exact length, and a worker parks only after a
// look that left the tail both empty and closed.
type tail struct {
	mu       sync.Mutex
	credit   int
	added    int  // since the last drain
	watching bool // a copy of Queue.watching

	// One helper at a time may use the credit too, while its lane would do
	// nothing but send. The lane hears of those tasks when they are counted in.
	// link is written under both locks.
	link   *link
	sent   int  // of added
	sweeps bool // those need no watches
}

// executePlain admits a task without making a job, if there is room for it.
func (p *Pool) executePlain(ctx context.Context, fn func(context.Context)) bool {
	if p == nil || !p.isFIFO || ctx == nil || fn == nil {
		return false
	}
	e := entry{ctx: ctx, fn: fn}
	if p.timed {
		e.since = clock.Now()
	}
	if p.queue.offer(e) {
		return true
	}
	p.mu.Lock()
	ok := p.ctl.state() == StateRunning && p.placeLocked(e, asNewcomer)
	if ok {
		p.totals.submitted++
	}
	p.unlockAndOpen()
	return ok
}

// offerTask queues t by way of the tail, if that is open.
func (p *Pool) offerTask(t Task) bool {
	j, parent := t.job, t.tiedTo()
	if !p.isFIFO || j.at.Load() != nil || parent.Err() != nil {
		return false
	}
	p.prepare(j)
	ok, watching := p.queue.offerJob(t, nil)
	if ok {
		j.arrived(p.mustWatch(parent, t.links, watching))
	}
	return ok
}

// unlockAndOpen is unlock for a submitter, whom others may be about to follow.
func (p *Pool) unlockAndOpen() {
	p.balanceLocked()
	p.openLocked(nil)
	p.flushAndUnlock()
}

// openLocked opens the tail if admission would do nothing but queue.
func (p *Pool) openLocked(helper *link) {
	q := p.queue
	if q.order != nil || p.load != nil || !p.onlyQueuesLocked() {
		return
	}
	q.closeFastPaths()
	room := p.roomLocked()
	if !q.watching && !p.timed {
		room = min(room, maxUnwatched)
	}
	if room > 0 {
		q.grant(room, helper)
	}
}

// onlyQueuesLocked reports whether a task that arrives now would neither wake a
// worker nor start one.
func (p *Pool) onlyQueuesLocked() bool {
	if len(p.idle) > 0 && !p.cascading {
		return false
	}
	return p.ctl.state() == StateRunning && p.ctl.workers() >= p.wantedLocked(false)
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

// offerJob is offer for a loose job. It also reports whether its context must
// be watched. If helper is not nil, the tail must have been opened for that
// link.
func (q *Queue) offerJob(t Task, helper *link) (ok, watching bool) {
	tail := &q.tail
	tail.mu.Lock()
	ok = (helper == nil || helper == tail.link) && tail.added < tail.credit && t.moveTo(nil, &q.pool.inQueue)
	if ok {
		tail.added++
		q.fifo.Push().ctx = t.job
	}
	watching = tail.watching || q.pool.timed
	if ok && helper != nil {
		tail.sent++
		watching = watching && !tail.sweeps
	}
	tail.mu.Unlock()
	return ok, watching
}

// grant and drain need the pool's lock.

// grant opens the tail for n tasks, which may be those of the helper whose link
// is l.
func (q *Queue) grant(n int, l *link) {
	tail, sweeps := &q.tail, l.sweepsLocked(q.pool)
	tail.mu.Lock()
	tail.credit, tail.watching, tail.link, tail.sweeps = n, q.watching, l, sweeps
	tail.mu.Unlock()
	q.opened |= tailOpen
}

// drain counts in what has been added, and reports whether there was any. If
// there was none, or closing is set, it closes the tail.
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
		tail.credit, tail.link = 0, nil
		q.opened &^= tailOpen
	}
	tail.mu.Unlock()
	q.len += n
	q.admitted += uint64(n)
	return n > 0
}

// unlockAndOpen is unlock for a direct lane's submitter, who may be about to
// bring more.
func (l *lane) unlockAndOpen() {
	l.markReadyLocked()
	l.pool.balanceLocked()
	if l.onlySendsLocked() {
		l.pool.openLocked(&l.link)
	}
	l.pool.flushAndUnlock()
}

// onlySendsLocked reports whether the lane would send each task that arrives
// straight to the queue. A helper that is given its tasks, unlike Map, never
// has more than its width.
func (l *lane) onlySendsLocked() bool {
	return l.helper && l.busy && l.inner == nil && l.source == nil && l.backlog.len() == 0 &&
		l.pool.queue.capacity == Unbounded
}

// sendQuickly sends a helper's new job without the pool's lock, if the tail
// allows that.
func (b *batch) sendQuickly(j *job) bool {
	p, l := b.settings.pool, &b.lane
	if p == nil {
		return false
	}
	p.prepare(j)
	ok, watching := p.queue.offerJob(Task{job: j, links: &l.link}, &l.link)
	if ok {
		j.arrived(watching)
	}
	return ok
}

func (l *lane) sentLocked(n int) {
	l.active += n
	l.pending += n
	l.passed = min(l.passed, l.pending)
}

// closeFastPathsLocked closes the fast paths if the lane's tasks use one, which
// makes its counts exact.
func (l *lane) closeFastPathsLocked() {
	if l.pool == nil {
		return
	}
	q := l.pool.queue
	if q.tail.link == &l.link || q.opened&headOpen != 0 && q.head.Load().link == &l.link {
		q.closeFastPaths()
	}
}
