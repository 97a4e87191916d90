package executor

import (
	"runtime/pprof"
	"sync/atomic"

	"github.com/executor/executor/internal/clock"
)

// A worker runs a pool's tasks, one after another, until keep-alive, a resize or
// shutdown retires it.
type worker struct {
	runner // its task, and the code that calls that task's function

	// Guarded by Pool.mu.
	wake      chan signal // made when it is first idle
	idleSince clock.Instant
	starting  bool // idle, but still in its init

	// Set under Pool.mu, for the wake-up that follows the unlock.
	signal     signal
	cascade    bool // once awake, it must wake the next idle worker: see dispatch.go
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
	lead                  // it stays idle, and waits for the pool's timer: see idle.go
	exit                  // it has been retired
)

// A step is what a worker does next. Any user's code can end the goroutine with
// runtime.Goexit, so the step is moved on before such code is called, and a new
// goroutine carries on from there.
type step uint8

const (
	stepInit   step = iota // call WithWorkerInit's function, if it was started with no task
	stepReady              // deal with that function's failure
	stepPark               // wait, idle, for a task
	stepRun                // run the task that it has been assigned
	stepFinish             // end that task, and take the next
	stepExit
)

// startLocked starts a worker with its first task.
func (p *Pool) startLocked(e entry) {
	w := p.newWorkerLocked(stepRun)
	p.assignLocked(&w.runner, e, handed)
	p.signalLocked(w, start)
}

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
			w.begin() // tells the task's lanes
			if w.env == nil && w.initErr == nil {
				w.init()
			}
			w.step = stepFinish
			if w.initErr != nil {
				w.skip(dropped, w.initErr)
				continue
			}
			// perform calls the hooks, the function and the error handler, recovers a
			// panic, and sets w.outcome and w.err. It skips a task whose context has ended.
			w.perform()
			pprof.SetGoroutineLabels(p.labels) // the task may have set its own
			if w.outcome == success && w.task.job == nil && p.queue.pollHead(&w.task) {
				w.step = stepRun // a fast path has done what stepFinish does
			}
		case stepFinish:
			p.mu.Lock() // not p.lock, which would close the submitters' fast path
			w.finishAndUnlock()
		case stepExit:
			return
		}
	}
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
	case !w.task.isZero(), stay && p.pollLocked(&w.runner): // a lane has given it a task, or the queue does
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
	switch tookNextFromFIFO := w.step == stepRun && p.isFIFO; {
	case !tookNextFromFIFO, p.load != nil, p.line.Len()+len(p.ready) > 0:
		p.balanceLocked()
	case w.task.job == nil:
		p.queue.openHead()
	}
	// The job is settled after the unlock, by flushAndUnlock. If all that it needs is
	// to be completed, it is quicker to do that here.
	if j != nil && p.callsUsersLocked(j) {
		p.settleLaterLocked(j)
		j = nil
	}
	p.flushAndUnlock()
	if j != nil {
		j.complete()
	}
}

// finishLocked counts the runner's task and frees its place. It returns the job, if
// there is one and its future is now to be made done. polls says that the runner will
// take the next task, which it may then have been assigned already.
func (p *Pool) finishLocked(r *runner, polls bool) *job {
	j, err := r.task.job, r.err
	r.task, r.err = entry{}, nil
	p.totals.count(r)
	if j == nil {
		return nil
	}
	j.err = err
	switch {
	case j.is(repeating):
		p.queue.reserved--
		if j.body.(*repeat).continueLocked(p) { // it is back in the queue
			return nil
		}
	case j.links != nil:
		if p.freeSlotsLocked(j, r, polls) { // it has no future, and its lane has reused it for another task
			return nil
		}
	}
	return j
}

// pollLocked gives r the next task, if one is ready.
func (p *Pool) pollLocked(r *runner) bool {
	if !p.queue.ready() {
		return false
	}
	p.assignLocked(r, p.takeLocked(), started)
	return true
}

// takeLocked takes the first task out of the queue, for a worker.
func (p *Pool) takeLocked() entry {
	if p.load != nil {
		p.load.moved = p.load.time()
	}
	return p.queue.pop()
}

// assignLocked gives r its next task, and claims its job. how is handed if r has
// yet to wake, and otherwise started.
func (p *Pool) assignLocked(r *runner, e entry, how event) {
	r.task = e
	if p.load != nil {
		r.assigned = p.load.time()
	}
	j := e.job
	if j == nil {
		return
	}
	if j.at.Load() != &p.running {
		j.at.Store(&p.running)
	}
	if j.is(repeating) {
		p.queue.reserved++
	}
	if j.links != nil {
		r.tellLanesOfStartLocked(how)
	}
}

// callsUsersLocked reports whether users' code may run between now and the moment at
// which j, which has finished, is done.
func (p *Pool) callsUsersLocked(j *job) bool {
	return p.pending.ended.Len() > 0 || !j.links.allDirectOn(p)
}

// retireLocked takes a worker that is neither idle nor busy out of the pool.
func (p *Pool) retireLocked(w *worker) {
	p.queue.closeFastPaths()
	p.runners.Remove(&w.runner)
	p.ctl.retireWorker()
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
