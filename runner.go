package executor

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"runtime/pprof"
	"sync/atomic"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/fair"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/monitor"
)

// A runner takes a claimed task through its run. It is the one piece of code
// that does so: for a worker, for a caller's goroutine, and off a pool.
type runner struct {
	list     list.Links[runner]
	pool     *Pool // nil off a pool
	env      *env
	lender   *taskContext // whose place it has, if it runs in place
	onCaller bool
	caller   context.Context // if so, the context of that goroutine, as far as it is known

	// Written under Pool.mu, but for job when a worker polls the head.
	job      atomic.Pointer[job]  // of its task, unless that is plain
	untold   *link                // the task's links, until begin has told them of its start
	assigned clock.Instant        // when it was given the task; kept only if the pool measures its load
	turn     fair.Turn[job, *job] // likewise, in a fair queue
	woken    bool                 // the direct lanes among them wait to hear that the runner is awake

	plain    plainTask // its task, if that has no job; once assigned, it is the runner's own
	contexts contextBlocks
	hooked   *hookState

	// How the task went.
	outcome  outcome
	panicked bool // or called Goexit
	canceled bool // it failed after its context had ended
	err      error
}

func (r *runner) Links() *list.Links[runner] { return &r.list }

// An outcome is a way in which a task ends.
type outcome uint8

const (
	success outcome = iota
	failure
	rejected
	dropped
	canceled
	outcomes
)

// newCaller returns a runner for a caller's goroutine, whose context is ctx. p
// may be nil.
func newCaller(ctx context.Context, p *Pool) *runner {
	both := &struct {
		runner
		env
	}{runner{pool: p, onCaller: true, caller: ctx}, env{pool: p}}
	both.runner.env = &both.env
	return &both.runner
}

// runLoose runs a task that no pool has.
func (t Task) runLoose() {
	if !t.moveTo(nil, claimed) {
		t.catchUp()
		return
	}
	r := newCaller(t.job.parent, nil)
	r.job.Store(t.job)
	r.untold = t.links
	r.serve(func() {})
}

// serve calls first, and then runs and ends the runner's task. If another
// task's callback ends the goroutine before the run, the task gets a goroutine
// of its own.
func (r *runner) serve(first func()) {
	begun := false
	defer func() {
		if begun {
			r.finish()
		} else {
			go r.serve(func() {})
		}
	}()
	first()
	r.begin()
	begun = true
	r.perform()
}

// finish ends the task of a runner that is not a worker.
func (r *runner) finish() {
	defer func() { *r = runner{} }() // a context that the task has kept refers to r's env, and so keeps r
	r.dropRecord()
	if r.pool != nil {
		r.pool.finishOnCaller(r)
		return
	}
	j := r.job.Load()
	j.err = r.err
	j.settle(nil)
}

// perform runs the task, its hooks and the error handler, and notes how it
// went.
func (r *runner) perform() {
	j := r.job.Load()
	if j != nil {
		if err := j.contextErr(); err != nil {
			r.skip(canceled, err)
			return
		}
	}
	place, scope := r.contextFor(j)
	var ctx context.Context = place
	if scope != nil {
		ctx = scope
	}
	if r.onCaller {
		place.flags.Or(offWorker)
	}
	if j != nil && j.links.hasSlot(anyLane) {
		place.flags.Or(hasSlots)
		r.env.slots = j.links
	}
	r.outcome, r.panicked = failure, false
	inFunction := false
	defer func() {
		if inFunction { // a hook's panic is not recovered
			r.crashed(recover())
		}
		r.leave(place, scope)
	}()
	if r.hasHooks() {
		r.err = errAbandoned
		ctx = r.beforeRun(ctx)
		r.err = nil
	}
	inFunction = true
	if j == nil {
		r.plain.fn(ctx)
	} else {
		if j.has(paced) {
			j.links.note(called, r.pool)
		}
		r.err = j.body.call(ctx)
	}
	inFunction = false
	if r.err == nil {
		r.outcome = success
	}
}

// crashed notes that the function has panicked with v or, if v is nil, has
// called Goexit.
func (r *runner) crashed(v any) {
	r.outcome, r.panicked, r.err = failure, true, ErrGoexit
	if v != nil {
		r.err = &PanicError{Value: v, Stack: debug.Stack()}
	}
}

func (r *runner) hasHooks() bool { return r.pool != nil && len(r.pool.hooks) > 0 }

