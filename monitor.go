package executor

import (
	"context"
	"reflect"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/monitor"
)

// A pool that the inspect page shows has a monitor, in which its runners record
// what they are doing. This file keeps those records, and waiting.go lists the
// tasks that have not started. Any other pool pays one nil check for them.

// monitorHolder gives the embedded field a name that is not exported.
type monitorHolder = monitor.Holder

// A monitored is a pool as the page sees it.
type monitored struct{ pool *Pool }

func (m monitored) Monitor() *monitor.Monitor {
	p := m.pool
	if len(p.hooks) > 0 && p.monitor.Load() == nil {
		p.monitor.CompareAndSwap(nil, new(monitor.Monitor))
	}
	return p.monitor.Load()
}

// monitorOf returns the monitor of p, or nil. p may be nil.
func monitorOf(p *Pool) *monitor.Monitor {
	if p == nil {
		return nil
	}
	return p.monitor.Load()
}

// record returns the runner's record, or nil if its pool has no monitor. A
// goroutine's ID costs a stack trace, so a worker keeps one record for all its
// tasks.
func (r *runner) record() *monitor.Runner {
	m := monitorOf(r.pool)
	if m == nil {
		return nil
	}
	if r.hooked == nil {
		r.hooked = new(hookState)
	}
	if r.hooked.record == nil {
		r.hooked.record = m.Join(goroutineID(), r.onCaller, r.onCaller && r.lender == nil)
	}
	return r.hooked.record
}

// recordTask records that the runner has taken up its task, and returns the
// record or nil.
func (r *runner) recordTask(now clock.Instant) *monitor.Runner {
	record := r.record()
	if record == nil {
		return nil
	}
	var t monitor.Task
	if j := r.job.Load(); j != nil {
		j.describe(&t)
	} else {
		r.plain.describe(&t)
	}
	record.Begin(&t, now)
	return record
}

// recordInit records that the worker is about to call its init or its cleanup.
func (w *worker) recordInit() {
	if record := w.record(); record != nil {
		now := clock.Now()
		record.Begin(&monitor.Task{Since: now}, now)
	}
}

func (r *runner) recordIdle() {
	if r.hooked != nil && r.hooked.record != nil {
		r.hooked.record.Rest()
	}
}

// dropRecord follows the last call that the runner's goroutine makes for it.
func (r *runner) dropRecord() {
	if r.hooked != nil && r.hooked.record != nil {
		r.hooked.record.Leave()
		r.hooked.record = nil
	}
}

// hasFailed reports whether the task's error says something of the pool's
// health. One that only repeats its caller's cancellation does not.
func (r *runner) hasFailed() bool {
	if j := r.job.Load(); r.err != nil && j != nil && is(r.err, context.Canceled) {
		return r.panicked || j.contextErr() == nil && !j.wasInterrupted()
	}
	return r.err != nil
}

func (t plainTask) describe(to *monitor.Task) {
	to.Context, to.Func, to.Since = t.ctx, entryOf(t.fn), t.since
}

// describe is for the job's holder.
func (j *job) describe(to *monitor.Task) {
	to.Context, to.Func, to.Since = j.parent, j.body.function(), clock.Instant(j.due.Load())
	to.Scheduled = j.is(scheduled)
	if j.is(repeating) {
		r := j.body.(*repeat)
		to.Repeat = monitor.Repeat{Repeats: true, LastRun: r.began, Failures: r.failures, LastErr: r.lastErr}
	}
}

// entryOf returns the address of a function's code, from which the page gets
// its name.
func entryOf[F any](function F) uintptr { return reflect.ValueOf(function).Pointer() }

// nameAfter has the page list a new job under the user's function, where the
// job's own function is ours and calls that one.
func (j *job) nameAfter(users uintptr) { j.body = namedBody{j.body, users} }

type namedBody struct {
	body
	users uintptr
}

func (b namedBody) function() uintptr { return b.users }
