package executor

import (
	"cmp"
	"context"
	"iter"
	"sync"
)

// Stream calls fn for each item of in, on e, and yields the results in the order of
// in. At most window items have been taken and not yet yielded, so memory is
// constant even if in never ends.
//
// An item's error, a panic as a [*PanicError], or a refusal is yielded in its place,
// and the stream goes on. If ctx ends, its error is yielded once and the stream
// ends, as it does after a bad argument. Breaking out of the loop cancels the
// unfinished items, of which only panics reach the error handler. However the loop
// ends, none of the functions is running afterwards.
//
// The input is read on the loop's goroutine, so nothing is yielded while it blocks.
// For an input that can go quiet, use [Pipe].
func Stream[In, Out any](ctx context.Context, e Executor, window int, in iter.Seq[In], fn func(context.Context, In) (Out, error)) iter.Seq2[Out, error] {
	return streamOf(ctx, e, window, in != nil, fn, func(s *stream[In, Out], yield func(Out, error) bool) bool {
		for item := range in {
			s.take()
			s.add(item, nil)
			if !s.deliver(window-1, yield) {
				return false
			}
		}
		return s.deliver(0, yield)
	})
}

// Pipe is [Stream] for stages that chain, and inputs that go quiet. It differs in these:
//
//   - An error from the input skips fn, and is yielded in that item's place.
//   - The input is read on a goroutine of its own, so a result is yielded as soon as it is ready,
//     even while the input blocks. A panic in the input reaches the error handler with its stack, and
//     is raised again on the loop's goroutine.
//     After [runtime.Goexit] there, [ErrGoexit] is yielded and the stream ends.
//   - However the loop ends, it does not wait for an input that is blocked. That input's next
//     yield returns false. An input that watches ctx ends sooner, if you then cancel ctx.
//
// An earlier stage is such an input, so cancel ctx after leaving the loop. Inside a task, what the
// input runs in that task's place runs on the loop's goroutine, while the loop waits.
func Pipe[In, Out any](ctx context.Context, e Executor, window int, in iter.Seq2[In, error], fn func(context.Context, In) (Out, error)) iter.Seq2[Out, error] {
	return streamOf(ctx, e, window, in != nil, fn, func(s *stream[In, Out], yield func(Out, error) bool) bool {
		return s.pipe(in, yield)
	})
}

// PipeUnordered is [Pipe] that yields results as they finish, so that a slow item holds up no other.
func PipeUnordered[In, Out any](ctx context.Context, e Executor, window int, in iter.Seq2[In, error], fn func(context.Context, In) (Out, error)) iter.Seq2[Out, error] {
	return streamOf(ctx, e, window, in != nil, fn, func(s *stream[In, Out], yield func(Out, error) bool) bool {
		s.unordered = true
		return s.pipe(in, yield)
	})
}

// streamOf returns a sequence that calls loop with a new stream. loop reports whether it got to the input's end.
func streamOf[In, Out any](ctx context.Context, e Executor, window int, hasInput bool, fn func(context.Context, In) (Out, error),
	loop func(*stream[In, Out], func(Out, error) bool) bool,
) iter.Seq2[Out, error] {
	err := cmp.Or(checkCall(ctx, e, fn != nil), atLeast("window", window, 1))
	if err == nil && !hasInput {
		err = invalid("the input sequence is nil")
	}
	return func(yield func(Out, error) bool) {
		if err != nil {
			yield(*new(Out), err)
			return
		}
		s := &stream[In, Out]{fn: fn}
		s.init(ctx, e, window)
		defer s.end()
		// An input that watches ctx returns when that ends, and must not seem complete.
		if loop(s, yield) && ctx.Err() != nil {
			yield(*new(Out), ctx.Err())
		}
	}
}

// A stream is one loop over a Stream or a Pipe. An item is taken from the input, submitted, listed and
// yielded. It is listed once it has been submitted or, if the stream is unordered, once it is done.
type stream[In, Out any] struct {
	batch
	fn        func(context.Context, In) (Out, error)
	unordered bool

	// Only a pipe has these. Each is notified after a change, for the goroutine that may wait for it.
	listed, yielded chan struct{}

	mu          sync.Mutex
	first, last *streamItem[In, Out] // the list
	len         int                  // items taken and not yet yielded
	ended       bool                 // the loop has ended
	read        bool                 // a pipe's input has returned,
	crash       error                // or this is why it never will, until somebody has been told
}

type streamItem[In, Out any] struct {
	Future[Out]
	stream *stream[In, Out]
	in     In
	next   *streamItem[In, Out]
}

func (it *streamItem[In, Out]) call(ctx context.Context) (err error) {
	it.value, err = it.stream.fn(ctx, it.in)
	return err
}

func (it *streamItem[In, Out]) done() {
	if it.stream.unordered {
		it.stream.list(it)
	}
}

// take counts an item that is about to be added, unless the loop has ended.
func (s *stream[In, Out]) take() (ok, full bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		s.len++
	}
	return !s.ended, s.len == s.settings.width
}

