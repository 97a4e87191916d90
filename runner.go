package executor

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/executor/executor/internal/list"
)

// A runner takes a claimed task through its run. It is the one piece of code that
// does so: for a worker, for a caller's goroutine, and off a pool.
type runner struct {
	list     list.Links[runner]
	pool     *Pool // nil off a pool
	seat     *seat
	lender   *run // whose place it has, if it runs in place
	onCaller bool

	task entry // written under Pool.mu

	// How the task went.
	outcome  outcome
	panicked bool // or called Goexit
	err      error
	plain    bool // finishLocked had only to count it
}

func (r *runner) Links() *list.Links[runner] { return &r.list }

// assignLocked gives the runner its next task.
func (r *runner) assignLocked(e entry) {
	r.task = e
	if j := e.job; j != nil {
		if j.at.Load() != claimed {
			j.at.Store(claimed)
		}
		if j.is(repeating) {
			r.pool.queue.reserved++
		}
	}
}

// A caller is a function of the user's.
type caller interface{ call(context.Context) error }

type callFunc func(context.Context) error

func (f callFunc) call(ctx context.Context) error { return f(ctx) }

// protect calls f and turns a panic into a *PanicError. If f calls
// runtime.Goexit, protect does not return, and that is how its callers know.
func protect(ctx context.Context, f caller) (panicked bool, err error) {
	defer func() {
		if panicked {
			err = &PanicError{Value: recover(), Stack: debug.Stack()}
		}
	}()
	panicked = true
	return false, f.call(ctx)
}

// perform runs the task, its hooks and the error handler, and notes how it went.
func (r *runner) perform() {
	j := r.task.job
	if j == nil {
		parent := r.task.ctx
		if outer, ok := parent.(*run); ok {
			parent = outer.parent // or a task that submits itself would build an endless chain
		}
		c := &run{parent: parent}
		c.seat.Store(r.seat)
		defer r.report()
		r.invoke(c, c, nil, detached(r.task.fn))
		return
	}
	if err := j.contextErr(); err != nil {
		r.skip(canceled, err)
		return
	}

	c := &j.run
	c.seat.Store(r.seat)
	var ctx context.Context = c
	scope := c // what ends when the function returns
	switch {
	case !j.is(tied):
		ctx, scope = &c.run, nil
	case j.is(reusable):
		c.flags.And(^uint32(placeClosed))
		scope = nil
	case j.is(repeating):
		c = &tiedRun{run: run{parent: c}}
		c.seat.Store(r.seat)
		ctx, scope = c, c
	}
	defer r.report()
	if r.pool != nil && len(r.pool.hooks) > 0 {
		r.invokeHooked(ctx, &c.run, scope, j)
	} else {
		r.invoke(ctx, &c.run, scope, j.body)
	}
}

func (r *runner) invoke(ctx context.Context, place *run, scope *tiedRun, f caller) {
	r.outcome, r.panicked, r.err = failure, true, ErrGoexit
	defer r.returned(place, scope)
	if r.panicked, r.err = protect(ctx, f); r.err == nil {
		r.outcome = success
	}
}

// returned follows the function, however it ended.
func (r *runner) returned(place *run, scope *tiedRun) {
	place.closePlace()
	if scope != nil {
		scope.end(endedByReturn)
	}
	if p := r.pool; r.err != nil && p != nil && p.ctl.state() == StateStopped && !r.panicked &&
		errors.Is(r.err, context.Canceled) && !errors.Is(r.err, ErrStopped) {
		r.err = fmt.Errorf("%w: %w", p.errStopped, r.err)
	}
}

// report gives a failure to whoever must hear of it.
func (r *runner) report() {
	switch j := r.task.job; {
	case j != nil && j.is(repeating):
		j.body.(*repeat).afterRun(r)
	case r.err == nil:
	case j == nil:
		r.pool.handle(r.task.ctx, r.err)
	case !j.body.fail(r.err) || r.panicked:
		r.pool.handle(j.run.parent, r.err)
	}
}

// skip is perform for a task that must not start after all.
func (r *runner) skip(count outcome, err error) {
	r.outcome, r.panicked, r.err = count, false, err
	j := r.task.job
	if j == nil {
		j = newDetached(r.task.ctx, r.task.fn)
	}
	r.pool.reportUnrun(j, err, hooked)
}

// finishLocked counts the runner's task and frees its place. It returns the job,
// if there is one and it now has to be settled. If follow is true, it may assign
// the runner a task that was waiting behind that one.
func (r *runner) finishLocked(follow bool) *job {
	p, j, err := r.pool, r.task.job, r.err
	r.task, r.err = entry{}, nil
	p.totals.count(r)
	if r.plain = j == nil || j.links == nil && !j.is(repeating); j == nil {
		return nil
	}
	j.err = err
	switch {
	case j.is(repeating):
		p.queue.reserved--
		if j.body.(*repeat).continueLocked(p) {
			return nil
		}
	case j.links != nil && p.ctl.state() < StateStopped:
		if r.relieveLocked(j, follow) {
			return nil
		}
		j.fate = slotsPassed
	}
	return j
}

// relieveLocked moves the lanes of the finished job j on, and reports whether one
// of them used j again for its next task.
func (r *runner) relieveLocked(j *job, follow bool) (reused bool) {
	p := r.pool
	next := relief{
		at:      &p.moving,
		hasRoom: p.hasRoomLocked,
		take: func(t Task) {
			t.moveTo(&p.moving, &p.moving)
			t.links.bind(p)
			p.stamp(t.job)
			p.totals.submitted++
			r.followLocked(t.job, follow && r.task.isZero())
		},
	}
	if j.is(reusable) && j.err == nil && !j.strayed && !j.links.hasCallback() {
		next.reuse = j
	}
	j.links.passSlots(&next)
	return next.reused
}

// followLocked finds a place for a lane's next task. It cannot be refused. free
// says that the runner may take it.
func (r *runner) followLocked(j *job, free bool) {
	p := r.pool
	switch {
	// A worker lets other work in between by taking that first, which makes room.
	// But the room is owed to a blocked submitter, if there is one.
	case free && !r.onCaller && (p.blocked.Len() > 0 || !p.feedLocked(r)):
		r.assignLocked(entry{job: j})
	// The borrower is about to take this back, and from the queue that would leave
	// a dead entry, and cost a new job for each item.
	case r.lender != nil && j.is(reusable):
		p.overflowLocked(j)
	case p.placeLocked(entry{job: j}):
	case free && r.onCaller:
		r.assignLocked(entry{job: j})
	default:
		p.overflowLocked(j)
	}
}

// hasRoomLocked reports whether placeLocked would succeed.
func (p *Pool) hasRoomLocked() bool {
	q := p.queue
	q.close()
	return p.blocked.Len() == 0 && (!q.full() || !q.delayed && (len(p.idle) > 0 || p.ctl.workers() < p.max))
}
