package executor

import (
	"context"

	"github.com/executor/executor/internal/clock"
)

// A Task is a submitted function that has yet to run. You need it only to write
// an [Executor], a [RejectPolicy] or a [Store].
//
// Code that accepts a Task must call Run or Drop, or pass the Task on. Copies
// refer to the same task, and only the first Run or Drop has an effect. The
// zero Task does nothing, and executors reject it.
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

// exposed returns t in the form in which users' code may have it. The caller
// holds its job.
func (t Task) exposed() Task {
	if t.run == nil {
		t.run = t.job.context()
	}
	return t
}

// tiedTo returns the context that a loose task is tied to, or one that never
// ends. Only a task that has been exposed can be canceled while it is loose.
func (t Task) tiedTo() context.Context {
	switch {
	case !t.job.is(tied):
		return context.Background()
	case t.run != nil:
		return t.run.parent
	}
	return t.job.parent
}

// Run runs the task on the calling goroutine, unless it has been canceled. If
// the function panics, Run recovers, fails the task and reports the panic.
func (t Task) Run() {
	if t.job == nil {
		return
	}
	if p := t.job.rejectedBy(); p == nil || !p.endRejected(t, nil) {
		t.runLoose()
	}
}

// Drop ends the task without running it. Its future fails with reason. If it
// has no future, reason goes to the error handler. A nil reason means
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

// dropFrom drops a task that no pool has, reporting to p's handler if p is not
// nil.
func (t Task) dropFrom(p *Pool, reason error) {
	if !t.moveTo(nil, claimed) {
		t.catchUp()
		return
	}
	t.job.err, t.job.ending = reason, unrun
	t.job.settle(p)
}

// OnDone returns a copy of t that also calls f once when the task ends. f gets
// the function's error, or the reason why the task did not run. Pass on the
// copy, not t. If the copy is rejected, f is not called.
//
// f is called after the task has stopped counting toward its executor's limits,
// and before its future is done, so a slow f delays the future. Functions that
// were added later are called first. If the task is canceled while an executor
// of your own holds it, its future is done at once, and f is called when that
// executor runs or drops the task.
//
// OnDone panics with [ErrInvalid] if f is nil.
func (t Task) OnDone(f func(error)) Task {
	if f == nil {
		panic(errNilFunction)
	}
	t.links = &link{onDone: f, next: t.links}
	return t
}

// catchUp is for code that held t, such as a user's executor, and finds that
// its job has been claimed. If the job was canceled meanwhile, the canceler
// could not see t's links, so nobody has told them. catchUp then tells them,
// and reports true.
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

// A detached is a task that has a job and no future, in one allocation with its
// context. Once it is done, keeping that keeps nothing else of note.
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
	// The task is never canceled, but job.run has this type.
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
