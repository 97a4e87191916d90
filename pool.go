package executor

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/life"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/monitor"
)

// This file admits tasks, worker.go runs and ends them, and queue.go holds them
// in between. They share these terms:
//
//   - A job is a task's shared state, which its future also refers to. A Task
//     is a handle to a job. The job's atomic field "at" goes from nil to
//     moving, then perhaps to where it waits, such as inQueue, and then to
//     running or dropped. That last move is the claim. Only one succeeds, so a
//     task ends once.
//   - To settle a job that has ended is to tell the hooks if it did not run,
//     call Task.OnDone, and complete it, which makes its future done.
//   - Cancel claims a job that is waiting, and settles it: see drop.go. For a
//     running one it only ends the function's context. The end of the
//     submitter's context does the same, as soon as anybody could notice: see
//     purge.go.
//   - A task that Execute finds room for is plain. Nobody can cancel it or wait
//     for it, so it has no job.
//   - A lane is what stands behind a Limiter, a key or a helper such as Map. It
//     sends its tasks here like any submitter, and is on their links, the chain
//     of those who are told when a task starts and ends. Every call that serves
//     lanes is in pool_lanes.go, and does nothing for a task that has no links.
//   - The fast paths, in fastpath.go, do what the code here does without the
//     lock. Queue.closeFastPaths shuts them, and counts in the tasks that took
//     them.
//
// Nothing here wakes a worker or calls users' code, but for a Store's, under
// Pool.mu. It is noted in Pool.pending, and Pool.unlock does it afterwards.
// That first hands queued tasks to idle workers and lets in blocked submitters:
// see dispatch.go.

// Unbounded is a size or a capacity that has no limit.
const Unbounded = math.MaxInt

// A Pool runs tasks on goroutines, called workers, which it starts as tasks
// arrive. Make one with [New] or a constructor such as [NewFixedPool], and end
// it with [Pool.Close], [Pool.Shutdown] or [Pool.ShutdownNow]. A Pool is safe
// for concurrent use.
//
// Its limits are exact. No worker starts a task while max tasks are running on
// workers. No task is rejected with [ErrSaturated] while fewer than max plus
// the queue's capacity are unfinished, except by [WithMaxWait] or
// [NewFairQueue].
//
// A task that panics or calls [runtime.Goexit] fails, is reported to the error
// handler, and costs the pool no worker. See [WithErrorHandler].
type Pool struct {
	// These never change.
	reporting
	setup
	lifeHolder
	monitorHolder

	isFIFO   bool // the queue is first in, first out, so it can hold plain tasks
	timed    bool // it has hooks or timers, so it notes when tasks arrive, and watches every context
	cascades bool // wake-ups may be passed from worker to worker: see dispatch.go

	load    *load    // nil unless the pool bounds waiting, is adaptive or has a fair queue
	tenants *tenants // nil unless it has a fair queue, whose order this is

	life    context.Context // ends when the pool stops or terminates
	endLife context.CancelCauseFunc
	labels  context.Context // holds the workers' profiler labels
	open    context.Context // ends as the pool leaves StateRunning
	endOpen context.CancelFunc
	done    chan struct{}

	errSaturated, errShutdown, errDiscarded, errStopped error // with the pool's name

	// A job's field "at" points to one of these while the pool has the job. It
	// is moving while the pool decides on it, which is only while mu is held.
	inQueue, inNext, inLine, forToken, withPolicy, moving, running location

	waitChans sync.Pool // channels for Future.Get

	monitor atomic.Pointer[monitor.Monitor] // nil unless the inspect page shows the pool

	_   pad
	ctl control
	_   pad

	mu     sync.Mutex
	totals totals
	_      pad // a worker that runs a backlog writes what is above, and only reads what is below
	limits
	line       jobList                    // tasks that wait for room in the queue: see block.go
	policyJobs jobList                    // tasks that a user's policy has
	passing    int                        // tasks on their way out of line or policyJobs
	runners    list.List[runner, *runner] // workers, and callers that are running a task
	onCaller   int                        // runners that are not workers
	largest    int
	stopCalled bool // ShutdownNow has been called
	idleWorkers
	awayWorkers
	poolLanes
	pending pending // what to do after the unlock
}

// lifeHolder gives the embedded field a name that is not exported.
type lifeHolder = life.Holder

// A State is a stage in a pool's life. A pool never returns to an earlier
// state.
type State int

// The states of a pool.
const (
	StateRunning    State = iota // accepts tasks and runs them
	StateShutdown                // rejects new tasks, and finishes those it has
	StateStopped                 // has dropped its waiting tasks, and canceled the running ones
	StateTerminated              // every task has ended and every worker has exited
)

// String returns "running", "shutdown", "stopped" or "terminated".
func (s State) String() string {
	return enumName("State", int(s), "running", "shutdown", "stopped", "terminated")
}

