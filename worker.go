package executor

import (
	"context"
	"fmt"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
)

// A worker runs a pool's tasks, one after another, until keep-alive, a resize or
// shutdown retires it.
type worker struct {
	runner

	// Guarded by Pool.mu.
	wake      chan signal // made when it is first idle
	idleSince clock.Instant
	starting  bool // idle, but still in its init

	// Set under Pool.mu for the flush that follows.
	signal     signal
	cascade    bool // it has the cascade: see dispatch.go
	nextToWake *worker

	parked atomic.Bool // waiting on wake, so a signal takes effect at once

	// Its own.
	step    step
	initErr error
	cleanup func()
}

// A signal is why a worker is woken.
type signal uint8

const (
	start   signal = iota // it has no goroutine yet
	runTask               // it has been assigned a task
	lead                  // it stays idle, and waits for the alarm
	exit                  // it has been retired
)

// A step is what a worker does next. Any user's code can end the goroutine with
// runtime.Goexit, so the step is moved on before such code is called, and a new
// goroutine carries on from there.
type step uint8

const (
	stepInit step = iota // for a worker that was started idle
	stepReady
	stepPark
	stepRun
	stepFinish
	stepExit
)

func (p *Pool) newWorkerLocked(first step) *worker {
	w := &worker{runner: runner{pool: p}, step: first}
	if p.init == nil {
		w.env = &p.stateless
	}
	p.ctl.addWorker()
	p.largest = max(p.largest, p.ctl.workers())
	p.runners.PushBack(&w.runner)
	return w
}

// startLocked starts a worker with its first task.
func (p *Pool) startLocked(e entry) {
	w := p.newWorkerLocked(stepRun)
	p.assignLocked(&w.runner, e, handed)
	p.signalLocked(w, start)
}

// startIdleLocked starts a worker with no task. It can be handed one at once.
func (p *Pool) startIdleLocked() {
	w := p.newWorkerLocked(stepPark)
	if p.init != nil {
		w.step, w.starting = stepInit, true
	}
	p.parkLocked(w)
	go w.loop()
}

// retireLocked takes a worker that is neither idle nor busy out of the pool.
func (p *Pool) retireLocked(w *worker) {
	p.queue.close()
	p.runners.Remove(&w.runner)
	p.ctl.retireWorker()
}

func (w *worker) send() {
	w.nextToWake = nil
	if w.signal == start {
		go w.loop()
	} else {
		w.wake <- w.signal
	}
}

// loop is the life of a worker's goroutine, and the one loop that runs tasks.
func (w *worker) loop() {
	defer w.unwind()
	p := w.pool
	pprof.SetGoroutineLabels(p.labels) // in place of those inherited from a submitter
	for {
		switch w.step {
		case stepInit:
			w.step = stepReady
			w.init()
		case stepReady:
			w.step = stepPark
			w.ready()
		case stepPark:
			w.park()
		case stepRun:
			if w.cascade {
				w.continueCascade()
			}
			w.begin()
			if w.env == nil && w.initErr == nil {
				w.init()
			}
			w.step = stepFinish
			if w.initErr != nil {
				w.skip(dropped, w.initErr)
				continue
			}
			w.perform()
			pprof.SetGoroutineLabels(p.labels) // the task may have set its own
			if w.outcome == success && w.task.job == nil && p.queue.pollHead(&w.task) {
				w.step = stepRun
			}
		case stepFinish:
			p.mu.Lock() // not lock: the tail stays open while the queue has tasks
			w.finishAndUnlock()
		case stepExit:
			return
		}
	}
}

// unwind runs as the worker's goroutine ends, for whatever reason.
func (w *worker) unwind() {
	if v := recover(); v != nil {
		panic(v) // from a hook or the handler: the program ends, with nothing done after it
	}
	defer func() {
		if w.step == stepExit {
			w.pool.release()
		} else {
			go w.loop()
		}
	}()
	if w.pool.init != nil {
		w.cleanUp()
	}
}

func (w *worker) continueCascade() {
	p := w.pool
	w.cascade = false
	p.mu.Lock()
	p.cascading = false
	p.unlock()
}

// park waits until the worker has a task or has been retired.
func (w *worker) park() {
	w.parked.Store(true)
	s := <-w.wake
	for s == lead {
		s = w.lead()
	}
	w.parked.Store(false)
	w.step = stepRun
	if s == exit {
		w.step = stepExit
	}
}

