package executor

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/executor/executor/internal/heap"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/shrink"
)

// A Limiter is an executor that runs at most n of its tasks at once on another, and
// starts them in order. With n = 1 they are serial: each happens before the next.
// Up to capacity more may wait; past that it gives [ErrSaturated], or blocks.
// Limiters and keys can be stacked. Its methods may be called at any time, from any goroutine.
//
// Each task is sent on when it has a slot, and takes its turn there like any other:
// see Composition in the package's documentation. Tasks are sent in order, so if the
// executor picks among several, one that is full may hold up the tasks behind it.
//
// A waiting task holds no goroutine and no worker. Behind a wrapper, the Limiter may
// hold one goroutine for each task that it is sending. After [Pool.Shutdown] it
// finishes what it has and refuses more.
//
// A slot is never lent, so a task that waits for a subtask on the same Limiter
// deadlocks when the slots run out, as they do at once with n = 1.
type Limiter struct {
	limits laneLimits
	lane   lane
}

// NewLimiter returns a Limiter on e. capacity may be 0 or [Unbounded]. It panics with
// [ErrInvalid] if e is nil, n < 1 or capacity < 0.
func NewLimiter(e Executor, n, capacity int) *Limiter {
	l := new(Limiter)
	l.limits.init(e, n, capacity, slices.Values([]*lane{&l.lane}))
	l.lane.init(&l.limits.laneSpec)
	return l
}

// Limit is [NewLimiter], for a caller that needs only an Executor.
func Limit(e Executor, n, capacity int) Executor { return NewLimiter(e, n, capacity) }

// Execute arranges for fn to run, detached from ctx, or returns why not.
func (l *Limiter) Execute(ctx context.Context, fn func(context.Context)) error {
	if err := l.check(); err != nil {
		return err
	}
	return execInLane(ctx, l, fn)
}

// ExecuteTask implements [Executor].
func (l *Limiter) ExecuteTask(t Task) error {
	if err := l.check(); err != nil {
		return err
	}
	return submitToLane(t, l)
}

// Resize changes n and capacity. It keeps the order, and drops and interrupts nothing.
// Raising n starts waiting tasks at once. n < 1 or capacity < 0 gives [ErrInvalid].
func (l *Limiter) Resize(n, capacity int) error { return l.made().resize(n, capacity) }

// SetBlocking says whether a submitter who finds the Limiter full waits for room, first come
// first served, instead of getting [ErrSaturated]. If its context ends first, the error matches
// both ErrSaturated and the context's; if the pool shuts down, it is [ErrShutdown]. The
// executor's own policy still applies to the task of an idle Limiter. Turning blocking off
// refuses those who wait.
//
// A task that waits here keeps its worker, so it should not need that to make room.
func (l *Limiter) SetBlocking(on bool) { l.made().setBlocking(on) }

// SetRate paces the moments at which functions start, with a token bucket that is full at first:
// in any interval t, at most burst + perSecond × t start, also after the pool has stalled. On a
// wrapper it paces the calls of that. It needs perSecond > 0 and burst ≥ 1, or gives [ErrInvalid].
// math.Inf(1), the default, is no limit.
//
// A task that waits for its token is owed, and holds no worker, place or goroutine. It counts
// against capacity once n tasks are ahead of it, and uses no token if it is cancelled.
// [Pool.Shutdown] waits for it, and [Pool.ShutdownNow] drops it.
//
// A token is set aside when its task is sent. Like a slot, it is never lent: [Future.Join] on a task that
// waits for one needs a free worker to start the tasks ahead of it.
//
// A change does not refill the bucket, or call back tasks that are already with the executor.
func (l *Limiter) SetRate(perSecond float64, burst int) error {
	return l.made().setRate(perSecond, burst)
}

// Stats returns the Limiter's counts, all from the same moment.
func (l *Limiter) Stats() LimitStats {
	s := l.made().stats()
	s.Keys = 0
	return s
}

// made returns the Limiter's limits, or nil unless it came from NewLimiter.
func (l *Limiter) made() *laneLimits {
	if l == nil {
		return nil
	}
	return l.limits.limits
}

func (l *Limiter) check() error      { return l.made().check() }
func (l *Limiter) spec() *laneSpec   { return &l.limits.laneSpec }
func (l *Limiter) laneLocked() *lane { return &l.lane }

