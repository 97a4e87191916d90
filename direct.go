package executor

// How a direct lane sends: with a call into its pool, whose lock it shares. The
// other way of sending is in wrapper.go.

// hasShareLocked reports whether a direct lane may add to what it has waiting
// in its executor.
func (l *lane) hasShareLocked() bool {
	switch {
	case !l.totalAllowsLocked():
		return false
	case l.pending <= l.passed, l.awaited > 0, l.turn != nil:
		return true
	case l.inner != nil:
		return l.inner.laneLocked().hasRoomLocked()
	}
	return l.pending < l.pool.shareLocked(l)
}

func (l *lane) sendLocked(spare *job) *job {
	if !l.hasNextLocked() || l.pool.ctl.state() >= StateStopped || !l.hasShareLocked() {
		return nil
	}
	t := l.nextLocked(&l.pool.moving, spare)
	// t is owed and kept, so it is not rejected: the pool has not stopped, and
	// a Limiter further in cannot finish draining while this lane has tasks.
	_ = l.forwardLocked(t)
	return t.job
}

// forwardLocked gives a moving task a slot, and passes it to a direct lane's
// executor.
func (l *lane) forwardLocked(t Task) (err error) {
	token := l.takeSlotLocked(&t)
	if t.links == nil {
		t.links = &l.link
	} else {
		chain := l.link
		chain.next, t.links = t.links, &chain
	}
	t.job.links = t.links
	if l.sweeps && l.pending == 0 && l.pool.queue.tail.link != &l.link {
		l.sweeps = false
	}
	l.pending++
	if l.inner != nil {
		inner := l.inner.laneLocked()
		l.leaveTurnLocked()
		err = inner.acceptLocked(t, &l.pool.moving)
		inner.markReadyLocked()
	} else {
		l.pool.countLocked(t.job)
		err = l.pool.admitLocked(&arrival{Task: t}, l.policy)
	}
	if err != nil {
		token.giveBackLocked()
		l.noteLocked(withdrawn)
	} else if l.active > 0 { // the policy may have run or dropped it
		l.busy = true
	}
	return err
}

func (l *lane) noteLocked(e event) {
	switch e {
	case handed:
		l.waking++
		fallthrough
	case started:
		l.pending--
		l.busy = true
	case passed:
		l.passed++
	case awoke:
		l.waking--
	case withdrawn:
		l.pending--
		l.freeSlotLocked()
	case finished:
		l.freeSlotLocked()
	}
	l.passed = min(l.passed, l.pending)
	l.markReadyLocked()
}

func (l *lane) note(e event, _ *Pool) {
	if e < started {
		return // a direct lane can see for itself where its tasks wait
	}
	l.mu.Lock()
	l.noteLocked(e)
	l.advanceAndUnlock()
}

// markReadyLocked has a direct lane advanced before its pool is unlocked. Doing
// that at once would admit a task in the middle of whatever the pool is doing.
func (l *lane) markReadyLocked() {
	if !l.ready && !l.isAtRestLocked() {
		l.ready = true
		l.pool.ready = append(l.pool.ready, l)
	}
}

// isAtRestLocked reports whether to advance a direct lane would do nothing: it
// is not idle, and has neither tasks to send nor submitters to let in.
func (l *lane) isAtRestLocked() bool {
	hasTasks := l.backlog.len() > 0 || l.source != nil || l.entry.listed || l.bucket.hasWaiting()
	return l.active > 0 && !hasTasks && !l.limits.hasBlockedLocked()
}

// advanceLocked stops at a task that wakes a worker. That worker carries on
// once it runs.
func (l *lane) advanceLocked() (more bool) {
	l.ready = false
	l.offerTokensLocked()
	sent := 0
	for sent < maxBatch && l.waking == 0 && l.sendLocked(nil) != nil {
		sent++
	}
	if l.source != nil && l.pool.ctl.state() >= StateStopped {
		l.closeSourceLocked()
	}
	l.pool.setOwingLocked(&l.entry, l.tidyLocked())
	l.keepTurnLocked()
	if l.source != nil {
		l.source.paused()
	}
	return sent == maxBatch
}
