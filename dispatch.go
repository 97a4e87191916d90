package executor

import (
	"context"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/list"
)

// The wake-up protocol.
//
// Whoever changes a pool does so between lock and unlock, and unlock restores
// these invariants, so that no caller has to know whom to wake:
//
//   - If a task is ready and a worker is idle, a wake-up is on its way.
//   - If a task is waiting, the pool has the workers that it wants: see wantedLocked.
//   - If a task is in the line, there is no room.
//   - A direct lane that has heard of an event has tried to send.
//   - If anything is to happen at a later time and a worker is idle, the alarm is set.
//
// A worker is always woken with a task, so a wake-up is never spurious and a
// worker is always either idle or active. But waking one for each of a burst of
// short tasks would cost two goroutine switches a task, and would keep the
// tail closed. So a woken worker may carry the cascade: once it is running it
// takes the lock and wakes the next, if there is still work. Meanwhile tasks just
// queue. The cascade goes only to a worker that is really parked, and is passed on
// before any user's code runs, so nothing can hold it up. The first task in a
// wholly idle pool goes without it, which saves a lone Submit and Get one turn at the lock.
//
// Leaving the woken worker to find a task for itself would be simpler, but it
// would hold a place that no task has, and submit, Get, submit could be refused.

// maxBatch is the most tasks that a lane sends in one critical section. It is also
// the most that it lets wait for their workers to wake, so that a pool with no limit
// grows only as fast as tasks really start.
const maxBatch = 64

// pending is what a critical section leaves to be done after it, because it
// would lengthen it or because it calls users' code.
type pending struct {
	wake  *worker // linked through nextToWake
	ended jobList // to settle; they have one hold between them
	// releases counts holds to give up, which sooner could terminate the pool
	// between a task leaving one list and entering another.
	releases int
	refused  Task  // for the NotRun hooks,
	refusal  error // with this reason
}

// lock locks the pool and brings its queue up to date. Locking mu alone leaves the queue's
// tail and head open, so it will do only for code that closes them before it reads a count.
func (p *Pool) lock() {
	p.mu.Lock()
	p.syncQueueLocked()
}

// syncQueueLocked makes the queue what a user would think it is: it closes the
// tail, and hands the tasks beyond capacity to the idle workers that they are
// counting on.
func (p *Pool) syncQueueLocked() {
	q := p.queue
	q.close()
	for p.cascades && q.len > q.capacity && len(p.idle) > 0 {
		p.handLocked(p.takeLocked())
	}
}

// roomLocked returns how many more tasks the queue can take. While a wake-up is on
// its way, each idle worker stands for one more place.
func (p *Pool) roomLocked() int {
	q := p.queue
	room := q.capacity - q.len - q.reserved
	if p.cascades {
		room += min(len(p.idle), Unbounded-q.capacity)
	}
	return room
}

// unlock restores the invariants, unlocks the pool and does what was pending.
func (p *Pool) unlock() {
	p.balanceLocked()
	p.flushAndUnlock()
}

// unlockAndOpen is unlock for a submitter, whom others may be about to follow.
func (p *Pool) unlockAndOpen() {
	p.balanceLocked()
	p.openLocked(nil)
	p.flushAndUnlock()
}

// openLocked opens the tail if admission would do nothing but queue.
func (p *Pool) openLocked(helper *link) {
	q := p.queue
	if q.order != nil || p.load != nil || !p.onlyQueuesLocked() {
		return
	}
	q.close()
	room := p.roomLocked()
	if !q.watching && !p.timed {
		room = min(room, maxUnwatched)
	}
	if room > 0 {
		q.grant(room, helper)
	}
}

// onlyQueuesLocked reports whether a task that arrives now would neither wake a worker nor start one.
func (p *Pool) onlyQueuesLocked() bool {
	if len(p.idle) > 0 && !p.cascading {
		return false
	}
	return p.ctl.state() == StateRunning && p.ctl.workers() >= p.wantedLocked(false)
}

// flushAndUnlock unlocks the pool, and then does what was pending.
func (p *Pool) flushAndUnlock() {
	if p.pending.wake == nil && p.pending.refusal == nil && p.pending.ended.Len()+p.pending.releases == 0 {
		p.mu.Unlock()
		return
	}
	todo := p.pending
	p.pending = pending{}
	p.mu.Unlock()
	for w := todo.wake; w != nil; {
		next := w.nextToWake
		w.send()
		w = next
	}
	if todo.refusal != nil || todo.ended.Len()+todo.releases > 0 {
		p.conclude(&todo)
	}
}

