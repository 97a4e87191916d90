package executor

import "github.com/executor/executor/internal/monitor"

// Stats is a snapshot of a pool's sizes and totals. The totals never decrease,
// and they add up:
//
//	Submitted = Rejected + Dropped + Canceled + Succeeded + Failed
//	          + Queued + Active + Blocked + OnCaller
//
// Each run of a repeating task counts as submitted. A task in a [Limiter], a
// key or a fan-out call counts only once it reaches the pool.
//
// With a [RejectPolicy] of your own, [Task.Run] counts as CallerRan, and
// [Task.Drop] as Dropped. Returning an error, or passing the task to another
// pool, Limiter or key, counts as Rejected.
type Stats struct {
	Name      string
	State     State
	Core, Max int // for an adaptive pool, both are the size that it has now

	Workers int // idle, active, or in a callback or their init
	Active  int // workers that have been given a task
	Largest int // the most workers there have ever been

	Queued   int // tasks in the queue; over Capacity only after that is lowered
	Capacity int // 0 for a synchronous queue; may be Unbounded

	// Blocked counts the tasks that wait for room in the queue: under [Block],
	// with a policy of your own, or from a Limiter, a key or a fan-out call. It
	// also counts tasks that have left the queue, and wait for a rate or for a
	// worker's init.
	Blocked int
	// OnCaller counts the tasks that are running on a caller's goroutine, under
	// [CallerRuns] or in [Future.Join].
	OnCaller int

	Submitted uint64
	Rejected  uint64 // with an error, including submitters that gave up under Block
	Dropped   uint64 // discarded, dropped at shutdown, or lost to a failed worker init
	Canceled  uint64 // by Cancel or its context, before it started
	Succeeded uint64
	Failed    uint64 // returned an error, panicked or called Goexit

	Panicked  uint64 // those of Failed that panicked or called Goexit
	CallerRan uint64 // those of Succeeded and Failed that ran on a caller's goroutine

	// These two are not part of the sum. They cover the Limiters, keys and
	// fan-out calls that submit to the pool with no wrapper between. Waiting
	// leaves out the items of a [Map], and those that wait for their keys in
	// [PipeKeyed].
	Waiting int    // tasks that they have not yet passed to the pool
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

// Stats returns a consistent snapshot of the pool's sizes and totals.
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
