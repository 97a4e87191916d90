package executor

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"runtime/pprof"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/list"
)

// A runner takes a claimed task through its run. It is the one piece of code that
// does so: for a worker, for a caller's goroutine, and off a pool.
type runner struct {
	list     list.Links[runner]
	pool     *Pool // nil off a pool
	env      *env
	lender   *taskContext // whose place it has, if it runs in place
	onCaller bool
	caller   context.Context // if so, the context of that goroutine, as far as it is known

	// Written under Pool.mu.
	task     entry
	untold   *link         // the task's links, until begin has told them of its start
	assigned clock.Instant // when it was given the task; kept only if the pool measures its load
	woken    bool          // the direct lanes among them wait to hear that the runner is awake

	contexts contextBlocks
	hooked   *hookState

	// How the task went.
	outcome  outcome
	panicked bool // or called Goexit
	err      error
}

func (r *runner) Links() *list.Links[runner] { return &r.list }

// An entry is a task in a queue, or on its way to one or to a worker. Nobody else can
// refer to a task given straight to Execute, so that is plain: it needs no job. Any
// other has only job.
type entry struct {
	plainTask
	job *job
}

func (e *entry) isZero() bool { return e.fn == nil && e.job == nil }

// take empties the entry, and returns what it had.
func (e *entry) take() (was entry) {
	was, *e = *e, entry{}
	return was
}

// toJob returns the entry's job, which it makes if need be.
func (e *entry) toJob() *job {
	if e.job != nil {
		return e.job
	}
	return newDetached(e.plainTask).job
}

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

// runLoose runs a task that no pool has.
func (t Task) runLoose() {
	if !t.job.claimLoose(t.links) {
		t.catchUp()
		return
	}
	r := &runner{env: noEnv, task: entry{job: t.job}, untold: t.links, onCaller: true, caller: t.job.parent}
	r.serve(func() {})
}

// serve calls first, and then runs and ends the runner's task. If another task's
// callback ends the goroutine before the run, the task gets a goroutine of its own.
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
	if r.pool != nil {
		r.pool.finishOnCaller(r)
		return
	}
	r.task.job.err = r.err
	r.task.job.settle(nil)
}

// begin tells the task's lanes what they could not be told under the pool's lock.
func (r *runner) begin() {
	links := r.untold
	if links == nil {
		return
	}
	r.untold = nil
	if r.woken {
		defer links.noteAwake(r.pool)
	}
	links.note(started, r.pool)
}

