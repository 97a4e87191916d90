package executor

// A busy lane's tasks cannot be rejected, so a Keyed's total cannot turn them
// away. Instead a lane that is direct on one of the keys sends only while the
// total has room. Until then it stands in the key's line of blocked submitters,
// and after each task goes to the back, so that it takes turns with them and
// with other such lanes.

// sharesTotalWith reports whether other is a lane of the Limiter or Keyed that
// s is direct on.
func (s *laneSpec) sharesTotalWith(other *lane) bool { return other.laneSpec == s.inner.spec() }

// totalAllowsLocked reports whether the total further in, if any, lets the lane
// send a task.
func (l *lane) totalAllowsLocked() bool {
	if l.inner == nil || l.pool == nil {
		return true
	}
	m := l.inner.spec().limits
	switch {
	case l.awaited > 0, l.pastTotal && l.active == 0: // the task that waits for it may be all that fills the total
		return true
	case l.turn != nil:
		return m.firstLocked() == l.turn
	}
	return m.total == Unbounded || m.totalHasRoomLocked()
}

// keepTurnLocked has the lane stand in line for as long as only the total holds
// it back.
func (l *lane) keepTurnLocked() {
	if l.turn == nil && l.totalAllowsLocked() {
		return
	}
	hasTask := (l.backlog.len() > 0 || l.source != nil) && !l.limits.mustNotSendLocked()
	switch wants := hasTask && l.busy && l.active < l.width && (l.bucket == nil || l.bucketAllowsLocked()); {
	case !wants:
		l.leaveTurnLocked()
	case l.turn == nil:
		l.turn = &submitter{sender: l}
		inner := l.inner.laneLocked()
		inner.joinLineLocked(l.turn)
		inner.markReadyLocked()
	}
}

func (l *lane) leaveTurnLocked() {
	if l.turn == nil {
		return
	}
	inner := l.inner.laneLocked()
	if inner.blocked.Front() == l.turn {
		inner.blocked.passers = 0
	}
	inner.leaveLineLocked(l.turn)
	inner.markReadyLocked()
	l.turn = nil
}
