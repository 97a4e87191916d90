package executor

import (
	"fmt"
	"time"

	"github.com/executor/executor/internal/adaptive"
	"github.com/executor/executor/internal/clock"
)

// WithMaxWait bounds the queue in time: it has no room for a task that it expects to
// keep waiting too long. Admission then goes on as for a full queue: the pool grows
// to max, and after that the policy decides. Under [Abort] the error matches
// [ErrSaturated], and gives the expected wait and the limit.
//
// The expected wait is the tasks queued, times the mean run time, divided by the
// workers. It is never less than the time for which the queue has had tasks and no
// worker has taken one, so a pool whose workers all hang starts refusing. A task that
// would be alone in the queue is never refused.
//
// The limit is d or, for a task that is tied to a deadline, half of the time that it
// has left, if that is less. After a task has gone to the policy for this reason, and
// for as long as its limit, every limit is a fifth of itself. So a burst is absorbed, and
// lasting overload is served from a short queue.
//
// A task that has been accepted is never dropped for having waited. One that a busy
// [Limit], key or helper sends is not judged, but counts once it is queued.
//
// d must be above zero, and the queue linked or an array. The queue may be unbounded,
// even with a reject policy or a max above core.
func WithMaxWait(d time.Duration) Option {
	return func(c *config) error {
		if d <= 0 {
			return invalid("max wait is %v; it must be above 0, or use NewSynchronousQueue for no waiting at all", d)
		}
		c.maxWait = d
		return nil
	}
}

// NewAdaptivePool returns a pool that finds its own size: the number of workers,
// between min and max, past which more of them finish little more work. It keeps trying
// a somewhat larger or smaller size, so it follows a backend that changes. [Stats] gives
// the size as both Core and Max, and [Pool.Resize] sets the bounds.
//
// It starts at 16 or the nearer bound, and has a linked queue of 1024, [Abort],
// [WithCoreTimeout] and a [WithMaxWait] of a minute, so that tasks' deadlines decide what
// is refused. Options override these. With a queue that WithMaxWait does not
// support, it does not refuse by time.
//
// Only tasks that succeed count as work, so return the backend's errors: one that fails
// fast under load then makes the pool shrink. If tasks are waiting and none has finished for
// ten mean run times, and at least a second, the pool adds a worker, in case the running
// ones are waiting for them.
//
// It panics with [ErrInvalid] unless 1 ≤ min ≤ max, and where [New] would return that.
func NewAdaptivePool(min, max int, opts ...Option) *Pool {
	check(checkBounds(min, max))
	c := config{setup: setup{adaptive: true}, limits: limits{core: min, max: min, coreTimeout: true}}
	p := preset(c, NewLinkedQueue(1024), opts)
	p.load.sizer = adaptive.New(min, max, &p.load.runs)
	p.followSizerLocked()
	return p
}

func checkBounds(min, max int) error {
	if min > max {
		return invalid("min is %d; it must be at most max, which is %d", min, max)
	}
	return atLeast("min", min, 1)
}

// load is what a pool with a bound on waiting, or an adaptive one, measures. Pool.mu guards it.
// Such a pool sees each arrival and each finish under that lock, so it opens no fast path.
type load struct {
	runs     adaptive.RunTimes
	now      clock.Instant // when a worker finished, during that critical section; otherwise zero
	moved    clock.Instant // when a worker last took a task from the queue, or that ceased to be empty
	shortTil clock.Instant // limits are a fifth of themselves until then; zero if they never were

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

// A waitError says that a task would have waited too long.
type waitError struct {
	saturated       error
	expected, limit time.Duration
}

func (e *waitError) Unwrap() error { return e.saturated }

func (e *waitError) Error() string {
	return fmt.Sprintf("%v: it would wait about %v, and the limit is %v", e.saturated,
		e.expected.Round(time.Microsecond), e.limit.Round(time.Microsecond))
}

// A forecast is how long a task would wait in the queue, and how long it may.
type forecast struct {
	expected, limit time.Duration
	full            time.Duration // the limit, if no task had been refused lately
}

func (f forecast) tooLong() bool { return f.expected > f.limit }

// forecastLocked is for a task whose job is j, which is nil for a plain one. The queue is closed.
func (p *Pool) forecastLocked(j *job) (f forecast) {
	ahead := p.queue.len - len(p.idle) // each idle worker is about to be woken with one
	if p.maxWait == 0 || ahead <= 0 {
		return f
	}
	l := p.load
	now := l.time()
	byRuns := float64(ahead) * float64(l.runs.Mean()) / float64(max(p.ctl.workers(), 1))
	f.expected = max(time.Duration(min(byRuns, 1<<62)), now.Since(l.moved))
	f.full = p.maxWait
	if j != nil && j.is(tied) {
		if deadline, ok := j.parent.Deadline(); ok {
			f.full = min(f.full, time.Until(deadline)/2)
		}
	}
	f.limit = f.full
	if l.shortTil != 0 && now < l.shortTil {
		f.limit /= 5
	}
	return f
}

// noRoomLocked notes that j is going to the policy, and returns the error that Abort gives it.
func (p *Pool) noRoomLocked(j *job) error {
	l := p.load
	if l == nil {
		return p.errSaturated
	}
	l.refused = min(l.refused+1, p.max)
	f := p.forecastLocked(j)
	if !f.tooLong() {
		return p.errSaturated
	}
	if until := l.time().Add(f.full); l.shortTil == 0 || until > l.shortTil {
		l.shortTil = until
	}
	return &waitError{p.errSaturated, f.expected, f.limit}
}

// measureLocked takes in the run that w has just finished.
func (p *Pool) measureLocked(w *worker) {
	l := p.load
	l.now = clock.Now()
	if w.outcome > failure {
		return // it did not run
	}
	if l.progressed != 0 {
		l.progressed = l.now
	}
	ran := l.now.Since(w.assigned)
	if w.outcome == failure && cutShortByWaiting(w.task.job, w.assigned, ran) {
		return
	}
	l.runs.Add(ran)
	if l.sizer == nil {
		return
	}
	saturated := p.hasWaitingLocked() || l.refused > 0
	l.refused = max(l.refused-1, 0)
	l.sizer.Observe(adaptive.Finish{
		At: l.now, Ran: ran, Succeeded: w.outcome == success,
		Saturated: saturated, Running: p.ctl.workers() - len(p.idle) - p.away - 1,
	})
	p.followSizerLocked()
}

// cutShortByWaiting reports whether j, which may be nil, has outlived its context mostly by waiting
// to start. Such a run says nothing about the backend. Counting it would shorten the mean and
// shrink the pool, and each of those makes the next task wait longer.
func cutShortByWaiting(j *job, started clock.Instant, ran time.Duration) bool {
	return j != nil && j.contextErr() != nil && started.Since(clock.Instant(j.due.Load())) > ran
}

// hasWaitingLocked reports whether a task waits for which there is no worker.
func (p *Pool) hasWaitingLocked() bool { return p.queue.len+p.next.Len()+p.line.Len() > len(p.idle) }

func (p *Pool) followSizerLocked() {
	size := p.load.sizer.Size()
	p.core, p.max = size, size
}

// watchForStallLocked keeps an adaptive pool's timer set while tasks wait. All its workers may
// be stuck, so none of them can keep that time. The timer is left to ring once for nothing.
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

// onStallTimer adds a worker if nothing has finished for a long while. An early call does no harm.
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
