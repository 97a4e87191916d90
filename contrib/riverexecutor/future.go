package riverexecutor

import (
	"context"
	"fmt"

	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
)

// A Future is the future of a stored task. [executor.StatusRunning] means that a worker has claimed it, or that it waits for its steps.
//
// Cancel cancels the task for everybody. If it is running, Cancel returns false, the function's context ends
// within seconds, and the future fails with [context.Canceled]: then, or once a lost worker has been noticed. While the
// database is away, the client keeps the request until it is back or Close is called. Stop does the same as Cancel, unless
// this future has already seen a claim. Callbacks given to OnDone run on a goroutine that all of a client's futures share, or on the one that calls Close.
//
// A future that nobody holds costs nothing, unless its Done or OnDone has been called. Its task still runs.
type Future[T any] struct {
	*executor.Future[T]
	ID ID

	_ struct{} // rules out unkeyed literals, so that fields can be added
}

// Attach returns the future of a task that any process has submitted, for as long as that is kept. It gives
// [ErrNotFound] if there is none, or the ID is malformed or another function's.
func (f *Func[In, Out]) Attach(ctx context.Context, c *Client, id ID) (*Future[Out], error) {
	ctx, done, err := c.use(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if err := f.check(); err != nil {
		return nil, err
	}
	r, err := c.db.find(ctx, f.hash, id)
	if err != nil {
		return nil, err
	}
	p := newPromise[Out](c, id)
	p.update(id, r)
	if !r.isFinal() {
		watch(c.watcher, id, p)
		c.watcher.hint(r.job) // it may have ended just now, when nobody was listening
		process.awaits(ctx, id)
	}
	return p.future(id), nil
}

// A promise is the writing end of a Future.
type promise[T any] struct{ *executor.Promise[T] }

func newPromise[T any](c *Client, id ID) promise[T] {
	return promise[T]{executor.NewPromise[T](func() bool { return c.watcher.cancel(id) })}
}

func (p promise[T]) future(id ID) *Future[T] { return &Future[T]{Future: p.Future(), ID: id} }

// update brings the future of the task id up to date with its job's row.
func (p promise[T]) update(id ID, r row) {
	if r.state == rivertype.JobStateRunning || r.state == rivertype.JobStatePending || r.WaitsFor == forSteps {
		p.Start()
	}
	switch {
	case !r.isFinal():
	case r.id() != id:
		p.Drop(fmt.Errorf("%w: %s has been removed", ErrNotFound, id))
	case r.Output == nil && r.state != rivertype.JobStateDiscarded:
		p.Drop(r.err())
	default:
		p.Complete(resultOf[T](&r))
	}
}
