package executor

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/clock"
)

// A lane passes at most width of its tasks to an executor at once, and keeps
// the rest in order, in its backlog. A task that has been passed on, or sent,
// has one of the lane's slots until it ends. A Limiter has one lane, a Keyed
// has one for each key, and each call of a helper such as Map has one.
//
// The only thing that a lane does is send its next task, which it tries to do
// whenever a task arrives, starts or ends. It holds back only while a task that
// it has sent has yet to start, while it waits for its rate, or while it is
// paused. It is told when each of those ends, so it never stalls.
//
// A lane is idle until its executor has accepted a task, and then busy until
// its last task ends. Only an idle lane's task meets the pool's reject policy.
// Otherwise a Map could be rejected halfway, after doing work that is then
// wasted. A busy lane's task is called owed: if the pool has no room, the task
// waits in the pool's line, with the blocked submitters.
//
// A lane is direct if only our own executors lie between it and a pool. It then
// shares the pool's lock, and sends with a call under that lock. Any other lane
// is wrapped. It has a lock of its own, which is taken before a pool's, and a
// sender: see wrapper.go.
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
	inKeyed bool         // its Keyed has it, until it is next idle and has nothing to remember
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

	// Like lastPool and routed, for the Limiters and keys behind the wrapper.
	// Guarded by mu.
	lastLimited limitsPath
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

// A source makes a lane's tasks on demand. The lane's lock is held for its
// methods.
type source interface {
	more() bool
	// next returns a new job, or spare if that is not nil. more has just been
	// true.
	next(spare *job) *job
	// slotFreed says that one of its tasks has ended.
	slotFreed()
	// paused says that the lane, which is direct, has sent all that it may for
	// now.
	paused()
	// close closes the shortcut that paused may have opened, and returns how
	// many tasks took it.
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

// hasNextLocked reports whether the lane has a free slot and a task for it.
func (l *lane) hasNextLocked() bool {
	if l.limits.mustNotSendLocked() {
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
	// A task whose context has ended is about to be canceled by the watch on
	// that context, and the cancel moves the lane on.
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
	// Tasks that were accepted while the first was at the door are owed, even
	// if that one was rejected.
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

// tidyLocked follows any change to the lane. It drops a source that has run
// out, wakes a blocked submitter if there is room, and removes an idle key from
// its Keyed. It reports whether the lane has tasks left to send.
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
	if l.inKeyed && l.blocked == nil && l.bucket == nil {
		l.inKeyed = false
		l.key.forgetLocked()
	}
	return false
}

func (l *lane) closeSourceLocked() {
	l.source.detach()
	l.source = nil
}