// perform runs the task, its hooks and the error handler, and notes how it went.
func (r *runner) perform() {
	j := r.task.job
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
	r.outcome, r.panicked = failure, false
	inFunction := false
	defer func() {
		if inFunction { // a hook's panic is not recovered
			r.panicked, r.err = true, ErrGoexit
			if v := recover(); v != nil {
				r.err = &PanicError{Value: v, Stack: debug.Stack()}
			}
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
		r.task.fn(ctx)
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

func (r *runner) hasHooks() bool { return r.pool != nil && len(r.pool.hooks) > 0 }

// contextFor returns the context for the task's function. If that is to end when the
// function returns it is scope, and place is the taskContext within.
func (r *runner) contextFor(j *job) (place *taskContext, scope *tiedContext) {
	if j == nil {
		return r.contexts.nextDetached(valuesOf(r.task.ctx), r.env), nil
	}
	if j.run.Load() == nil && !j.is(repeating) {
		if !j.is(tied) {
			return r.contexts.nextDetached(valuesOf(j.parent), r.env), nil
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

// leave follows the function, however it ended, or a BeforeRun that did not return.
func (r *runner) leave(place *taskContext, scope *tiedContext) {
	place.closePlace()
	if scope != nil {
		scope.end(endedByReturn)
	}
	if r.err != nil && !r.panicked {
		r.blameStop()
	}
	// pprof.Do leaves a goroutine with the labels of the context that it was given. A
	// goroutine's labels cannot be read, so the caller gets those of its own context.
	if r.onCaller && place.flags.Load()&labelsRead != 0 {
		pprof.SetGoroutineLabels(r.caller)
	}
	switch {
	case r.hasHooks():
		r.afterRun()
	case r.err != nil, r.task.job != nil:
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
	switch j := r.task.job; {
	case j != nil && j.is(repeating):
		j.body.(*repeat).afterRun(r)
	case r.err == nil:
	case j == nil:
		r.pool.handle(r.task.ctx, r.err)
	case !j.body.fail(r.err) || r.panicked:
		r.pool.handle(j.parent, r.err)
	}
}

// skip is perform for a task that must not start after all.
func (r *runner) skip(count outcome, err error) {
	r.outcome, r.panicked, r.err = count, false, err
	r.pool.reportUnrun(r.task.toJob(), err, hooked)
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

// Hooks are called around a pool's tasks. Each task, or repetition, gets either
// BeforeRun and AfterRun, or one NotRun. Any of the three may be nil. Tasks are
// timed only if the pool has hooks.
//
// Hooks run under no lock, on whichever goroutine runs or ends the task, and may
// call the pool, but must not wait for that task or for the pool's end. One that
// blocks holds up that goroutine. A panic in a hook is not recovered: on a worker
// it ends the program, and on a caller's goroutine it reaches the caller. After
// such a panic, or [runtime.Goexit], the task still ends and its place is freed.
type Hooks struct {
	// BeforeRun is called before the function, and returns the context for the
	// next hook and the function, which must derive from ctx. Nil means ctx.
	BeforeRun func(ctx context.Context, t TaskInfo) context.Context

	// AfterRun is called after the function, however that ended, with the context
	// that its own BeforeRun returned. Hooks added later are called first.
	AfterRun func(ctx context.Context, t TaskInfo, err error)

	// NotRun is called for a task that was rejected, dropped or cancelled, with the
	// context that it was submitted with.
	NotRun func(ctx context.Context, t TaskInfo, reason error)
}

// TaskInfo is what [Hooks] are told of a task.
type TaskInfo struct {
	Pool      string        // the pool's name
	Waited    time.Duration // since it was submitted, to a lane too, or since it was due
	Ran       time.Duration // zero until AfterRun
	OnCaller  bool          // it runs on a caller's goroutine or in place
	Repeating bool          // it is one of many runs that have the same submitter's context
}

// reporting is the settings that say who is told of a pool's tasks, and by what name.
type reporting struct {
	name    string
	handler func(context.Context, error)
	hooks   []Hooks
}

// infoAt describes a task whose wait ended at t.
func (p *Pool) infoAt(t clock.Instant, e *entry) TaskInfo {
	if j := e.job; j != nil {
		return TaskInfo{Pool: p.name, Waited: t.Since(clock.Instant(j.due.Load())), Repeating: j.is(repeating)}
	}
	return TaskInfo{Pool: p.name, Waited: t.Since(e.since)}
}

// A hookState is what a runner keeps from BeforeRun to AfterRun.
type hookState struct {
	info     TaskInfo
	began    clock.Instant
	contexts []context.Context // of the hooks whose BeforeRun has returned
}

// beforeRun calls the BeforeRun hooks, and returns the context for the function.
func (r *runner) beforeRun(ctx context.Context) context.Context {
	if r.hooked == nil {
		r.hooked = new(hookState)
	}
	p, s := r.pool, r.hooked
	s.began = clock.Now()
	s.info = p.infoAt(s.began, &r.task)
	s.info.OnCaller = r.onCaller
	for _, hook := range p.hooks {
		if hook.BeforeRun != nil {
			if derived := hook.BeforeRun(ctx, s.info); derived != nil {
				ctx = derived
			}
		}
		s.contexts = append(s.contexts, ctx)
	}
	return ctx
}

// afterRun calls the AfterRun hooks, and then reports the task's failure.
func (r *runner) afterRun() {
	defer r.report()
	s := r.hooked
	contexts := s.contexts
	defer clear(contexts)
	s.contexts = contexts[:0]
	s.info.Ran = clock.Now().Since(s.began)
	afterRun(r.pool.hooks, contexts, s.info, r.err)
}

// afterRun calls AfterRun for each hook that has a context, last first.
func afterRun(hooks []Hooks, contexts []context.Context, info TaskInfo, err error) {
	last := len(contexts) - 1
	if last > 0 {
		defer afterRun(hooks, contexts[:last], info, err)
	}
	if last >= 0 && hooks[last].AfterRun != nil {
		hooks[last].AfterRun(contexts[last], info, err)
	}
}

// notRun calls the NotRun hooks.
func (p *Pool) notRun(t Task, reason error) {
	for _, hook := range p.hooks {
		if hook.NotRun != nil {
			hook.NotRun(t.Context(), p.infoAt(clock.Now(), &entry{job: t.job}), reason)
		}
	}
}

// reportUnrun tells the hooks, the job's body and, if nobody else will hear of it,
// the error handler that j will not run. p may be nil.
func (p *Pool) reportUnrun(j *job, reason error, how ending) {
	heard := j.body.fail(reason)
	if how&hooked != 0 && p != nil {
		p.notRun(Task{job: j}, reason)
	}
	if how&quiet != 0 {
		return
	}
	if !heard || isCrash(reason) {
		p.handle(j.parent, reason)
	}
}

// isCrash reports whether err comes of a panic or Goexit.
func isCrash(err error) bool {
	if err == context.Canceled { //nolint:errorlint // a short cut for the common case
		return false
	}
	return is(err, ErrGoexit) || panicOf(err) != nil
}

// handle gives err to the pool's error handler, or logs it. p may be nil.
func (p *Pool) handle(ctx context.Context, err error) {
	if p != nil && p.handler != nil {
		p.handler(ctx, err)
		return
	}
	crash := panicOf(err)
	if crash == nil && is(err, ErrDiscarded) {
		return
	}
	attrs := []slog.Attr{slog.Any("error", err)}
	if p != nil && p.name != "" {
		attrs = append(attrs, slog.String("pool", p.name))
	}
	if crash != nil {
		attrs = append(attrs, slog.String("stack", string(crash.Stack)))
	}
	slog.LogAttrs(ctx, slog.LevelError, "executor: task failed", attrs...)
}
