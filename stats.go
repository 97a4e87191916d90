package executor

import "github.com/executor/executor/internal/monitor"

// Stats is a pool at one moment.
//
// The totals only grow, and they add up:
//
//	Submitted = Rejected + Dropped + Canceled + Succeeded + Failed
//	          + Queued + Active + Blocked + OnCaller
//
// Each repetition of a scheduled task counts as submitted. Under a policy of your
// own, [Task.Run] counts as CallerRan and [Task.Drop] as Dropped, whoever calls
// them; refusing the task, or passing it to another pool, a [Limit] or a key,
// counts as Rejected.
type Stats struct {
	Name      string
	State     State
	Core, Max int // for an adaptive pool, both are the size that it has now

	Workers int // idle, active, or in a callback or their init
	Active  int // workers that have a task, or that a task is waiting for
	Largest int // the most workers there have ever been

	Queued   int // tasks in the queue, more than Capacity only after that has been lowered
	Capacity int // 0 for a synchronous queue; may be Unbounded

	// Blocked is the tasks that wait for room: under Block, with a policy of your
	// own, or sent by a busy helper, Limit or key. It also counts a task that has
	// left the queue, and waits for a token or for a worker whose init succeeds.
	Blocked int
	// OnCaller is the tasks that are running on a caller's goroutine or in place.
	OnCaller int

	Submitted uint64
	Rejected  uint64 // refused with an error, which includes a wait under Block that expired
	Dropped   uint64 // discarded, dropped at shutdown, or lost to a failed worker init
	Canceled  uint64 // cancelled, or its context ended, before it started
	Succeeded uint64
	Failed    uint64 // returned an error, panicked or called Goexit

	Panicked  uint64 // those of Failed that panicked or called Goexit
	CallerRan uint64 // those of Succeeded and Failed that ran on a caller's goroutine or in place

	// These two are outside the sum. They count the Limiters, keys and helpers that
	// lead to the pool with no wrapper between.
	Waiting int    // the tasks that they hold back, but for a Map's items
	Limited uint64 // the sum of their [LimitStats.Rejected]
}

type totals struct {
	waiting                      int // first, beside the pool's mutex: each task of a busy key moves it
	submitted                    uint64
	ends                         [outcomes]uint64
	panicked, callerRan, limited uint64
}

func (t *totals) count(r *runner) {
	t.ends[r.outcome]++
	if r.panicked {
		t.panicked++
	}
	if r.onCaller && r.outcome <= failure {
		t.callerRan++
	}
}

// countUnrunLocked counts a task that has ended without starting.
func (p *Pool) countUnrunLocked(how outcome) {
	p.totals.ends[how]++
	if how == rejected || how == dropped && p.ctl.state() == StateRunning {
		p.monitor.Load().Add(monitor.Counts{Rejected: 1})
	}
}

// Stats returns the pool's sizes and totals, all from the same moment.
func (p *Pool) Stats() Stats {
	check(p.checkMade())
	p.lock()
	defer p.unlock()
	if p.purgeLocked() {
		p.balanceLocked()
	}
	t, extra := &p.totals, 0
	if p.queue.extra != nil {
		extra = 1
	}
	placedAway := min(p.next.Len(), p.away)
	return Stats{
		Name:      p.name,
		State:     p.ctl.state(),
		Core:      p.core,
		Max:       p.max,
		Workers:   p.ctl.workers(),
		Active:    p.ctl.workers() - len(p.idle) - p.away + placedAway,
		Largest:   p.largest,
		Queued:    p.queue.len - extra,
		Capacity:  p.queue.capacity,
		Blocked:   p.line.Len() + extra + p.policyJobs.Len() + p.passing + p.next.Len() - placedAway + p.tokenless.Len(),
		OnCaller:  p.onCaller,
		Submitted: t.submitted + p.queue.admitted,
		Rejected:  t.ends[rejected],
		Dropped:   t.ends[dropped],
		Canceled:  t.ends[canceled],
		Succeeded: t.ends[success] + p.queue.polled,
		Failed:    t.ends[failure],
		Panicked:  t.panicked,
		CallerRan: t.callerRan,
		Waiting:   t.waiting,
		Limited:   t.limited,
	}
}
