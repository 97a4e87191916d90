package executor

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/executor/executor/internal/heap"
)

// A Limiter is an executor that runs at most n tasks at once on another
// executor. It gives one kind of work a share of a pool, or keeps it under a
// rate. Tasks start in order, and with n = 1 each happens before the next. A
// Limiter is safe for concurrent use, and can run on another Limiter or on a
// key.
//
// Up to capacity more tasks can wait, and use no worker or goroutine. Beyond
// that the Limiter returns [ErrSaturated], or blocks: see
// [Limiter.SetBlocking]. The executor underneath can reject a task only when
// the Limiter has no unfinished ones. After [Pool.Shutdown], the Limiter
// finishes the tasks that it has, and rejects new ones.
//
// A task can wait for subtasks on its own Limiter, even with n = 1, if it
// passes its own context to [Future.Join], [AsCompleted] or a fan-out call. The
// subtasks then run one at a time on the waiting task's share of n. [Submit]
// needs room in the Limiter for the subtask, and a fan-out call does not. Once
// such a subtask has been passed to the executor, the wait lasts until it ends,
// even if the context is done. So a goroutine that waits while its task goes on
// must use [Future.Get].
//
// Tasks that wait for each other in a cycle still deadlock. Examples are two
// tasks that each wait for the other's key, and a task that blocks on
// submitting to its own full Limiter.
type Limiter struct {
	limits laneLimits
	lane   lane
}

// NewLimiter returns a Limiter that runs at most n tasks at once on e, and lets
// capacity more wait. capacity may be 0 or [Unbounded]. NewLimiter panics with
// [ErrInvalid] if e is nil, n < 1 or capacity < 0.
func NewLimiter(e Executor, n, capacity int) *Limiter {
	l := new(Limiter)
	l.limits.init(e, n, capacity, slices.Values([]*lane{&l.lane}))
	l.lane.init(&l.limits.laneSpec)
	return l
}

// Limit is like [NewLimiter], but returns only an Executor.
func Limit(e Executor, n, capacity int) Executor { return NewLimiter(e, n, capacity) }

// Execute is like [Pool.Execute], within the Limiter's limits.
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

// Resize changes n and capacity. It drops and interrupts no task, and keeps
// their order. Raising n starts waiting tasks at once. Resize returns
// [ErrInvalid] if n < 1 or capacity < 0.
func (l *Limiter) Resize(n, capacity int) error { return l.made().resize(n, capacity) }

// SetBlocking sets whether a submitter waits for room when the Limiter is full,
// instead of getting [ErrSaturated]. Submitters wait first come, first served.
// Turning blocking off rejects those that are waiting.
//
// If a waiting submitter's context is done, it gets an error that matches both
// ErrSaturated and the context's error. If the Limiter or its pool shuts down,
// it gets [ErrShutdown].
//
// The executor underneath can still reject a task when the Limiter has no
// unfinished ones.
func (l *Limiter) SetBlocking(on bool) { l.made().setBlocking(on) }

// SetRate limits how often functions start, with a token bucket that is full at
// first. In any t seconds, at most burst + perSecond × t functions start, even
// after the pool has stalled. If the executor is a wrapper, the rate applies to
// the calls of that wrapper instead.
//
// A task that waits for the rate uses no worker or goroutine, and if it is
// canceled it uses none of the rate. The Limiter holds up to n plus capacity
// tasks, running or waiting. [Pool.Shutdown] waits for them, and
// [Pool.ShutdownNow] drops them. A task that another task waits for with
// [Future.Join] goes first, unless n is 1.
//
// The default is math.Inf(1), which means no limit. A change does not refill
// the bucket, or affect tasks that have been passed to the executor. SetRate
// returns [ErrInvalid] unless perSecond > 0 and burst ≥ 1.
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

// Shutdown rejects new tasks and blocked submitters with [ErrShutdown], and
// waits until the accepted tasks' futures are done and their callbacks have
// returned. It does not shut down the executor underneath.
//
// A fan-out call that has unfinished tasks on the Limiter goes on, as does one
// that a task of the Limiter starts. Another Limiter in front of this one
// finishes the tasks that it has, and rejects more.
//
// If ctx is done first, Shutdown returns ctx's error, and the tasks go on.
// Shutdown may be called more than once.
func (l *Limiter) Shutdown(ctx context.Context) error { return l.made().shutdown(ctx) }

// Close calls [Limiter.Shutdown] with no deadline. A task or callback that
// calls Close on its own Limiter waits forever.
func (l *Limiter) Close() error { return l.Shutdown(context.Background()) }

// Stats returns a consistent snapshot of the Limiter's counts.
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

// LimitStats is a snapshot of a [Limiter] or a [Keyed].
type LimitStats struct {
	Active   int    // running, or passed to the executor; over n only while some wait for subtasks
	Waiting  int    // accepted, and not yet passed to the executor
	Blocked  int    // submitters who wait for room
	Keys     int    // keys that have tasks; 0 for a Limiter
	Rejected uint64 // for lack of room, including submitters that gave up waiting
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
	m.errFull = fmt.Errorf("%w: the Limiter or key already has %d tasks waiting", ErrSaturated, capacity)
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

// advanceLocked has each of lanes send what it now may, by the time of the
// unlock.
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

// countLocked changes the number of slots taken, and notes that the backlog has
// just changed by waiting.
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
