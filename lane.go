package executor

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/clock"
)

// A lane lets at most width of its tasks be in an executor at once, and keeps the
// rest in order, in its backlog. It is behind Limit, each key, and every helper.
//
// It moves in one way: it sends its next task to its executor. It tries to at each
// arrival, start and end of a task. It holds back only while one that it has sent has
// yet to start or while it waits for a token, and it hears of both, so it never stalls.
//
// A lane is idle until its executor has accepted a task, and then busy until its last
// task ends. Only an idle lane's task meets the policy. A busy lane's is owed: if the
// pool has no room, the task waits in the line of blocked submitters.
//
// A lane is direct if only our own executors lie between it and a pool. It then shares
// the pool's lock, and sends with a call under that lock. Any other lane has a lock
// of its own, which is taken before a pool's, and a sender: see wrapper.go.
type lane struct {
	*laneSpec
	location location // where a job is while it is in the backlog

	busy    bool
	active  int     // slots taken; this and pending are exact only after closeFastPathsLocked
	awaited int     // jobs in the backlog that a running task waits for
	urgent  *urgent // nil while awaited is zero
	backlog backlog
	source  source       // where tasks come from after the backlog; may be nil
	key     laneKey      // nil unless the lane is a key's; never changes
	isKnown bool         // its Keyed has it, until it is next idle and has nothing to remember
	blocked *blockedLine // nil while no submitter waits for room: see blocking.go
	bucket  *bucket      // nil without a rate, and may be while it is full: see rate.go

	sender *sender // nil if the lane is direct, and only then are the fields below used

	link    link // the whole chain of a task that has no other link
	pending int  // tasks that have been sent and have not started
	passed  int  // an upper bound on those that a user's policy has, which do not use up the lane's share
	waking  int  // tasks that have started on workers that have yet to wake
	ready   bool // it is in Pool.ready
	sweeps  bool // some of its queued tasks may have no watch: see sweepsLocked
	entry   laneEntry
	turn    *submitter // its place among the blocked submitters of the lane further in, while it waits for their total

	shortTil clock.Instant // as load.shortTil, for a Limiter or key
}

// A laneSpec is what the lanes of all keys have in common.
type laneSpec struct {
	mu        *sync.Mutex
	exec      Executor
	width     int
	helper    bool        // its tasks are one piece of work, which goes on while the pool drains
	limits    *laneLimits // nil for a helper
	pastTotal bool        // a helper whose caller counts toward the total further in, and so may have one task past that
	onWrapper bool        // exec itself is a wrapper

	pool   *Pool        // the pool that the lanes are direct on, or nil
	policy RejectPolicy // theirs in that pool,
	inner  laneFinder   // unless this lies in between

	lastPool atomic.Pointer[Pool] // where exec last led, if known; its handler gets the lanes' errors
	senders  int                  // goroutines that are sending through the wrapper; guarded by mu
	routed   bool                 // it has led to more than one; guarded by mu

	// Like lastPool and routed, for the Limiters and keys behind the wrapper. Guarded by mu.
	lastLimited *laneSpec
	limitedMany bool
}

// A laneFinder finds the lane of a Limit, a key or a helper.
type laneFinder interface {
	// check returns why it can take no task, or nil.
	check() error
	spec() *laneSpec
	laneLocked() *lane
}

// A laneKey is the key of a lane.
type laneKey interface {
	fmt.Stringer
	// forgetLocked removes the key's lane from its Keyed.
	forgetLocked()
}

// A source makes a lane's tasks on demand. The lane's lock is held for its methods.
type source interface {
	more() bool
	// next returns a new job, or spare if that is not nil. more has just been true.
	next(spare *job) *job
	// slotFreed says that one of its tasks has ended.
	slotFreed()
	// paused says that the lane, which is direct, has sent all that it may for now.
	paused()
	// close closes the shortcut that paused may have opened, and returns how many tasks took it.
	close() int
	// detach says that the lane will ask for no more.
	detach()
}

func (s *laneSpec) init(e Executor, width int) {
	p, ours := identify(e)
	s.exec, s.width, s.onWrapper, s.pool = e, width, !ours, p
	if s.pool != nil {
		s.policy = s.pool.policy
	}
	switch e := e.(type) {
	case policyView:
		s.policy = e.policy
	case laneFinder:
		if ours && e.check() == nil {
			s.pool, s.inner = e.spec().pool, e
		}
	}
	if s.pool == nil {
		s.mu = new(sync.Mutex)
		return
	}
	s.mu = &s.pool.mu
	s.lastPool.Store(s.pool)
}

