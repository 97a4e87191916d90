package executor

import (
	"context"
	"time"

	"github.com/executor/executor/internal/clock"
)

// A ScheduledPool is a [Pool] that can also run tasks after a delay, or
// repeatedly. Tasks from Execute and [Submit] are due at once.
//
// A task never starts early. Delays use the monotonic clock, and a negative
// delay counts as zero. A task that is not yet due uses no goroutine or runtime
// timer, and an idle pool wakes only when a task is due, or once a minute if it
// has a [Calendar].
//
// [Pool.Shutdown] runs the tasks that are due. Repeating tasks, and tasks that
// are not yet due, fail with [ErrStopped].
type ScheduledPool struct{ *Pool }

// NewScheduledPool returns a scheduled pool of n workers. It panics where [New]
// would return an error.
//
// Its queue is unbounded. To bound it, pass WithQueue(NewDelayQueue(capacity)).
func NewScheduledPool(n int, opts ...Option) *ScheduledPool {
	check(atLeast("n", n, 1))
	return scheduledPreset(config{limits: limits{core: n, max: n}}, opts)
}

// NewSingleScheduled returns a scheduled pool that runs one task at a time, in
// the order in which they become due. [Pool.Resize] and [CallerRuns] give
// [ErrInvalid].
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

// A ScheduledFuture is the future of a delayed or repeating task.
//
// A repeating task's future is done when the task will not run again. If it is
// canceled, its status becomes [StatusFailed] if the function has ever run, and
// [StatusNotRun] otherwise. Cancel returns true only in the second case.
type ScheduledFuture[T any] struct {
	_ struct{} // rules out unkeyed literals, so that fields can be added
	*Future[T]
}

// Delay returns the time until the next run. It returns zero if a run is due or
// in progress, or if there will be no more runs.
func (f *ScheduledFuture[T]) Delay() time.Duration {
	if f.Status() != StatusPending {
		return 0
	}
	return clock.Instant(f.job.due.Load()).Since(clock.Now())
}

// These methods stand in for the promoted ones, which would dereference a nil
// f.

// Get is [Future.Get].
func (f *ScheduledFuture[T]) Get(ctx context.Context) (T, error) { return f.embedded().Get(ctx) }

// Join is [Future.Join].
func (f *ScheduledFuture[T]) Join(ctx context.Context) (T, error) { return f.embedded().Join(ctx) }

// Done is [Future.Done].
func (f *ScheduledFuture[T]) Done() <-chan struct{} { return f.embedded().Done() }

// Err is [Future.Err].
func (f *ScheduledFuture[T]) Err() error { return f.embedded().Err() }

// Status is [Future.Status].
func (f *ScheduledFuture[T]) Status() Status { return f.embedded().Status() }

// Cancel is [Future.Cancel].
func (f *ScheduledFuture[T]) Cancel() bool { return f.embedded().Cancel() }

// Stop is [Future.Stop].
func (f *ScheduledFuture[T]) Stop() bool { return f.embedded().Stop() }

// OnDone is [Future.OnDone].
func (f *ScheduledFuture[T]) OnDone(fn func(T, error)) { f.embedded().OnDone(fn) }

func (f *ScheduledFuture[T]) embedded() *Future[T] {
	if f == nil {
		return nil
	}
	return f.Future
}

// Schedule is like [Submit], but the task starts after delay. The task is
// canceled with ctx, so use [context.WithoutCancel] for one that must outlive a
// request.
func Schedule[T any](ctx context.Context, p *ScheduledPool, delay time.Duration, fn func(context.Context) (T, error)) *ScheduledFuture[T] {
	s := new(struct {
		ScheduledFuture[T]
		call valueCall[T]
	})
	s.Future = s.call.init(ctx, fn)
	s.job.kind |= scheduled
	s.job.due.Store(int64(clock.Now().Add(delay)))
	e := p.embedded()
	s.job.submit(e, 0, checkCall(ctx, e, fn != nil))
	return &s.ScheduledFuture
}

// ScheduleAtFixedRate runs fn after the initial delay, and then once every
// period. If runs are missed, it runs fn once at once and then returns to its
// schedule, as a [time.Ticker] does. [CatchUp] changes that.
//
// These rules apply to every repeating task:
//   - Runs never overlap. Each has its own context, which is canceled when fn
//     returns.
//   - If a run fails or panics, the error handler is called, and the task goes
//     on. [StopOnError] changes that.
//   - The task ends when its future is canceled, ctx is done or the pool shuts
//     down.
//   - The error handler is also called if the task is rejected or invalid, or
//     if ctx's deadline passes, since nobody may be waiting for the future.
func (p *ScheduledPool) ScheduleAtFixedRate(ctx context.Context, initial, period time.Duration, fn func(context.Context) error, opts ...RepeatOption) *ScheduledFuture[struct{}] {
	r := &repeat{fn: fn, period: period, base: clock.Now().Add(initial)}
	return r.start(ctx, p, opts, atLeast("period", period, 1))
}

// ScheduleWithFixedDelay runs fn after the initial delay, and then again each
// time that delay has passed since the end of the last run. See
// [ScheduledPool.ScheduleAtFixedRate] for the rules of repeating tasks.
func (p *ScheduledPool) ScheduleWithFixedDelay(ctx context.Context, initial, delay time.Duration, fn func(context.Context) error, opts ...RepeatOption) *ScheduledFuture[struct{}] {
	r := &repeat{fn: fn, delay: delay, base: clock.Now().Add(initial)}
	return r.start(ctx, p, opts, atLeast("delay", delay, 1))
}

// ScheduleOn runs fn at the times that c returns, such as those of a cron
// expression. It skips times that pass during a run. If c has no more times,
// the future succeeds. See [ScheduledPool.ScheduleAtFixedRate] for the rules of
// repeating tasks.
//
// c is asked for the time after the last one that was due, so neither a long
// run nor [Jitter] shifts the schedule. If the wall clock is set back, no run
// starts early. If it is set forward, or the machine is suspended, a run is at
// most a minute late.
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
	// It is called by ScheduleOn, and by a worker after each run, once more for
	// each time that has passed. It may call the pool. If it returns a time
	// that is not after t, the task ends with ErrInvalid, and if it panics,
	// with a *PanicError.
	Next(t time.Time) time.Time
}
