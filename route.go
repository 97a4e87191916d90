package executor

import (
	"slices"
)

// A route is a pool that a sender has reached.
type route struct {
	pool    *Pool
	entry   laneEntry // in the pool's list, so that ShutdownNow finds the lane
	pending int       // tasks that wait there
	held    bool      // the lane has a hold on the pool
	stopped bool      // the lane has been told that the pool has stopped
}

// routeLocked returns the lane's route to p, which it adds if need be.
func (l *lane) routeLocked(p *Pool) *route {
	s := l.sender
	if l.lastPool.Load() == nil && l.limits != nil {
		l.limits.wakeAllLocked() // blocked submitters have had no pool to watch
	}
	s.latest = p
	if last := l.lastPool.Load(); last != p {
		l.lastPool.Store(p)
		l.routed = last != nil
	}
	if i := slices.IndexFunc(s.routes, func(r *route) bool { return r.pool == p }); i >= 0 {
		return s.routes[i]
	}
	r := &route{pool: p, entry: laneEntry{lane: l}}
	p.mu.Lock()
	p.lanes.PushBack(&r.entry)
	r.stopped = p.ctl.state() >= StateStopped
	p.mu.Unlock()
	s.routes = append(s.routes, r)
	return r
}

// likelyPoolLocked returns the pool that the lane's next task will probably reach, or nil. That is the one
// that its last did, or else that of any key, unless the wrapper has others and this one is shut down.
func (l *lane) likelyPoolLocked() *Pool {
	p := l.lastPool.Load()
	if l.pool == nil && l.sender.latest != nil {
		p = l.sender.latest
	}
	if l.routed && p.ctl.state() != StateRunning {
		return nil
	}
	return p
}

// hold takes or gives up the hold on the route's pool. A pool that has stopped waits for no lane.
func (r *route) hold(want bool) {
	want = want && !r.stopped
	switch {
	case want == r.held:
	case want:
		r.pool.ctl.hold()
	default:
		r.pool.release()
	}
	r.held = want
}

func (s *sender) dropRoutes(drop func(*route) bool) {
	s.routes = slices.DeleteFunc(s.routes, func(r *route) bool {
		if !drop(r) {
			return false
		}
		r.pool.mu.Lock()
		r.pool.lanes.Remove(&r.entry)
		r.pool.mu.Unlock()
		r.hold(false)
		return true
	})
}

// checkState returns the error for a task that would join the backlog after shutdown.
// Behind a router, a pool that is owed nothing more does not close the lane for the others.
func (s *sender) checkState(t Task) error {
	open := func(r *route) bool { return r.pool.ctl.state() == StateRunning }
	if slices.ContainsFunc(s.routes, open) {
		s.dropRoutes(func(r *route) bool { return !r.held && !open(r) })
	}
	for _, r := range s.routes {
		r.hold(true) // first, so that a pool that is seen to be running waits for t
		if !open(r) && !t.keptBy(r.pool) {
			return r.pool.errShutdown
		}
	}
	return nil
}

// stopping reports whether ShutdownNow is on its way to drop the backlog.
func (s *sender) stopping() bool {
	return len(s.routes) == 1 && !s.routes[0].stopped && s.routes[0].pool.ctl.state() == StateStopped
}

// stop notes that p has stopped, and reports whether that ends the backlog. It does not
// if the wrapper has used another pool too, since nobody knows where each task will go.
func (s *sender) stop(p *Pool) (only bool) {
	for _, r := range s.routes {
		if r.pool == p {
			r.stopped, only = true, len(s.routes) == 1
		}
	}
	return only
}

// onlyPool returns the one pool that the lane has reached since it became busy,
// or nil. s may be nil.
func (s *sender) onlyPool() *Pool {
	if s == nil || len(s.routes) != 1 {
		return nil
	}
	return s.routes[0].pool
}