// A control word is the only home of a pool's run state and worker count:
//
//	bits 63-62  the State
//	bits 61-31  holds
//	bits 30-0   workers
//
// The state moves along these lines:
//
//	running  -> shutdown    Shutdown, Close
//	running  -> stopped     ShutdownNow
//	shutdown -> stopped     ShutdownNow
//	either   -> terminated  no task and no worker is left
//
// A hold is anything other than a worker that termination must wait for: a
// retired worker that has yet to exit, a run on a caller's goroutine, a task
// that a policy or a lane has, an end that is still being reported. A queued
// task needs none, because a queue that has tasks has a worker. So termination
// is the single step from "shut down or stopped, no holds, no workers", and
// whoever releases the last hold takes it, without a lock.
//
// The worker count and the first two steps of the state change only under
// Pool.mu.
type control struct{ word atomic.Uint64 }

const (
	oneHold    = 1 << 31
	stateShift = 62
)

func (c *control) state() State { return State(c.word.Load() >> stateShift) }
func (c *control) workers() int { return int(c.word.Load() & (oneHold - 1)) }
func (c *control) addWorker()   { c.word.Add(1) }
func (c *control) hold()        { c.word.Add(oneHold) }

// retireWorker turns a worker into a hold, which its goroutine releases last of
// all.
func (c *control) retireWorker() { c.word.Add(oneHold - 1) }

// advance moves the state forward to s. The caller has Pool.mu and a hold.
func (c *control) advance(s State) {
	if now := c.state(); now < s {
		c.word.Add(uint64(s-now) << stateShift)
	}
}

// release gives up a hold, and reports whether that terminated the pool. If the
// swap fails, somebody has taken a new hold, and their release will try again.
func (c *control) release() (terminated bool) {
	word := c.word.Add(^uint64(oneHold - 1))
	drained := word == uint64(StateShutdown)<<stateShift || word == uint64(StateStopped)<<stateShift
	return drained && c.word.CompareAndSwap(word, uint64(StateTerminated)<<stateShift)
}

// New returns a pool that keeps core workers, and grows to max workers when its
// queue is full. For each new task, the pool takes the first of these steps
// that it can:
//
//  1. If it has fewer than core workers, it starts one for the task.
//  2. It gives the task to an idle worker, or queues the task.
//  3. If it has fewer than max workers, it starts one for the task.
//  4. It applies its [RejectPolicy].
//
// By default the queue holds 1024 tasks, the policy is [Abort], and workers
// above core exit after 60 seconds without a task.
//
// New returns [ErrInvalid] unless 0 ≤ core ≤ max and max ≥ 1. It also does so
// for an option that is out of range or could have no effect.
func New(core, max int, opts ...Option) (*Pool, error) {
	return newPool(config{limits: limits{core: core, max: max}}, NewLinkedQueue(1024), opts)
}

// named adds the pool's name to err.
func (p *Pool) named(err error) error {
	if p.name == "" {
		return err
	}
	return fmt.Errorf("%w (pool %q)", err, p.name)
}

// checkMade returns an error unless p came from a constructor.
func (p *Pool) checkMade() error {
	if p == nil || p.queue == nil {
		return errNoPool
	}
	return nil
}

// Execute arranges for fn to run, and does not wait for it. It returns
// [ErrShutdown] or the reject policy's error if the pool does not accept the
// task.
//
// The task outlives its caller. fn's context has the values of ctx, but is
// canceled only when the pool is stopped or terminates. Canceling ctx does
// nothing but end a wait for room under [Block].
//
// If fn panics, or the task is dropped, the error handler is called.
func (p *Pool) Execute(ctx context.Context, fn func(context.Context)) error {
	if p.executePlain(ctx, fn) { // a fast path, for when there is room
		return nil
	}
	return execute(ctx, p, fn) // which makes a Task, and calls ExecuteTask
}

// ExecuteTask implements [Executor]. It applies the pool's reject policy.
func (p *Pool) ExecuteTask(t Task) error {
	if err := p.checkMade(); err != nil {
		return err
	}
	return p.admit(t, p.policy)
}

// admit finds a place for t, and failing that applies policy.
func (p *Pool) admit(t Task, policy RejectPolicy) error {
	j := t.job
	if j == nil {
		return errSpent
	}
	if from := j.rejectedBy(); from != nil && from != p { // another pool's policy is passing it on
		return from.handOver(t, p.queue.delayed, func(t Task) error { return p.admit(t, policy) })
	}
	if t.links.hasLane() {
		defer t.reach(p).release() // tells its lanes which pool it has reached
		if t.mode&probing != 0 {
			return p.answerProbe(t)
		}
	}
	if p.offerTask(t) { // a fast path, with the same result as what follows
		return nil
	}

	p.mu.Lock()
	a := &arrival{Task: t}
	if !p.arriveLocked(a) { // it has been canceled, or was spent
		p.unlock()
		return t.unclaimable()
	}
	err := p.admitLocked(a, policy)
	p.unlockAndOpen() // unlock, and open the fast path for the next submitter
	return err
}

