package executor

import (
	"fmt"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/monitor"
)

// A full lane turns a submitter away, or makes it wait. Each lane has a line of
// its own. Whoever makes room calls the earliest submitter whose lane has some,
// if the total has too. That one submits, and so calls the next. Newcomers
// cannot pass meanwhile.

// A blockedLine is the submitters who wait for room in one lane. It is never
// empty.
type blockedLine struct {
	list.List[submitter, *submitter]
	// passers counts the owed tasks that have come since the last submitter
	// went in. They do not count against the first, or a long Map, which always
	// has a task past the capacity, would starve it.
	passers int
	listed  bool // it is in laneLimits.next,
	index   int32
}

type submitter struct {
	list    list.Links[submitter]
	arrival int64
	job     *job
	called  chan struct{}
	sender  *lane // instead of called, for a busy lane further out that waits for the total
}

func (s *submitter) Links() *list.Links[submitter] { return &s.list }

// hasRoomLocked reports whether the lane can take a newcomer's task.
func (l *lane) hasRoomLocked() bool {
	m := l.limits
	return m == nil || m.totalHasRoomLocked() && l.blocked == nil && l.fitsLocked(0)
}

// totalHasRoomLocked reports whether the total can take a newcomer's task.
func (m *laneLimits) totalHasRoomLocked() bool {
	ahead := m.Active + m.Waiting
	if m.next.Len() > 0 {
		ahead += m.inLines
	}
	return ahead < m.total
}

// fitsLocked reports whether the lane's capacity allows another task, if so
// many are not counted.
func (l *lane) fitsLocked(uncounted int) bool {
	return max(l.active+l.backlog.len()-uncounted, 0)-l.width < l.limits.capacity
}

// turnsAwayLocked reports whether t cannot enter the lane now. An owed task
// cannot be rejected, so it waits past the capacity, as it would in a pool's
// line. The lane that sent it then sends no more until it has started.
func (l *lane) turnsAwayLocked(t Task) bool {
	if t.mode&owed == 0 {
		return !l.hasRoomLocked() && !l.needsNoRoom(t) || l.forecastLocked(t.job).tooLong()
	}
	if l.blocked != nil {
		l.blocked.passers++
	}
	return false
}

// needsNoRoom reports whether t is the first task of a helper that a task of
// this lane has called. That task will lend its own slot, so t needs no room,
// and rejecting it would make recursion fail on a full Limiter.
func (l *lane) needsNoRoom(t Task) bool {
	return t.mode&nested != 0 && lenderOf(t.Context()).hasSlot(func(other *lane) bool { return other == l })
}

// awaitRoomLocked is for a loose task that the lane turns away. It returns the
// rejection, or else waits, with the lane unlocked, until t may enter or has
// been canceled.
func (l *lane) awaitRoomLocked(t Task) error {
	m, closing := l.limits, l.closingLocked()
	if err := l.checkStateLocked(t); err != nil {
		return err
	}
	if !m.blocking {
		return l.rejectLocked(t.job)
	}
	ctx, refusals, s := t.Context(), m.refusals, &submitter{job: t.job, called: make(chan struct{}, 1)}
	l.joinLineLocked(s)
	m.Blocked++
	defer l.recordBlockedLocked(t)()
	defer l.notifyAtShutdownLocked(s.called)()
	var done chan struct{}
	if t.job.is(tied) {
		t.job.mu.Lock()
		done = t.job.channelLocked()
		t.job.mu.Unlock()
	}
	locked := true
	defer func() {
		if !locked { // the unlock called users' code, which did not return
			defer t.Drop(errAbandoned)
			l.mu.Lock()
			defer l.unlock()
		}
		l.leaveLineLocked(s)
		m.Blocked--
	}()
	for {
		changed := m.changedLocked()
		locked = false
		l.unlock()
		select {
		case <-s.called:
		case <-changed:
		case <-closing:
		case <-ctx.Done():
		case <-done:
		}
		l.mu.Lock()
		locked = true
		closing = l.closingLocked()
		switch err := l.checkStateLocked(t); {
		case err != nil:
			return err
		case m.refusals != refusals:
			return l.rejectLocked(t.job)
		case m.firstLocked() == s:
			l.blocked.passers = 0
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("%w: %w", l.rejectLocked(t.job), ctx.Err())
		case isClosed(done):
			return nil
		}
	}
}

// rejectLocked counts a rejection, and returns its error.
func (l *lane) rejectLocked(j *job) error {
	m := l.limits
	m.Rejected++
	monitorOf(l.lastPool.Load()).Add(monitor.Counts{Rejected: 1})
	if l.pool != nil {
		l.pool.totals.limited++
	}
	if m.total < Unbounded && l.fitsLocked(0) && !m.totalHasRoomLocked() {
		return l.explainLocked(j, fmt.Errorf("%w: %d are already unfinished over all keys", ErrSaturated, m.total))
	}
	return l.explainLocked(j, m.errFull)
}

func (l *lane) joinLineLocked(s *submitter) {
	m := l.limits
	m.inLines++
	m.arrivals++
	s.arrival = m.arrivals
	if l.blocked == nil {
		l.blocked = new(blockedLine)
	}
	l.blocked.PushBack(s)
}

func (l *lane) leaveLineLocked(s *submitter) {
	l.limits.inLines--
	l.blocked.Remove(s)
	l.relistLocked()
	if l.blocked.Len() == 0 {
		l.blocked = nil
	}
}

// relistLocked brings the lane's entry in laneLimits.next up to date.
func (l *lane) relistLocked() {
	b, next := l.blocked, &l.limits.next
	if b == nil {
		return
	}
	if b.listed {
		next.Remove(b.index)
	}
	b.listed = b.Len() > 0 && l.fitsLocked(b.passers) && !l.forecastLocked(b.Front().job).tooLong()
	if b.listed {
		next.Push(b.Front().arrival, l, &b.index)
	}
}

// firstLocked returns the blocked submitter who may go in now, or nil.
func (m *laneLimits) firstLocked() *submitter {
	if m.next.Len() == 0 || m.Active+m.Waiting >= m.total {
		return nil
	}
	_, l := m.next.First()
	return l.blocked.Front()
}

func (m *laneLimits) callFirstLocked() {
	switch s := m.firstLocked(); {
	case s == nil:
	case s.sender != nil:
		s.sender.markReadyLocked()
	default:
		notify(s.called)
	}
}

// hasBlockedLocked reports whether any submitter waits. m may be nil.
func (m *laneLimits) hasBlockedLocked() bool { return m != nil && m.inLines > 0 }

func (m *laneLimits) changedLocked() chan struct{} {
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.changed
}

func (m *laneLimits) wakeAllLocked() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// closingLocked returns a channel that is closed when the lane's pool is shut
// down, or nil if it knows no pool that is running. Call it before
// checkStateLocked, so that one of the two sees a shutdown.
func (l *lane) closingLocked() <-chan struct{} {
	if p := l.likelyPoolLocked(); p != nil && p.ctl.state() == StateRunning {
		return p.open.Done()
	}
	return nil
}