// A Keyed is a [Limiter] for each key: a share of a pool for each tenant or, with
// n = 1, strict order for each key. It keeps nothing for a key that has no tasks,
// once that key's token bucket, if it has one, is full again.
//
// A key's slots are never lent, so a task that waits for a subtask of its own key
// deadlocks when they run out.
type Keyed[K comparable] struct {
	limits laneLimits

	// Guarded by the lanes' lock.
	lanes shrink.Map[K, *lane]
}

// NewKeyed returns a Keyed that runs at most n tasks of each key at once on e, and
// lets capacity more of each key wait. It panics as [NewLimiter] does.
func NewKeyed[K comparable](e Executor, n, capacity int) *Keyed[K] {
	k := new(Keyed[K])
	k.limits.init(e, n, capacity, k.lanes.Values)
	return k
}

// For returns the executor for key. It is cheap, and may be kept or asked for each
// time. A key that does not equal itself, such as NaN, gives [ErrInvalid] when used.
func (k *Keyed[K]) For(key K) Executor { return keyExecutor[K]{k, key} }

// Resize is [Limiter.Resize] for each key.
func (k *Keyed[K]) Resize(n, capacity int) error { return k.made().resize(n, capacity) }

// SetBlocking is [Limiter.SetBlocking] for each key, and for the total. A submitter who
// waits for a full key does not hold up those of another.
func (k *Keyed[K]) SetBlocking(on bool) { k.made().setBlocking(on) }

// SetRate is [Limiter.SetRate], with a bucket for each key.
func (k *Keyed[K]) SetRate(perSecond float64, burst int) error {
	return k.made().setRate(perSecond, burst)
}

// SetTotal refuses a task, or blocks its submitter, while n are unfinished over all keys. It is
// [Unbounded] at first, and n < 1 gives [ErrInvalid]. Lowering it drops nothing. What a busy
// helper or Limiter sends to a key is owed: it counts toward the total, but is never refused,
// so a helper that is as wide as the total keeps other submitters out until it ends.
func (k *Keyed[K]) SetTotal(n int) error {
	m := k.made()
	if err := cmp.Or(m.check(), atLeast("the total", n, 1)); err != nil {
		return err
	}
	m.mu.Lock()
	m.total = n
	m.callFirstLocked()
	m.mu.Unlock()
	return nil
}

// Stats returns the sums over all keys, all from the same moment.
func (k *Keyed[K]) Stats() LimitStats { return k.made().stats() }

// made returns the Keyed's limits, or nil unless it came from NewKeyed.
func (k *Keyed[K]) made() *laneLimits {
	if k == nil {
		return nil
	}
	return k.limits.limits
}

type keyExecutor[K comparable] struct {
	keyed *Keyed[K]
	key   K
}

func (e keyExecutor[K]) Execute(ctx context.Context, fn func(context.Context)) error {
	if err := e.check(); err != nil {
		return err
	}
	return execInLane(ctx, e, fn)
}

func (e keyExecutor[K]) ExecuteTask(t Task) error {
	if err := e.check(); err != nil {
		return err
	}
	return submitToLane(t, e)
}

// check panics on an interface that holds an unhashable key, before any lock is taken.
func (e keyExecutor[K]) check() error {
	if key := e.key; key != e.key {
		return invalid("the key %v does not equal itself", key)
	}
	return e.keyed.made().check()
}

func (keyExecutor[K]) isKey() {}

func (e keyExecutor[K]) spec() *laneSpec { return &e.keyed.limits.laneSpec }

func (e keyExecutor[K]) laneLocked() *lane {
	k := e.keyed
	l := k.lanes.Get(e.key)
	if l == nil {
		l = &lane{forget: e.forgetLocked}
		l.init(&k.limits.laneSpec)
		k.lanes.Set(e.key, l)
	}
	return l
}

func (e keyExecutor[K]) forgetLocked() { e.keyed.lanes.Delete(e.key) }

// LimitStats is a [Limiter] or a [Keyed] at one moment.
type LimitStats struct {
	Active   int    // tasks that have a slot: running, or with the executor
	Waiting  int    // tasks that have been accepted, and have no slot yet
	Blocked  int    // submitters who wait for room
	Keys     int    // keys that have tasks; 0 for a Limiter
	Rejected uint64 // tasks refused because capacity or the total was reached, which includes a wait that expired
}

