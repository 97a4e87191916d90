package executor

import (
	"sync/atomic"

	"github.com/executor/executor/internal/list"
)

// This is all that a pool does for lanes (see lane.go). The main path calls it
// at these points:
//
//	a task arrives         reach, answerProbe
//	the pool is shut down  keptBy, checkKeptLocked
//	admission              isOwedBy, oweLocked
//	the task starts        mayStartLocked, tellLanesOfStartLocked, begin
//	the task has finished  freeSlotsLocked
//	every unlock           advanceLanesLocked
//	ShutdownNow, Resize    lanesLocked

// poolLanes is what a pool keeps for lanes. Pool.mu guards it.
type poolLanes struct {
	lanes      list.List[laneEntry, *laneEntry] // those that may owe it tasks, which ShutdownNow must clear
	ready      []*lane                          // direct lanes to advance before the unlock
	owedInLine int                              // how many of the tasks in the line are lanes'
	tokenless  jobList                          // tasks that reached a worker before their rate had a token: see token.go
	owingLanes atomic.Int32                     // lanes that have tasks left to send, for which a draining pool keeps its workers; needs no lock
	free       *runner                          // a worker that has finished and has yet to poll, while its task's lanes send
}

// A mode says how a task asks a pool for room. It is part of the Task, so that
// it passes through wrappers. With the zero mode, the pool's state and its
// reject policy apply as usual.
type mode uint8

const (
	owed     mode = 1 << iota // a busy lane's: it is never rejected for lack of room
	kept                      // a lane accepted it earlier, so a draining pool does too
	nested                    // a helper's: owed and kept in the pool in which the helper's caller runs
	byTask                    // its submitter is a running task, which must not wait in a wrapper
	noCaller                  // a timer submits it, so CallerRuns has nobody to slow down
	probing                   // it only asks which pool a wrapper leads to
)

// reach tells t's lanes that it is about to ask p for room. They may then let
// go of p, so reach takes a hold, and returns p for the caller to release.
func (t Task) reach(p *Pool) *Pool {
	p.ctl.hold()
	t.links.note(reached, p)
	return p
}

// isOwedBy reports whether p must take t, though it has no room.
func (t Task) isOwedBy(p *Pool) bool { return t.mode&owed != 0 || t.nestedIn(p) }

// nestedIn reports whether t is a helper's whose caller has a place in p.
func (t Task) nestedIn(p *Pool) bool {
	if t.mode&nested == 0 {
		return false
	}
	lender := lenderOf(t.Context())
	return lender != nil && lender.pool() == p
}

// keptBy reports whether p accepts t while it drains.
func (t Task) keptBy(p *Pool) bool { return t.mode&kept != 0 || t.nestedIn(p) }

// checkKeptLocked is checkStateLocked for a task that a draining pool accepts.
func (p *Pool) checkKeptLocked(t Task) error {
	p.holdUntilUnlockedLocked() // a draining pool terminates without its lock
	switch {
	case p.ctl.state() == StateShutdown:
		return nil
	case t.mode&kept != 0 && p.stopCalled:
		return p.errStopped
	}
	return p.errShutdown
}

// oweLocked finds a place for a task that cannot be rejected for lack of room.
func (p *Pool) oweLocked(j *job) {
	if p.maxWait > 0 {
		defer p.noteOwedLocked(j)
	}
	switch q, free := p.queue, p.free; {
	case free != nil && p.outranksLocked(j):
		p.free = nil
		p.giveToFreeLocked(free, j)
		return
	case p.waitsBehindLineLocked(j):
	case free != nil:
		// The worker that has just finished is about to poll, so even a full
		// queue has room.
		p.free = nil
		q.closeFastPaths()
		if q.len == 0 {
			p.giveToFreeLocked(free, j)
		} else {
			p.enqueueLocked(j.entry())
		}
		return
	case p.fitLocked(j, asOwed):
		return
	}
	p.joinLineLocked(j, true)
	j.arrived(true)
}

func (p *Pool) giveToFreeLocked(free *runner, j *job) {
	if p.mayStartLocked(j) {
		p.assignLocked(free, j.entry(), started)
	}
}

// mayStartLocked is asked before a task is given to a runner, and j is its job
// or nil. If it reports false, the task has been set aside to wait for a token.
func (p *Pool) mayStartLocked(j *job) bool { return j == nil || !j.has(paced) || p.takeTokensLocked(j) }

// answerProbe tells a lane whether the pool that its wrapper now leads to is
// running. It counts nothing: see probe, in route.go.
func (p *Pool) answerProbe(t Task) error {
	if p.ctl.state() != StateRunning {
		return p.errShutdown
	}
	t.runLoose()
	return nil
}

