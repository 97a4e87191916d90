package executor

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"
)

// InvokeAll runs fns on e, waits for them all, and returns their futures in the
// same order. A failure does not cancel the other functions.
//
// If ctx is done, the functions that have not started fail with ctx's error,
// and InvokeAll still waits for those that have started.
func InvokeAll[T any](ctx context.Context, e Executor, fns ...func(context.Context) (T, error)) []*Future[T] {
	futures := make([]*Future[T], 0, len(fns))
	if checkCall(ctx, e, true) != nil {
		for _, fn := range fns {
			futures = append(futures, Submit(ctx, e, fn)) // each is done with that error
		}
		return futures
	}
	b := new(batch)
	b.init(ctx, e, Unbounded)
	defer func() { // there is work here if ctx ended, or one of fns ended this goroutine
		abortAll(b, futures)
		for _, f := range futures {
			f.job.await(b.waiter, nil)
		}
	}()
	for i, fn := range fns {
		futures = append(futures, new(valueCall[T]).init(b.ctx, fn))
		b.submit(&futures[i].job, 0, checkFunction(i, fn != nil))
	}
	for _, f := range futures {
		f.job.await(b.waiter, b.ctx.Done())
	}
	return futures
}

// abortAll cancels b's tasks, which are those of futures, and ends the ones
// that have not started.
func abortAll[T any](b *batch, futures []*Future[T]) {
	b.unwatch()
	b.abort(nil)
	for _, f := range futures {
		f.job.checkContext()
	}
}

func checkFunction(i int, present bool) error {
	if !present {
		return invalid("function %d is nil", i)
	}
	return nil
}

// InvokeAny runs fns on e, and returns the result of the first to succeed. If
// all fail, it returns their errors, joined in order. If ctx is done first, it
// returns ctx's error.
//
// InvokeAny cancels the other functions, and does not wait for them, unless it
// is running one itself as [Future.Join] does. Their errors are ignored, but
// their panics go to the error handler.
func InvokeAny[T any](ctx context.Context, e Executor, fns ...func(context.Context) (T, error)) (zero T, err error) {
	err = checkCall(ctx, e, true)
	if err == nil && len(fns) == 0 {
		err = invalid("InvokeAny needs at least one function")
	}
	for i := 0; i < len(fns) && err == nil; i++ {
		err = checkFunction(i, fns[i] != nil)
	}
	if err != nil {
		return zero, err
	}

	b := new(batch)
	b.init(ctx, e, Unbounded)
	var winner atomic.Pointer[Future[T]]
	futures := make([]*Future[T], 0, len(fns))
	defer func() { abortAll(b, futures) }()
	for i, fn := range fns {
		c := new(valueCall[T])
		futures = append(futures, c.init(b.ctx, func(ctx context.Context) (T, error) {
			v, err := fn(ctx)
			// The winner does the canceling, since the caller may be running a
			// loser.
			if err == nil && winner.CompareAndSwap(nil, &c.Future) {
				b.abort(nil)
			}
			return v, err
		}))
		c.job.nameAfter(entryOf(fn))
		b.submit(&futures[i].job, 0, nil)
	}

	var errs []error
	for _, f := range futures {
		if !f.job.await(b.waiter, b.ctx.Done()) {
			break
		}
		errs = append(errs, f.job.err)
	}
	switch f := winner.Load(); {
	case f != nil:
		f.job.await(nil, nil)
		return f.value, f.job.err
	case ctx.Err() != nil:
		return zero, ctx.Err()
	}
	return zero, errors.Join(errs...)
}

// AsCompleted yields the index and the error of each future, in the order in
// which they become done. It cancels nothing. Inside a task, it waits as
// [Future.Join] does.
//
// If ctx is done first, AsCompleted yields -1 and ctx's error, and stops. If an
// argument is nil, it yields only -1 and [ErrInvalid].
func AsCompleted[T any](ctx context.Context, futures ...*Future[T]) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		if ctx == nil {
			yield(-1, errNilContext)
			return
		}
		if i := slices.IndexFunc(futures, func(f *Future[T]) bool { return f.checkMade() != nil }); i >= 0 {
			yield(-1, invalid("future %d %s", i, noFuture))
			return
		}
		w := newWaiter(ctx)
		done := make(chan int, len(futures))
		listeners := make([]listener, len(futures))
		for i, f := range futures {
			sent := false // guarded by the job's lock
			listeners[i].call = func(j *job) {
				switch {
				case j.isDone() && !sent:
					sent = true
					done <- i
				case w != nil:
					w.note(j)
				}
			}
			f.job.watch()
			f.job.listen(&listeners[i])
		}
		defer func() {
			for i, f := range futures {
				f.job.unlisten(&listeners[i])
			}
		}()
		for range futures {
			quit := ctx.Done()
			if len(done) > 0 {
				quit = nil // a done future answers even an ended context
			}
			i, ok := await(w, done, quit)
			if !ok {
				yield(-1, ctx.Err())
				return
			}
			if !yield(i, futures[i].Err()) {
				return
			}
		}
	}
}
