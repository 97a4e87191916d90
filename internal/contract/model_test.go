package contract

import (
	"context"
	"errors"
	"slices"

	"github.com/executor/executor"
)

// A model is a pool as its documentation describes it, with no goroutine, lock or
// fast path. Time is a number of seconds, and a task runs until it is told to finish.
// fuzz_test.go drives it beside the real one.
type model struct {
	executor.Stats // Workers, Active, Queued and Blocked are filled in by stats

	policy             executor.RejectPolicy
	eager, delayed     bool
	coreTimeout        bool
	keepAlive, now     int
	hasInit, initFails bool

	idle    []*modelWorker // longest idle first
	busy    []*modelWorker
	queue   []*modelTask // next first
	blocked []*modelTask
	kept    int // places that repeating tasks keep while they run

	starts  []int // in this step
	reports int   // to the error handler, apart from failed inits
}

type modelWorker struct {
	task      *modelTask
	idleSince int
	starting  bool // it was started idle, and has yet to try its init
	needsInit bool
}

type modelTask struct {
	id, priority       int
	tied, fixedRate    bool
	due, period, began int

	status   executor.Status
	err      error
	refused  bool // its submitter got err
	started  bool
	onCaller bool
	ctxEnded bool // it has been cancelled, or its submitter's context has ended
}

func (t *modelTask) repeats() bool { return t.period > 0 }
func (m *model) workers() int      { return len(m.idle) + len(m.busy) }
func (m *model) full() bool        { return len(m.queue)+m.kept >= m.Capacity }
func (m *model) ready() bool       { return len(m.queue) > 0 && m.queue[0].due <= m.now }
func (m *model) mayShrink() bool   { return m.coreTimeout || m.workers() > m.Core }

func (m *model) early(t *modelTask) bool { return t.repeats() || t.due > m.now }

func (m *model) stats() executor.Stats {
	s := m.Stats
	s.Workers, s.Active, s.Queued, s.Blocked = m.workers(), len(m.busy), len(m.queue), len(m.blocked)
	return s
}

func (m *model) submit(t *modelTask) {
	m.Submitted++
	switch {
	case m.State != executor.StateRunning:
		m.refuse(t, executor.ErrShutdown)
	case t.tied && t.ctxEnded:
		m.end(t, &m.Canceled, context.Canceled)
	case m.place(t):
	case m.policy == executor.Block:
		if m.blocked = append(m.blocked, t); t.ctxEnded {
			m.endContext(t)
		}
	case m.policy == executor.CallerRuns && !m.early(t):
		m.OnCaller++
		t.onCaller = true
		m.start(t)
	case m.policy == executor.Discard:
		m.drop(t, executor.ErrDiscarded)
	case m.policy == executor.DiscardOldest && len(m.queue) > 0:
		m.drop(m.pop(), executor.ErrDiscarded)
		m.push(t)
	default:
		m.refuse(t, executor.ErrSaturated)
	}
}

// place is core, queue, max.
func (m *model) place(t *modelTask) bool {
	switch {
	case m.delayed && m.full():
		return false
	case m.delayed:
		if m.push(t); m.workers() < m.Core {
			m.addWorker(nil)
		}
	case m.workers() < m.Core, m.eager && len(m.idle) == 0 && m.workers() < m.Max:
		m.addWorker(t)
	case len(m.idle) > 0:
		m.wake(t)
	case !m.full():
		m.push(t)
	case m.workers() < m.Max:
		m.addWorker(t)
	default:
		return false
	}
	return true
}

// push puts t after every task that is not to go later.
func (m *model) push(t *modelTask) {
	i := len(m.queue)
	for i > 0 && (m.queue[i-1].priority < t.priority || m.delayed && m.queue[i-1].due > t.due) {
		i--
	}
	m.queue = slices.Insert(m.queue, i, t)
}

func (m *model) pop() (t *modelTask) {
	t, m.queue = m.queue[0], m.queue[1:]
	return t
}

func pull[T comparable](list *[]T, v T) bool {
	i := slices.Index(*list, v)
	if i >= 0 {
		*list = slices.Delete(*list, i, i+1)
	}
	return i >= 0
}

func (m *model) addWorker(t *modelTask) {
	w := &modelWorker{needsInit: m.hasInit, starting: m.hasInit && t == nil}
	if m.park(w); t != nil {
		m.wake(t)
	}
	m.Largest = max(m.Largest, m.workers())
}

func (m *model) park(w *modelWorker) { w.idleSince, m.idle = m.now, append(m.idle, w) }

// wake gives t to the worker that became idle last.
func (m *model) wake(t *modelTask) {
	w := m.idle[len(m.idle)-1]
	pull(&m.idle, w)
	m.busy, w.task, w.starting = append(m.busy, w), t, false
	if t.repeats() {
		m.kept++
	}
	if w.needsInit = w.needsInit && m.initFails; !w.needsInit {
		m.start(t)
	}
}

func (m *model) start(t *modelTask) {
	t.status, t.started, t.began = executor.StatusRunning, true, m.now
	m.starts = append(m.starts, t.id)
}

// release takes its worker from t.
func (m *model) release(t *modelTask) *modelWorker {
	w := m.busy[slices.IndexFunc(m.busy, func(w *modelWorker) bool { return w.task == t })]
	if pull(&m.busy, w); t.repeats() {
		m.kept--
	}
	return w
}

