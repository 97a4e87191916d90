package executor

import (
	"context"
	"iter"
)

// ForEach calls fn for each item of in, on e, with at most window calls
// unfinished. It is the usual end of a pipeline, and needs memory only for
// window items however long the input is.
//
// ForEach returns the first error, whether that comes from fn, from the input,
// from e or from ctx. It first cancels the other calls and waits for them to
// return. It reads the input as [Pipe] does.
func ForEach[T any](ctx context.Context, e Executor, window int, in iter.Seq2[T, error], fn func(context.Context, T) error) error {
	var call func(context.Context, T) (struct{}, error)
	if fn != nil {
		call = func(ctx context.Context, item T) (struct{}, error) { return struct{}{}, fn(ctx, item) }
	}
	for _, err := range streamOf(ctx, e, window, in != nil, call, func(s *stream[T, struct{}], yield func(struct{}, error) bool) bool {
		s.unordered, s.users = true, entryOf(fn)
		return s.pipe(in, yield)
	}) {
		if err != nil {
			return err
		}
	}
	return nil
}

// FromSlice returns the elements of s as an input for [Pipe] or [ForEach].
func FromSlice[T any](s []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, v := range s {
			if !yield(v, nil) {
				return
			}
		}
	}
}

// FromChan returns the values received from ch, until ch is closed, as an input
// for [Pipe] or [ForEach]. If ctx is done first, the sequence yields ctx's
// error and ends. If ctx or ch is nil, it yields only [ErrInvalid].
//
// The sequence checks ctx before each receive, and yields every value that it
// receives. But a Pipe reads ahead by up to its window, and those values are
// lost if its loop is left early.
func FromChan[T any](ctx context.Context, ch <-chan T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		switch {
		case ctx == nil:
			yield(zero, errNilContext)
			return
		case ch == nil:
			yield(zero, invalid("the channel is nil"))
			return
		}
		for ctx.Err() == nil {
			select {
			case v, ok := <-ch:
				if !ok || !yield(v, nil) {
					return
				}
			case <-ctx.Done():
			}
		}
		yield(zero, ctx.Err())
	}
}
