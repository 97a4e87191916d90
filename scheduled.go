package executor

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
)

// A ScheduledPool is a [Pool] whose workers pull from a delay queue. Execute and
// [Submit] on it mean "due now".
//
// A task never starts early. Delays use the monotonic clock, and a negative one
// is zero. A pending task costs memory but no goroutine and no runtime timer, and
// an idle pool wakes only when one is due, or was before it was cancelled, and once a
// minute if it has a [Calendar]. [Pool.Shutdown] runs what is due,
// and fails repeating tasks and those not yet due with [ErrStopped].
type ScheduledPool struct{ *Pool }

// NewScheduledPool returns a scheduled pool of n workers.
//
// Its queue is unbounded. To bound it, pass WithQueue(NewDelayQueue(capacity)).
// It panics with [ErrInvalid] where [New] would return that.
func NewScheduledPool(n int, opts ...Option) *ScheduledPool {
	check(atLeast("n", n, 1))
	return scheduledPreset(config{limits: limits{core: n, max: n}}, opts)
}

// NewSingleScheduled returns a scheduled pool that runs one task at a time, in
// the order in which they fall due. It refuses [Pool.Resize] and [CallerRuns].
//
// Its queue is unbounded. To bound it, pass WithQueue(NewDelayQueue(capacity)).
func NewSingleScheduled(opts ...Option) *ScheduledPool {
	return scheduledPreset(singleConfig(), opts)
}

func scheduledPreset(c config, opts []Option) *ScheduledPool {
	c.scheduled = true
	return &ScheduledPool{preset(c, NewDelayQueue(Unbounded), opts)}
}

// embedded returns the embedded pool, also of a nil p.
func (p *ScheduledPool) embedded() *Pool {
	if p == nil {
		return nil
	}
	return p.Pool
}

// A ScheduledFuture is the future of a task that runs later or repeatedly.
//
// A repeating task's future is done when the repetition ends. Cancelling it, or
// ending its context, gives [StatusFailed] if the function ever ran and otherwise
// [StatusNotRun], and Cancel returns true only if no run ever started.
type ScheduledFuture[T any] struct {
	_ struct{} // rules out unkeyed literals, so that fields can be added
	*Future[T]
}

// Delay returns how long it is until the next run. It is zero if that is due or
// under way, or if there will be none.
func (f *ScheduledFuture[T]) Delay() time.Duration {
	if f.Status() != StatusPending {
		return 0
	}
	return clock.Instant(f.job.due.Load()).Since(clock.Now())
}

// Schedule is [Submit] for a task that is due after delay. Like any task with a
// future it is tied to ctx, so to outlive a request it needs
// [context.WithoutCancel].
func Schedule[T any](ctx context.Context, p *ScheduledPool, delay time.Duration, fn func(context.Context) (T, error)) *ScheduledFuture[T] {
	s := new(struct {
		ScheduledFuture[T]
		call valueCall[T]
	})
	s.Future = s.call.init(ctx, fn)
	s.job.kind |= scheduled
	s.job.due.Store(int64(clock.Now().Add(delay)))
	e := p.embedded()
	s.job.submit(e, checkCall(ctx, e, fn != nil))
	return &s.ScheduledFuture
}

// ScheduleAtFixedRate runs fn after initial, and then on a grid of the given
// period. After a stall or a slow run it runs once at once and returns to its
// grid, as a [time.Ticker] does; see [CatchUp] for the alternative.
//
// What follows holds for every kind of repetition. Runs never overlap, and each
// has a context of its own that ends when fn returns. A run that fails or panics
// goes to the error handler, and the repetition goes on; see [StopOnError]. It
// ends when the future is cancelled, ctx ends or the pool shuts down. Since
// nobody waits for such a future, the handler is also told if the task is refused
// or invalid, or if ctx's deadline passes.
func (p *ScheduledPool) ScheduleAtFixedRate(ctx context.Context, initial, period time.Duration, fn func(context.Context) error, opts ...RepeatOption) *ScheduledFuture[struct{}] {
	r := &repeat{fn: fn, period: period, base: clock.Now().Add(initial)}
	return r.start(ctx, p, opts, atLeast("period", period, 1))
}

// ScheduleWithFixedDelay runs fn after initial, and then delay after the end of
// each run. See [ScheduledPool.ScheduleAtFixedRate] for what all repetitions share.
func (p *ScheduledPool) ScheduleWithFixedDelay(ctx context.Context, initial, delay time.Duration, fn func(context.Context) error, opts ...RepeatOption) *ScheduledFuture[struct{}] {
	r := &repeat{fn: fn, delay: delay, base: clock.Now().Add(initial)}
	return r.start(ctx, p, opts, atLeast("delay", delay, 1))
}

