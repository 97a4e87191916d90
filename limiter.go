package executor

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/executor/executor/internal/heap"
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
// A task of the Limiter that waits for a subtask on it, with [Future.Join],
// [AsCompleted] or a helper and its own context, lets that subtask run in its stead,
// one at a time. So recursion finishes even with n = 1. [Submit] needs room for the
// subtask, and a helper needs none. Once the subtask has been sent on, the wait lasts
// until it has ended, whatever the context. A goroutine that waits while its task
// goes on must use [Future.Get].
//
// A true cycle waits for ever: two tasks that each wait for the other's key, a task
// that waits for its own key by way of a task on the pool, or one that is blocked by
// its own full Limiter.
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
// A task that another waits for with [Future.Join] takes the next token, unless n is 1.
//
// A change does not refill the bucket, or call back tasks that are already with the executor.
func (l *Limiter) SetRate(perSecond float64, burst int) error {
	return l.made().setRate(perSecond, burst)
}

// Pause stops the Limiter from passing tasks to its executor, even tasks that
// [Future.Join] waits for. Those that it has passed on, at most n, still run.
// Meanwhile it accepts up to n plus capacity tasks, which hold no worker and
// use none of its rate. To pause a whole pool, put a Limiter in front of it.
//
// Shutting down the Limiter, or a pool or Limiter that it passes tasks to,
// resumes it for good: from then on, Pause does nothing.
func (l *Limiter) Pause() { l.made().pauseLanes() }

// Resume undoes any number of calls to Pause. The waiting tasks start in order.
func (l *Limiter) Resume() { l.made().resume() }

// Shutdown rejects new tasks and blocked submitters with [ErrShutdown], and waits
// until the accepted tasks' futures are done and their callbacks have returned.
// The executor underneath is left alone.
//
// A Map, Group or other helper that has unfinished tasks on the Limiter goes on,
// as does one that a task of the Limiter starts. Another Limiter in front of
// this one finishes the tasks that it has, and rejects more.
//
// If ctx ends first, Shutdown returns its error, and the tasks go on. Shutdown
// may be called any number of times.
func (l *Limiter) Shutdown(ctx context.Context) error { return l.made().shutdown(ctx) }

// Close is [Limiter.Shutdown] with no deadline. A task or callback that calls
// Close on its own Limiter waits forever.
func (l *Limiter) Close() error { return l.Shutdown(context.Background()) }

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

// LimitStats is a [Limiter] or a [Keyed] at one moment.
type LimitStats struct {
	Active   int    // tasks that are running or with the executor; over n only while some wait for subtasks
	Waiting  int    // tasks that have been accepted, and have no slot yet
	Blocked  int    // submitters who wait for room
	Keys     int    // keys that have tasks; 0 for a Limiter
	Rejected uint64 // tasks refused because capacity or the total was reached, which includes a wait that expired
	Paused   bool   // see [Limiter.Pause]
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
	pause
	drain

	blocking bool
	inLines  int              // the submitters in the lanes' lines, and the lanes further out
	refusals int              // how many times blocking has been turned off
	arrivals int64            // of blocked submitters, ever
	next     heap.Heap[*lane] // the lanes that have room for their first blocked submitter, by its arrival
	changed  chan struct{}    // closed to have every blocked submitter look again; nil until one needs it
}

func (m *laneLimits) init(e Executor, n, capacity int, all iter.Seq[*lane]) {
	check(cmp.Or(checkCall(context.Background(), e, true), checkSize(n, capacity)))
	m.laneSpec.init(e, n)
	m.limits, m.all, m.total = m, all, Unbounded
	m.drain.init()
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
	s := m.LimitStats
	s.Paused = m.isPausedLocked()
	return s
}

// countLocked changes the number of slots taken, and notes that the backlog has just changed by waiting.
func (l *lane) countLocked(active, waiting int) {
	l.active += active
	if l.pool != nil && waiting != 0 {
		l.pool.totals.waiting += waiting
	}
	m := l.limits
	if m == nil {
		return
	}
	m.Active += active
	m.Waiting += waiting
	switch l.active + l.backlog.len() {
	case 0:
		m.Keys--
		m.noteEmptied()
	case active + waiting:
		m.Keys++
	}
}
