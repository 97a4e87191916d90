package executor

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

// Retry is like [Submit], but submits fn again when it fails or is rejected.
// The future has the last attempt's result.
//
// The argument again is the policy, which usually comes from [Backoff]. After
// each failure it gets the number of the attempt, counted from 1, and its
// error. It returns how long to wait, and whether to go on. It should be quick,
// and if it panics, the future fails with a [*PanicError]. Retry never tries
// again after a panic, [runtime.Goexit], [ErrInvalid], [ErrShutdown] or
// [ErrStopped], or once ctx is done.
//
// Each attempt is a new task on e, so it obeys e's limits and rate. Between
// attempts, Retry uses no worker or goroutine, and later tasks of the same key
// can start. To keep a key's order, call Retry from the function of
// [PipeKeyed], and wait for it there with [Future.Join]. That function keeps
// its worker between attempts, so allow a worker for each key that may be
// failing at once.
//
// If ctx is done or the future is canceled, the error matches both the
// context's error and the last failure. If the next wait would reach ctx's
// deadline, the future fails at once, with [context.DeadlineExceeded] and the
// last failure. After [Future.Stop], a running attempt is the last.
//
// After [Pool.Shutdown], any attempt that has yet to be submitted, even the
// first, gets ErrShutdown, joined with the last failure. Under [CallerRuns],
// only the first attempt can run on the caller, and later ones wait for room.
func Retry[T any](ctx context.Context, e Executor, again func(attempt int, err error) (time.Duration, bool), fn func(context.Context) (T, error)) *Future[T] {
	r := &retry[T]{ctx: ctx, exec: e, again: again, fn: fn}
	j := &r.future.job
	j.tie(ctx, r)
	j.kind |= promised
	err := checkCall(ctx, e, fn != nil)
	if err == nil && again == nil {
		err = invalid("again is nil; Backoff makes one")
	}
	r.mu.Lock()
	if err != nil {
		r.endAndUnlock(*new(T), err)
	} else {
		r.submitAndUnlock(ctx, 0)
	}
	return &r.future
}

// Backoff returns a function for [Retry] that allows the given number of
// attempts in all, with exponential backoff and jitter. The wait after attempt
// k is random, between half and all of min(limit, base × 2^(k−1)).
//
// Backoff panics with [ErrInvalid] unless attempts ≥ 1 and 0 ≤ base ≤ limit.
func Backoff(attempts int, base, limit time.Duration) func(attempt int, err error) (time.Duration, bool) {
	check(cmp.Or(atLeast("attempts", attempts, 1), atLeast("base", base, 0), atLeast("limit", limit, base)))
	return func(attempt int, _ error) (time.Duration, bool) {
		if attempt >= attempts {
			return 0, false
		}
		most := limit
		if doublings := max(attempt, 1) - 1; base <= limit>>doublings {
			most = base << doublings
		}
		return most - rand.N(most/2+1), true
	}
}

// A retry is a call of Retry. Its job is claimed while an attempt runs, and
// loose otherwise.
type retry[T any] struct {
	promisedFuture[T]
	current atomic.Pointer[Future[T]] // the attempt, until it has been judged; changes under mu

	// Guarded by mu, and cleared at the end.
	ctx      context.Context
	exec     Executor
	again    func(int, error) (time.Duration, bool)
	fn       func(context.Context) (T, error)
	pool     *Pool // where the last attempt ran, or nil
	attempts int
	last     error       // the previous attempt's
	stopped  error       // why there is to be no further attempt
	timer    *time.Timer // for the next
}

// placeless is a context that has no place to lend. Later attempts are
// submitted with it, since under Block they would otherwise run in the place of
// a task that is busy with something else.
type placeless struct{ context.Context }

func (c placeless) Value(key any) any {
	if key == (taskKey{}) {
		return nil
	}
	return c.Context.Value(key)
}

