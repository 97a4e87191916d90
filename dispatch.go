package executor

import (
	"context"
)

// The wake-up protocol.
//
// Whoever changes a pool does so between lock and unlock, and unlock restores
// these invariants, so that no caller has to know whom to wake:
//
//   - If a task is ready and a worker is idle, a wake-up is on its way.
//   - If a task is waiting, the pool has the workers that it wants: see
//     wantedLocked.
//   - If a task is in the line, there is no room.
//   - A direct lane that has heard of an event has tried to send.
//   - If anything is to happen at a later time and a worker is idle, the alarm
//     is set.
//
// A worker is always woken with a task, so a wake-up is never spurious and a
// worker is always either idle or active. But waking one for each of a burst of
// short tasks would cost two goroutine switches a task, and would keep the tail
// closed. So a woken worker may carry the cascade: once it is running it takes
// the lock and wakes the next, if there is still work. Meanwhile tasks just
// queue. The cascade goes only to a worker that is really parked, and is passed
// on before any user's code runs, so nothing can hold it up. The first task in
// a wholly idle pool goes without it, which saves a lone Submit and Get one
// turn at the lock.
//
// Leaving the woken worker to find a task for itself would be simpler, but it
// would hold a place that no task has, and submit, Get, submit could be
// rejected.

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

// lock locks the pool and brings its queue up to date. Locking mu alone leaves
// the queue's tail and head open, so it will do only for code that closes them
// before it reads a count.
func (p *Pool) lock() {
	p.mu.Lock()
	p.syncQueueLocked()
}

// syncQueueLocked makes the queue what a user would think it is: it closes the
// tail, and hands the tasks beyond capacity to the idle workers that they are
// counting on.
func (p *Pool) syncQueueLocked() {
	q := p.queue
	q.closeFastPaths()
	for p.cascades && q.len > q.capacity && len(p.idle) > 0 {
		p.handLocked(p.popLocked())
	}
	// Such a worker may have taken the task that had an away worker's place.
	for p.cascades && q.len > q.capacity && p.next.Len() < p.away {
		p.putNextLocked(p.popLocked())
	}
}

// unlock restores the invariants, unlocks the pool and does what was pending.
func (p *Pool) unlock() {
	p.balanceLocked()
	p.flushAndUnlock()
}

// flushAndUnlock unlocks the pool, and then does what was pending.
func (p *Pool) flushAndUnlock() {
	if p.pending.refusal != nil || p.pending.ended.Len()+p.pending.releases > 0 {
		p.concludeAndUnlock()
		return
	}
	wake := p.pending.wake
	if wake != nil {
		p.pending.wake = nil
	}
	p.mu.Unlock()
	wake.sendAll()
}

// concludeAndUnlock is flushAndUnlock for when there is more to do than to wake
// workers.
func (p *Pool) concludeAndUnlock() {
	todo := p.pending
	p.pending = pending{}
	p.mu.Unlock()
	todo.wake.sendAll()
	defer func() {
		for range todo.releases {
			p.release()
		}
		if todo.ended.Len() > 0 {
			settleAll(p, todo.ended)
		}
	}()
	if todo.refusal != nil {
		p.notRun(p.hooks, todo.refused, todo.refusal)
	}
}

// holdUntilUnlockedLocked keeps the pool from terminating during this critical
// section.
func (p *Pool) holdUntilUnlockedLocked() {
	p.ctl.hold()
	p.pending.releases++
}

// balanceLocked restores the invariants at the top of this file.
func (p *Pool) balanceLocked() {
	q := p.queue
	if q.len >= maxUnwatched && !q.watching && !p.timed {
		q.closeFastPaths()
		p.purgeLocked()
	}
	if p.hasTasksToMoveLocked() {
		p.advanceLocked()
	}
	p.trimLocked()
	if p.load != nil {
		p.watchForStallLocked()
		p.load.now = 0
	}
}

// hasTasksToMoveLocked reports whether advanceLocked could have anything to do.
func (p *Pool) hasTasksToMoveLocked() bool {
	q := p.queue
	if p.next.Len()+p.line.Len()+len(p.ready) > 0 || q.opened != 0 {
		return true
	}
	return q.len > 0 && !p.alarmCoversLocked()
}

// advanceLocked moves tasks from the queue to workers, from the line to the
// room that that makes, and last from lanes, whose tasks must not overtake the
// line.
func (p *Pool) advanceLocked() {
	p.moveUpLocked()
	p.advanceLanesLocked()
}

func (p *Pool) moveUpLocked() {
	p.dispatchLocked()
	for p.line.Len() > 0 && p.admitFromLineLocked() {
		p.dispatchLocked()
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
		case len(p.idle) > 0 && p.nextNeedsWorkerLocked():
			p.wakeForNextLocked()
		case len(p.idle) > 0:
			if p.cascading || p.alarmCoversLocked() || !q.ready() {
				return
			}
			p.handLocked(p.popLocked())
		case p.starting > p.next.Len() && q.ready(): // a worker in its init has no task yet
			p.putNextLocked(p.popLocked())
		// As in the JDK, a queue that is merely full starts no worker until
		// another task arrives. One that falls due, or gets its token, is such
		// a task.
		case p.ctl.workers() >= p.wantedLocked((q.delayed || p.next.Len() > p.starting) && q.full() || p.owedWaitsTooLongLocked()):
			return
		case p.next.Len() > p.starting, q.delayed && q.len > 0 && p.starting <= p.next.Len():
			p.startIdleLocked()
		case q.ready():
			p.startLocked(p.popLocked())
		default:
			return
		}
	}
}

// settleLaterLocked has a claimed job settled once the pool is unlocked.
func (p *Pool) settleLaterLocked(j *job) {
	if p.pending.ended.Len() == 0 {
		p.ctl.hold()
	}
	p.pending.ended.PushBack(j)
}

// reportLocked has err, which belongs to no task, given to the error handler on
// another goroutine.
func (p *Pool) reportLocked(err error) {
	j := newDetached(plainTask{ctx: context.Background()}).job
	j.err, j.ending = err, unrun|aside
	p.settleLaterLocked(j)
}

// sendAll sends w, which may be nil, and the workers after it their signals.
func (w *worker) sendAll() {
	for w != nil {
		w = w.send()
	}
}

func (w *worker) send() (next *worker) {
	next, w.nextToWake = w.nextToWake, nil
	if w.signal == start {
		go w.loop()
	} else {
		w.wake <- w.signal
	}
	return next
}
