package executor

import (
	"context"

	"github.com/executor/executor/internal/share"
)

type shareHolder = share.Holder[Task] // so that the embedded field is not exported

// A sharedPromise is a promise as package batch sees it.
type sharedPromise[T any] struct{ promise *Promise[T] }

func (s sharedPromise[T]) Tie(ctx context.Context) {
	j := &s.promise.future.job
	j.parent = ctx
	j.kind |= tied
}

func (s sharedPromise[T]) Follow(t Task) {
	s.promise.followed.Store(t.job)
	s.promise.future.job.follow(t.job)
}

func (sharedPromise[T]) Name(t Task, function uintptr) { t.job.nameAfter(function) }

func (s sharedPromise[T]) Await(ctx context.Context, c <-chan struct{}) bool {
	w, own := newWaiter(ctx), &s.promise.future.job
	if w != nil && w.lender.pool() != nil {
		l := &listener{call: func(*job) {
			if j := s.promise.attempt(); j != nil && j.at.Load() == &w.lender.pool().inLine {
				w.onMove(j)
			}
		}}
		own.listen(l)
		defer own.unlisten(l)
	}
	_, ok := await(w, c, ctx.Done())
	return ok
}
