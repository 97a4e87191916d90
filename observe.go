package executor

import (
	"context"
	"slices"
)

// Most jobs are never waited for and never outlive their context, so a job's
// channel, listeners and watch on its context are all made on demand.
//
// An observer sets job.observed and then reads job.at; whoever moves the job
// writes at and then reads observed. One of them sees the other.

// An audience is the rarer part of what observes a job. job.mu guards it.
type audience struct {
	unwatch   func() bool
	listeners []*listener
	verdict   chan error // ends the wait of a submitter under Block
}

// A listener is called, under locks, when a job arrives at a site and when it is
// done. It may be called more often than that.
type listener func(*job)

func (j *job) final() Status {
	if at := j.at.Load(); at != nil {
		return at.final
	}
	return StatusPending
}

// isDone reports whether the job is done. If so, its channel is closed.
func (j *job) isDone() bool {
	if j.final() == StatusPending {
		return false
	}
	if j.observed.Load() {
		j.announce()
	}
	return true
}

// observe calls add under the job's lock, and then catches up with an end that
// came first.
func (j *job) observe(add func()) {
	j.mu.Lock()
	j.observed.Store(true)
	add()
	j.mu.Unlock()
	j.isDone()
}

func (j *job) audienceLocked() *audience {
	if j.audience == nil {
		j.audience = new(audience)
	}
	return j.audience
}

// announce tells the observers of a done job, once each.
func (j *job) announce() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.doneChan != nil && !isClosed(j.doneChan) {
		close(j.doneChan)
	}
	if a := j.audience; a != nil {
		j.audience = nil
		if a.unwatch != nil {
			a.unwatch()
		}
		a.tell(j)
	}
	j.observed.Store(false)
}

func (a *audience) tell(j *job) {
	for _, l := range a.listeners {
		(*l)(j)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// channel returns the channel that is closed when the job is done.
func (j *job) channel() (c <-chan struct{}) {
	j.observe(func() {
		if j.doneChan == nil {
			j.doneChan = make(chan struct{})
		}
		c = j.doneChan
	})
	return c
}

// watch makes the end of a tied job's context cancel it then and there. Without
// a watch, that end is found when a worker takes the job or somebody polls it.
func (j *job) watch() {
	if !j.is(tied) || j.at.Load() == claimed && !j.is(repeating) || j.final() != StatusPending || j.parent.Done() == nil {
		return
	}
	j.observe(func() {
		if a := j.audienceLocked(); a.unwatch == nil {
			a.unwatch = context.AfterFunc(j.parent, j.poll)
		}
	})
}

// arrived is called by a job's new holder.
func (j *job) arrived(watch bool) {
	if j.observed.Load() {
		j.mu.Lock()
		if j.audience != nil {
			j.audience.tell(j)
		}
		j.mu.Unlock()
	}
	if watch {
		j.watch()
	}
}

// listen adds l to the job's listeners.
func (j *job) listen(l *listener) {
	j.observe(func() {
		a := j.audienceLocked()
		a.listeners = append(a.listeners, l)
	})
}

// unlisten removes l from the job's listeners.
func (j *job) unlisten(l *listener) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if a := j.audience; a != nil {
		a.listeners = slices.DeleteFunc(a.listeners, func(other *listener) bool { return other == l })
	}
}