// outranksLocked reports whether j has a higher priority than both the first
// task in the queue and the first in the line. If so it may go before them,
// provided that only lanes' tasks are in the line, since blocked submitters are
// served first come, first served.
func (p *Pool) outranksLocked(j *job) bool {
	queued, ok := p.queue.order.(*priorities)
	if !ok || p.queue.len == 0 || p.owedInLine == 0 || p.owedInLine < p.line.Len() {
		return false
	}
	_, first := queued.heap.First()
	return priorityOf(j) > max(priorityOf(first), priorityOf(p.line.Front()))
}

// admitExtraLocked lets one owed task from the line into a delay queue that is
// full. The queue may be full of timers that are hours away, and the task would
// otherwise wait for those while every worker is idle.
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
	p.enqueueLocked(first.entry())
	return true
}

// shareLocked returns how many tasks a lane may have waiting in the pool.
// Without this limit, one Map with a wide window would fill the queue, and
// every other submitter would be rejected. A lane may always have one task
// there.
func (p *Pool) shareLocked(l *lane) int {
	q := p.queue
	q.closeFastPaths()
	switch {
	case p.line.Len() > 0:
		return 0
	// Only a full queue grows a pool, and a single pool promises the order of
	// submission.
	case p.ctl.workers() < p.max, len(p.idle) > q.len, p.single && !q.full():
		return q.len + maxBatch
	case !l.helper && p.isCrowdedLocked():
		return 0
	}
	return min(q.capacity-q.len-max(q.reserved, 0), q.len+maxBatch)
}

// mayEvictLocked reports whether DiscardOldest can make room for j. Evicting a
// lane's task sends its next to the line, so letting in one lane after another
// would fill that without end.
func (p *Pool) mayEvictLocked(j *job) bool {
	if j.links.hasLane() && p.owedInLine >= p.queue.capacity {
		return false
	}
	return p.queue.len > 0
}

// tellLanesOfStartLocked tells the direct lanes of the runner's task that it
// has started. The runner tells the others once the pool is unlocked: see
// begin.
func (r *runner) tellLanesOfStartLocked(how event) {
	links := r.job.Load().links
	r.untold, r.woken = links, how == handed
	links.noteLocked(how, r.pool)
}

// begin tells the task's lanes what they could not be told under the pool's
// lock.
func (r *runner) begin() {
	links := r.untold
	if links == nil {
		return
	}
	r.untold = nil
	if r.woken {
		defer links.noteAwake(r.pool)
	}
	links.note(started, r.pool)
}

// freeSlotsLocked frees the slots that j, which r has finished, has in direct
// lanes. If r polls, it lets those lanes send, innermost first, in time to
// compete for r. It reports whether a lane made its next task out of j.
func (p *Pool) freeSlotsLocked(j *job, r *runner, polls bool) (reused bool) {
	if polls && !p.queue.delayed && p.next.Len() == 0 {
		p.free = r
	}
	links := j.links
	links.noteLocked(finished, p)
	if j.is(reusable) && links.next == nil && links.pool == p && j.err == nil && !j.has(leftEntry) {
		// From here a cancel waits for the pool's lock. One that came sooner
		// found the job running and did nothing, but then the lane sees that
		// its context has ended.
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
	if !reused {
		j.ending = freed
		j.holdLimits()
	}
	return reused
}

// maxBatch is the most tasks that a lane sends in one critical section. It is
// also the most that it lets wait for their workers to wake, so that a pool
// with no limit grows only as fast as tasks really start.
const maxBatch = 64

// advanceLanesLocked lets each lane that is ready send what it may. Their tasks
// must not overtake the line, so that moves on after each.
func (p *Pool) advanceLanesLocked() {
	for i := 0; i < len(p.ready); i++ { // a lane may make another ready
		p.ready[i].advanceLocked()
		p.ready[i] = nil
		p.moveUpLocked()
	}
	p.ready = p.ready[:0]
	if cap(p.ready) > maxBatch {
		p.ready = nil
	}
}

// A laneEntry is a lane's entry in the list of a pool to which it may owe
// tasks.
type laneEntry struct {
	list   list.Links[laneEntry]
	lane   *lane
	listed bool // kept by setOwingLocked
}

func (e *laneEntry) Links() *list.Links[laneEntry] { return &e.list }

// setOwingLocked notes whether a direct lane has tasks left to send. While it
// has, the pool does not terminate, even if the lane's slots are all with tasks
// that run elsewhere.
func (p *Pool) setOwingLocked(e *laneEntry, owes bool) {
	switch {
	case owes == e.listed:
		return
	case owes:
		p.lanes.PushBack(e)
		p.owingLanes.Add(1)
		p.ctl.hold()
	default:
		p.lanes.Remove(e)
		p.owingLanes.Add(-1)
		p.pending.releases++
	}
	e.listed = owes
	e.lane.innerSpec().holdAll(owes)
}

// lanesLocked returns the lanes that may owe the pool tasks.
func (p *Pool) lanesLocked() (lanes []*lane) {
	for e := range p.lanes.All {
		lanes = append(lanes, e.lane)
	}
	return lanes
}
