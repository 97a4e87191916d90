package executor

import (
	"context"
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

// These methods stand in for the promoted ones, which would dereference a nil f.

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
	s.job.submit(e, 0, checkCall(ctx, e, fn != nil))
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
