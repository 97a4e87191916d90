package executor

import (
	"cmp"
	"context"
	"iter"
	"sync"
	"sync/atomic"
)

// Stream is like [Pipe], for an input that has no errors and does not block.
//
// Stream reads in on the loop's own goroutine, so it yields nothing while in
// blocks, and it has finished with in when the loop ends.
func Stream[In, Out any](ctx context.Context, e Executor, window int, in iter.Seq[In], fn func(context.Context, In) (Out, error)) iter.Seq2[Out, error] {
	return streamOf(ctx, e, window, in != nil, fn, func(s *stream[In, Out], yield func(Out, error) bool) bool {
		for item := range in {
			s.len++ // no other goroutine takes or releases an item
			s.add(s.newItem(item, nil))
			if !s.deliver(func() bool { return s.len < window }, yield) {
				return false
			}
		}
		return s.deliver(func() bool { return s.len == 0 }, yield)
	})
}

// Pipe calls fn on e for each item of in, and yields the results in the same
// order. At most window items have been read and not yet yielded, so an endless
// input needs constant memory. The result can be the input of another Pipe, or
// of [ForEach]. [FromSlice] and [FromChan] make a first input.
//
// If an item fails, Pipe yields its error and goes on. That covers an error
// from the input, which skips fn; a panic in fn, as a [*PanicError]; and a
// rejection by e. If ctx is done or an argument is invalid, Pipe yields that
// error once and stops.
//
// Leaving the loop cancels the unfinished calls, and waits for them to return.
// Their errors are ignored, but their panics go to the error handler.
//
// Pipe reads in on a goroutine of its own, so it yields results even while in
// blocks. It does not wait for that goroutine, which runs until in next yields
// or returns. So cancel ctx after leaving the loop, to stop the input and any
// earlier stages. To wait for those stages, run them on a [Limiter] and close
// it.
//
// A panic in the input goes to the error handler, and is raised again on the
// loop's goroutine. If the input calls [runtime.Goexit], Pipe yields
// [ErrGoexit] and stops.
//
// Inside a task, Pipe waits as [Future.Join] does. Subtasks that the input
// waits for then run on the loop's goroutine, between iterations.
func Pipe[In, Out any](ctx context.Context, e Executor, window int, in iter.Seq2[In, error], fn func(context.Context, In) (Out, error)) iter.Seq2[Out, error] {
	return streamOf(ctx, e, window, in != nil, fn, func(s *stream[In, Out], yield func(Out, error) bool) bool {
		return s.pipe(in, yield)
	})
}

// PipeUnordered is like [Pipe], but yields each result as soon as it is ready,
// so that a slow item delays no other.
func PipeUnordered[In, Out any](ctx context.Context, e Executor, window int, in iter.Seq2[In, error], fn func(context.Context, In) (Out, error)) iter.Seq2[Out, error] {
	return streamOf(ctx, e, window, in != nil, fn, func(s *stream[In, Out], yield func(Out, error) bool) bool {
		s.unordered = true
		return s.pipe(in, yield)
	})
}

// streamOf returns a sequence that calls loop with a new stream. loop reports
// whether it got to the input's end.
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
		s := &stream[In, Out]{fn: fn, users: entryOf(fn), outer: ctx, ready: make(chan struct{}, 1), room: make(chan struct{}, 1)}
		s.onEnd = func() { notify(s.ready); notify(s.room) }
		s.init(ctx, e, window)
		defer s.end()
		// An input that watches ctx returns when that ends, and must not seem
		// complete.
		if loop(s, yield) && ctx.Err() != nil {
			yield(*new(Out), ctx.Err())
		}
	}
}

// A stream is one loop over a Stream or a Pipe. An item is taken from the
// input, submitted, listed and yielded. It is listed once it has been submitted
// or, if the stream is unordered, once it is done.
type stream[In, Out any] struct {
	batch
	fn        func(context.Context, In) (Out, error)
	users     uintptr         // the user's function, which fn may wrap
	outer     context.Context // the caller's
	unordered bool
	keyedItem func(In) *streamItem[In, Out] // nil unless items have keys

	// Each is notified after a change, for the goroutine that may wait for it.
	// Neither goroutine waits for the context too, since a select would cost a
	// tenth of an item's time.
	ready chan struct{} // the first item has finished, or the input or the context has ended
	room  chan struct{} // a pipe's window is no longer full, or the context has ended

	_           pad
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
	flags  atomic.Uint32
}

// The flags of a streamItem. The loop waits for an item to have both, so any
// other goroutine that completes the pair must wake it.
const (
	itemIsFirst = 1 << iota // on the list
	itemIsDone
)

// isDone reports whether the item, which may be nil, has its result.
func (it *streamItem[In, Out]) isDone() bool { return it != nil && it.flags.Load()&itemIsDone != 0 }

