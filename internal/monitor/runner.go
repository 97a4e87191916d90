package monitor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/list"
)

// A Runner is the record of a worker's goroutine, or of a caller's goroutine
// while that runs one task. Only that goroutine writes to it.
type Runner struct {
	monitor *Monitor
	links   list.Links[Runner]

	mu  sync.Mutex
	now Activity
}

// Links implements [list.Element].
func (r *Runner) Links() *list.Links[Runner] { return &r.links }

// An Activity is what a Runner is doing.
type Activity struct {
	Goroutine string // its ID
	OnCaller  bool
	Beside    bool   // on a caller that is no task of the pool, as under CallerRuns
	Number    uint64 // of two Runners on one goroutine, the inner has the greater

	Step       uint64 // differs from that of the Runner's earlier activities
	Busy       bool
	InFunction bool // and not in a hook, a handler, a callback or worker init
	Began      clock.Instant
	Waited     time.Duration
	Task       Task // the current or last; zero in worker init
}

var numbers atomic.Uint64

// Join adds a Runner, which is idle.
func (m *Monitor) Join(goroutine string, onCaller, beside bool) *Runner {
	r := &Runner{monitor: m, now: Activity{Goroutine: goroutine, OnCaller: onCaller, Beside: beside, Number: numbers.Add(1)}}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.runners.PushBack(r)
	return r
}

// Leave removes r from its Monitor.
func (r *Runner) Leave() {
	r.monitor.mu.Lock()
	defer r.monitor.mu.Unlock()
	r.monitor.runners.Remove(r)
}

// Begin records that r has taken up t, whose function has yet to be called.
func (r *Runner) Begin(t *Task, now clock.Instant) {
	r.mu.Lock()
	a := &r.now
	a.Step++
	a.Busy, a.InFunction, a.Began, a.Waited, a.Task = true, false, now, now.Since(t.Since), *t
	r.mu.Unlock()
}

// Call records that r is about to call its task's function with ctx.
func (r *Runner) Call(ctx context.Context) {
	r.mu.Lock()
	r.now.Step++
	r.now.InFunction, r.now.Task.Context = true, ctx
	r.mu.Unlock()
}

// Return records that the function has returned, and counts the task.
func (r *Runner) Return(now clock.Instant, failed bool) {
	r.monitor.finish(&r.now, now, failed)
	r.mu.Lock()
	r.now.Step++
	r.now.InFunction, r.now.Began = false, now
	r.mu.Unlock()
}

// Rest records that r is idle.
func (r *Runner) Rest() {
	r.mu.Lock()
	r.now.Busy, r.now.Task = false, Task{}
	r.mu.Unlock()
}

// Busy returns the activities of the Runners that are not idle.
func (m *Monitor) Busy() (busy []Activity) {
	for _, r := range collect(&m.mu, &m.runners) {
		r.mu.Lock()
		if r.now.Busy {
			busy = append(busy, r.now)
		}
		r.mu.Unlock()
	}
	return busy
}
