package executor

import (
	"cmp"
	"context"

	"github.com/executor/executor/internal/clock"
)

// How a lane accepts a task: it rejects the task, adds it to the backlog, or
// sends it at once.

// execInLane is Execute for a lane. A task that has to wait needs no job yet.
func execInLane[F laneFinder](ctx context.Context, find F, fn func(context.Context)) error {
	s := find.spec()
	if err := checkCall(ctx, s.exec, fn != nil); err != nil {
		return err
	}
	plain := plainTask{ctx: ctx, fn: fn}
	if s.timed() {
		plain.since = clock.Now()
	}
	s.mu.Lock()
	l := find.laneLocked()
	if !l.mustWaitLocked(0) || !l.hasRoomLocked() || l.judgeLocked() != nil || l.needsProbeLocked(0) {
		return submitLockedToLane(newDetached(plain), find)
	}
	err := l.checkStateLocked(Task{})
	if err == nil {
		l.backlog.pushPlain(plain)
		l.countWaitingLocked()
	}
	l.unlock()
	return err
}

// submitToLane is ExecuteTask for a lane.
func submitToLane[F laneFinder](t Task, find F) error {
	j, s := t.job, find.spec()
	if j == nil {
		return errSpent
	}
	if from := j.rejectedBy(); from != nil {
		return from.handOver(t, false, func(t Task) error { return submitToLane(t, find) })
	}
	if j.at.Load() != nil {
		return t.unclaimable()
	}
	if s.limits != nil {
		t.reachLimits(s)
	}
	if t.mode&probing != 0 {
		if err := s.checkOpen(t); err != nil {
			return err
		}
		return s.exec.ExecuteTask(t)
	}
	if s.timed() {
		j.stamp()
	}
	if s.pool != nil && t.links.hasLane() {
		defer t.reach(s.pool).release()
	}
	s.mu.Lock()
	return submitLockedToLane(t, find)
}

// submitLockedToLane is called with the lanes locked, and unlocks them.
func submitLockedToLane[F laneFinder](t Task, find F) error {
	l := find.laneLocked()
	if l.needsProbeLocked(l.modeLocked(t)) {
		l.unlock()
		p, path := probe(t.Context(), l.exec)
		l.mu.Lock()
		l = find.laneLocked() // a key may have been forgotten meanwhile
		if p != nil {
			l.routeLocked(p)
			l.leadToLocked(path)
		}
	}
	return l.submitAndUnlock(t)
}

// submitAndUnlock takes a loose task, or returns why not.
func (l *lane) submitAndUnlock(t Task) (err error) {
	switch err = l.acceptLocked(t, nil); {
	case err == errSpent: //nolint:errorlint // it was canceled on its way, perhaps, so it is too late to reject it
		defer func() { err = t.unclaimable() }()
	case err == nil && t.links != nil && l.holdsLocked(t.job):
		defer t.noteHeld(l.sender.onlyPool(), !l.hasRoomLocked())
	}
	if l.pool == nil {
		l.unlock()
	} else {
		l.unlockAndOpen()
	}
	return err
}

// holdsLocked reports whether j waits in the lane's backlog, or in that of a
// direct lane further in.
func (l *lane) holdsLocked(j *job) bool {
	at := j.at.Load()
	return at == &l.location || l.pool != nil && at != nil && at.lane != nil
}

// noteHeld tells the lanes further out that their task waits in another lane,
// which it may have filled. If that is behind a wrapper that has led only to p,
// they hear of p too, so that its ShutdownNow finds them.
func (t Task) noteHeld(p *Pool, full bool) {
	if p != nil {
		t.reach(p).release()
	}
	if full {
		t.links.note(heldLast, nil)
	} else {
		t.links.note(held, nil)
	}
}

// acceptLocked has the lane take a task: it turns the task away, adds it to the
// backlog, or sends it. The job is at from, which is nil unless a direct lane
// further out is passing it on. If there is an error, the job is loose, or
// somebody else has claimed it and the error is errSpent.
func (l *lane) acceptLocked(t Task, from *location) error {
	if l.helper && l.busy {
		t.mode |= kept
	}
	if err := l.checkOpen(t); err != nil {
		if from != nil {
			t.job.loosen(nil)
		}
		return err
	}
	if l.turnsAwayLocked(t) {
		if from != nil {
			t.job.loosen(nil)
			from = nil
		}
		if err := l.awaitRoomLocked(t); err != nil {
			return err
		}
	}
	t.mode = l.modeLocked(t)
	switch {
	case l.mustWaitLocked(t.mode):
		return l.addToBacklogLocked(t, from)
	case l.pool == nil:
		return l.callForSubmitterLocked(t)
	case !t.moveTo(from, &l.pool.moving):
		return errSpent
	}
	return l.forwardLocked(t)
}

// modeLocked returns t's mode, with byTask if a task submits it to a busy
// limiter or key behind a wrapper.
func (l *lane) modeLocked(t Task) mode {
	if l.pool == nil && !l.helper && l.busy && lenderOf(t.Context()) != nil {
		return t.mode | byTask
	}
	return t.mode
}

func (l *lane) addToBacklogLocked(t Task, from *location) error {
	if err := l.checkStateLocked(t); err != nil {
		if from != nil {
			t.job.loosen(nil)
		}
		return err
	}
	l.closeFastPathsLocked() // or a later task could overtake this one
	if !t.moveTo(from, &l.location) {
		return errSpent
	}
	l.backlog.push(t.job)
	l.countWaitingLocked()
	t.job.arrived(!l.helper)
	return nil
}

// countWaitingLocked follows a task's arrival in the backlog.
func (l *lane) countWaitingLocked() {
	l.countLocked(0, 1)
	l.busy = l.busy || l.active == 0 // it waits for a token or for Resume, and is owed
}

// mustWaitLocked reports whether a task that arrives now belongs in the
// backlog.
func (l *lane) mustWaitLocked(m mode) bool {
	switch {
	case l.active >= l.width, l.backlog.len() > 0, l.limits.mustNotSendLocked(), !l.hasTokenLocked():
		return true
	case !l.busy:
		return m&owed != 0 && !l.totalAllowsLocked()
	case l.pool == nil:
		return m&byTask != 0 || !l.mayCallLocked()
	}
	return l.waking >= maxBatch || !l.hasShareLocked()
}

// checkStateLocked returns why a shutdown keeps t out of the backlog, or nil.
func (l *lane) checkStateLocked(t Task) error {
	switch err := l.checkOpen(t); {
	case err != nil:
		return err
	case l.pool != nil:
		return l.pool.checkStateLocked(t)
	case l.helper:
		return nil
	}
	// An idle lane knows no pool, yet its task may wait for a token, or its
	// submitter for the total.
	if p := l.likelyPoolLocked(); p != nil && l.active == 0 {
		l.routeLocked(p)
	}
	if l.sender.limited == nil && l.active == 0 {
		l.leadToLocked(l.likelyLimitedLocked())
	}
	return cmp.Or(l.sender.limited.checkOpen(t), l.checkRoutesLocked(t))
}