// laneLimits is what a Limiter and a Keyed have in common, and a helper lacks.
// The lanes' lock guards it.
type laneLimits struct {
	laneSpec
	all iter.Seq[*lane]
	_   pad // submitters read what is above before they have the lock

	LimitStats
	capacity, total int
	errFull         error
	rate

	blocking bool
	refusals int              // how many times blocking has been turned off
	arrivals int64            // of blocked submitters, ever
	next     heap.Heap[*lane] // the lanes that have room for their first blocked submitter, by its arrival
	changed  chan struct{}    // closed to have every blocked submitter look again; nil until one needs it
}

func (m *laneLimits) init(e Executor, n, capacity int, all iter.Seq[*lane]) {
	check(cmp.Or(checkCall(context.Background(), e, true), checkSize(n, capacity)))
	m.laneSpec.init(e, n)
	m.limits, m.all, m.total = m, all, Unbounded
	m.setCapacityLocked(capacity)
}

func checkSize(n, capacity int) error {
	return cmp.Or(atLeast("n", n, 1), atLeast("capacity", capacity, 0))
}

// check returns an error if m is nil.
func (m *laneLimits) check() error {
	if m == nil {
		return invalid("the Limiter or Keyed is nil or zero; make one with NewLimiter or NewKeyed")
	}
	return nil
}

func (m *laneLimits) setCapacityLocked(capacity int) {
	m.capacity = capacity
	m.errFull = fmt.Errorf("%w: %d are already waiting for a slot", ErrSaturated, capacity)
}

func (m *laneLimits) resize(n, capacity int) error {
	if err := cmp.Or(m.check(), checkSize(n, capacity)); err != nil {
		return err
	}
	m.mu.Lock()
	m.width = n
	m.setCapacityLocked(capacity)
	m.advanceLocked(slices.Collect(m.all))
	m.unlock()
	return nil
}

// advanceLocked has each of lanes send what it now may, by the time of the unlock.
func (m *laneLimits) advanceLocked(lanes []*lane) {
	for _, l := range lanes {
		if m.pool == nil {
			l.balanceWrappedLocked()
		} else {
			l.markReadyLocked()
		}
	}
}

func (m *laneLimits) unlock() {
	if m.pool == nil {
		m.mu.Unlock()
	} else {
		m.pool.unlock()
	}
}

func (m *laneLimits) setBlocking(on bool) {
	check(m.check())
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocking = on
	if !on {
		m.refusals++
		m.wakeAllLocked()
	}
}

func (m *laneLimits) stats() LimitStats {
	check(m.check())
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.LimitStats
}

// countLocked changes the number of slots taken, and notes that the backlog has just changed by waiting.
func (l *lane) countLocked(active, waiting int) {
	l.active += active
	m := l.limits
	if m == nil {
		return
	}
	m.Active += active
	m.Waiting += waiting
	switch l.active + l.backlog.len() {
	case 0:
		m.Keys--
	case active + waiting:
		m.Keys++
	}
	if l.pool != nil {
		l.pool.totals.waiting += waiting
	}
}

// What follows turns a submitter away from a full lane, or makes it wait. Each lane has a line of
// its own. Whoever makes room calls the earliest submitter whose lane has some, if the total has
// too. That one submits, and so calls the next. Newcomers cannot pass meanwhile.

// A blockedLine is the submitters who wait for room in one lane. It is never empty.
type blockedLine struct {
	list.List[submitter, *submitter]
	// passers counts the owed tasks that have come since the last submitter went in. They do not count
	// against the first, or a long Map, which always has a task past the capacity, would starve it.
	passers int
	listed  bool // it is in laneLimits.next,
	index   int32
}

type submitter struct {
	list    list.Links[submitter]
	arrival int64
	called  chan struct{}
}

func (s *submitter) Links() *list.Links[submitter] { return &s.list }

// hasRoomLocked reports whether the lane can take a newcomer's task.
func (l *lane) hasRoomLocked() bool {
	m := l.limits
	if m == nil {
		return true
	}
	ahead := m.Active + m.Waiting
	if m.next.Len() > 0 {
		ahead += m.Blocked
	}
	return ahead < m.total && l.blocked == nil && l.fitsLocked(0)
}

// fitsLocked reports whether the lane's capacity allows another task, if so many are not counted.
func (l *lane) fitsLocked(uncounted int) bool {
	return max(l.active+l.backlog.len()-uncounted, 0)-l.width < l.limits.capacity
}

