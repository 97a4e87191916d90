package executor

import (
	"cmp"
)

// This file moves a lane's tasks on to its executor.

// send gives the executor a task for which a slot has been taken. If it returns an
// error, the task and the slot are still the caller's.
func (l *lane) send(t Task) error {
	t = l.seat(t)
	returned := false
	defer func() {
		if !returned {
			t.Drop(errAbandoned)
		}
	}()
	err := l.exec.ExecuteTask(t)
	if returned = true; err != nil && t.job.at.Load() != nil {
		t.catchUp(nil) // it has ended meanwhile, and that gives up the slot
		return nil
	}
	if l.helper {
		t.job.poll() // the helper's own watch may have fired while it was loose
	}
	return err
}

func (l *lane) hasNextLocked() bool {
	return !l.fullLocked() && (l.backlogLocked() > 0 || l.feed != nil && l.feed.more())
}

// nextLocked takes a slot for the next task, and moves that to at. If there is no
// slot or no task, it returns the zero Task.
func (l *lane) nextLocked(at *site, reuse *job) Task {
	if j := l.waiting.Front(); j != nil && j.contextErr() != nil {
		l.dropDeadLocked()
	}
	if !l.hasNextLocked() {
		return Task{}
	}
	l.active++
	var j *job
	switch {
	case l.waiting.Len() > 0:
		j = l.waiting.PopFront()
	case l.seeds.Len() == 0:
		j = l.feed.next(reuse)
	default:
		if j = l.growLocked(reuse); at != nil { // it goes straight to a pool, so no user's executor sees it
			j.kind = recycled
		}
	}
	return j.loosen(at)
}

// next is nextLocked for link.passSlots, after freeing a slot if told to. It also
// reports whether there is a slot and a task after that.
func (l *lane) next(at *site, free bool, reuse *job) (t Task, more bool) {
	l.mu.Lock()
	defer l.unlock()
	if free {
		l.active--
	}
	if reuse != nil && l.feed != nil {
		// From here a cancel waits for the pool's lock. One that came sooner found the
		// job running and did nothing, but then the feed sees that its context has ended.
		reuse.at.Store(at)
	}
	t = l.nextLocked(at, reuse)
	if reuse != nil && t.job != reuse {
		reuse.at.Store(claimed)
	}
	if t.job == nil {
		return t, false
	}
	return l.seat(t), l.hasNextLocked()
}

// leave frees the slot of a task that has run if no task is waiting for it, and
// reports whether it did.
func (l *lane) leave() bool {
	l.mu.Lock()
	defer l.unlock()
	if l.backlogLocked() > 0 {
		return false
	}
	l.active--
	return true
}

// enter takes a task, which is at from, out of a lane further out. It returns the
// task with a slot in this lane too, or the zero Task if it has to wait for one.
func (l *lane) enter(t Task, from *site) Task {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.keeper != nil {
		l = l.keeper.current()
	}
	// One that has been cancelled on the way cannot wait. It takes a slot, to give
	// it up like the others, and never runs.
	if (l.fullLocked() || l.backlogLocked() > 0) && t.moveTo(from, &l.site) {
		l.keepLocked(t.job)
		t.job.arrived(true)
		return Task{}
	}
	l.active++
	return l.seat(t)
}

// vacate gives up the slot of a task that did not pass it on. If that was the
// lane's only one the next is forced, unless the task was evicted.
func (l *lane) vacate(eviction error) {
	l.mu.Lock()
	if l.active--; l.pumps < maxPumps {
		l.pumpLocked(false, eviction)
		return
	}
	l.unlock()
	go func() { l.lock().pumpLocked(false, eviction) }()
}

// maxPumps keeps the stack short when an executor drops each task as it gets it,
// which pumps the next from inside the call.
const maxPumps = 64

// force sends the next task to p's next free worker, or to a borrower. It reports
// whether the lane leads to p, had a slot and a task, and sent it.
func (l *lane) force(p *Pool) bool {
	if l.held.Load() != p {
		return false
	}
	l.mu.Lock()
	return l.pumpLocked(true, nil)
}

// pumpLocked offers tasks until one is declined or the lane has no more slots or
// tasks, or with one set forces just one. It unlocks the lane, and reports whether
// the executor took any.
func (l *lane) pumpLocked(one bool, eviction error) (sent bool) {
	for l.pumps++; !one || !sent; l.mu.Lock() {
		alone := l.active == 0
		t := l.nextLocked(nil, nil)
		if t.job == nil {
			break
		}
		l.mu.Unlock()
		if t.mode = offered | owed; one || alone && eviction == nil {
			t.mode |= forced
		}
		err := l.send(t)
		if err == nil {
			sent = true
			continue
		}
		l.mu.Lock()
		lost := l.active == 1 && (t.mode&forced != 0 || eviction != nil)
		if lost || !t.moveTo(nil, &l.site) {
			l.mu.Unlock()
			l.discard(t, cmp.Or(eviction, err))
			continue
		}
		l.waiting.PushFront(t.job)
		if !one { // a waiter that forced it would only try again
			t.job.arrived(false)
		}
		if l.active--; l.active > 0 {
			break
		}
		l.mu.Unlock()
	}
	l.pumps--
	l.unlock()
	return sent
}

// discard drops a task that was refused, and then frees its slot for the caller
// to fill.
func (l *lane) discard(t Task, reason error) {
	returned := false
	defer func() {
		l.mu.Lock()
		if l.active--; returned {
			l.mu.Unlock()
		} else {
			l.pumpLocked(false, reason)
		}
	}()
	t.dropFrom(l.pool(), reason)
	returned = true
}