// finish has a running function end with err.
func (m *model) finish(t *modelTask, err error) {
	crashed := err != nil && !errors.Is(err, errBoom)
	total := &m.Succeeded
	if err != nil {
		total = &m.Failed
	}
	if crashed {
		m.Panicked++
	}
	if crashed || err != nil && t.repeats() {
		m.reports++
	}
	if m.end(t, total, err); t.onCaller {
		m.OnCaller--
		m.CallerRan++
		return
	}
	w := m.release(t)
	if w.needsInit = m.hasInit && errors.Is(err, executor.ErrGoexit); t.repeats() {
		m.repeat(t)
	}
	if m.workers() < m.Max {
		if m.park(w); m.ready() {
			m.wake(m.pop())
		}
	}
}

func (m *model) repeat(t *modelTask) {
	switch t.status = executor.StatusFailed; {
	case t.ctxEnded && m.State != executor.StateStopped:
		t.err = context.Canceled
	case m.State != executor.StateRunning:
		t.err = executor.ErrStopped
	default:
		for t.fixedRate && t.due <= t.began {
			t.due += t.period
		}
		if !t.fixedRate {
			t.due = m.now + t.period
		}
		t.status, t.err = executor.StatusPending, nil
		m.Submitted++
		m.push(t)
	}
}

func (m *model) end(t *modelTask, total *uint64, err error) {
	*total++
	switch t.err = err; {
	case err == nil:
		t.status = executor.StatusSucceeded
	case t.started:
		t.status = executor.StatusFailed
	default:
		t.status = executor.StatusNotRun
	}
}

func (m *model) drop(t *modelTask, err error) {
	if m.end(t, &m.Dropped, err); !t.tied || t.repeats() {
		m.reports++
	}
}

func (m *model) refuse(t *modelTask, err error) {
	m.end(t, &m.Rejected, err)
	if t.refused = true; t.repeats() && !errors.Is(err, context.Canceled) {
		m.reports++
	}
}

func (m *model) endContext(t *modelTask) {
	if pull(&m.blocked, t) {
		m.refuse(t, context.Canceled)
	} else if t.tied {
		m.cancel(t)
	}
}

func (m *model) cancel(t *modelTask) bool {
	if t.ctxEnded = true; !pull(&m.queue, t) {
		return false
	}
	m.end(t, &m.Canceled, context.Canceled)
	return !t.started
}

// set changes a limit. No keep-alive runs while the pool may not shrink.
func (m *model) set(change func()) {
	if !m.mayShrink() {
		for _, w := range m.idle {
			w.idleSince = m.now
		}
	}
	change()
}

func (m *model) prestart(n int) (started int) {
	for ; started < n && m.workers() < m.Core && m.State == executor.StateRunning; started++ {
		m.addWorker(nil)
	}
	return started
}

// stop is Shutdown or ShutdownNow. It returns the tasks that it drops.
func (m *model) stop(to executor.State) (ids []int) {
	m.State = max(m.State, to)
	for _, t := range slices.Clone(m.queue) {
		if to == executor.StateStopped || m.early(t) {
			pull(&m.queue, t)
			m.end(t, &m.Dropped, executor.ErrStopped)
			ids = append(ids, t.id)
		}
	}
	for ; len(m.blocked) > 0; m.blocked = m.blocked[1:] {
		m.refuse(m.blocked[0], executor.ErrShutdown)
	}
	return ids
}

// wanted is how many workers the pool starts for the tasks in its queue.
func (m *model) wanted() int {
	if m.eager || m.delayed && m.full() {
		return m.Max
	}
	return max(m.Core, 1)
}

// keepsTimers reports whether the only idle worker is needed for a task that is not due.
func (m *model) keepsTimers() bool {
	return m.delayed && len(m.queue) > 0 && len(m.idle) == 1 && m.workers() <= m.wanted()
}

// settle takes every step that the pool takes by itself, most urgent first.
func (m *model) settle() {
	for {
		failed := slices.IndexFunc(m.busy, func(w *modelWorker) bool { return w.needsInit })
		starting := slices.IndexFunc(m.idle, func(w *modelWorker) bool { return w.starting })
		short := len(m.idle) == 0 && len(m.queue) > 0 && m.workers() < m.wanted()
		switch {
		case len(m.idle) > 0 && m.ready():
			m.wake(m.pop())
		case short && m.delayed:
			m.addWorker(nil)
		case short:
			m.addWorker(m.pop())
		case len(m.blocked) > 0 && m.place(m.blocked[0]):
			m.blocked = m.blocked[1:]
		case len(m.idle) > 0 && (m.workers() > m.Max || m.State != executor.StateRunning && len(m.queue) == 0):
			m.idle = m.idle[1:]
		case failed >= 0:
			t := m.busy[failed].task
			m.release(t)
			if m.end(t, &m.Dropped, errInit); t.repeats() {
				t.began = m.now
				m.repeat(t)
			}
		case starting >= 0:
			w := m.idle[starting]
			if w.starting, w.needsInit = false, m.initFails; w.needsInit && !m.keepsTimers() {
				pull(&m.idle, w)
			}
		case len(m.idle) > 0 && m.mayShrink() && !m.keepsTimers() && m.idle[0].idleSince+m.keepAlive <= m.now:
			m.idle = m.idle[1:]
		default:
			if m.State != executor.StateRunning && m.workers()+m.OnCaller == 0 {
				m.State = executor.StateTerminated
			}
			return
		}
	}
}
