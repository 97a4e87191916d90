package executor

import (
	"context"
	"slices"
)

// A pause is what a Limiter or Keyed keeps for Pause. The lanes' lock guards
// it.
//
// Whatever is shutting down waits for the tasks that it is owed, and would wait
// in vain for a paused lane. So a pause watches each pool and Limiter that the
// lanes lead to, and ends for good when one of them is shut down.
type pause struct {
	watches map[context.Context]func() bool // by the context "open" of each; nil unless paused
	isOver  bool                            // a shutdown has ended it for good
}

func (m *laneLimits) pauseLanes() {
	check(m.check())
	m.mu.Lock()
	defer m.unlock()
	if m.Paused || m.isOver {
		return
	}
	m.Paused, m.watches = true, map[context.Context]func() bool{}
	m.watchPathLocked(limitsPath{&m.laneSpec})
	m.watchPathLocked(m.lastLimited)
	if p := m.lastPool.Load(); p != nil {
		m.watchLocked(p.open)
	}
	lanes := slices.Collect(m.all)
	for _, l := range lanes {
		if l.sender == nil {
			continue
		}
		m.watchPathLocked(l.sender.limited)
		for _, r := range l.sender.routes {
			m.watchLocked(r.pool.open)
		}
	}
	if !m.isPausedLocked() {
		m.endPauseLocked()
	}
	m.advanceLocked(lanes) // each gives up its turn at a total further in
}

// watchLocked has a pause end when open does. m may be nil.
func (m *laneLimits) watchLocked(open context.Context) {
	if m.mustNotSendLocked() && m.watches[open] == nil {
		m.watches[open] = context.AfterFunc(open, m.resume)
	}
}

func (m *laneLimits) watchPathLocked(path limitsPath) {
	for open := range path.opens {
		m.watchLocked(open)
	}
}

// mustNotSendLocked reports whether the lanes must send nothing. m may be nil.
func (m *laneLimits) mustNotSendLocked() bool { return m != nil && m.Paused }

// isPausedLocked is mustNotSendLocked, but is false from the moment of a
// shutdown, which the watch takes a moment to act on.
func (m *laneLimits) isPausedLocked() bool {
	for open := range m.watches {
		if open.Err() != nil {
			return false
		}
	}
	return m.Paused
}

func (m *laneLimits) resume() {
	check(m.check())
	m.mu.Lock()
	defer m.unlock()
	if m.Paused {
		m.endPauseLocked()
		m.advanceLocked(slices.Collect(m.all))
	}
}

func (m *laneLimits) endPauseLocked() {
	m.isOver = !m.isPausedLocked()
	for _, stop := range m.watches {
		stop()
	}
	m.Paused, m.watches = false, nil
}
