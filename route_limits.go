package executor

import (
	"context"
	"slices"
)

// A wrapper may lead to a Limiter or a key, which can be shut down as a pool
// can. So a wrapped lane remembers which ones its tasks have come to. It keeps
// them from finishing their shutdown while it has tasks left to send, and
// rejects new tasks once one is shut down. route.go does the same for pools.

// A limitsPath is the Limiters and keys that a task has come to through
// wrappers, outermost first. It is never changed, only replaced.
type limitsPath []*laneSpec

func (path limitsPath) hold(take bool) {
	for _, s := range path {
		s.holdAll(take)
	}
}

func (path limitsPath) checkOpen(t Task) error {
	for _, s := range path {
		if err := s.checkOpen(t); err != nil {
			return err
		}
	}
	return nil
}

// opens yields the contexts that end when any of the path is shut down.
func (path limitsPath) opens(yield func(context.Context) bool) {
	for _, s := range path {
		for m := range s.allLimits {
			if !yield(m.open) {
				return
			}
		}
	}
}

// reachLimits tells the wrapped lanes that have sent t that it has come to the
// Limiter or key s.
func (t Task) reachLimits(s *laneSpec) {
	between := 0 // Limiters and keys, from the link to s
	for l := t.links; l != nil; l = l.next {
		switch f := l.follower.(type) {
		case *submission:
			f.reachLimits(between, s)
		case *prober:
			f.path = append(f.path, s)
		}
		if l.limits() != nil {
			between++
		}
	}
}

func (sub *submission) reachLimits(depth int, s *laneSpec) {
	sub.mu.Lock()
	defer sub.unlock()
	path := sub.sender.limited
	if sub.ended || depth > len(path) || depth < len(path) && path[depth] == s {
		return
	}
	last := sub.lastLimited
	sub.limitedMany = sub.limitedMany || depth < len(last) && last[depth] != s
	sub.leadToLocked(slices.Concat(path[:depth], limitsPath{s}))
}

// leadToLocked notes where the lane's wrapper leads now.
func (l *lane) leadToLocked(path limitsPath) {
	if len(path) > 0 {
		l.lastLimited = path
	}
	s := l.sender
	if s.holdsLimited {
		path.hold(true)
		s.limited.hold(false)
	}
	s.limited = path
	l.limits.watchPathLocked(path)
}

// likelyLimitedLocked is likelyPoolLocked for the Limiters and keys behind the
// wrapper.
func (l *lane) likelyLimitedLocked() limitsPath {
	if l.limitedMany && l.lastLimited.checkOpen(Task{}) != nil {
		return nil
	}
	return l.lastLimited
}

func (s *sender) holdLimited(want bool) {
	if want != s.holdsLimited {
		s.holdsLimited = want
		s.limited.hold(want)
	}
}

// notifyAtShutdownLocked has c notified when a Limiter or key further in is
// shut down, until stop is called.
func (l *lane) notifyAtShutdownLocked(c chan struct{}) (stop func()) {
	path := limitsPath{l.innerSpec()}
	if l.sender != nil {
		path = append(path, l.sender.limited...)
	}
	var stops []func() bool
	for open := range path.opens {
		stops = append(stops, context.AfterFunc(open, func() { notify(c) }))
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}