// lead waits for a signal or the alarm. After the alarm it returns lead.
func (w *worker) lead() signal {
	p := w.pool
	select {
	case s := <-w.wake:
		return s
	case <-p.timer.C:
	case <-p.overdue:
	}
	p.onAlarm()
	return lead
}

// finishAndUnlock ends the worker's task. One critical section moves the totals,
// frees the place, moves lanes on, takes the next task and admits a blocked
// submitter, so that nobody can see a state in between.
func (w *worker) finishAndUnlock() {
	p := w.pool
	if p.load != nil {
		p.measureLocked(w)
	}
	stay := w.initErr == nil && p.ctl.workers() <= p.max
	j := p.finishLocked(&w.runner, stay)
	switch {
	case !w.task.isZero(), stay && p.pollLocked(&w.runner):
		w.step = stepRun
	case stay:
		w.step = stepPark
		w.contexts.end()
		p.parkLocked(w)
	default:
		w.step = stepExit
		p.retireLocked(w)
	}
	// One task out and the next one in touches none of the invariants in dispatch.go, unless
	// there is somebody to take the room, or a lane to move, or a timer to set.
	switch movedOn := w.step == stepRun && p.plain; {
	case !movedOn, p.load != nil, p.line.Len()+len(p.ready) > 0:
		p.balanceLocked()
	case w.task.job == nil:
		p.queue.openHead()
	}
	// With no user's code to call first, the worker itself holds off termination.
	if j != nil && p.callsUsersLocked(j) {
		p.endLocked(j)
		j = nil
	}
	p.flushAndUnlock()
	if j != nil {
		j.complete()
	}
}

// callsUsersLocked reports whether users' code may run between now and the moment at
// which j, which has finished, is done.
func (p *Pool) callsUsersLocked(j *job) bool {
	return p.pending.ended.Len() > 0 || !j.links.allDirectOn(p)
}

// idleWorkers is a pool's idle workers and its one timer. Pool.mu guards it.
type idleWorkers struct {
	// idle is a stack, so that a trickle of work goes to one worker and lets those
	// at the bottom time out.
	idle      []*worker
	cascading bool // a woken worker has the cascade: see dispatch.go

	// One idle worker, the leader, waits on the timer for all: for the first
	// keep-alive to run out, or the first task to fall due. The rest just park.
	leader  *worker
	timer   *time.Timer
	overdue chan struct{} // stands in for timer when alarm has passed already
	alarm   clock.Instant // what timer is set for
}

// parkLocked makes w idle.
func (p *Pool) parkLocked(w *worker) {
	if w.wake == nil {
		w.wake = make(chan signal, 2) // lead, then whatever ends its idleness
	}
	if p.mayShrinkLocked() {
		w.idleSince = clock.Now()
	}
	p.idle = append(p.idle, w)
}

// unparkLocked takes the idle worker at index i off the stack.
func (p *Pool) unparkLocked(i int) *worker {
	w := p.idle[i]
	if i == 0 && len(p.idle) > 1 {
		p.idle[0], p.idle = nil, p.idle[1:]
	} else {
		p.idle = slices.Delete(p.idle, i, i+1)
	}
	if w == p.leader {
		p.leader = nil
	}
	return w
}

// handLocked wakes an idle worker with a task.
func (p *Pool) handLocked(e entry) {
	whollyIdle := len(p.idle) == p.ctl.workers()
	w := p.unparkLocked(len(p.idle) - 1)
	// One that is not parked may be in users' code, so nobody can be left to wait for it.
	parked, how := w.parked.Load(), started
	if parked {
		how = handed
	}
	p.assignLocked(&w.runner, e, how)
	if p.cascades && !p.cascading && !whollyIdle && len(p.idle) > 0 && parked {
		w.cascade, p.cascading = true, true
	}
	p.signalLocked(w, runTask)
}

// retireIdleLocked retires the idle worker at index i.
func (p *Pool) retireIdleLocked(i int) {
	w := p.unparkLocked(i)
	p.retireLocked(w)
	p.signalLocked(w, exit)
}

func (p *Pool) signalLocked(w *worker, s signal) {
	w.signal, w.nextToWake, p.pending.wake = s, p.pending.wake, w
}

// mayShrinkLocked reports whether idle workers are timing out. Only then is the
// clock read for them. It becomes true with no worker idle, or through a setter.
func (p *Pool) mayShrinkLocked() bool { return p.coreTimeout || p.ctl.workers() > p.core }