// conclude does the rarer part of what was pending.
func (p *Pool) conclude(todo *pending) {
	defer func() {
		for range todo.releases {
			p.release()
		}
		if todo.ended.Len() > 0 {
			settleAll(p, todo.ended)
		}
	}()
	if todo.refusal != nil {
		p.notRun(todo.refused, todo.refusal)
	}
}

// holdUntilUnlockedLocked keeps the pool from terminating during this critical section.
func (p *Pool) holdUntilUnlockedLocked() {
	p.ctl.hold()
	p.pending.releases++
}

// balanceLocked restores the invariants at the top of this file.
func (p *Pool) balanceLocked() {
	// Nothing waits and nobody is to retire, as after each half of a round trip.
	q := p.queue
	if q.len+len(p.ready)+p.line.Len() == 0 && !q.open && p.alarm == clock.Never &&
		!p.mayShrinkLocked() && p.ctl.state() == StateRunning && p.load == nil {
		return
	}
	if q.len >= maxUnwatched && !q.watching && !p.timed {
		q.close()
		p.purgeLocked()
	}
	p.advanceLocked()
	p.trimLocked()
	if p.load != nil {
		p.watchForStallLocked()
		p.load.now = 0
	}
}

// advanceLocked moves tasks from the queue to workers, from the line to the room that
// that makes, and last from lanes, whose tasks must not overtake the line.
func (p *Pool) advanceLocked() {
	for i := 0; ; i++ {
		p.dispatchLocked()
		for p.line.Len() > 0 && p.admitFromLineLocked() {
			p.dispatchLocked()
		}
		if i == len(p.ready) {
			break
		}
		p.ready[i].advanceLocked()
		p.ready[i] = nil
	}
	p.ready = p.ready[:0]
	if cap(p.ready) > maxBatch {
		p.ready = nil
	}
}

// wantedLocked returns how many workers the pool wants while tasks are waiting.
func (p *Pool) wantedLocked(full bool) int {
	if p.eager || full {
		return p.max
	}
	return max(p.core, 1)
}

// dispatchLocked gives waiting tasks to idle workers, and to new ones.
func (p *Pool) dispatchLocked() {
	q := p.queue
	for {
		switch {
		case len(p.idle) > 0:
			if p.cascading || p.alarmCoversLocked() || !q.ready() {
				return
			}
			p.handLocked(p.takeLocked())
		// As in the JDK, a queue that is merely full starts no worker until another
		// task arrives. One that falls due is such a task.
		case p.ctl.workers() >= p.wantedLocked(q.delayed && q.full()):
			return
		case q.delayed && q.len > 0:
			p.startIdleLocked()
		case q.ready():
			p.startLocked(p.takeLocked())
		default:
			return
		}
	}
}

// takeLocked takes the first task out of the queue, for a worker.
func (p *Pool) takeLocked() entry {
	if p.load != nil {
		p.load.moved = p.load.time()
	}
	return p.queue.pop()
}

// pollLocked gives r the next task, if one is ready.
func (p *Pool) pollLocked(r *runner) bool {
	if !p.queue.ready() {
		return false
	}
	p.assignLocked(r, p.takeLocked(), started)
	return true
}

// mustWatch reports whether a queued job needs a watch on its context. watching is the queue's.
func (p *Pool) mustWatch(parent context.Context, links *link, watching bool) bool {
	noticed := watching || p.timed || links.wouldNotice(p)
	return noticed && parent.Done() != nil
}

func (p *Pool) enqueueLocked(e entry) {
	if p.load != nil && p.queue.len == 0 {
		p.load.moved = p.load.time()
	}
	p.queue.push(e)
	if j := e.job; j != nil {
		j.arrived(p.mustWatch(j.parent, j.links, p.queue.watching))
	}
}

// endLocked has a claimed job settled once the pool is unlocked.
func (p *Pool) endLocked(j *job) {
	if p.pending.ended.Len() == 0 {
		p.ctl.hold()
	}
	p.pending.ended.PushBack(j)
}

// reportLocked has err, which belongs to no task, given to the error handler once
// the pool is unlocked.
func (p *Pool) reportLocked(err error) {
	j := newDetached(plainTask{ctx: context.Background()}).job
	j.err, j.ending = err, unrun
	p.endLocked(j)
}