// contextFor returns the context for the task's function. If that is to end
// when the function returns it is scope, and place is the taskContext within.
func (r *runner) contextFor(j *job) (place *taskContext, scope *tiedContext) {
	if j == nil {
		return r.contexts.nextDetached(r.plain.ctx, r.env), nil
	}
	if j.run.Load() == nil && !j.is(repeating) {
		if !j.is(tied) {
			return r.contexts.nextDetached(j.parent, r.env), nil
		}
		scope = r.contexts.nextTied(j.parent, r.env)
		if j.run.CompareAndSwap(nil, scope) { // or Cancel has just made one
			return &scope.taskContext, scope
		}
	}
	r.contexts.end()
	scope = j.context()
	if !j.started() { // a repeating task's has been
		scope.env = r.env
		scope.flags.And(^uint32(unstarted))
	}
	switch {
	case !j.is(tied):
		return &scope.taskContext, nil
	case j.is(repeating): // its own context is the parent of each run's
		scope = new(singleContext).init(scope, r.env)
	}
	return &scope.taskContext, scope
}

// leave follows the function, however it ended, or a BeforeRun that did not
// return.
func (r *runner) leave(place *taskContext, scope *tiedContext) {
	place.closePlace()
	if scope != nil {
		scope.end(endedByReturn)
	}
	if r.err != nil && !r.panicked {
		r.blameStop()
	}
	// pprof.Do leaves a goroutine with the labels of the context that it was
	// given. A goroutine's labels cannot be read, so the caller gets those of
	// its own context.
	if r.onCaller && place.flags.Load()&labelsRead != 0 {
		pprof.SetGoroutineLabels(r.caller)
	}
	switch {
	case r.hasHooks():
		r.afterRun()
	case r.err != nil, r.job.Load() != nil:
		r.report()
	}
}

// blameStop makes an error that ShutdownNow caused match ErrStopped too.
func (r *runner) blameStop() {
	if p := r.pool; p != nil && p.ctl.state() == StateStopped && is(r.err, context.Canceled) && !is(r.err, ErrStopped) {
		r.err = fmt.Errorf("%w: %w", p.errStopped, r.err)
	}
}

// report gives a failure to whoever must hear of it.
func (r *runner) report() {
	switch j := r.job.Load(); {
	case j != nil && j.is(repeating):
		j.body.(*repeat).afterRun(r)
	case r.err == nil:
	case j == nil:
		r.pool.handle(r.plain.ctx, r.err)
	default:
		// A helper's function that fails once it has been canceled is no news,
		// even if its driver's error does not say that it was canceled.
		level := slog.LevelError
		r.canceled = j.contextErr() != nil || j.wasInterrupted()
		if !r.panicked && r.canceled {
			level = slog.LevelDebug
		}
		if !j.body.fail(r.err) || r.panicked {
			r.pool.handleAt(j.parent, level, r.err)
		}
	}
}

// skip is perform for a task that must not start after all.
func (r *runner) skip(count outcome, err error) {
	r.outcome, r.panicked, r.err = count, false, err
	if m := monitorOf(r.pool); m != nil {
		r.recordTask(clock.Now())
		if count == dropped { // its worker's init has failed
			m.Add(monitor.Counts{Finished: 1, Failed: 1})
		}
	}
	j := r.job.Load()
	if j == nil {
		j = newDetached(r.plain).job
	}
	if count == dropped && j.is(repeating) { // its worker's init has failed, which costs one run
		j.body.(*repeat).began = clock.Now()
		defer j.body.(*repeat).afterRun(r)
		r.pool.notRun(r.pool.hooks, Task{job: j}, err)
		return
	}
	r.pool.reportUnrun(j, err, hooked)
}

// protect calls f and turns a panic into a *PanicError. If f calls
// runtime.Goexit, protect does not return, and that is how its callers know.
func protect(f func() error) (err error) {
	returned := false
	defer func() {
		if !returned {
			err = &PanicError{Value: recover(), Stack: debug.Stack()}
		}
	}()
	err = f()
	returned = true
	return err
}

// runOnCallerAndUnlock runs j, which is moving, on the calling goroutine: in
// lender's place if there is one, and otherwise beside the workers.
func (p *Pool) runOnCallerAndUnlock(caller context.Context, j *job, lender *taskContext) {
	r := newCaller(caller, p)
	r.lender = lender
	if lender != nil {
		r.env.state = lender.env.state
	}
	p.assignLocked(r, j.entry(), started)
	p.ctl.hold()
	p.runners.PushBack(r)
	p.onCaller++
	r.serve(p.unlock)
}

func (p *Pool) finishOnCaller(r *runner) {
	defer p.release()
	p.lock()
	if j := p.finishLocked(r, false); j != nil {
		p.settleLaterLocked(j)
	}
	p.runners.Remove(r)
	p.onCaller--
	r.lender.returnPlace()
	p.unlock()
}
