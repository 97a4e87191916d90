package executor

import (
	"context"
	"sync/atomic"
)

// A drain is what a Limiter or Keyed keeps for Shutdown, which waits until the
// lanes have no task and there is no hold. There is a hold for:
//
//   - each job that has left the lanes, until its callbacks have run
//   - each lane further out that has tasks left to send
type drain struct {
	open     context.Context // ends at Shutdown
	shutDown context.CancelFunc
	holds    atomic.Int64
	drained  atomic.Bool   // Shutdown has seen the end, so no task is accepted again
	emptied  chan struct{} // notified when Shutdown should look again
}

func (d *drain) init() {
	d.open, d.shutDown = context.WithCancel(context.Background())
	d.emptied = make(chan struct{}, 1)
}

var errLimiterShutdown error = &kindError{ErrShutdown, "executor: the Limiter or Keyed is shut down"}

func (m *laneLimits) shutdown(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if err := m.check(); err != nil {
		return err
	}
	m.mu.Lock()
	m.shutDown()
	m.wakeAllLocked()
	m.mu.Unlock()

	defer notify(m.emptied) // this call may have taken a notice that another needs
	for !m.isDrained() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		select {
		case <-m.emptied:
		case <-ctx.Done():
		}
	}
	return nil
}

func (m *laneLimits) isDrained() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Active+m.Waiting == 0 && m.holds.Load() == 0 {
		m.drained.Store(true)
	}
	return m.drained.Load()
}

func (d *drain) noteEmptied() {
	if d.open.Err() != nil {
		notify(d.emptied)
	}
}

// hold takes a hold, or gives one up.
func (d *drain) hold(take bool) {
	if take {
		d.holds.Add(1)
	} else if d.holds.Add(-1) == 0 {
		d.noteEmptied()
	}
}

// allLimits yields the limits of s, and of each Limiter or Keyed further in
// with no wrapper between. s may be nil.
func (s *laneSpec) allLimits(yield func(*laneLimits) bool) {
	for s != nil && (s.limits == nil || yield(s.limits)) {
		s = s.innerSpec()
	}
}

func (s *laneSpec) innerSpec() *laneSpec {
	if s.inner == nil {
		return nil
	}
	return s.inner.spec()
}

func (s *laneSpec) holdAll(take bool) {
	for m := range s.allLimits {
		m.hold(take)
	}
}

// checkOpen returns an error if t is too late for s, or for a Limiter or key
// further in with no wrapper between.
func (s *laneSpec) checkOpen(t Task) error {
	for m := range s.allLimits {
		if m.open.Err() != nil && !m.acceptsLate(t) {
			return errLimiterShutdown
		}
	}
	return nil
}

// acceptsLate reports whether m, which is shut down, accepts t all the same.
func (m *laneLimits) acceptsLate(t Task) bool {
	if t.mode&kept != 0 {
		return !m.drained.Load()
	}
	return t.mode&nested != 0 && lenderOf(t.Context()).hasSlot(func(l *lane) bool { return l.limits == m })
}

// A leftBacklog is the link of a job that has ended in a backlog, and so has no
// slot.
type leftBacklog struct{ limits *laneLimits }

func (leftBacklog) note(event, *Pool) {}

// abandonLocked claims a job that has just been removed from the backlog.
func (l *lane) abandonLocked(j *job, err error, how ending) {
	j.abandon(err, how)
	if l.limits != nil {
		j.links = &link{follower: leftBacklog{l.limits}, next: j.links}
	}
	j.holdLimits()
}

// limits returns the Limiter or Keyed that the link belongs to, or nil.
func (l *link) limits() *laneLimits {
	switch f := l.follower.(type) {
	case *lane:
		return f.limits
	case *submission:
		return f.limits
	case leftBacklog:
		return f.limits
	}
	return nil
}

// holdLimits takes the holds of a job that has ended, unless it has them. Call
// it before anybody can see that the job has left its lanes.
func (j *job) holdLimits() {
	if j.links == nil || j.ending&holding != 0 {
		return
	}
	if _, plain := j.body.(*detached); plain && j.ending&unrun == 0 && !j.links.hasOnDone() {
		return // nothing follows its end
	}
	if j.links.holdLimits(true) {
		j.ending |= holding
	}
}

func (l *link) holdLimits(take bool) (found bool) {
	for ; l != nil; l = l.next {
		if m := l.limits(); m != nil {
			m.hold(take)
			found = true
		}
	}
	return found
}

func (l *link) releaseLimits() { l.holdLimits(false) }