// submitAndUnlock makes the next attempt.
func (r *retry[T]) submitAndUnlock(ctx context.Context, mode mode) {
	e, fn, own := r.exec, r.fn, &r.future.job
	f := new(valueCall[T]).init(ctx, func(ctx context.Context) (T, error) {
		r.mu.Lock()
		r.startLocked()
		r.pool = taskContextOf(ctx).pool()
		r.mu.Unlock()
		return fn(ctx)
	})
	f.job.kind |= retried
	f.job.nameAfter(entryOf(fn))
	t := Task{job: &f.job}.exposed() // it can be canceled on its way
	own.follow(&f.job)
	f.OnDone(r.judge)
	r.attempts++
	r.current.Store(f)
	r.mu.Unlock()

	returned := false
	defer func() {
		if !returned {
			t.Drop(errAbandoned)
		}
	}()
	f.job.submit(e, mode, nil)
	returned = true
}

// judge follows an attempt. It ends the future, or starts the wait for the
// next.
func (r *retry[T]) judge(value T, err error) {
	r.mu.Lock()
	ctx, again, attempts := r.ctx, r.again, r.attempts
	if r.future.job.isDone() || err == nil || r.stopped != nil || ctx.Err() != nil || isFinal(err) {
		r.endAndUnlock(value, r.withLastLocked(err))
		return
	}
	r.last = err
	r.current.Store(nil)
	r.future.job.at.Store(nil)
	p := cmp.Or(r.pool, lastPoolOf(r.exec))
	r.mu.Unlock()

	wait, goOn, crash := time.Duration(0), false, ErrGoexit
	defer func() {
		if crash != nil {
			defer r.cancel(crash, false)
			p.handle(ctx, crash)
		}
	}()
	crash = protect(func() error { wait, goOn = again(attempts, err); return nil })
	if crash != nil {
		return
	}
	r.mu.Lock()
	if !goOn || r.future.job.isDone() {
		r.endAndUnlock(value, err)
		return
	}
	if deadline, ok := ctx.Deadline(); ok && wait >= time.Until(deadline) {
		r.endAndUnlock(value, r.withLastLocked(context.DeadlineExceeded))
		return
	}
	r.timer = time.AfterFunc(wait, r.resume)
	r.mu.Unlock()
	r.future.job.watch()
}

// isFinal reports whether another attempt would be pointless or unsafe after
// err.
func isFinal(err error) bool {
	matches := func(target error) bool { return is(err, target) }
	return isCrash(err) || slices.ContainsFunc([]error{ErrInvalid, ErrShutdown, ErrStopped, errAbandoned}, matches)
}

// withLastLocked adds the previous attempt's error to that of one which never
// started, or was cut short.
func (r *retry[T]) withLastLocked(err error) error {
	if err == nil || r.last == nil {
		return err
	}
	f := r.current.Load()
	if f != nil && f.job.final() != StatusNotRun && !isEndOf(r.ctx, err) && !isOrderly(err) {
		return err
	}
	return fmt.Errorf("%w, after: %w", err, r.last)
}

// resume ends the wait between attempts.
func (r *retry[T]) resume() {
	r.mu.Lock()
	if r.future.job.isDone() {
		r.mu.Unlock()
		return
	}
	r.submitAndUnlock(placeless{r.ctx}, noCaller)
}

func (r *retry[T]) cancel(err error, interrupt bool) bool {
	r.mu.Lock()
	f := r.current.Load()
	if f == nil {
		return r.endAndUnlock(*new(T), r.withLastLocked(err))
	}
	r.stopped = err
	r.mu.Unlock()
	if later := r.future.job.elsewhere(); later != nil {
		f.job.leaveTo(later)
	}
	ended := f.job.cancel(err)
	if f.job.isDone() {
		r.judge(f.value, f.job.err) // the attempt's callback may have been left to another goroutine
	} else if interrupt {
		f.job.interrupt(endedByCancel)
	}
	return ended
}

func (r *retry[T]) attempt() *job {
	if f := r.current.Load(); f != nil {
		return &f.job
	}
	return nil
}

func (r *retry[T]) done() {
	if r.timer != nil {
		r.timer.Stop()
	}
	r.current.Store(nil)
	r.ctx, r.exec, r.again, r.fn, r.last, r.timer, r.pool = nil, nil, nil, nil, nil, nil, nil
}