// keepsTimersLocked reports whether the pool's one idle worker would have to be
// replaced if it left, to wait for a task that is not yet due.
func (p *Pool) keepsTimersLocked() bool {
	q := p.queue
	return q.delayed && q.len > 0 && len(p.idle) == 1 && p.ctl.workers() <= p.wantedLocked(q.full())
}

// expiryLocked returns when the longest idle worker's keep-alive runs out.
func (p *Pool) expiryLocked() clock.Instant {
	if len(p.idle) == 0 || !p.mayShrinkLocked() || p.keepsTimersLocked() {
		return clock.Never
	}
	return p.idle[0].idleSince.Add(p.keepAlive)
}

// trimLocked retires the idle workers that the pool can no longer use, and sets
// the alarm for the rest.
func (p *Pool) trimLocked() {
	q := p.queue
	for len(p.idle) > 0 && p.hasSpareWorkerLocked() {
		p.retireIdleLocked(0)
	}
	if len(p.idle) == 0 {
		return
	}
	at := p.expiryLocked()
	if q.delayed && q.len > 0 {
		at = min(at, q.timers().due())
	}
	// Under load the first keep-alive moves later with every task, and most timers are
	// cancelled. Letting the alarm ring once for nothing is cheaper than following them.
	if at < p.alarm {
		p.setAlarmLocked(at)
	}
	if p.leader == nil && p.alarm != clock.Never {
		if i := slices.IndexFunc(p.idle, func(w *worker) bool { return !w.starting }); i >= 0 {
			p.leader = p.idle[i]
			p.leader.wake <- lead
		}
	}
}

// hasSpareWorkerLocked reports whether the pool is over max, or has drained its queue for good.
func (p *Pool) hasSpareWorkerLocked() bool {
	drained := p.queue.len == 0 && p.ctl.state() != StateRunning
	return drained || p.ctl.workers() > p.max
}

func (p *Pool) setAlarmLocked(at clock.Instant) {
	p.alarm = at
	switch wait := at.Since(clock.Now()); {
	case p.timer == nil:
		p.timer, p.overdue = time.NewTimer(wait), make(chan struct{}, 1)
	case wait > 0:
		p.timer.Reset(wait)
	default: // Reset(0) can hang Go 1.25.0 in a synctest bubble: go.dev/issue/76052
		p.timer.Stop()
		select {
		case p.overdue <- struct{}{}:
		default:
		}
	}
}

// alarmCoversLocked reports whether the leader will see to the first task in a
// delay queue, so that nobody else need read the clock for it.
func (p *Pool) alarmCoversLocked() bool {
	q := p.queue
	return q.delayed && q.len > 0 && p.leader != nil && p.alarm <= q.timers().due()
}

// onAlarm is called by the leader when the alarm goes off. An early call does no harm.
func (p *Pool) onAlarm() {
	p.lock()
	p.alarm = clock.Never
	p.advanceLocked()
	for t := clock.Now(); p.expiryLocked() <= t; {
		p.retireIdleLocked(0)
	}
	p.unlock()
}

// init makes the worker's state, which belongs to the current goroutine.
func (w *worker) init() {
	p := w.pool
	err := ErrGoexit
	defer func() {
		if err != nil {
			w.initErr = p.named(fmt.Errorf("executor: worker init: %w", err))
		}
	}()
	ctx := &new(singleContext).init(context.Background(), &p.stateless).taskContext
	ctx.flags.Store(placeClosed)
	err = protect(func() error {
		state, cleanup, err := p.init(ctx)
		if err == nil {
			w.env, w.cleanup = &env{p, state}, cleanup
		}
		return err
	})
}

func (w *worker) cleanUp() {
	cleanup := w.cleanup
	w.env, w.cleanup = nil, nil
	w.contexts.end()
	if cleanup == nil {
		return
	}
	err := ErrGoexit
	defer func() {
		if err != nil {
			w.pool.handle(context.Background(), fmt.Errorf("executor: worker cleanup: %w", err))
		}
	}()
	err = protect(func() error { cleanup(); return nil })
}

// ready follows the init of a worker that was started idle. If that failed and
// there is no task to drop for it, the worker goes. But a replacement would be
// started at once for the last one that waits on timers, so that one stays, and
// tries again when a task is due.
func (w *worker) ready() {
	p := w.pool
	p.lock()
	w.starting = false
	if w.initErr != nil && w.task.isZero() {
		p.reportLocked(w.initErr)
		w.initErr = nil
		if i := slices.Index(p.idle, w); i >= 0 && !p.keepsTimersLocked() {
			p.retireIdleLocked(i)
		}
	}
	p.unlock()
}
