package executor

import (
	"context"
)

// A RejectPolicy decides what becomes of a task for which a running pool has no
// room. After shutdown no policy is asked.
//
// Reject is called on the submitter's goroutine, under no lock, so it may block
// or call the pool. It owes the task what [Executor.ExecuteTask] does: it returns
// an error, which the submitter gets, or returns nil and, now or later, runs the
// task, drops it or passes it on. Until then the task counts as Blocked in
// [Stats], and [Pool.Shutdown] waits for it. If Reject panics, the panic reaches
// the submitter and the task is dropped.
type RejectPolicy interface {
	Reject(*Pool, Task) error
}

// RejectFunc makes a [RejectPolicy] of a function.
type RejectFunc func(*Pool, Task) error

// Reject calls f(p, t).
func (f RejectFunc) Reject(p *Pool, t Task) error { return f(p, t) }

// The built-in policies. A policy of your own may fall back on one, by calling
// its Reject, which first looks for room once more.
var (
	// Abort refuses the task with ErrSaturated. It is the default.
	Abort RejectPolicy = abort

	// CallerRuns runs the task on the submitter's goroutine, beside the pool's max
	// workers, which slows the submitter down. It gives ErrSaturated for a task that
	// repeats or is not yet due.
	CallerRuns RejectPolicy = callerRuns

	// Discard drops the task with ErrDiscarded. Execute returns nil.
	Discard RejectPolicy = discard

	// DiscardOldest drops the task at the head of the queue with ErrDiscarded, and
	// queues the new one. It needs a first-in, first-out queue, and gives
	// ErrSaturated when nothing is queued. It gives that also for the task of an idle
	// Limit, key or helper while as many of the busy ones wait for room as the queue holds.
	DiscardOldest RejectPolicy = discardOldest

	// Block makes the submitter wait for room, first come first served. If its
	// context ends first, the error matches both ErrSaturated and the context's. A
	// submitter that passes the context of a task running in the same pool runs the
	// new task itself, in that task's place.
	Block RejectPolicy = block
)

// A builtin policy acts inside the critical section that found no room.
type builtin uint8

const (
	abort builtin = iota
	callerRuns
	discard
	discardOldest
	block
)

func (b builtin) String() string {
	return enumName("RejectPolicy", int(b), "Abort", "CallerRuns", "Discard", "DiscardOldest", "Block")
}

func (b builtin) Reject(p *Pool, t Task) error {
	if err := p.checkMade(); err != nil {
		return err
	}
	if err := p.checkOtherPolicy(b); err != nil {
		return err
	}
	return p.admit(t, b)
}

// WithPolicy returns an executor that submits to p under another policy. It
// panics with [ErrInvalid] if [New] would refuse that policy for this pool.
func (p *Pool) WithPolicy(policy RejectPolicy) Executor {
	check(p.checkMade())
	check(p.checkOtherPolicy(policy))
	return policyView{p, policy}
}

func (p *Pool) checkOtherPolicy(policy RejectPolicy) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.checkPolicy(policy, p.queue.capacity)
}

type policyView struct {
	pool   *Pool
	policy RejectPolicy
}

func (v policyView) ExecuteTask(t Task) error { return v.pool.admit(t, v.policy) }

func (v policyView) Execute(ctx context.Context, fn func(context.Context)) error {
	if v.pool.executePlain(ctx, fn) {
		return nil
	}
	return execute(ctx, v, fn)
}

// rejectLocked applies policy to a task for which there is no room.
func (p *Pool) rejectLocked(a *arrival, policy RejectPolicy) error {
	p.syncQueueLocked()
	refusal := p.noRoomLocked(a.job)
	b, ok := policy.(builtin)
	switch j := a.job; {
	case b == callerRuns && a.mode&noCaller != 0:
		p.oweLocked(j)
	case (!ok || b == callerRuns) && !p.mayStartLocked(j): // either may run it at once
	case !ok:
		return p.askPolicyLocked(a, policy)
	case b == block:
		return p.blockLocked(a)
	case b == callerRuns && !j.early():
		p.runOnCallerAndUnlock(j.parent, j, nil)
		p.mu.Lock()
	case b == discard:
		p.dropLocked(j, dropped, p.errDiscarded, 0)
	case b == discardOldest && p.mayEvictLocked(j):
		oldest := p.queue.pop()
		p.dropLocked(oldest.toJob(), dropped, p.errDiscarded, 0)
		p.enqueueLocked(j.entry())
	default:
		return p.refuseLocked(a, refusal)
	}
	return nil
}

// refuseLocked hands a task back to its submitter, and returns err.
func (p *Pool) refuseLocked(a *arrival, err error) error {
	j := a.job
	if a.resumed {
		j.links = a.held
		p.giveToPolicyLocked(j)
		return err
	}
	p.countUnrunLocked(rejected)
	j.loosen(nil)
	if len(p.hooks) > 0 {
		p.pending.refused, p.pending.refusal = a.Task, err
	}
	return err
}
