package executor

import (
	"time"

	"github.com/executor/executor/internal/adaptive"
	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/fair"
)

// NewAdaptivePool returns a pool that sizes itself, between min and max
// workers, and rejects tasks that it could not finish in time. It suits a
// server whose tasks call a backend that can slow down. Give each task's
// context a deadline, and answer [ErrRejected] with a 503 and [RetryAfter].
//
// The pool looks for the size above which more workers finish little more work,
// and keeps adjusting as the backend changes. It starts at 16 workers, or at
// the nearer of min and max. [Stats] reports the current size as both Core and
// Max, and [Pool.Resize] changes the bounds.
//
// Only tasks that succeed count as work. So use [Submit], [Go] or a fan-out
// call, and return the backend's errors: a backend that fails under load then
// makes the pool shrink. Errors that do not depend on the load do not shrink
// it, nor do callers that give up. After an outage the pool returns to the size
// that last worked.
//
// If tasks are waiting and none has finished for ten mean run times, and at
// least a second, the pool adds a worker, in case the running tasks are waiting
// for the queued ones.
//
// The defaults are a queue of 1024, [Abort], [WithCoreTimeout] and a
// [WithMaxWait] of one minute, and options override them. With a queue that
// WithMaxWait does not support, the pool rejects tasks only when the queue is
// full.
//
// NewAdaptivePool panics with [ErrInvalid] unless 1 ≤ min ≤ max, and panics
// where [New] would return an error.
func NewAdaptivePool(min, max int, opts ...Option) *Pool {
	check(checkBounds(min, max))
	c := config{setup: setup{adaptive: true}, limits: limits{core: min, max: min, coreTimeout: true}}
	c.ceiling = max
	return preset(c, NewLinkedQueue(1024), opts)
}

func checkBounds(min, max int) error {
	if min > max {
		return invalid("min is %d; it must be at most max, which is %d", min, max)
	}
	return atLeast("min", min, 1)
}

// load is what a pool with a bound on waiting, an adaptive one or a fair one
// measures. Pool.mu guards it. Such a pool sees each arrival and each finish
// under that lock, so it opens no fast path.
type load struct {
	runs     adaptive.RunTimes
	usual    adaptive.RunTimes // the same for forecasts, without outliers or what is long past
	finished clock.Instant     // when a worker last finished
	running  int               // workers that have a task
	owedBy   clock.Instant     // the deadline of the last task that a busy lane queued; zero if there is none since the queue was empty
	now      clock.Instant     // when a worker finished, during that critical section; otherwise zero
	moved    clock.Instant     // when a worker last took a task from the queue, or that ceased to be empty
	shortTil clock.Instant     // limits are a fifth of themselves until then; zero if they never were

	sizer      *adaptive.Controller // nil unless the pool is adaptive
	refused    int                  // tasks that found no room, and that no finish has yet been matched with
	progressed clock.Instant        // when a task last finished or tasks began to wait; zero while none does
	stallTimer *time.Timer          // not nil while it is set
}

// time reads the clock, unless that has been done in this critical section.
func (l *load) time() clock.Instant {
	if l.now != 0 {
		return l.now
	}
	return clock.Now()
}

// measureStartLocked follows the assignment of a task to r. Only a worker's
// time is shared out.
func (p *Pool) measureStartLocked(r *runner) {
	r.assigned, r.canceled = p.load.time(), false
	if r.onCaller {
		return
	}
	if p.load.running == 0 {
		p.forgetUsualLocked(r.assigned)
	}
	p.load.running++
	if p.tenants != nil {
		t := tenancyOf(r.job.Load())
		r.turn = p.tenants.queue.Start(t.name, t.weight, r.assigned)
	}
}

// measureLocked takes in the run that w has just finished.
func (p *Pool) measureLocked(w *worker) {
	l := p.load
	l.now = clock.Now()
	l.running--
	l.finished = l.now
	ran, didRun := l.now.Since(w.assigned), w.outcome <= failure
	late, tells := l.verdict(w, ran)
	if p.tenants != nil {
		p.tenants.queue.Finish(w.turn, ran, didRun && tells, l.now)
		w.turn = fair.Turn[job, *job]{}
	}
	if didRun && l.progressed != 0 {
		l.progressed = l.now
	}
	if !didRun || !tells {
		return
	}
	succeeded, waiting := w.outcome == success && !late, p.hasWaitingLocked()
	l.runs.Add(ran)
	if succeeded {
		l.runs.AddSuccess(ran)
	}
	p.noteUsualLocked(ran, waiting)
	if l.sizer == nil {
		return
	}
	saturated := waiting || l.refused > 0
	l.refused = max(l.refused-1, 0)
	l.sizer.Observe(adaptive.Finish{
		At: l.now, Ran: ran, Succeeded: succeeded, Late: late,
		Saturated: saturated, Running: p.ctl.workers() - len(p.idle) - p.away - 1,
	})
	p.followSizerLocked()
}

// verdict reports whether w's task has run out of time, and whether its run
// tells anything about the backend. It does not if its caller left sooner than
// tasks usually succeed, or if it outlived its context mostly by waiting to
// start. Counting those would shorten the mean and shrink the pool, and each of
// these makes the next task wait longer.
func (l *load) verdict(w *worker, ran time.Duration) (late, tells bool) {
	j := w.job.Load()
	left, limited := requestOf(j).timeLeft()
	expired := limited && left <= 0
	if !expired && !w.canceled {
		return false, true
	}
	if w.assigned.Since(clock.Instant(j.due.Load())) > ran {
		return false, !w.canceled // one that ran to its end still tells how long that takes
	}
	return true, expired || ran >= l.runs.Success()
}

// hasWaitingLocked reports whether a task waits for which there is no worker.
func (p *Pool) hasWaitingLocked() bool { return p.queue.len+p.next.Len()+p.line.Len() > len(p.idle) }

func (p *Pool) followSizerLocked() {
	size := p.load.sizer.Size()
	p.core, p.max = size, size
}

// watchForStallLocked keeps an adaptive pool's timer set while tasks wait. All
// its workers may be stuck, so none of them can keep that time. The timer is
// left to ring once for nothing.
func (p *Pool) watchForStallLocked() {
	l := p.load
	switch {
	case l.sizer == nil:
	case p.hasWaitingLocked() && !l.sizer.AtMax():
		if l.progressed == 0 {
			l.progressed = l.time()
		}
		if l.stallTimer == nil {
			l.stallTimer = time.AfterFunc(min(l.stallsAt().Since(l.time()), time.Second), p.onStallTimer)
		}
	case l.stallTimer != nil && p.ctl.state() != StateRunning:
		l.stallTimer.Stop()
		l.progressed, l.stallTimer = 0, nil
	default:
		l.progressed = 0
	}
}

func (l *load) stallsAt() clock.Instant { return l.progressed.Add(l.runs.LongWhile()) }

// onStallTimer adds a worker if nothing has finished for a long while. An early
// call does no harm.
func (p *Pool) onStallTimer() {
	p.lock()
	defer p.unlock()
	l := p.load
	l.stallTimer = nil
	if l.progressed != 0 && l.stallsAt() <= l.time() {
		l.progressed = 0
		l.sizer.Grow()
		p.followSizerLocked()
	}
}
