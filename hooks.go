package executor

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/monitor"
)

// Hooks are functions that a pool calls around its tasks. For each task, and
// each run of a repeating task, it calls either BeforeRun and AfterRun, or
// NotRun. Any of the three may be nil. A pool times its tasks only if it has
// hooks.
//
// A hook is called on the goroutine that runs or ends the task. It may call the
// pool, but must not wait for that task, or for the pool to terminate. A hook
// that blocks delays only that goroutine.
//
// A panic in a hook is not recovered. On a worker it ends the program, and on a
// caller's goroutine it reaches that caller. The task still ends, as it does if
// a hook calls [runtime.Goexit].
//
// Hooks are not called for a task that ends while it waits in a [Limiter], a
// key or a fan-out call, since such a task never reaches the pool.
type Hooks struct {
	// BeforeRun is called before the task's function. It returns the context
	// for the next hook and the function, which must be ctx, be derived from
	// ctx, or be nil to mean ctx.
	BeforeRun func(ctx context.Context, t TaskInfo) context.Context

	// AfterRun is called after the function, even if that panicked. It gets the
	// context that BeforeRun returned. Hooks that were added later are called
	// first.
	AfterRun func(ctx context.Context, t TaskInfo, err error)

	// NotRun is called for a task that was rejected, dropped or canceled before
	// it started. It gets the context that the task was submitted with.
	NotRun func(ctx context.Context, t TaskInfo, reason error)
}

// TaskInfo describes a task to [Hooks].
type TaskInfo struct {
	Pool      string        // the pool's name
	Waited    time.Duration // since it was submitted or due, including time in a Limiter
	Ran       time.Duration // zero until AfterRun
	OnCaller  bool          // it runs on a caller's goroutine, under CallerRuns or in Join
	Repeating bool          // it is one run of a repeating task
}

// reporting is the settings that say who is told of a pool's tasks, and by what
// name.
type reporting struct {
	name    string
	handler func(context.Context, error)
	hooks   []Hooks
}

// info describes j, whose wait ended at t.
func (j *job) info(p *Pool, t clock.Instant) TaskInfo {
	return TaskInfo{Pool: p.name, Waited: t.Since(clock.Instant(j.due.Load())), Repeating: j.is(repeating)}
}

// A hookState is what a runner keeps from BeforeRun to AfterRun.
type hookState struct {
	info     TaskInfo
	began    clock.Instant
	contexts []context.Context // of the hooks whose BeforeRun has returned
	record   *monitor.Runner   // nil unless the pool has a monitor
}

// beforeRun calls the BeforeRun hooks, and returns the context for the
// function.
func (r *runner) beforeRun(ctx context.Context) context.Context {
	if r.hooked == nil {
		r.hooked = new(hookState)
	}
	p, s := r.pool, r.hooked
	s.began = clock.Now()
	if j := r.job.Load(); j != nil {
		s.info = j.info(p, s.began)
	} else {
		s.info = TaskInfo{Pool: p.name, Waited: s.began.Since(r.plain.since)}
	}
	s.info.OnCaller = r.onCaller
	record := r.recordTask(s.began)
	for _, hook := range p.hooks {
		if hook.BeforeRun != nil {
			if derived := hook.BeforeRun(ctx, s.info); derived != nil {
				ctx = derived
			}
		}
		s.contexts = append(s.contexts, ctx)
	}
	if record == nil {
		record = r.recordTask(s.began) // the page's hook may have just started the monitor
	}
	if record != nil {
		record.Call(ctx)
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
	now := clock.Now()
	s.info.Ran = now.Since(s.began)
	if s.record != nil {
		s.record.Return(now, r.hasFailed())
	}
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

func (p *Pool) hasNotRunHook() bool {
	return slices.ContainsFunc(p.hooks, func(hook Hooks) bool { return hook.NotRun != nil })
}

// notRun calls NotRun for each of hooks, also after one that does not return.
func (p *Pool) notRun(hooks []Hooks, t Task, reason error) {
	if len(hooks) > 1 {
		defer p.notRun(hooks[1:], t, reason)
	}
	if len(hooks) > 0 && hooks[0].NotRun != nil {
		hooks[0].NotRun(t.Context(), t.job.info(p, clock.Now()), reason)
	}
}

// reportUnrun tells the hooks, the job's body and, if nobody else will hear of
// it, the error handler that j will not run. p may be nil.
func (p *Pool) reportUnrun(j *job, reason error, how ending) {
	heard := j.body.fail(reason)
	if how&quiet == 0 && (!heard || isCrash(reason)) {
		defer p.handle(j.parent, reason) // even if a hook does not return
	}
	if how&hooked != 0 && p != nil {
		p.notRun(p.hooks, Task{job: j}, reason)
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
func (p *Pool) handle(ctx context.Context, err error) { p.handleAt(ctx, slog.LevelError, err) }

func (p *Pool) handleAt(ctx context.Context, level slog.Level, err error) {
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
	slog.LogAttrs(ctx, level, "executor: task failed", attrs...)
}