func (it *streamItem[In, Out]) function() uintptr { return it.stream.users }

func (it *streamItem[In, Out]) call(ctx context.Context) (err error) {
	it.value, err = it.stream.fn(ctx, it.in)
	return err
}

// An itemBody is the body of a streamItem's job: the item, or a keyedItem
// around it.
type itemBody interface {
	start()
	seen()
}

func (it *streamItem[In, Out]) start() { it.stream.submit(&it.job, 0, nil) }
func (*streamItem[In, Out]) seen()     {}

func (it *streamItem[In, Out]) done() {
	switch s := it.stream; {
	case it.flags.Or(itemIsDone)&itemIsFirst != 0:
		notify(s.ready)
	case s.unordered:
		s.list(it)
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

// newItem returns an item, which has failed already unless err is nil.
func (s *stream[In, Out]) newItem(in In, err error) *streamItem[In, Out] {
	it := &streamItem[In, Out]{stream: s, in: in}
	it.job.tie(s.ctx, it)
	it.job.err = err
	return it
}

// add starts an item, or ends one that has failed already.
func (s *stream[In, Out]) add(it *streamItem[In, Out]) {
	if !s.unordered {
		defer s.list(it)
	}
	if it.job.err != nil {
		it.job.complete(nil)
	} else {
		it.job.body.(itemBody).start()
	}
}

func (s *stream[In, Out]) list(it *streamItem[In, Out]) {
	s.mu.Lock()
	wasEmpty, ended := s.first == nil, s.ended
	if wasEmpty {
		s.first = it
	} else {
		s.last.next = it
	}
	s.last = it
	s.mu.Unlock()
	if wasEmpty && (it.flags.Or(itemIsFirst)&itemIsDone != 0 || ended) {
		notify(s.ready)
	}
}

// peek returns the first item on the list or nil, and whether the stream has no
// item and will get none.
func (s *stream[In, Out]) peek() (first *streamItem[In, Out], over bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.first, s.isOverLocked()
}

func (s *stream[In, Out]) isOverLocked() bool { return s.len == 0 && (s.read || s.ended) }

// release takes it, the first item, off the list, which makes room for another.
// It returns what peek would.
func (s *stream[In, Out]) release(it *streamItem[In, Out]) (first *streamItem[In, Out], over bool) {
	if s.keyedItem != nil {
		it.job.body.(itemBody).seen()
	}
	s.mu.Lock()
	wasFull := s.len == s.settings.width
	s.first, it.next = it.next, nil
	if s.first == nil {
		s.last = nil
	}
	s.len--
	first, over = s.first, s.isOverLocked()
	s.mu.Unlock()
	if wasFull {
		notify(s.room)
	}
	if first != nil && !first.isDone() {
		first.flags.Or(itemIsFirst)
	}
	return first, over
}

// deliver yields the results that are ready, and waits for more until the
// stream is over or enough is true. It reports whether the stream goes on.
func (s *stream[In, Out]) deliver(enough func() bool, yield func(Out, error) bool) bool {
	for it, over := s.peek(); s.ctx.Err() == nil; {
		switch {
		case it.isDone():
			if !yield(it.value, it.job.err) {
				return false
			}
			it, over = s.release(it)
		case over, enough():
			return true
		default:
			await(s.waiter, s.ready, nil)
			it, over = s.peek()
		}
	}
	return s.yieldEnd(yield)
}

// yieldEnd tells the loop why the stream's context has ended, and returns
// false.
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

// pipe yields the results of in, and reports whether it got to the end of that.
func (s *stream[In, Out]) pipe(in iter.Seq2[In, error], yield func(Out, error) bool) bool {
	go s.readAll(in, s.waiter.outermost())
	return s.deliver(func() bool { return false }, yield)
}

// readAll is the life of the goroutine that reads a pipe's input. loop runs
// what the input would run in place.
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
			notify(s.ready)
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

// feed adds an item to a pipe, and waits until there is room for another. It
// reports whether the stream goes on.
func (s *stream[In, Out]) feed(item In, err error) bool {
	var it *streamItem[In, Out]
	switch {
	case err != nil && s.outer.Err() != nil: // the loop yields the context's error itself, once
		return false
	case err == nil && s.keyedItem != nil:
		it = s.keyedItem(item)
	default:
		it = s.newItem(item, err)
	}
	ok, full := s.take()
	if ok {
		s.add(it)
	}
	if ok && full {
		<-s.room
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
	for it, over := s.peek(); !over; it, over = s.peek() {
		if it.isDone() {
			s.release(it)
			continue
		}
		if it != nil {
			it.job.checkContext()
		}
		await(s.waiter, s.ready, nil)
	}
}
