package riverexecutor

import (
	"context"
	"fmt"

	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
)

// A Future is the future of a stored task. Its status is
// [executor.StatusRunning] once a worker has claimed the task, and while the
// task waits for its steps.
//
// Cancel cancels the task for all processes. If the task is running, Cancel
// returns false, and the function's context is canceled within seconds. The
// future then fails with [context.Canceled], or if the worker has died, once
// that is noticed. During an outage of the database, the client keeps the
// request until the outage ends or Close is called. Stop is the same as Cancel,
// unless this future has already seen the task running.
//
// Callbacks given to OnDone run on a goroutine that all of a client's futures
// share, or on the goroutine that calls Close.
//
// A future may be discarded, and its task still runs. It then costs nothing,
// unless its Done or OnDone has been called.
type Future[T any] struct {
	*executor.Future[T]
	ID ID

	_ struct{} // rules out unkeyed literals, so that fields can be added
}

// Attach returns the future of a task that any process has submitted. It
// returns [ErrNotFound] if the task has been deleted, or if id is malformed or
// belongs to another function.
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
