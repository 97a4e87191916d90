package executor

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
)

// A RepeatOption configures a repeating task.
type RepeatOption func(*repeat) error

// StopOnError ends a repeating task when a run fails or panics, and fails its
// future with that error. The error handler is still called.
func StopOnError() RepeatOption {
	return func(r *repeat) error { r.stopOnError = true; return nil }
}

// CatchUp makes a fixed-rate task make up every run that it has missed, one
// after another. For any other repeating task, it gives [ErrInvalid].
func CatchUp() RepeatOption {
	return func(r *repeat) error {
		r.catchUp = true
		if r.period == 0 {
			return invalid("CatchUp needs a fixed rate; use ScheduleAtFixedRate")
		}
		return nil
	}
}

// Jitter delays each run, including the first, by a random duration less than
// upTo. The delays do not add up, so a fixed rate stays on its schedule. upTo
// must not be negative.
func Jitter(upTo time.Duration) RepeatOption {
	return func(r *repeat) error { r.jitter = upTo; return atLeast("jitter", upTo, 0) }
}

// A repeat is the body of a repeating task. Its one job goes back to the queue
// after each run, so runs cannot overlap. The job's own context is the parent
// of every run's, and is what Cancel ends.
type repeat struct {
	ScheduledFuture[struct{}]
	future Future[struct{}]
	fn     func(context.Context) error

	period, delay        time.Duration // one of these,
	calendar             Calendar      // or this
	jitter               time.Duration
	catchUp, stopOnError bool

	base  clock.Instant // when the next run is due, before jitter
	shift time.Duration // its jitter
	wall  time.Time     // base by the calendar
	began clock.Instant // when the last run did
	over  bool          // there is no next run,
	end   error         // for this reason

	failures int   // in a row
	lastErr  error // of the last run that failed

	stopped atomic.Bool // by Future.Stop
}

func (r *repeat) start(ctx context.Context, p *ScheduledPool, opts []RepeatOption, err error) *ScheduledFuture[struct{}] {
	r.Future = &r.future
	j, e := &r.future.job, p.embedded()
	j.tie(ctx, r)
	j.kind |= scheduled | repeating
	err = cmp.Or(checkCall(ctx, e, r.fn != nil), err)
	for i := 0; i < len(opts) && err == nil; i++ {
		if opts[i] == nil {
			err = invalid("option %d is nil", i)
		} else {
			err = opts[i](r)
		}
	}
	if err == nil && r.calendar != nil {
		j.kind |= byCalendar
		r.consult()
		if r.over && r.end == nil {
			j.complete(nil)
			return &r.ScheduledFuture
		}
		err = r.end
	}
	if err == nil {
		r.setDue()
	}
	j.submit(e, 0, err)
	return &r.ScheduledFuture
}

func (r *repeat) call(ctx context.Context) error {
	r.began = clock.Now()
	return r.fn(ctx)
}

// fail is told why the task did not run, which ends the repetition.
func (r *repeat) fail(err error) (heard bool) {
	r.over, r.end = true, err
	return isOrderly(err)
}

func (r *repeat) done() {
	r.job.interrupt(endedByReturn)
	r.fn, r.calendar, r.lastErr = nil, nil, nil
}

func (r *repeat) function() uintptr { return entryOf(r.fn) }

// isOrderly reports whether err is an end that somebody asked for.
func isOrderly(err error) bool { return is(err, context.Canceled) || is(err, ErrStopped) }

// afterRun reports a run's failure, and works out the next run, under no lock.
func (r *repeat) afterRun(run *runner) {
	j, p := &r.future.job, run.pool
	ctx, err := j.context(), run.err
	// Whatever ends the goroutine below leaves the repetition ended with a
	// reason.
	r.over, r.end = true, cmp.Or(err, errAbandoned)
	failed := err != nil && !isEndOf(ctx, err)
	if err == nil {
		r.failures = 0
	}
	if failed || run.panicked {
		r.failures, r.lastErr = r.failures+1, err
		p.handle(ctx.parent, err)
		if r.stopOnError {
			return
		}
	}
	defer func() {
		if r.over && r.end != nil && !isOrderly(r.end) {
			p.handle(ctx.parent, r.end)
		}
	}()
	switch state := p.ctl.state(); {
	case state == StateStopped, state != StateRunning && ctx.Err() == nil:
		if !is(err, ErrStopped) {
			r.end = p.errStopped
		}
	case ctx.Err() != nil:
		r.end = ctx.Err()
	case r.stopped.Load():
		r.end = context.Canceled
	case r.calendar != nil:
		r.consult()
	default:
		r.step()
	}
}

// step finds the next run of a fixed rate or delay.
func (r *repeat) step() {
	r.over, r.end = false, nil
	if r.period == 0 {
		r.base = clock.Now().Add(r.delay)
		return
	}
	if !r.catchUp { // the run just ended stands for every point of the grid up to its start
		late := r.began.Since(r.base.Add(r.shift))
		r.base = r.base.Add(late - late%r.period)
	}
	r.base = r.base.Add(r.period)
}

// consult asks the calendar for the next run.
func (r *repeat) consult() {
	r.over, r.end = true, ErrGoexit
	r.end = protect(func() error {
		present, from := time.Now().Round(0), r.wall
		for skipped := 0; ; skipped++ {
			if from.IsZero() || skipped == maxSkipped {
				from = present
			}
			next := r.calendar.Next(from).Round(0)
			switch {
			case next.IsZero():
				return nil
			case !next.After(from):
				return invalid("the calendar does not advance: Next(%v) is %v", from, next)
			case !next.Before(present):
				wait := time.Until(next)
				r.over, r.wall, r.base = false, next, clock.Now().Add(wait)
				return nil
			}
			from = next
		}
	})
}

// maxSkipped is how many past times a calendar is asked for, before the count
// starts afresh from now.
const maxSkipped = 10_000

func (r *repeat) setDue() {
	if r.jitter > 0 {
		r.shift = rand.N(r.jitter)
	}
	r.job.due.Store(int64(r.base.Add(r.shift)))
}

// continueLocked puts the job back in the queue of p, which has run it, and
// reports false if the repetition is over instead.
func (r *repeat) continueLocked(p *Pool) bool {
	j := &r.future.job
	if !r.over && p.ctl.state() != StateRunning {
		r.over, r.end = true, p.errStopped
	}
	j.err = r.end
	if r.over {
		return false
	}
	// From here a cancel waits for the pool's lock. One that came sooner found
	// the job running and only ended its context.
	j.at.Store(&p.moving)
	r.setDue()
	p.totals.submitted++
	err := cmp.Or(j.contextErr(), j.context().Err()) // the second can lag behind the first
	if err == nil && r.stopped.Load() {
		err = context.Canceled
	}
	if err != nil {
		p.dropLocked(j, canceled, err, aside)
	} else {
		p.enqueueLocked(j.entry())
	}
	return true
}

// wallWait returns how long it is by the wall clock until the next run, or
// zero.
func (r *repeat) wallWait() time.Duration { return max(time.Until(r.wall.Add(r.shift)), 0) }
