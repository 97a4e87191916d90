package executor

import (
	"context"
)

// This file keeps the tasks that wait in a lane, and ends those that never leave it.

// A seed is a waiting task that was given straight to Execute, and so needs no job
// yet. It is a sixth of the size, and a key's seeds lie together in memory.
//
// A lane's seeds come after all its waiting jobs. Whatever would break that order,
// or needs a job for each task, calls sproutLocked first.
type seed struct {
	ctx context.Context
	fn  func(context.Context)
}

func (l *lane) backlogLocked() int { return l.waiting.Len() + l.seeds.Len() }

// sowLocked takes a task that submitToLane would do nothing with but keep waiting,
// and reports whether it did.
func (l *lane) sowLocked(s seed) bool {
	ok := s.ctx != nil && s.fn != nil && l.fullLocked() && l.backlogLocked() < l.capacity && l.refusedBy(Task{}) == nil
	if ok {
		l.seeds.Push(s)
	}
	return ok
}

// growLocked makes a job of the first seed, using reuse if that allows it.
func (l *lane) growLocked(reuse *job) *job {
	s := l.seeds.Pop()
	if reuse == nil || !reuse.is(recycled) {
		return newDetached(s.ctx, s.fn)
	}
	reuse.parent, reuse.body, reuse.links = s.ctx, detached(s.fn), nil
	return reuse
}

// sproutLocked makes a waiting job of each seed.
func (l *lane) sproutLocked() {
	for l.seeds.Len() > 0 {
		j := l.growLocked(nil)
		j.at.Store(&l.site)
		l.waiting.PushBack(j)
	}
}

// keepLocked adds j, which is at the lane's site, to the end of the backlog.
func (l *lane) keepLocked(j *job) {
	l.sproutLocked()
	l.waiting.PushBack(j)
}

// dropDeadLocked ends the tasks at the front whose contexts have ended, before their
// watches get to them, and like a watch it does the rest on a goroutine of its own.
func (l *lane) dropDeadLocked() {
	var dead jobList
	for j := l.waiting.Front(); j != nil && j.contextErr() != nil; j = l.waiting.Front() {
		l.endLocked(j, j.contextErr(), 0)
		dead.PushBack(j)
	}
	go settleAll(l.holdLocked(), dead)
}

// cancel is job.cancel for a job that was last seen waiting in l.
func (l *lane) cancel(j *job, err error) bool {
	return l.endWaiting(func() (jobs jobList) {
		if j.at.Load() == &l.site {
			l.endLocked(j, err, 0)
			jobs.PushBack(j)
		}
		return jobs
	})
}

// clear ends every waiting task with err.
func (l *lane) clear(err error) {
	l.endWaiting(func() jobList { return l.takeAllLocked(err, 0) })
}

// endWaiting settles the jobs that takeLocked returns, and reports whether there were any.
func (l *lane) endWaiting(takeLocked func() jobList) bool {
	l.mu.Lock()
	jobs := takeLocked()
	if jobs.Len() == 0 {
		l.mu.Unlock()
		return false
	}
	p := l.holdLocked()
	l.unlock()
	settleAll(p, jobs)
	return true
}

// takeAll claims every waiting task, for the caller to settle.
func (l *lane) takeAll(err error, how fate) jobList {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.takeAllLocked(err, how)
}

func (l *lane) takeAllLocked(err error, how fate) (jobs jobList) {
	l.sproutLocked()
	for j := l.waiting.Front(); j != nil; j = l.waiting.Front() {
		l.endLocked(j, err, how)
		jobs.PushBack(j)
	}
	return jobs
}

func (l *lane) endLocked(j *job, err error, how fate) {
	l.waiting.Remove(j)
	j.err, j.fate = err, how|unrun
	j.at.Store(claimed)
}
