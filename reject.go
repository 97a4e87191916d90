package executor

import (
	"context"
	"fmt"
	"slices"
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
func (p *Pool) rejectLocked(a arrival, policy RejectPolicy) error {
	p.syncQueueLocked()
	refusal := p.noRoomLocked(a.job)
	b, ok := policy.(builtin)
	switch j := a.job; {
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
		p.enqueueLocked(entry{job: j})
	default:
		return p.refuseLocked(a, refusal)
	}
	return nil
}

// mayEvictLocked reports whether DiscardOldest can make room for j. Evicting a lane's task
// sends its next to the line, so letting in one lane after another would fill that without end.
func (p *Pool) mayEvictLocked(j *job) bool {
	if j.links.hasLane() && p.owedInLine >= p.queue.capacity {
		return false
	}
	return p.queue.len > 0
}

// refuseLocked hands a task back to its submitter, and returns err.
func (p *Pool) refuseLocked(a arrival, err error) error {
	j := a.job
	if a.resumed {
		j.links = a.held
		p.giveToPolicyLocked(j)
		return err
	}
	p.totals.ends[rejected]++
	j.loosen(nil)
	if len(p.hooks) > 0 {
		p.pending.refused, p.pending.refusal = a.Task, err
	}
	return err
}

// What follows keeps the line: the tasks that wait for room, first come first served. They are
// those of submitters under Block, and those that lanes are owed, for which no goroutine waits.

// blockLocked waits, with the pool unlocked, until the task has been given a place
// or cannot be. The submitter does not compete for the place: whoever makes room
// moves the task into it, and then tells the submitter.
func (p *Pool) blockLocked(a arrival) error {
	j := a.job
	ctx := j.parent
	admitted := make(chan error, 1)
	j.mu.Lock()
	j.observersLocked().admitted = admitted
	j.mu.Unlock()
	p.joinLineLocked(j, false)
	j.arrived(false) // a task may be in Join on the Retry whose attempt this is
	p.ctl.hold()     // until a refusal has been counted
	defer p.release()
	p.unlock()

	var w *waiter
	if nested := newWaiter(ctx); nested != nil && nested.lender.pool() == p && !j.is(repeating) {
		w = nested
		w.note(j)
	}
	err, decided := await(w, admitted, ctx.Done())
	p.mu.Lock()
	if !decided && len(admitted) == 0 {
		p.unblockLocked(j, fmt.Errorf("%w: %w", p.errSaturated, ctx.Err()))
	}
	if !decided {
		err = <-admitted
	}
	if err == nil {
		return nil
	}
	p.passing--
	p.holdUntilUnlockedLocked()
	return p.refuseLocked(a, err)
}

// oweLocked finds a place for a task that cannot be refused for lack of room.
func (p *Pool) oweLocked(j *job) {
	switch q, free := p.queue, p.free; {
	case free != nil && p.outranksLocked(j):
		p.free = nil
		p.assignLocked(free, entry{job: j}, started)
		return
	case p.line.Len() > 0:
	case free != nil:
		// The worker that has just finished is about to poll, so even a full queue has room.
		p.free = nil
		q.close()
		if q.len == 0 {
			p.assignLocked(free, entry{job: j}, started)
		} else {
			p.enqueueLocked(entry{job: j})
		}
		return
	case p.fitLocked(j, asOwed):
		return
	}
	p.joinLineLocked(j, true)
	j.arrived(true)
}

// outranksLocked reports whether j's priority takes it past a line that has no submitter in it.
func (p *Pool) outranksLocked(j *job) bool {
	queued, ok := p.queue.order.(*priorities)
	if !ok || p.queue.len == 0 || p.owedInLine == 0 || p.owedInLine < p.line.Len() {
		return false
	}
	_, first := queued.heap.First()
	return priorityOf(j) > max(priorityOf(first), priorityOf(p.line.Front()))
}

// shareLocked returns how many tasks a lane may have waiting in the pool, if it is to
// leave room for others. It may always have one.
func (p *Pool) shareLocked() int {
	q := p.queue
	q.close()
	switch {
	case p.line.Len() > 0:
		return 0
	// Only a full queue grows a pool, and a single pool promises the order of submission.
	case p.ctl.workers() < p.max, len(p.idle) > q.len, p.single && !q.full():
		return q.len + maxBatch
	}
	return min(q.capacity-q.len-max(q.reserved, 0), q.len+maxBatch)
}

func (p *Pool) joinLineLocked(j *job, owed bool) {
	if owed {
		j.marks |= noSubmitter
		p.owedInLine++
	}
	j.at.Store(&p.inLine)
	p.line.PushBack(j)
}

// leftLineLocked follows j's removal from the line, and tells its submitter, if one waits.
func (p *Pool) leftLineLocked(j *job, admitted error) {
	if j.has(noSubmitter) {
		p.owedInLine--
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.observers.Load().admitted <- admitted
}

// admitFromLineLocked gives the first task in the line a place, if there is one.
func (p *Pool) admitFromLineLocked() bool {
	j := p.line.PopFront()
	as := asFirstInLine
	if j.has(noSubmitter) {
		as = asOwed
	}
	if p.fitLocked(j, as) {
		p.leftLineLocked(j, nil)
		return true
	}
	p.line.PushFront(j)
	return p.queue.delayed && p.admitExtraLocked()
}

// admitExtraLocked gives a delay queue's extra place to the first owed task in the line.
// The other places may be taken for hours by timers, while every worker is idle.
func (p *Pool) admitExtraLocked() bool {
	if p.owedInLine == 0 || p.queue.extra != nil {
		return false
	}
	var first *job
	for first = range p.line.All {
		if first.has(noSubmitter) {
			break
		}
	}
	p.line.Remove(first)
	p.leftLineLocked(first, nil)
	p.queue.extra = first
	p.queue.reserved--
	p.enqueueLocked(entry{job: first})
	return true
}

// unblockLocked gives a task in the line back to its submitter to refuse. Being
// claimed, it is that goroutine's alone until then.
func (p *Pool) unblockLocked(j *job, err error) {
	p.line.Remove(j)
	j.at.Store(claimed)
	p.passing++
	p.leftLineLocked(j, err)
}

// unblockAllLocked refuses every submitter in the line, and leaves the owed tasks.
func (p *Pool) unblockAllLocked() {
	for _, j := range slices.Collect(p.line.All) {
		if !j.has(noSubmitter) {
			p.unblockLocked(j, p.errShutdown)
		}
	}
}

// What follows serves users' policies. A task given to one is still its pool's until the policy
// runs it, drops it, refuses it or passes it on, at any time and on any goroutine. So the pool
// can count it, wait for it, and drop it in ShutdownNow.

func (p *Pool) giveToPolicyLocked(j *job) {
	j.at.Store(&p.withPolicy)
	if p.policyJobs.Len() == 0 {
		p.ctl.hold()
	}
	p.policyJobs.PushBack(j)
}

func (p *Pool) takeFromPolicyLocked(j *job) {
	p.policyJobs.Remove(j)
	if p.policyJobs.Len() == 0 {
		p.pending.releases++
	}
}

// askPolicyLocked gives a task to a user's policy, with the pool unlocked meanwhile.
func (p *Pool) askPolicyLocked(a arrival, policy RejectPolicy) error {
	j := a.job
	a.Task = a.exposed()
	p.giveToPolicyLocked(j)
	returned := false
	defer func() {
		if !returned {
			a.Drop(errAbandoned)
		}
	}()
	a.links.noteLocked(passed, p)
	p.unlock()
	a.links.note(passed, p)
	err := policy.Reject(p, a.Task)
	returned = true
	p.mu.Lock()
	switch {
	case err == nil:
		if j.rejectedBy() == p {
			j.arrived(true)
		}
		return nil
	case a.moveTo(&p.withPolicy, &p.moving):
		p.takeFromPolicyLocked(j)
		return p.refuseLocked(a, err)
	}
	p.unlock()
	a.catchUp() // it has ended meanwhile, so it is too late to refuse it
	p.mu.Lock()
	return nil
}

func (p *Pool) endRejected(t Task, reason error) bool {
	j := t.job
	p.lock()
	if !t.moveTo(&p.withPolicy, &p.moving) {
		p.unlock()
		return false
	}
	p.takeFromPolicyLocked(j)
	switch {
	case reason != nil:
	case p.ctl.state() >= StateStopped:
		reason = p.errStopped
	case j.early():
		reason = p.errSaturated
	default:
		p.runOnCallerAndUnlock(j.parent, j, nil)
		return true
	}
	p.dropLocked(j, dropped, reason, 0)
	p.unlock()
	return true
}

// handOver lets another executor try to take a task from the pool's policy. If
// it does, the pool counts the task as rejected; if not, the policy still has it.
func (p *Pool) handOver(t Task, keepsTime bool, take func(Task) error) (err error) {
	j := t.job
	if j.early() && !keepsTime {
		return invalid("the task repeats or is not yet due, so only a scheduled pool can take it")
	}
	p.lock()
	if j.at.Load() != &p.withPolicy {
		p.unlock()
		return take(t)
	}
	p.ctl.hold()
	defer p.release()
	p.takeFromPolicyLocked(j)
	held := j.loosen(nil)
	p.passing++
	defer func() {
		p.lock()
		p.passing--
		if err != nil && held.moveTo(nil, &p.moving) {
			p.giveToPolicyLocked(j)
		} else {
			p.totals.ends[rejected]++
			defer p.notRun(t, p.errSaturated)
		}
		p.unlock()
	}()
	p.unlock()
	return take(t)
}
