package executor

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/fifo"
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
	active  int // slots taken
	awaited int // jobs in the backlog that a running task waits for
	backlog backlog
	source  source       // where tasks come from after the backlog; may be nil
	forget  func()       // if not nil, to be called once, when the lane is next idle and has nothing to remember
	blocked *blockedLine // nil while no submitter waits for room: see limit.go
	bucket  *bucket      // nil without a rate, and may be while it is full: see rate.go

	sender *sender // nil if the lane is direct, and only then are the fields below used

	link    link // the whole chain of a task that has no other link
	pending int  // tasks that have been sent and have not started
	passed  int  // an upper bound on those that a user's policy has, which do not use up the lane's share
	waking  int  // tasks that have started on workers that have yet to wake
	ready   bool // it is in Pool.ready
	entry   laneEntry
}

// A laneSpec is what the lanes of all keys have in common.
type laneSpec struct {
	mu        *sync.Mutex
	exec      Executor
	width     int
	helper    bool        // its tasks are one piece of work, which goes on while the pool drains
	limits    *laneLimits // nil for a helper
	onWrapper bool        // exec itself is a wrapper

	pool   *Pool        // the pool that the lanes are direct on, or nil
	policy RejectPolicy // theirs in that pool,
	inner  laneFinder   // unless this lies in between

	lastPool atomic.Pointer[Pool] // where exec last led, if known; its handler gets the lanes' errors
	senders  int                  // goroutines that are sending through the wrapper; guarded by mu
	routed   bool                 // it has led to more than one; guarded by mu
}

// A laneFinder finds the lane of a Limit, a key or a helper.
type laneFinder interface {
	// check returns why it can take no task, or nil.
	check() error
	spec() *laneSpec
	laneLocked() *lane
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
	// detach says that the lane will ask for no more.
	detach()
}

func (s *laneSpec) init(e Executor, width int) {
	h, ours := identify(e)
	s.exec, s.width, s.onWrapper = e, width, !ours
	s.pool = poolOf(h)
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
	l.link, l.entry.lane = link{lane: l, host: s.pool.host, helper: s.helper}, l
}

// lastHost returns the host of lastPool, or nil.
func (s *laneSpec) lastHost() *host { return hostOf(s.lastPool.Load()) }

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
	if !l.mustWaitLocked(0) || !l.hasRoomLocked() {
		return l.submitAndUnlock(newDetached(plain))
	}
	err := l.checkStateLocked(Task{})
	if err == nil {
		l.backlog.pushPlain(plain)
		l.keptLocked()
	}
	if l.pool != nil && l.backlog.len() > 1 && l.active >= l.width {
		s.mu.Unlock() // nothing else has changed
	} else {
		l.unlock()
	}
	return err
}

// submitToLane is ExecuteTask for a lane.
func submitToLane[F laneFinder](t Task, find F) error {
	j, s := t.job, find.spec()
	if j == nil {
		return errSpent
	}
	if from := j.rejectedBy(); from != nil {
		return poolOf(from).handOver(t, false, func(t Task) error { return submitToLane(t, find) })
	}
	if s.timed() {
		j.stamp()
	}
	if s.pool != nil && t.links.hasLane() {
		defer t.reach(s.pool).release()
	}
	s.mu.Lock()
	return find.laneLocked().submitAndUnlock(t)
}

// submitAndUnlock takes a loose task, or returns why not.
func (l *lane) submitAndUnlock(t Task) error {
	if l.pool == nil {
		return l.submitWrappedAndUnlock(t)
	}
	if !t.moveTo(nil, &l.pool.moving) {
		l.unlock()
		return t.unclaimable()
	}
	err := l.acceptLocked(t)
	if t.links != nil && err == nil {
		defer t.links.noteHeld(l.heldLocked(t.job))
	}
	p := l.pool
	p.balanceLocked()
	if l.onlySendsLocked() {
		p.openLocked(&l.link)
	}
	p.flushAndUnlock()
	return err
}

