// Package share lets package batch make futures that share one task, and that
// Join can help along as it does Retry's, with no addition to the API.
package share

import "context"

// A Promise is what a promise offers here. Task is the executor package's,
// which this package cannot import.
type Promise[Task any] interface {
	// Tie has the future end as not run if ctx ends before the promise is
	// started. It must be called before the future is shared.
	Tie(ctx context.Context)
	// Follow says that t, which has yet to be submitted, works toward the
	// result. A task that joins the future then runs t if t is waiting.
	Follow(t Task)
	// Name has the inspect page list t, which has yet to be submitted, under
	// the function that starts at the address.
	Name(t Task, function uintptr)
	// Await waits until c is closed or ctx ends, and reports whether c was. If
	// ctx is a task's, and the followed task waits for room in that task's
	// pool, Await runs the followed task meanwhile, as a submitter under Block
	// does.
	Await(ctx context.Context, c <-chan struct{}) bool
}

// A Holder is embedded in a promise. It has no exported method for the promise
// to inherit.
type Holder[Task any] struct{ promise Promise[Task] }

// Hold returns a Holder of p.
func Hold[Task any](p Promise[Task]) Holder[Task] { return Holder[Task]{p} }

func (h Holder[Task]) shared() Promise[Task] { return h.promise }

// Of returns what a promise holds.
func Of[Task any](promise interface{ shared() Promise[Task] }) Promise[Task] { return promise.shared() }
