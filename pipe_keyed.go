package executor

import (
	"context"
	"fmt"
	"iter"
	"sync"

	"github.com/executor/executor/internal/fifo"
	"github.com/executor/executor/internal/shrink"
)

// PipeKeyed is like [Pipe], but items with the same key run one at a time, in
// the order of the input. Results are yielded in the order of the input too. So
// a log consumer can commit the offset of each result whose error is nil, and
// leave the loop at the first error.
//
// An item that waits for its key holds no worker, and is never rejected for
// lack of room. It counts toward the window, so choose a window well above the
// number of workers.
//
// If an item fails, panics or is rejected, no later item with its key can
// overtake it. Those that are read before the loop's body has returned from the
// failure do not run: each yields a zero result, and an error that wraps the
// failure. If the loop goes on past those too, the key's later items run as
// usual. Other keys are not affected. To go past a bad item and skip no others,
// handle its error in fn, and return nil.
//
// To stop gracefully, end the input and let the loop finish. Shut down the pool
// only then, since it would reject the subtasks that fn submits with [Submit]
// or [Retry].
//
// An error from the input has no key. A key that does not equal itself, such as
// NaN, makes its item yield [ErrInvalid]. The key function is called on the
// input's goroutine, and a panic in it counts as the input's.
func PipeKeyed[K comparable, In, Out any](ctx context.Context, e Executor, window int, in iter.Seq2[In, error], key func(In) K, fn func(context.Context, In) (Out, error)) iter.Seq2[Out, error] {
	if key == nil {
		return func(yield func(Out, error) bool) { yield(*new(Out), invalid("the key function is nil")) }
	}
	return streamOf(ctx, e, window, in != nil, fn, func(s *stream[In, Out], yield func(Out, error) bool) bool {
		s.keyedItem = (&keyedPipe[K, In, Out]{stream: s, keyOf: key}).newItem
		return s.pipe(in, yield)
	})
}

// A keyedPipe holds back a stream's items until their keys are free.
type keyedPipe[K comparable, In, Out any] struct {
	stream *stream[In, Out]
	keyOf  func(In) K

	mu   sync.Mutex
	keys shrink.Map[K, *busyKey[K, In, Out]]
}

// A busyKey has an item in the executor, or failures that the loop has yet to
// see.
type busyKey[K comparable, In, Out any] struct {
	waiting fifo.List[*keyedItem[K, In, Out]]
	skip    error // for the items that are read before the loop has seen the failure
	unseen  int   // failed and skipped items that the loop's body has not returned from
}

type keyedItem[K comparable, In, Out any] struct {
	streamItem[In, Out]
	pipe    *keyedPipe[K, In, Out]
	key     K
	skipped bool
}

func (p *keyedPipe[K, In, Out]) newItem(in In) *streamItem[In, Out] {
	key := p.keyOf(in)
	if err := checkKey(key); err != nil {
		return p.stream.newItem(in, err)
	}
	it := &keyedItem[K, In, Out]{streamItem: streamItem[In, Out]{stream: p.stream, in: in}, pipe: p, key: key}
	it.job.tie(p.stream.ctx, it)
	return &it.streamItem
}

// start submits the item, skips it, or leaves it to wait for its key.
func (it *keyedItem[K, In, Out]) start() {
	p := it.pipe
	if p.stream.settings.timed() {
		it.job.stamp()
	}
	p.mu.Lock()
	switch k := p.keys.Get(it.key); {
	case k == nil:
		p.keys.Set(it.key, new(busyKey[K, In, Out]))
		p.mu.Unlock()
		p.stream.submit(&it.job, 0, nil)
	case k.skip != nil:
		k.unseen++
		why := k.skip
		p.mu.Unlock()
		it.skip(why)
	default:
		k.waiting.Push(it)
		p.mu.Unlock()
	}
}

func (it *keyedItem[K, In, Out]) skip(why error) {
	it.skipped, it.job.err = true, why
	it.job.complete(nil)
}

// call submits the key's next item while this one still has its slot. So the
// stream's lane stays busy, and a pool that is draining waits for that item.
func (it *keyedItem[K, In, Out]) call(ctx context.Context) error {
	err := it.streamItem.call(ctx)
	if err == nil {
		it.pipe.mu.Lock()
		it.pipe.goOnAndUnlock(it.key)
	}
	return err
}

func (p *keyedPipe[K, In, Out]) goOnAndUnlock(key K) {
	k := p.keys.Get(key)
	if k.waiting.Len() == 0 {
		p.keys.Delete(key)
		p.mu.Unlock()
		return
	}
	next := k.waiting.Pop()
	p.mu.Unlock()
	p.stream.submit(&next.job, owed|byTask, nil)
}

func (it *keyedItem[K, In, Out]) done() {
	if it.job.err != nil && !it.skipped {
		it.skipWaiting()
	}
	it.streamItem.done()
}

func (it *keyedItem[K, In, Out]) skipWaiting() {
	p, why := it.pipe, fmt.Errorf("executor: skipped, because an earlier item with the same key failed: %w", it.job.err)
	p.mu.Lock()
	k := p.keys.Get(it.key)
	waiting := k.waiting
	*k = busyKey[K, In, Out]{skip: why, unseen: 1 + waiting.Len()}
	p.mu.Unlock()
	for waiting.Len() > 0 {
		waiting.Pop().skip(why)
	}
}

// seen is called when the loop has finished with the item.
func (it *keyedItem[K, In, Out]) seen() {
	if it.job.err == nil {
		return
	}
	p := it.pipe
	p.mu.Lock()
	k := p.keys.Get(it.key)
	k.skip = nil
	if k.unseen--; k.unseen == 0 {
		p.goOnAndUnlock(it.key)
	} else {
		p.mu.Unlock()
	}
}