// onlySendsLocked reports whether the lane would send each task that arrives straight to
// the queue. A helper that is given its tasks, unlike Map, never has more than its width.
func (l *lane) onlySendsLocked() bool {
	return l.helper && l.busy && l.inner == nil && l.source == nil && l.backlog.len() == 0 &&
		l.pool.queue.capacity == Unbounded
}

// sendQuickly sends a helper's new job without the pool's lock, if the tail allows that.
func (l *lane) sendQuickly(j *job) bool {
	p := l.pool
	if p == nil {
		return false
	}
	p.prepare(j)
	ok, watching := p.queue.offerLinked(j, &l.link)
	if ok {
		j.arrived(watching || p.timed)
	}
	return ok
}

func (l *lane) sentLocked(n int) {
	l.active += n
	l.pending += n
}

// heldLocked says whether j, which the lane has just accepted, waits in a backlog, and
// whether the lane is full.
func (l *lane) heldLocked(j *job) (waits, full bool) {
	at := j.at.Load()
	return at != nil && at.lane != nil, !l.hasRoomLocked()
}

// noteHeld tells the lanes further out if their task waits in another lane.
func (l *link) noteHeld(waits, full bool) {
	switch {
	case waits && full:
		l.note(heldLast, nil)
	case waits:
		l.note(held, nil)
	}
}

// acceptLocked has a direct lane take a task whose job is moving. If it returns an
// error, the job is loose.
func (l *lane) acceptLocked(t Task) error {
	if l.helper && l.busy {
		t.mode |= kept
	}
	if l.turnsAwayLocked(t) {
		t.job.loosen(nil)
		err := l.awaitRoomLocked(t)
		l.markReadyLocked()
		if err != nil {
			return err
		}
		if !t.moveTo(nil, &l.pool.moving) {
			func() { defer t.catchUp(); l.unlock() }() // it has ended meanwhile, so it is too late to refuse it
			l.mu.Lock()
			return nil
		}
	}
	var err error
	if l.mustWaitLocked(t.mode) {
		err = l.keepLocked(t)
	} else {
		err = l.forwardLocked(t)
	}
	l.markReadyLocked()
	return err
}

// keepLocked is acceptLocked for a task that belongs in the backlog.
func (l *lane) keepLocked(t Task) error {
	if err := l.checkStateLocked(t); err != nil {
		t.job.loosen(nil)
		return err
	}
	l.closeTailLocked() // or a later task could overtake this one
	t.job.at.Store(&l.location)
	l.backlog.push(t.job)
	l.keptLocked()
	t.job.arrived(!l.helper)
	return nil
}

// keptLocked follows a task's arrival in the backlog.
func (l *lane) keptLocked() {
	l.countLocked(0, 1)
	l.busy = l.busy || l.active == 0 // it waits for a token, and is owed
}

// mustWaitLocked reports whether a task that arrives now belongs in the backlog.
func (l *lane) mustWaitLocked(m mode) bool {
	switch {
	case l.active >= l.width, l.backlog.len() > 0, !l.hasTokenLocked():
		return true
	case !l.busy:
		return false
	case l.pool == nil:
		return m&byTask != 0 || !l.mayCallLocked()
	}
	return l.waking >= maxBatch || !l.hasShareLocked()
}

// checkStateLocked returns why the state of the lane's pool keeps t out of the backlog, or nil.
func (l *lane) checkStateLocked(t Task) error {
	switch {
	case l.pool != nil:
		return l.pool.checkStateLocked(t)
	case l.helper:
		return nil
	}
	// An idle lane knows no pool, yet its task may wait for a token, or its submitter for the total.
	if p := l.likelyPoolLocked(); p != nil && l.active == 0 {
		l.routeLocked(p)
	}
	return l.sender.checkState(t)
}