func (l *lane) init(s *laneSpec) {
	l.laneSpec, l.location.lane = s, l
	if s.pool == nil {
		l.sender = new(sender)
		return
	}
	l.location.waitChans = &s.pool.waitChans
	l.link, l.entry.lane = link{follower: l, pool: s.pool, helper: s.helper}, l
}

// timed reports whether anybody may ask how long the lanes' tasks have waited.
func (s *laneSpec) timed() bool { return s.pool == nil || len(s.pool.hooks) > 0 || s.pool.load != nil }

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
	if t.mode&probing != 0 {
		return s.exec.ExecuteTask(t)
	}
	if s.timed() {
		j.stamp()
	}
	if s.limits != nil {
		t.reachLimits(s)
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
		p := probe(t.Context(), l.exec)
		l.mu.Lock()
		l = find.laneLocked() // a key may have been forgotten meanwhile
		if p != nil {
			l.routeLocked(p)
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
	if err := l.checkOpenLocked(t); err != nil {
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

// modeLocked returns t's mode, with byTask if a task submits it to a busy limiter or key behind a wrapper.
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

// mustWaitLocked reports whether a task that arrives now belongs in the backlog.
func (l *lane) mustWaitLocked(m mode) bool {
	switch {
	case l.active >= l.width, l.backlog.len() > 0, l.limits.isOnHoldLocked(), !l.hasTokenLocked():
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
	switch err := l.checkOpenLocked(t); {
	case err != nil:
		return err
	case l.pool != nil:
		return l.pool.checkStateLocked(t)
	case l.helper:
		return nil
	}
	// An idle lane knows no pool, yet its task may wait for a token, or its submitter for the total.
	if p := l.likelyPoolLocked(); p != nil && l.active == 0 {
		l.routeLocked(p)
	}
	if l.sender.limited == nil && l.active == 0 {
		l.sender.leadTo(l.likelyLimitedLocked())
	}
	return cmp.Or(l.sender.limited.checkOpen(t), l.checkRoutesLocked(t))
}

// hasNextLocked reports whether the lane has a free slot and a task for it.
func (l *lane) hasNextLocked() bool {
	if l.limits.isOnHoldLocked() {
		return false
	}
	if l.hasUrgentLocked() {
		return true
	}
	if !l.busy || l.active >= l.width {
		return false
	}
	if l.backlog.len() == 0 {
		return l.source != nil && l.source.more()
	}
	// A task whose context has ended is about to be cancelled by the watch on that
	// context, and the cancel moves the lane on.
	if j := l.backlog.firstJob(); j != nil && j.contextErr() != nil {
		return false
	}
	return l.hasTokenLocked()
}

// takeSlotLocked gives a slot to a task that the lane is about to send, and a
// token if the lane has a rate.
func (l *lane) takeSlotLocked(t *Task) *token {
	if l.busy {
		t.mode |= owed
	}
	l.countLocked(1, 0)
	return l.newTokenLocked(t)
}

func (l *lane) freeSlotLocked() {
	l.countLocked(-1, 0)
	// Tasks that were accepted while the first was at the door are owed, even if that
	// one was refused.
	l.busy = l.busy || l.backlog.len() > 0
	if l.source != nil {
		l.source.slotFreed()
	}
}

func (l *lane) advance() {
	l.mu.Lock()
	l.advanceAndUnlock()
}

func (l *lane) advanceAndUnlock() {
	for l.pool != nil && l.advanceLocked() {
		l.pool.unlock()
		l.mu.Lock()
	}
	l.unlock()
}

// unlock unlocks the lane, and sees to it that what can be sent is.
func (l *lane) unlock() {
	if l.pool == nil {
		l.balanceWrappedLocked()
		l.mu.Unlock()
		return
	}
	l.markReadyLocked()
	l.pool.unlock()
}

// tidyLocked lets go of what the lane no longer needs, offers its room to blocked submitters,
// and reports whether it has tasks left to send.
func (l *lane) tidyLocked() (owes bool) {
	if l.source != nil && !l.source.more() {
		l.closeSourceLocked()
	}
	owes = l.backlog.len() > 0 || l.source != nil || l.bucket.hasWaiting()
	if l.active == 0 {
		l.closeFastPathsLocked() // it may have more
	}
	idle := !owes && l.active == 0
	if l.limits.hasBlockedLocked() {
		l.relistLocked()
		l.limits.callFirstLocked()
	}
	if l.bucket != nil {
		l.tidyBucketLocked(idle)
	}
	if !idle {
		return owes
	}
	l.busy, l.shortTil = false, 0
	if l.isKnown && l.blocked == nil && l.bucket == nil {
		l.isKnown = false
		l.key.forgetLocked()
	}
	return false
}

func (l *lane) closeSourceLocked() {
	l.source.detach()
	l.source = nil
}