// An arrival is a task that a pool is deciding on.
type arrival struct {
	Task
	// resumed means that it comes from the pool's own policy, so it
	// has been counted already, and a rejection leaves it with that policy.
	resumed bool
	held    *link // the links that it had there
}

// arriveLocked takes a's job for the pool to decide on, and reports false if it
// has been claimed.
func (p *Pool) arriveLocked(a *arrival) bool {
	if a.job.at.Load() == &p.withPolicy {
		a.resumed, a.held = true, a.job.links
		p.takeFromPolicyLocked(a.job)
		return a.moveTo(&p.withPolicy, &p.moving)
	}
	if !a.moveTo(nil, &p.moving) {
		return false
	}
	p.countLocked(a.job)
	return true
}

// countLocked counts j as submitted.
func (p *Pool) countLocked(j *job) {
	p.totals.submitted++
	p.prepare(j)
}

// prepare notes when j was submitted, if the pool will need to know.
func (p *Pool) prepare(j *job) {
	if p.timed || p.load != nil {
		j.stamp()
	}
}

// admitLocked decides on a task whose job is moving. An error hands the task
// back to its submitter, and Submit then fails the future with it. With nil the
// task is the pool's to end, even if that is to drop it at once.
//
// A policy that waits or calls users' code unlocks the pool meanwhile. If that
// code panics or calls Goexit, the pool stays unlocked.
func (p *Pool) admitLocked(a *arrival, policy RejectPolicy) error {
	j := a.job
	if err := p.checkStateLocked(a.Task); err != nil {
		return p.refuseLocked(a, err)
	}
	switch err := j.contextErr(); {
	case err != nil && a.mode&owed != 0: // a lane is sending it, on any goroutine
		p.dropLocked(j, canceled, err, aside)
	case err != nil: // its context has ended
		p.dropLocked(j, canceled, err, 0)
	case a.isOwedBy(p): // its lane has accepted it, so it waits for room rather than meet the policy
		p.oweLocked(j)
	case !p.fitLocked(j, newcomerUnder(policy)):
		return p.rejectLocked(a, policy) // applies the policy
	}
	return nil
}

// checkStateLocked returns why the pool's state rules t out, or nil.
func (p *Pool) checkStateLocked(t Task) error {
	switch {
	case p.ctl.state() == StateRunning:
		return nil
	case t.keptBy(p): // a lane accepted it before the shutdown
		return p.checkKeptLocked(t)
	}
	return p.errShutdown
}

// fitLocked is placeLocked, with a second try if canceled tasks can be purged
// from the queue.
func (p *Pool) fitLocked(j *job, as standing) bool {
	if p.placeLocked(j.entry(), as) {
		return true
	}
	return p.purgeLocked() && p.placeLocked(j.entry(), as)
}

// placeLocked takes the steps of admission that come before the policy, and
// reports whether one of them took e.
func (p *Pool) placeLocked(e entry, as standing) bool {
	q := p.queue
	q.closeFastPaths()
	workers, idle := p.ctl.workers(), len(p.idle)
	switch {
	case q.delayed: // every task waits its turn in the queue
		if q.full() {
			return false
		}
		p.enqueueLocked(e)
		if workers < p.core {
			p.startIdleLocked()
		}

	// 1. Core: a new worker starts with the task. WithEagerGrowth does so up to
	// max.
	case workers < p.core, p.eager && idle == 0 && workers < p.max:
		p.startLocked(e)

	// 2. Queue. If that is empty the task goes straight to an idle worker,
	// unless one that is already waking will pass it on.
	case idle > 0 && q.len == 0 && !p.cascading:
		p.handLocked(e)
	case p.queueTakesLocked(e.job(), as):
		p.enqueueLocked(e)

	// 3. Max: a new worker starts with the task.
	case workers < p.max:
		p.startLocked(e)

	// Every worker is busy, but one of them is in a callback or its init, and
	// has no task.
	case p.hasPlaceAwayLocked():
		p.placeAwayLocked(e)

	// 4. Reject: the caller applies the policy.
	default:
		return false
	}
	return true
}

func (p *Pool) enqueueLocked(e entry) {
	if p.load != nil && p.queue.len == 0 {
		p.load.moved, p.load.owedBy = p.load.time(), 0
	}
	p.queue.push(e)
	if j := e.job(); j != nil {
		j.arrived(p.mustWatch(j.parent, j.links, p.queue.watching))
	}
}