// add submits an item, or if the input gave an error for it, ends it with that.
func (s *stream[In, Out]) add(in In, err error) {
	it := &streamItem[In, Out]{stream: s, in: in}
	it.job.tie(s.ctx, it)
	if !s.unordered {
		defer s.list(it)
	}
	if err != nil {
		it.job.err = err
		it.job.complete(nil)
		return
	}
	s.submit(&it.job, nil)
}

func (s *stream[In, Out]) list(it *streamItem[In, Out]) {
	s.mu.Lock()
	wasEmpty := s.first == nil
	if wasEmpty {
		s.first = it
	} else {
		s.last.next = it
	}
	s.last = it
	s.mu.Unlock()
	if wasEmpty {
		notify(s.listed)
	}
}

// next returns the first item on the list, and waits for one if more are to come. It
// returns nil if none is, or quit is closed.
func (s *stream[In, Out]) next(quit <-chan struct{}) *streamItem[In, Out] {
	for {
		s.mu.Lock()
		it, closed := s.first, s.read || s.ended
		over := closed && s.len == 0
		s.mu.Unlock()
		if it != nil || over {
			return it
		}
		if _, ok := await(s.waiter, s.listed, quit); !ok {
			return nil
		}
	}
}

// release takes the first item off the list, which makes room for another.
func (s *stream[In, Out]) release() {
	s.mu.Lock()
	it, wasFull := s.first, s.len == s.settings.width
	s.first, it.next = it.next, nil
	if s.first == nil {
		s.last = nil
	}
	s.len--
	s.mu.Unlock()
	if wasFull {
		notify(s.yielded)
	}
}

// yieldFirst waits for it, which is the first item, and yields it. It reports whether the stream goes on.
func (s *stream[In, Out]) yieldFirst(it *streamItem[In, Out], yield func(Out, error) bool) bool {
	it.job.await(s.waiter, s.ctx.Done())
	if s.ctx.Err() != nil {
		return s.yieldEnd(yield)
	}
	if !yield(it.value, it.job.err) {
		return false
	}
	s.release()
	return true
}

// yieldEnd tells the loop why the stream's context has ended, and returns false.
func (s *stream[In, Out]) yieldEnd(yield func(Out, error) bool) bool {
	s.mu.Lock()
	crash := s.crash
	s.crash = nil
	s.mu.Unlock()
	if p := panicOf(crash); p != nil {
		s.settings.lastPool.Load().handle(s.ctx, crash) // which has the input's stack
		panic(p.Value)
	}
	yield(*new(Out), cmp.Or(crash, s.ctx.Err()))
	return false
}

// deliver yields until at most keep items are left and the first is not done. It reports whether
// the stream goes on. It is for Stream, whose list no other goroutine changes.
func (s *stream[In, Out]) deliver(keep int, yield func(Out, error) bool) bool {
	for s.len > keep || s.firstIsDone() {
		if !s.yieldFirst(s.first, yield) {
			return false
		}
	}
	return true
}

func (s *stream[In, Out]) firstIsDone() bool { return s.len > 0 && s.first.job.isDone() }

// pipe yields the results of in, and reports whether it got to the end of that.
func (s *stream[In, Out]) pipe(in iter.Seq2[In, error], yield func(Out, error) bool) bool {
	s.listed, s.yielded = make(chan struct{}, 1), make(chan struct{}, 1)
	go s.readAll(in, s.waiter.outermost())
	for it := s.next(s.ctx.Done()); it != nil; it = s.next(s.ctx.Done()) {
		if !s.yieldFirst(it, yield) {
			return false
		}
	}
	return s.ctx.Err() == nil || s.yieldEnd(yield)
}

// readAll is the life of the goroutine that reads a pipe's input. loop runs what
// the input would run in place.
func (s *stream[In, Out]) readAll(in iter.Seq2[In, error], loop *waiter) {
	defer loop.standIn()()
	crash := ErrGoexit
	defer func() {
		s.mu.Lock()
		s.read, s.crash = crash == nil, crash
		ended := s.ended
		s.mu.Unlock()
		switch {
		case crash == nil:
			notify(s.listed)
		case ended:
			s.settings.lastPool.Load().handle(s.ctx, crash)
		default:
			s.cancel(crash)
		}
	}()
	crash = protect(func() error {
		for item, err := range in {
			if !s.feed(item, err) {
				break
			}
		}
		return nil
	})
}

// feed adds an item to a pipe, and waits until there is room for another. It reports whether the stream goes on.
func (s *stream[In, Out]) feed(item In, err error) bool {
	ok, full := s.take()
	if ok {
		s.add(item, err)
	}
	if ok && full {
		await(nil, s.yielded, s.ctx.Done())
	}
	return ok && s.ctx.Err() == nil
}

// end cancels what is unfinished, and waits for it.
func (s *stream[In, Out]) end() {
	defer s.close()
	s.mu.Lock()
	s.ended = true
	unfinished, crash := s.len > 0, s.crash
	s.mu.Unlock()
	if crash != nil {
		defer s.settings.lastPool.Load().handle(s.ctx, crash)
	}
	if unfinished {
		s.abort(nil)
	}
	for it := s.next(nil); it != nil; it = s.next(nil) {
		it.job.checkContext()
		it.job.await(s.waiter, nil)
		s.release()
	}
}
