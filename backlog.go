package executor

import (
	"cmp"

	"github.com/executor/executor/internal/fifo"
)

// A backlog holds a lane's waiting tasks in order. Tasks that have jobs are in
// a linked list, so that a cancel can remove any of them. Plain tasks are in a
// list of their own, which needs less memory. To keep the order between the two
// lists, each job's index is the number of plain tasks that came before it.
type backlog struct {
	jobs   jobList
	plain  fifo.List[plainTask]
	popped int32 // plain tasks, ever; it may wrap around
}

func (b *backlog) len() int { return b.jobs.Len() + b.plain.Len() }

func (b *backlog) push(j *job) {
	j.index = b.popped + int32(b.plain.Len())
	b.jobs.PushBack(j)
}

func (b *backlog) pushFront(j *job) {
	j.index = b.popped
	b.jobs.PushFront(j)
}

func (b *backlog) pushPlain(t plainTask) { b.plain.Push(t) }

func (b *backlog) popPlain() plainTask {
	b.popped++
	return b.plain.Pop()
}

// firstJob returns the first task if that has a job, and otherwise nil.
func (b *backlog) firstJob() *job {
	if j := b.jobs.Front(); j != nil && j.index == b.popped {
		return j
	}
	return nil
}

// nextLocked takes the task that hasNextLocked has just found, and moves its
// job to at.
func (l *lane) nextLocked(at *location, spare *job) Task {
	j := l.backlog.firstJob()
	if l.urgent != nil {
		j = cmp.Or(l.urgent.next, j)
	}
	switch {
	case j != nil:
		l.removeLocked(j)
	case l.backlog.len() == 0:
		j = l.source.next(spare)
	default:
		j = l.jobForLocked(l.popPlainLocked(), spare)
	}
	if at == nil {
		j.context() // it is exposed to a wrapper
	}
	t := j.loosen(at)
	t.mode = owed | kept
	return t
}

// jobForLocked makes a job of a plain task, out of spare if that is not nil.
func (l *lane) jobForLocked(plain plainTask, spare *job) *job {
	switch {
	case spare != nil:
	case l.pool == nil, l.pool.queue.order != nil: // a wrapper or a Store may keep its Task
		return newDetached(plain).job
	default:
		d := &detached{job: job{kind: reusable}}
		d.job.body, spare = d, &d.job
	}
	spare.body.(*detached).set(plain)
	spare.links = nil
	return spare
}

func (l *lane) popPlainLocked() plainTask {
	plain := l.backlog.popPlain()
	l.countLocked(0, -1)
	return plain
}

func (l *lane) removeLocked(j *job) {
	l.backlog.jobs.Remove(j)
	l.countLocked(0, -1)
	l.unmarkLocked(j)
}

func (l *lane) cancel(j *job, err error) bool {
	var jobs jobList
	l.mu.Lock()
	found := j.at.Load() == &l.location
	if found {
		l.removeLocked(j)
		l.abandonLocked(j, err, 0)
		jobs.PushBack(j)
	}
	l.settleAndUnlock(jobs)
	return found
}

// clear ends every waiting task with err.
func (l *lane) clear(err error) {
	var jobs jobList
	l.mu.Lock()
	l.takeAllLocked(&jobs, err, 0)
	l.settleAndUnlock(jobs)
}

func (l *lane) stop(p *Pool, jobs *jobList) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pool != nil {
		l.takeAllLocked(jobs, p.errStopped, quiet)
		l.advanceLocked()
		return
	}
	if l.sender.stop(p) {
		l.takeAllLocked(jobs, p.errStopped, quiet)
	}
	l.balanceWrappedLocked()
}

// takeAllLocked claims every waiting task, and adds it to jobs for the caller
// to settle.
func (l *lane) takeAllLocked(jobs *jobList, err error, how ending) {
	for l.backlog.len() > 0 {
		j := l.backlog.firstJob()
		if j != nil {
			l.removeLocked(j)
		} else {
			j = newDetached(l.popPlainLocked()).job
		}
		l.abandonLocked(j, err, how)
		jobs.PushBack(j)
	}
	if l.source != nil {
		l.closeSourceLocked()
	}
}

// settleAndUnlock settles jobs that have ended in the backlog, before the pool
// can terminate.
func (l *lane) settleAndUnlock(jobs jobList) {
	p := l.lastPool.Load()
	if p != nil {
		p.ctl.hold()
	}
	defer settleAll(p, jobs)
	l.unlock()
}
