package executor

import (
	"cmp"
	"context"

	"github.com/executor/executor/internal/serial"
)

// A queued task whose context ends must give up its place. To watch every
// context would nearly double the cost of a short task, so a queue watches none
// until somebody could notice: a full queue, Stats, a long queue, a hook or a
// waiter. Until then, a dead task is found by the worker that takes it. The
// tasks of a large helper are not watched even then: see sweepsLocked.

// maxUnwatched is the length at which a queue is purged, though nobody has
// looked. The tail takes at most as many again, so no purge holds the lock for
// long.
const maxUnwatched = 1024

// purgeLocked is for when somebody could notice a dead task in the queue. It
// cancels the tasks whose contexts have ended, reports whether there were any,
// and has all others watched until the queue is next empty. So no task is
// purged twice, and a short queue that nobody looks at pays for no watch.
func (p *Pool) purgeLocked() (freed bool) {
	q := p.queue
	if q.watching || q.len == 0 || p.timed { // a timed pool watches every task
		return false
	}
	q.watching = true
	for _, j := range q.jobs(func(j *job) bool { return j.is(tied) }) {
		if err := j.contextErr(); err != nil {
			freed = p.evictLocked(j, canceled, err, aside)
		} else if !j.links.sweepsLocked(p) {
			j.watch()
		}
	}
	return freed
}

// sweepsLocked reports whether the chain is one helper that has so many of the
// queue's tasks that they need no watches. When its context ends, it can afford
// to look through the whole queue. If so, this notes that purgeFor must.
func (l *link) sweepsLocked(p *Pool) bool {
	if !l.isHelperOn(p) {
		return false
	}
	helper := l.lane()
	many := 2*helper.pending >= max(p.queue.len, maxUnwatched)
	helper.sweeps = helper.sweeps || many
	return many
}

// purgeFor cancels the queued tasks of a direct helper whose context has ended.
func (p *Pool) purgeFor(helper *lane) {
	var unwatched []*job
	p.lock()
	p.purgeLocked()
	if helper.sweeps && helper.pending > 0 {
		unwatched = p.queue.jobs(func(j *job) bool { return j.links == &helper.link })
	}
	p.unlock()
	later := new(serial.Queues)
	for _, j := range unwatched {
		j.noticeEnd(later)
	}
}

// mustWatch reports whether a queued job needs a watch on its context. watching
// is the queue's.
func (p *Pool) mustWatch(parent context.Context, links *link, watching bool) bool {
	noticed := watching || p.timed || links.wouldNotice(p)
	return noticed && parent.Done() != nil
}

// watch makes the end of a tied job's context cancel it then and there. Without
// a watch, that end is found when a worker takes the job or somebody asks for
// its status.
func (j *job) watch() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.watchLocked(nil)
}

// watchLocked is watch, unless the context's channel is except.
func (j *job) watchLocked(except <-chan struct{}) {
	if !j.is(tied) || j.parent == nil {
		return
	}
	if j.isClaimed() && !j.is(repeating) {
		return
	}
	done := j.parent.Done()
	if done == nil || done == except {
		return
	}
	j.observersLocked().watch.Start(j.parent, j)
}

// ContextEnded implements watch.Target.
func (j *job) ContextEnded(later *serial.Queues) {
	// If the cancel finds the job claimed and it then waits again, it needs a
	// new watch.
	j.mu.Lock()
	j.observers.Load().watch.Stop()
	j.mu.Unlock()
	j.noticeEnd(later)
}

// endOfContext returns the error of the context that j is tied to, or nil.
func (j *job) endOfContext() error {
	j.mu.Lock()
	parent := j.parent
	j.mu.Unlock()
	if parent == nil || !j.is(tied) {
		return nil
	}
	return parent.Err()
}

// checkContext cancels the job if its context has ended.
func (j *job) checkContext() {
	if err := j.endOfContext(); err != nil {
		j.cancel(err)
	}
}

// noticeEnd is checkContext for a goroutine that must neither run users' code
// nor wait for it. That is left to later, which may be nil.
func (j *job) noticeEnd(later *serial.Queues) {
	err := j.endOfContext()
	if err == nil {
		return
	}
	o := j.leaveTo(cmp.Or(later, new(serial.Queues)))
	o.noticing.Lock() // so that the loser of a race finds the job done
	defer o.noticing.Unlock()
	j.cancel(err)
}

// leaveTo has users' code for the job's cancellation run on later.
func (j *job) leaveTo(later *serial.Queues) *observers {
	j.mu.Lock()
	defer j.mu.Unlock()
	o := j.observersLocked()
	o.elsewhere.Store(later)
	return o
}
