package executor

import (
	"context"

	"github.com/executor/executor/internal/clock"
)

// A Task is a submitted function on its way to being run: what an [Executor], a
// [RejectPolicy] and a [Store] handle. Whoever holds one owes it a call of Run
// or Drop, or passes it on. Copies refer to the same task; the first Run or Drop
// decides its end, and later ones do nothing. The zero Task does nothing, and
// executors refuse it.
type Task struct {
	job   *job
	run   *tiedContext // has the submitter's context once the job has let go of it; set before any user sees the Task
	links *link
	mode  mode
}

var errSpent = invalid("the task is the zero Task, or has already been run, dropped or passed on")

// Context returns the context that the task was submitted with.
func (t Task) Context() context.Context {
	if t.job == nil {
		return context.Background()
	}
	t.job.mu.Lock()
	defer t.job.mu.Unlock()
	if t.job.parent == nil {
		return t.run.parent
	}
	return t.job.parent
}

// exposed returns t in the form in which users' code may have it. The caller holds its job.
func (t Task) exposed() Task {
	if t.run == nil {
		t.run = t.job.context()
	}
	return t
}

// tiedTo returns the context that a loose task is tied to, or one that never ends. Only a
// task that has been exposed can be cancelled while it is loose.
func (t Task) tiedTo() context.Context {
	switch {
	case !t.job.is(tied):
		return context.Background()
	case t.run != nil:
		return t.run.parent
	}
	return t.job.parent
}

// Run runs the task on the calling goroutine, unless it has been cancelled. A
// panic is recovered, fails the task and is reported.
func (t Task) Run() {
	if t.job == nil {
		return
	}
	if p := t.job.rejectedBy(); p == nil || !p.endRejected(t, nil) {
		t.runLoose()
	}
}

// Drop ends the task without running it. Its future fails with reason; a task
// with no future reports reason to the error handler. A nil reason means
// [ErrDiscarded].
func (t Task) Drop(reason error) {
	if t.job == nil {
		return
	}
	if reason == nil {
		reason = ErrDiscarded
	}
	if p := t.job.rejectedBy(); p != nil && p.endRejected(t, reason) {
		return
	}
	t.dropFrom(nil, reason)
}

// dropFrom drops a task that no pool has, reporting to p's handler if p is not nil.
func (t Task) dropFrom(p *Pool, reason error) {
	if !t.moveTo(nil, claimed) {
		t.catchUp()
		return
	}
	t.job.err, t.job.ending = reason, unrun
	t.job.settle(p)
}

// OnDone returns the same task, which also calls f once when it ends: with what
// its function returned, or with why it did not run. Pass on the result, not t.
// If that is refused, f is not called.
//
// The call comes after the task's place is freed and before its future is done,
// latest added first, so a slow f delays the future. There is one exception: a task that
// is cancelled while an executor of your own holds it has its future done at
// once, and f is called when that executor runs or drops it.
//
// OnDone panics with [ErrInvalid] if f is nil.
func (t Task) OnDone(f func(error)) Task {
	if f == nil {
		panic(errNilFunction)
	}
	t.links = &link{onDone: f, next: t.links}
	return t
}

// catchUp is for whoever held t and finds its job already claimed. If the job
// ended out of its holder's hands, catchUp tells the links that only the holder
// knew of, and reports true.
func (t Task) catchUp() bool {
	j := t.job
	j.mu.Lock()
	orphan := j.orphan
	var told *link
	if orphan {
		told, j.orphan = j.links, false
	}
	if orphan && j.isDone() {
		j.links = nil
	}
	j.mu.Unlock()
	if orphan {
		t.links.until(told).end(j.err, unrun, nil)
	}
	return orphan
}

// unclaimable is what an executor returns when it cannot claim t's job.
func (t Task) unclaimable() error {
	if t.catchUp() {
		return nil
	}
	return errSpent
}

// A plainTask is what there is to know of a task that has no job.
type plainTask struct {
	ctx   context.Context
	fn    func(context.Context)
	since clock.Instant // when it was submitted; zero unless a hook may ask
}

// A detached is a task that has a job and no future, in one allocation with its context.
// Once it is done, keeping that keeps nothing else of note.
type detached struct {
	job job
	run singleContext // only the taskContext within is used
	fn  func(context.Context)
}

func (d *detached) call(ctx context.Context) error { d.fn(ctx); return nil }
func (*detached) fail(error) (heard bool)          { return false }
func (d *detached) function() uintptr              { return entryOf(d.fn) }
func (d *detached) done()                          { d.fn = nil }

func newDetached(plain plainTask) Task {
	d := new(detached)
	d.set(plain)
	// The task is never cancelled, but job.run has this type.
	run := d.run.init(valuesOf(plain.ctx), nil)
	d.job.run.Store(run)
	return Task{job: &d.job, run: run}
}

func (d *detached) set(plain plainTask) {
	d.job.parent, d.job.body, d.fn = plain.ctx, d, plain.fn
	if plain.since != 0 {
		d.job.due.Store(int64(plain.since))
	}
}
