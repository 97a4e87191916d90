package executor

import (
	"github.com/executor/executor/internal/serial"
)

// How a job that has ended becomes done, and on which goroutine users' code for
// that runs: its NotRun hooks, the error handler, Task.OnDone and
// Future.OnDone.
//
// That is normally the goroutine that ended it: its worker, or whoever called
// Cancel. But some goroutines only happen to find a job whose context has
// ended: one that reads a status, one that purges a queue, or the watch that
// all of a context's jobs share. They leave users' code to other goroutines,
// since it could wait for a lock that they hold, or hold up the next job.

// settle does what remains for a claimed job whose err and ending are set,
// under no lock. p may be nil.
func (j *job) settle(p *Pool) {
	if j.ending&unrun != 0 && j.callsUsersFirst(p) {
		if queues := j.elsewhere(); queues != nil {
			p.goHeld(queues, p, func() { j.settleHere(p) })
			return
		}
	}
	j.settleHere(p)
}

// settleHere defers its steps, so that a callback that panics loses nothing.
func (j *job) settleHere(p *Pool) {
	defer j.complete(p)
	j.holdLimits()
	switch {
	case j.links == nil:
	case j.ending&freed != 0:
		defer j.links.end(j.err, j.ending, p)
	default:
		defer j.links.end(j.err, j.ending, nil)
	}
	if j.ending&unrun != 0 {
		p.reportUnrun(j, j.err, j.ending)
	}
}

// callsUsersFirst reports whether users' code must run before j, which did not
// run, is done.
func (j *job) callsUsersFirst(p *Pool) bool {
	toHooks := j.ending&hooked != 0 && p != nil && p.hasNotRunHook()
	toHandler := !j.is(tied) || j.is(repeating) && !isOrderly(j.err)
	return toHooks || toHandler || j.links.hasOnDone()
}

// complete makes the job done and sees to its callbacks, under no lock. p may
// be nil.
func (j *job) complete(p *Pool) {
	var held *link
	if j.ending&holding != 0 {
		held = j.links
	}
	switch callbacks := j.publish(); {
	case callbacks == nil:
		held.releaseLimits()
	case held == nil:
		j.callBack(p, callbacks)
	default:
		j.callBack(p, append(callbacks, held.releaseLimits))
	}
}

// publish makes the job done, and returns its future's callbacks.
func (j *job) publish() (callbacks []func()) {
	final := succeeded
	switch {
	case j.err == nil:
	case j.started():
		final = failed
	default:
		final = notRun
	}
	j.body.done()
	j.mu.Lock()
	j.parent = nil
	if j.run.Load() != nil {
		j.run.Store(nil)
	}
	if !j.orphan {
		j.links = nil
	}
	callbacks = j.publishLocked(final)
	j.mu.Unlock()
	return callbacks
}

// callbacksOf is the key for a pool's callbacks, which must not hold up the
// hooks that other futures wait for.
type callbacksOf struct{ *Pool }

func (j *job) callBack(p *Pool, callbacks []func()) {
	switch queues := j.elsewhere(); {
	case queues == nil:
		callAll(callbacks)
	case j.is(retried): // its callback ends another future, which must not wait for users'
		p.goHeld(queues, j, func() { callAll(callbacks) })
	default:
		p.goHeld(queues, callbacksOf{p}, func() { callAll(callbacks) })
	}
}

// callAll calls callbacks in order, also after one that does not return.
func callAll(callbacks []func()) {
	defer func() {
		if len(callbacks) > 0 {
			callAll(callbacks)
		}
	}()
	for len(callbacks) > 0 {
		call := callbacks[0]
		callbacks = callbacks[1:]
		call()
	}
}

// elsewhere returns the queues on which the hooks and callbacks for j's end
// must run, or nil if they may run on the calling goroutine.
func (j *job) elsewhere() *serial.Queues {
	if o := j.observers.Load(); o != nil && (j.ending&unrun != 0 || j.is(promised)) {
		if queues := o.elsewhere.Load(); queues != nil {
			return queues
		}
	}
	if j.ending&aside != 0 {
		return new(serial.Queues)
	}
	return nil
}

// goHeld is queues.Go, and keeps p from terminating until f has returned. p may
// be nil.
func (p *Pool) goHeld(queues *serial.Queues, key any, f func()) {
	if p == nil {
		queues.Go(key, f)
		return
	}
	p.ctl.hold()
	queues.Go(key, func() { defer p.release(); f() })
}

// settleAll settles jobs in order, and then releases a hold on p, if p is not
// nil.
func settleAll(p *Pool, jobs jobList) {
	defer func() {
		if jobs.Len() > 0 {
			settleAll(p, jobs) // a callback did not return
		} else if p != nil {
			p.release()
		}
	}()
	for jobs.Len() > 0 {
		jobs.PopFront().settle(p)
	}
}