// hasShareLocked reports whether a direct lane may add to what it has waiting in its executor.
func (l *lane) hasShareLocked() bool {
	switch {
	case l.pending <= l.passed, l.awaited > 0:
		return true
	case l.inner != nil:
		return l.inner.laneLocked().hasRoomLocked()
	}
	return l.pending < l.pool.shareLocked()
}

// hasNextLocked reports whether the lane has a free slot and a task for it.
func (l *lane) hasNextLocked() bool {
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

// nextLocked takes the next task, and moves its job to at.
func (l *lane) nextLocked(at *location, spare *job) Task {
	j := l.backlog.firstJob()
	switch {
	case j != nil:
		l.removeLocked(j)
	case l.backlog.len() == 0:
		j = l.source.next(spare)
	default:
		j = l.jobForLocked(l.popPlainLocked(), spare)
	}
	if at == nil {
		j.context() // it is exposed to a wrapper
	}
	t := j.loosen(at)
	t.mode = owed | kept
	return t
}

// jobForLocked makes a job of a plain task, out of spare if that is not nil.
func (l *lane) jobForLocked(plain plainTask, spare *job) *job {
	switch {
	case spare != nil:
	case l.pool == nil, l.pool.queue.order != nil: // a wrapper or a Store may keep its Task
		return newDetached(plain).job
	default:
		d := &detached{job: job{kind: reusable}}
		d.job.body, spare = d, &d.job
	}
	spare.body.(*detached).set(plain)
	spare.links = nil
	return spare
}

func (l *lane) popPlainLocked() plainTask {
	plain := l.backlog.popPlain()
	l.countLocked(0, -1)
	return plain
}

func (l *lane) removeLocked(j *job) {
	l.backlog.jobs.Remove(j)
	l.countLocked(0, -1)
	if j.has(awaited) {
		j.marks &^= awaited
		l.awaited--
	}
}

func (l *lane) sendLocked(spare *job) *job {
	if !l.hasNextLocked() || l.pool.ctl.state() >= StateStopped || !l.hasShareLocked() {
		return nil
	}
	t := l.nextLocked(&l.pool.moving, spare)
	_ = l.forwardLocked(t) // only a pool that has stopped refuses a task that is owed and kept
	return t.job
}

// forwardLocked gives a moving task a slot, and passes it to a direct lane's executor.
func (l *lane) forwardLocked(t Task) (err error) {
	token := l.reserveLocked(&t)
	if t.links == nil {
		t.links = &l.link
	} else {
		chain := l.link
		chain.next, t.links = t.links, &chain
	}
	if l.busy {
		t.mode |= owed
	}
	t.job.links = t.links
	l.countLocked(1, 0)
	l.pending++
	if l.inner != nil {
		err = l.inner.laneLocked().acceptLocked(t)
	} else {
		l.pool.countLocked(t.job)
		err = l.pool.admitLocked(arrival{Task: t}, l.policy)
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

func (l *lane) note(e event, _ *host) {
	if e < started {
		return // a direct lane can see for itself where its tasks wait
	}
	l.mu.Lock()
	l.noteLocked(e)
	l.advanceAndUnlock()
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

// markReadyLocked has a direct lane advanced before its pool is unlocked. Doing that
// at once would admit a task in the middle of whatever the pool is doing.
func (l *lane) markReadyLocked() {
	switch {
	case l.ready:
	case l.active > 0 && l.backlog.len() == 0 && l.source == nil && !l.entry.listed && !l.limits.hasBlockedLocked(): // there would be nothing to do
	default:
		l.ready = true
		l.pool.ready = append(l.pool.ready, l)
	}
}

// advanceLocked stops at a task that wakes a worker. That worker carries on once it runs.
func (l *lane) advanceLocked() (more bool) {
	l.ready = false
	sent := 0
	for sent < maxBatch && l.waking == 0 && l.sendLocked(nil) != nil {
		sent++
	}
	if l.source != nil && l.pool.ctl.state() >= StateStopped {
		l.closeSourceLocked()
	}
	l.pool.setOwingLocked(&l.entry, l.tidyLocked())
	if l.source != nil {
		l.source.paused()
	}
	return sent == maxBatch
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
	owes = l.backlog.len() > 0 || l.source != nil
	if l.active == 0 {
		l.closeTailLocked() // it may have more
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
	l.busy = false
	if forget := l.forget; forget != nil && l.blocked == nil && l.bucket == nil {
		l.forget = nil
		forget()
	}
	return false
}

func (l *lane) closeTailLocked() {
	if l.pool != nil && l.pool.queue.tail.link == &l.link {
		l.pool.queue.close()
	}
}

func (l *lane) closeSourceLocked() {
	l.source.detach()
	l.source = nil
}

// await lets the lane send past its share until j has gone. A task that joins j
// can run it in place only once it is in the pool, and may be the only worker.
func (l *lane) await(j *job, h *host) {
	if l.pool != nil && l.pool.host != h {
		return
	}
	l.mu.Lock()
	if j.at.Load() == &l.location && !j.has(awaited) {
		j.marks |= awaited
		l.awaited++
	}
	l.advanceAndUnlock()
}

func (l *lane) cancel(j *job, err error) bool {
	var jobs jobList
	l.mu.Lock()
	found := j.at.Load() == &l.location
	if found {
		l.removeLocked(j)
		j.abandon(err, 0)
		jobs.PushBack(j)
	}
	l.settleAndUnlock(jobs)
	return found
}

// clear ends every waiting task with err.
func (l *lane) clear(err error) {
	var jobs jobList
	l.mu.Lock()
	l.takeAllLocked(&jobs, err, 0)
	l.settleAndUnlock(jobs)
}

func (l *lane) stop(h *host, jobs *jobList) {
	p := poolOf(h)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pool != nil {
		l.takeAllLocked(jobs, p.errStopped, quiet)
		l.advanceLocked()
		return
	}
	if l.sender.stop(p) {
		l.takeAllLocked(jobs, p.errStopped, quiet)
	}
	l.balanceWrappedLocked()
}

// takeAllLocked claims every waiting task, and adds it to jobs for the caller to settle.
func (l *lane) takeAllLocked(jobs *jobList, err error, how ending) {
	for l.backlog.len() > 0 {
		j := l.backlog.firstJob()
		if j != nil {
			l.removeLocked(j)
		} else {
			j = newDetached(l.popPlainLocked()).job
		}
		j.abandon(err, how)
		jobs.PushBack(j)
	}
	if l.source != nil {
		l.closeSourceLocked()
	}
}

// settleAndUnlock settles jobs that have ended in the backlog, before the pool can terminate.
func (l *lane) settleAndUnlock(jobs jobList) {
	p := l.lastPool.Load()
	if p != nil {
		p.ctl.hold()
	}
	defer settleAll(p, jobs)
	l.unlock()
}

// A backlog holds a lane's waiting tasks in order. Those with jobs are in a list, from
// which a cancel can take any. Plain ones are kept apart, and each job notes in its index
// how many of those had come before it.
type backlog struct {
	jobs   jobList
	plain  fifo.List[plainTask]
	popped int32 // plain tasks, ever; it may wrap around
}

func (b *backlog) len() int { return b.jobs.Len() + b.plain.Len() }

func (b *backlog) push(j *job) {
	j.index = b.popped + int32(b.plain.Len())
	b.jobs.PushBack(j)
}

func (b *backlog) pushFront(j *job) {
	j.index = b.popped
	b.jobs.PushFront(j)
}

func (b *backlog) pushPlain(t plainTask) { b.plain.Push(t) }

func (b *backlog) popPlain() plainTask {
	b.popped++
	return b.plain.Pop()
}

// firstJob returns the first task if that has a job, and otherwise nil.
func (b *backlog) firstJob() *job {
	if j := b.jobs.Front(); j != nil && j.index == b.popped {
		return j
	}
	return nil
}