// ScheduleOn runs fn at the times that c gives, skipping those that pass during a
// run. If c runs out, the future succeeds. See [ScheduledPool.ScheduleAtFixedRate]
// for what all repetitions share.
//
// Each time is counted from the last one due, so neither a run's length nor [Jitter]
// shifts the next. The wall clock is read when a time comes, and once a minute until
// then, even on an idle pool. So setting it back does not start a run early, and after
// setting it forward, or a suspend, a run is at most a minute late.
func (p *ScheduledPool) ScheduleOn(ctx context.Context, c Calendar, fn func(context.Context) error, opts ...RepeatOption) *ScheduledFuture[struct{}] {
	var err error
	if c == nil {
		err = invalid("the calendar is nil")
	}
	return (&repeat{fn: fn, calendar: c}).start(ctx, p, opts, err)
}

// A Calendar gives the times at which a task runs. The Schedule of
// github.com/robfig/cron is one.
type Calendar interface {
	// Next returns the first time after t, or the zero time if there is none.
	//
	// It is called under no lock, once by ScheduleOn and then after each run, and
	// again for each time that has passed. So it may call the pool, and holds a worker
	// while it blocks. A time that is not after
	// t ends the repetition with ErrInvalid, and a panic with a *PanicError.
	Next(t time.Time) time.Time
}

// A RepeatOption is a setting for a repeating task.
type RepeatOption func(*repeat) error

// StopOnError makes the first run that fails or panics end the repetition, and
// fail the future with its error. The error handler is still told.
func StopOnError() RepeatOption {
	return func(r *repeat) error { r.stopOnError = true; return nil }
}

// CatchUp makes a fixed-rate task make up every run that it has missed, one after
// another, as the JDK does. With any other repetition it gives [ErrInvalid].
func CatchUp() RepeatOption {
	return func(r *repeat) error {
		r.catchUp = true
		if r.period == 0 {
			return invalid("CatchUp needs a fixed rate; use ScheduleAtFixedRate")
		}
		return nil
	}
}

// Jitter puts off each run, the first included, by a random time below upTo. It
// never accumulates: a fixed rate keeps its grid. upTo must not be negative.
func Jitter(upTo time.Duration) RepeatOption {
	return func(r *repeat) error { r.jitter = upTo; return atLeast("jitter", upTo, 0) }
}

// A repeat is the body of a repeating task. Its one job goes back to the queue
// after each run, so runs cannot overlap. The job's own context is the parent of
// every run's, and is what Cancel ends.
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
			j.complete()
			return &r.ScheduledFuture
		}
		err = r.end
	}
	if err == nil {
		r.setDue()
	}
	j.submit(e, err)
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
	r.fn, r.calendar = nil, nil
}

// isOrderly reports whether err is an end that somebody asked for.
func isOrderly(err error) bool { return is(err, context.Canceled) || is(err, ErrStopped) }

// afterRun reports a run's failure, and works out the next run, under no lock.
func (r *repeat) afterRun(run *runner) {
	j, p := &r.future.job, run.pool
	ctx, err := j.context(), run.err
	// Whatever ends the goroutine below leaves the repetition ended with a reason.
	r.over, r.end = true, cmp.Or(err, errAbandoned)
	failed := err != nil && !isEndOf(ctx, err)
	if failed || run.panicked {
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

// maxSkipped is how many past times a calendar is asked for, before the count starts afresh from now.
const maxSkipped = 10_000

func (r *repeat) setDue() {
	if r.jitter > 0 {
		r.shift = rand.N(r.jitter)
	}
	r.job.due.Store(int64(r.base.Add(r.shift)))
}

// continueLocked puts the job back in the queue of p, which has run it, and reports
// false if the repetition is over instead.
func (r *repeat) continueLocked(p *Pool) bool {
	j := &r.future.job
	if !r.over && p.ctl.state() != StateRunning {
		r.over, r.end = true, p.errStopped
	}
	j.err = r.end
	if r.over {
		return false
	}
	// From here a cancel waits for the pool's lock. One that came sooner found the
	// job running and only ended its context.
	j.at.Store(&p.moving)
	r.setDue()
	p.totals.submitted++
	err := cmp.Or(j.contextErr(), j.context().Err()) // the second can lag behind the first
	if err == nil && r.stopped.Load() {
		err = context.Canceled
	}
	if err != nil {
		p.dropLocked(j, canceled, err, 0)
	} else {
		p.enqueueLocked(entry{job: j})
	}
	return true
}

// wallWait returns how long it is by the wall clock until the next run, or zero.
func (r *repeat) wallWait() time.Duration { return max(time.Until(r.wall.Add(r.shift)), 0) }
