package executor

import (
	"slices"
	"time"

	"github.com/executor/executor/internal/clock"
)

// idleWorkers is a pool's idle workers and its one timer. Pool.mu guards it.
type idleWorkers struct {
	// idle is a stack, so that a trickle of work goes to one worker and lets
	// those at the bottom time out.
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
	if w.unready && len(p.idle) > 0 { // it is the last to get a task, and the first to time out
		w.idleSince = p.idle[0].idleSince
		p.idle = slices.Insert(p.idle, 0, w)
		return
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

// handLocked wakes an idle worker for a task.
func (p *Pool) handLocked(e entry) {
	if p.next.Len() == 0 && !p.idle[len(p.idle)-1].unready {
		p.wakeWithLocked(e)
		return
	}
	p.putNextLocked(e)
	p.wakeForNextLocked()
}

// nextNeedsWorkerLocked reports whether to wake an idle worker, of which there
// is one, for the first task in next.
func (p *Pool) nextNeedsWorkerLocked() bool {
	return p.next.Len() > p.starting || p.next.Len() > 0 && !p.idle[len(p.idle)-1].unready
}

func (p *Pool) wakeForNextLocked() {
	if top := len(p.idle) - 1; p.idle[top].unready {
		w := p.unparkLocked(top)
		w.leaveForInitLocked()
		p.signalLocked(w, runInit)
		return
	}
	p.wakeWithLocked(p.takeLocked())
}

// wakeWithLocked wakes the idle worker on top of the stack, which is ready,
// with a task.
func (p *Pool) wakeWithLocked(e entry) {
	if !p.mayStartLocked(e.job()) {
		return
	}
	whollyIdle := len(p.idle) == p.ctl.workers()
	w := p.unparkLocked(len(p.idle) - 1)
	// One that is not parked is still completing its last task, so nobody is
	// left to wait for it.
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
// clock read for them. It becomes true with no worker idle, or through a
// setter.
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
	if !p.coreTimeout && p.ctl.workers()-p.starting <= p.core {
		return clock.Never // a worker that is still starting cannot replace it
	}
	return p.idle[0].idleSince.Add(p.keepAlive)
}

// trimLocked retires the idle workers that the pool can no longer use, and sets
// the alarm for the rest.
func (p *Pool) trimLocked() {
	q := p.queue
	if p.pauses != nil && p.next.Len() == 0 {
		p.endPausesLocked(false)
	}
	if p.ctl.state() != StateRunning || p.ctl.workers() > p.max {
		for i := p.spareWorkerLocked(); i >= 0; i = p.spareWorkerLocked() {
			p.retireIdleLocked(i)
		}
	}
	if len(p.idle) == 0 {
		return
	}
	at := clock.Never
	if p.mayShrinkLocked() {
		at = p.expiryLocked()
	}
	if q.delayed && q.len > 0 {
		at = min(at, q.timers().due())
	}
	// Under load the first keep-alive moves later with every task, and most
	// timers are canceled. Letting the alarm ring once for nothing is cheaper
	// than following them.
	if at < p.alarm {
		p.setAlarmLocked(at)
	}
	if p.leader == nil && p.alarm != clock.Never {
		p.leader = p.idle[0]
		p.leader.wake <- lead
	}
}

// spareWorkerLocked returns the index of an idle worker to retire, or -1. There
// is one if the pool has drained its queue for good, or is over max. Then those
// with no state go first.
func (p *Pool) spareWorkerLocked() int {
	if len(p.idle) == 0 {
		return -1
	}
	state, workers := p.ctl.state(), p.ctl.workers()
	drained := state != StateRunning && p.queue.len == 0 && (state != StateShutdown || p.owingLanes.Load() == 0)
	switch {
	case drained, workers-p.unready > p.max:
		return 0
	case workers > p.max:
		return slices.IndexFunc(p.idle, func(w *worker) bool { return w.unready })
	}
	return -1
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

// onAlarm is called by the leader when the alarm goes off. An early call does
// no harm.
func (p *Pool) onAlarm() {
	p.lock()
	p.alarm = clock.Never
	p.advanceLocked()
	for t := clock.Now(); p.expiryLocked() <= t; {
		p.retireIdleLocked(0)
	}
	p.unlock()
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

func (w *worker) continueCascade() {
	p := w.pool
	w.cascade = false
	p.mu.Lock()
	p.cascading = false
	p.unlock()
}

// startIdleLocked starts a worker with no task. Unless it has an init to call,
// it can be handed one at once.
func (p *Pool) startIdleLocked() {
	w := p.newWorkerLocked(stepPark)
	if p.init == nil {
		p.parkLocked(w)
	} else {
		w.step = stepInit
		w.setUnreadyLocked(true)
		w.leaveForInitLocked()
	}
	go w.loop()
}