// assignLocked gives r its next task. how is started or handed.
func (p *Pool) assignLocked(r *runner, e entry, how event) {
	r.task = e
	if p.load != nil {
		r.assigned = p.load.time()
	}
	j := e.job
	if j == nil {
		return
	}
	if j.at.Load() != &p.running {
		j.at.Store(&p.running)
	}
	if j.is(repeating) {
		p.queue.reserved++
	}
	if j.links != nil {
		r.untold, r.woken = j.links, how == handed
		j.links.noteLocked(how, p)
	}
}

// finishLocked counts the runner's task and frees its place. It returns the job,
// if there is one and it now has to be settled. polls says that the runner will
// take the next task, which it may then have been assigned already.
func (p *Pool) finishLocked(r *runner, polls bool) *job {
	j, err := r.task.job, r.err
	r.task, r.err = entry{}, nil
	p.totals.count(r)
	if j == nil {
		return nil
	}
	j.err = err
	switch {
	case j.is(repeating):
		p.queue.reserved--
		if j.body.(*repeat).continueLocked(p) {
			return nil
		}
	case j.links != nil:
		if polls && !p.queue.delayed {
			p.free = r
		}
		if p.refillLocked(j) {
			return nil
		}
		j.ending = freed
	}
	return j
}

// refillLocked frees the finished job's slots in direct lanes, and lets those send,
// innermost first, in time to compete for the worker. It reports whether a lane
// made its next task out of j.
func (p *Pool) refillLocked(j *job) (reused bool) {
	links := j.links
	links.noteLocked(finished, p)
	if j.is(reusable) && links.next == nil && links.pool == p && j.err == nil && !j.has(leftEntry) {
		// From here a cancel waits for the pool's lock. One that came sooner found the job
		// running and did nothing, but then the lane sees that its context has ended.
		j.at.Store(&p.moving)
		reused = links.lane().sendLocked(j) == j
		if !reused {
			j.at.Store(&p.running)
		}
	} else {
		for l := links; l != nil && p.free != nil; l = l.next {
			if l.pool == p {
				l.lane().sendLocked(nil)
			}
		}
	}
	p.free = nil
	return reused
}

// runOnCallerAndUnlock runs j, which is moving, on the calling goroutine: in lender's
// place if there is one, and otherwise beside the workers.
func (p *Pool) runOnCallerAndUnlock(caller context.Context, j *job, lender *taskContext) {
	r := &runner{pool: p, env: &p.stateless, lender: lender, onCaller: true, caller: caller}
	if lender != nil {
		r.env = lender.env
	}
	p.assignLocked(r, entry{job: j}, started)
	p.ctl.hold()
	p.runners.PushBack(r)
	p.onCaller++
	r.serve(p.unlock)
}

func (p *Pool) finishOnCaller(r *runner) {
	defer p.release()
	p.lock()
	if j := p.finishLocked(r, false); j != nil {
		p.endLocked(j)
	}
	p.runners.Remove(r)
	p.onCaller--
	p.returnPlaceLocked(r.lender)
	p.unlock()
}

func (p *Pool) lend(caller context.Context, j *job, lender *taskContext) (l loan) {
	if at := j.at.Load(); at == nil || at.pool != p {
		return l
	}
	p.lock()
	if at := j.at.Load(); at == &p.inQueue || at == &p.inLine {
		l.early = j.untilDue()
		if l.early == 0 {
			l.ran, l.placeBack = lender.takePlaceLocked()
		}
	}
	if l.ran {
		p.withdrawLocked(j)
		p.runOnCallerAndUnlock(caller, j, lender)
	} else {
		p.unlock()
	}
	return l
}

// A laneEntry is a lane's entry in the list of a pool to which it may owe tasks.
type laneEntry struct {
	list   list.Links[laneEntry]
	lane   *lane
	listed bool // kept by setOwingLocked
}

func (e *laneEntry) Links() *list.Links[laneEntry] { return &e.list }

// setOwingLocked notes whether a direct lane has tasks left to send. While it has, the pool
// does not terminate, even if the lane's slots are all with tasks that run elsewhere.
func (p *Pool) setOwingLocked(e *laneEntry, owes bool) {
	switch {
	case owes == e.listed:
	case owes:
		p.lanes.PushBack(e)
		p.ctl.hold()
	default:
		p.lanes.Remove(e)
		p.pending.releases++
	}
	e.listed = owes
}

// lanesLocked returns the lanes that may owe the pool tasks.
func (p *Pool) lanesLocked() (lanes []*lane) {
	for e := range p.lanes.All {
		lanes = append(lanes, e.lane)
	}
	return lanes
}
