package executor

import (
	"context"
)

// A RejectPolicy decides what happens to a task when a pool is full. Most
// programs use [Abort], [Block] or one of the other built-in policies. No
// policy is applied after a shutdown.
//
// Reject is called on the submitter's goroutine, and may block or call the
// pool. It must either return an error, which the submitter gets, or return nil
// and then, now or later, run the task, drop it or pass it to another executor.
// Until then the task counts as Blocked in [Stats], and [Pool.Shutdown] waits
// for it.
//
// If Reject panics, the task is dropped and the panic reaches the submitter.
type RejectPolicy interface {
	Reject(*Pool, Task) error
}

// RejectFunc adapts a function to the [RejectPolicy] interface.
type RejectFunc func(*Pool, Task) error

// Reject calls f(p, t).
func (f RejectFunc) Reject(p *Pool, t Task) error { return f(p, t) }

// The built-in policies. A policy of your own may call the Reject method of one
// of these, which first checks again whether the pool has room.
var (
	// Abort rejects the task with ErrSaturated. It is the default.
	Abort RejectPolicy = abort

	// CallerRuns runs the task on the submitter's goroutine, which slows the
	// submitter down. Such tasks run in addition to the pool's max. A task that
	// repeats or is not yet due gets ErrSaturated instead.
	CallerRuns RejectPolicy = callerRuns

	// Discard drops the new task, whose future fails with ErrDiscarded. Execute
	// returns nil.
	Discard RejectPolicy = discard

	// DiscardOldest drops the oldest queued task with ErrDiscarded, and queues
	// the new one. It needs a first-in, first-out queue. If nothing is queued,
	// the new task gets ErrSaturated. So does the first task of a Limiter, key
	// or fan-out call, while a queue's worth of their tasks are already waiting
	// for room.
	DiscardOldest RejectPolicy = discardOldest

	// Block makes submitters wait for room, first come first served. If a
	// submitter's context is done first, it gets an error that matches both
	// ErrSaturated and the context's error. A task of the same pool that
	// submits with its own context does not wait, but runs the new task itself.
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

// WithPolicy returns an executor that submits to p with a different reject
// policy. It panics with [ErrInvalid] if [New] would not accept that policy for
// this pool.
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