// turnsAwayLocked reports whether t cannot enter the lane now. An owed task cannot be refused, so it waits past
// the capacity, as it would in a pool's line. The lane that sent it then sends no more until it has started.
func (l *lane) turnsAwayLocked(t Task) bool {
	if t.mode&owed == 0 {
		return !l.hasRoomLocked()
	}
	if l.blocked != nil {
		l.blocked.passers++
	}
	return false
}

// awaitRoomLocked is for a loose task that the lane turns away. It returns the refusal, or else
// waits, with the lane unlocked, until t may enter or has been cancelled.
func (l *lane) awaitRoomLocked(t Task) error {
	m, closing := l.limits, l.closingLocked()
	if err := l.checkStateLocked(t); err != nil {
		return err
	}
	if !m.blocking {
		return l.rejectLocked()
	}
	ctx, refusals, s := t.Context(), m.refusals, l.joinLineLocked()
	var done chan struct{}
	if t.job.is(tied) {
		t.job.mu.Lock()
		done = t.job.channelLocked()
		t.job.mu.Unlock()
	}
	locked := true
	defer func() {
		if !locked { // the unlock called users' code, which did not return
			defer t.Drop(errAbandoned)
			l.mu.Lock()
			defer l.unlock()
		}
		l.leaveLineLocked(s)
	}()
	for {
		changed := m.changedLocked()
		locked = false
		l.unlock()
		select {
		case <-s.called:
		case <-changed:
		case <-closing:
		case <-ctx.Done():
		case <-done:
		}
		l.mu.Lock()
		locked = true
		closing = l.closingLocked()
		switch err := l.checkStateLocked(t); {
		case err != nil:
			return err
		case m.refusals != refusals:
			return l.rejectLocked()
		case m.firstLocked() == s:
			l.blocked.passers = 0
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("%w: %w", l.rejectLocked(), ctx.Err())
		case isClosed(done):
			return nil
		}
	}
}

// rejectLocked counts a refusal, and returns its error.
func (l *lane) rejectLocked() error {
	m := l.limits
	m.Rejected++
	if l.pool != nil {
		l.pool.totals.limited++
	}
	if m.total < Unbounded && l.fitsLocked(0) {
		return fmt.Errorf("%w: %d are already unfinished over all keys", ErrSaturated, m.total)
	}
	return m.errFull
}

func (l *lane) joinLineLocked() *submitter {
	m := l.limits
	m.Blocked++
	m.arrivals++
	s := &submitter{arrival: m.arrivals, called: make(chan struct{}, 1)}
	if l.blocked == nil {
		l.blocked = new(blockedLine)
	}
	l.blocked.PushBack(s)
	return s
}

func (l *lane) leaveLineLocked(s *submitter) {
	l.limits.Blocked--
	l.blocked.Remove(s)
	l.relistLocked()
	if l.blocked.Len() == 0 {
		l.blocked = nil
	}
}

// relistLocked brings the lane's entry in laneLimits.next up to date.
func (l *lane) relistLocked() {
	b, next := l.blocked, &l.limits.next
	if b == nil {
		return
	}
	if b.listed {
		next.Remove(b.index)
	}
	b.listed = b.Len() > 0 && l.fitsLocked(b.passers)
	if b.listed {
		next.Push(b.Front().arrival, l, &b.index)
	}
}

// firstLocked returns the blocked submitter who may go in now, or nil.
func (m *laneLimits) firstLocked() *submitter {
	if m.next.Len() == 0 || m.Active+m.Waiting >= m.total {
		return nil
	}
	_, l := m.next.First()
	return l.blocked.Front()
}

func (m *laneLimits) callFirstLocked() {
	if s := m.firstLocked(); s != nil {
		notify(s.called)
	}
}

// hasBlockedLocked reports whether any submitter waits. m may be nil.
func (m *laneLimits) hasBlockedLocked() bool { return m != nil && m.Blocked > 0 }

func (m *laneLimits) changedLocked() chan struct{} {
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.changed
}

func (m *laneLimits) wakeAllLocked() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// closingLocked returns a channel that is closed when the lane's pool is shut down, or
// nil if it knows no pool that is running. Call it before checkStateLocked, so that one of the two sees a shutdown.
func (l *lane) closingLocked() chan struct{} {
	if p := l.likelyPoolLocked(); p != nil && p.ctl.state() == StateRunning {
		return p.closing
	}
	return nil
}
