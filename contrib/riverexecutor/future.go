package riverexecutor

import (
	"context"
	"fmt"
	"strings"

	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
)

// A Future is the future of a stored task. [executor.StatusRunning] means that a worker has claimed it.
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
	r, err := c.db.get(ctx, id.job())
	if err != nil {
		return nil, failure(ctx, "looking for a task", err)
	}
	stored, function, _ := strings.Cut(r.queue, "_")
	switch {
	case r.id() != id, function != hash(f.name):
		return nil, fmt.Errorf("%w: %.60q of the function %.60q", ErrNotFound, id, f.name)
	case r.queue != f.queue:
		return nil, invalid("the task is stored in format %s, and this program knows only v%d; upgrade it", stored, version)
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
	switch {
	case r.state == rivertype.JobStateRunning:
		p.Start()
	case !r.isFinal():
	case r.id() != id:
		p.Drop(fmt.Errorf("%w: %s has been removed", ErrNotFound, id))
	case r.state == rivertype.JobStateCancelled:
		p.Drop(context.Canceled)
	case r.state == rivertype.JobStateDiscarded:
		p.Complete(*new(T), ErrWorkerLost)
	case r.Output == nil:
		p.Drop(invalid("task %s was completed with no result that this program can read", id))
	default:
		p.Complete(resultOf[T](r.Output))
	}
}

func resultOf[T any](o *outcome) (zero T, err error) {
	if err := o.err(); err != nil {
		return zero, err
	}
	value, err := decode[T](o.Value)
	if err != nil {
		return zero, invalid("the stored result does not fit the type %T: %v", zero, err)
	}
	return value, nil
}
