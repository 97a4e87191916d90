package executor

import (
	"context"
	"slices"
	"sync/atomic"
)

// A route is a pool that a sender has reached.
type route struct {
	pool    *Pool
	entry   laneEntry // in the pool's list, so that ShutdownNow finds the lane
	pending int       // tasks that wait there
	held    bool      // the lane has a hold on the pool
	left    int       // once the wrapper has moved on from the pool, how many earlier tasks the lane has yet to send
	passed  bool      // the pool is shut down, and the wrapper has moved on
	stopped bool      // the lane has been told that the pool has stopped
}

// routeLocked returns the lane's route to p, which it adds if need be.
func (l *lane) routeLocked(p *Pool) *route {
	s := l.sender
	if l.lastPool.Load() == nil && l.limits != nil {
		l.limits.wakeAllLocked() // blocked submitters have had no pool to watch
	}
	s.latest = p
	l.limits.watchLocked(p.open)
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

// likelyPoolLocked returns the pool that the lane's next task will probably
// reach, or nil. That is the one that its last did, or else that of any key,
// unless the wrapper has others and this one is shut down.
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

// hold takes or gives up the hold on the route's pool. A pool that has stopped
// waits for no lane.
func (r *route) hold(want bool) {
	want = want && !r.stopped
	switch {
	case want == r.held:
	case want:
		r.pool.owingLanes.Add(1)
		r.pool.ctl.hold()
	default:
		if p := r.pool; p.owingLanes.Add(-1) == 0 && p.ctl.state() == StateShutdown {
			go func() { p.lock(); p.unlock() }() // retires the idle workers, and so must not be under the lane's lock
		}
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

// checkRoutesLocked returns ErrShutdown if the pool that the wrapper chose last
// has been shut down, so that t must not join the backlog. If the wrapper has
// moved on from a pool that is shut down, that pool waits only for the tasks
// that were accepted before.
func (l *lane) checkRoutesLocked(t Task) error {
	s := l.sender
	for _, r := range s.routes {
		r.hold(true) // first, so that a pool that is seen to be running waits for t
		switch {
		case r.pool.ctl.state() == StateRunning, t.keptBy(r.pool):
		case r.pool == s.latest:
			return r.pool.errShutdown
		case !r.passed:
			r.passed, r.left = true, l.backlog.len()
		}
	}
	return nil
}

// countSends notes that n tasks have left the backlog for the wrapper.
func (s *sender) countSends(n int) {
	for _, r := range s.routes {
		r.left -= n
	}
}

// needsProbeLocked reports whether a new task would be rejected because the
// pool or Limiter that the wrapper chose last is shut down, though it may now
// choose another.
func (l *lane) needsProbeLocked(m mode) bool {
	s := l.sender
	if s == nil || l.helper || m&kept != 0 {
		return false
	}
	if (s.latest == nil || s.latest.ctl.state() == StateRunning) && s.limited.checkOpen(Task{}) == nil {
		return false
	}
	return l.active+l.backlog.len() > 0 && l.mustWaitLocked(m)
}

// probe returns the pool to which a wrapper would send a task with ctx, if that
// is running, and otherwise nil. It also returns the Limiters on the way. The
// real task cannot find out, since it must wait its turn and pass through the
// wrapper once. So probe sends one that does nothing.
func probe(ctx context.Context, wrapper Executor) (*Pool, limitsPath) {
	var found prober
	t := newDetached(plainTask{ctx: ctx, fn: func(context.Context) {}})
	t.mode, t.links = probing, &link{follower: &found}
	if wrapper.ExecuteTask(t) != nil {
		return nil, nil
	}
	if p := found.Load(); p != nil { // so the probe has gone all the way
		return p, found.path
	}
	return nil, nil
}

// A prober follows a probe.
type prober struct {
	atomic.Pointer[Pool]
	path limitsPath
}

func (f *prober) note(e event, p *Pool) {
	if e == reached && p.ctl.state() == StateRunning {
		f.Store(p)
	}
}

// stopping reports whether ShutdownNow is on its way to drop the backlog.
func (s *sender) stopping() bool {
	return len(s.routes) == 1 && !s.routes[0].stopped && s.routes[0].pool.ctl.state() == StateStopped
}

// stop notes that p has stopped, and reports whether that ends the backlog. It
// does not if the wrapper has used another pool too, since nobody knows where
// each task will go.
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
