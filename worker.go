package executor

import (
	"runtime/pprof"
	"sync/atomic"

	"github.com/executor/executor/internal/clock"
)

// A worker runs a pool's tasks, one after another, until keep-alive, a resize
// or shutdown retires it.
type worker struct {
	runner // its task, and the code that calls that task's function

	// Guarded by Pool.mu.
	wake      chan signal // made when it is first idle
	idleSince clock.Instant
	initState

	// Set under Pool.mu, for the wake-up that follows the unlock.
	signal     signal
	cascade    bool // once awake, it must wake the next idle worker: see dispatch.go
	nextToWake *worker

	parked atomic.Bool // waiting on wake, so a signal takes effect at once

	// Its own.
	step    step
	cleanup func()
}

// A signal is why a worker is woken.
type signal uint8

const (
	start   signal = iota // it has no goroutine yet
	runTask               // it has been assigned a task
	runInit               // it is to call its init
	lead                  // it stays idle, and waits for the pool's timer: see idle.go
	exit                  // it has been retired
)

// A step is what a worker does next. Any user's code can end the goroutine with
// runtime.Goexit, so the step is moved on before such code is called, and a new
// goroutine carries on from there.
type step uint8

const (
	stepPause  step = iota // wait before another try at the init: see workerinit.go
	stepInit               // call WithWorkerInit's function
	stepReady              // deal with that function's result
	stepPark               // wait, idle, for a task
	stepRun                // run the task that it has been assigned
	stepFinish             // end that task, and take the next
	stepReturn             // take the next task, after the last one's callbacks
	stepExit
)

// startLocked starts a worker with its first task.
func (p *Pool) startLocked(e entry) {
	switch {
	case p.init != nil: // which may be slow, or fail, so any worker may take the task
		p.putNextLocked(e)
		p.startIdleLocked()
	case p.mayStartLocked(e.job()):
		w := p.newWorkerLocked(stepRun)
		p.assignLocked(&w.runner, e, handed)
		p.signalLocked(w, start)
	}
}

func (p *Pool) newWorkerLocked(first step) *worker {
	w := &worker{runner: runner{pool: p}, step: first}
	if p.init == nil {
		w.env = &env{pool: p}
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
	p.resetLabels()
	for {
		switch w.step {
		case stepPause:
			w.recordIdle()
			w.pause()
		case stepInit:
			w.step = stepReady
			w.recordInit()
			w.init()
		case stepReady:
			w.ready()
		case stepPark:
			w.recordIdle()
			w.park()
		case stepRun:
			if w.cascade {
				w.continueCascade()
			}
			w.begin() // tells the task's lanes
			w.step = stepFinish
			switch {
			case w.initErr != nil:
				w.skip(dropped, w.initErr)
			case w.job.Load() == nil && len(p.hooks) == 0:
				w.runStreak() // a fast path for what follows
			default:
				// perform calls the hooks, the function and the error handler,
				// recovers a panic, and sets w.outcome and w.err. It skips a
				// task whose context has ended.
				w.perform()
				p.resetLabels()
				if w.poll() { // a fast path, which does what stepFinish does
					w.step = stepRun
				}
			}
		case stepFinish:
			p.mu.Lock() // not p.lock, which would close the submitters' fast path
			w.finishAndUnlock()
		case stepReturn:
			p.mu.Lock()
			p.away--
			w.goOnAndUnlock(nil)
		case stepExit:
			return
		}
	}
}

// resetLabels gives a worker the pool's profiler labels, in place of a
// submitter's or a task's.
func (p *Pool) resetLabels() { pprof.SetGoroutineLabels(p.labels) }

// park waits until the worker has a task or has been retired.
func (w *worker) park() {
	w.parked.Store(true)
	s := <-w.wake
	for s == lead {
		s = w.lead()
	}
	w.parked.Store(false)
	switch s {
	case runInit:
		w.step = stepPause
	case exit:
		w.step = stepExit
	default:
		w.step = stepRun
	}
}

// finishAndUnlock ends the worker's task. One critical section moves the
// totals, frees the place, moves lanes on, takes the next task and admits a
// blocked submitter, so that nobody can see a state in between.
//
// But if the task has callbacks, the worker is away until they have returned,
// and takes its next task only then: see away.go.
func (w *worker) finishAndUnlock() {
	p := w.pool
	p.queue.closeHead()
	if p.load != nil {
		p.measureLocked(w)
	}
	callsBack := w.job.Load().hasCallbacks()
	j := p.finishLocked(&w.runner, !callsBack && w.env != nil && w.staysLocked())
	if j == nil || !callsBack {
		w.goOnAndUnlock(j)
		return
	}
	w.step = stepReturn
	p.away++
	p.settleLaterLocked(j)
	p.unlock()
}

// staysLocked reports whether the worker may stay in the pool, which may be
// over a lowered max. Workers whose init has not succeeded do not count against
// one whose init has, since theirs may never succeed.
func (w *worker) staysLocked() bool {
	p := w.pool
	workers := p.ctl.workers()
	if !w.unready {
		workers -= p.unready
	}
	return w.initErr == nil && workers <= p.max
}

// goOnAndUnlock has the worker take a task, become idle or retire. Then it
// settles j, the worker's last task, unless that is nil.
func (w *worker) goOnAndUnlock(j *job) {
	p := w.pool
	if w.env == nil {
		w.setUnreadyLocked(true) // if a task has called Goexit, it needs its init again
	}
	switch stays := w.staysLocked(); {
	case w.job.Load() != nil, stays && !w.unready && p.pollLocked(&w.runner): // a lane has given it a task, or the queue does
		w.step = stepRun
	case stays:
		w.step = stepPark
		w.contexts.end()
		p.parkLocked(w)
	default:
		w.step = stepExit
		p.retireLocked(w)
	}
	// One task out and the next one in touches none of the invariants in
	// dispatch.go, unless there is somebody to take the room, or a lane to
	// move, or a timer to set.
	switch tookNextFromFIFO := w.step == stepRun && p.isFIFO; {
	case !tookNextFromFIFO, p.load != nil, p.line.Len()+len(p.ready) > 0:
		p.balanceLocked()
	default:
		p.queue.openHead(w.job.Load())
	}
	if j == nil {
		p.flushAndUnlock()
		return
	}
	j.ending |= aside // a callback may have been added just now, and the worker is no longer free for it
	if p.pending.ended.Len() > 0 || !j.links.allDirectOn(p) {
		p.settleLaterLocked(j)
		p.flushAndUnlock()
		return
	}
	p.flushAndUnlock()
	j.complete(p) // which is all that settle would do, and quicker
}

// finishLocked counts the runner's task and frees its place. It returns the
// job, if there is one and its future is now to be made done. polls says that
// the runner will take the next task, which it may then have been assigned
// already.
func (p *Pool) finishLocked(r *runner, polls bool) *job {
	j, err := r.job.Load(), r.err
	r.plain, r.err = plainTask{}, nil
	p.totals.count(r)
	if j == nil {
		return nil
	}
	r.job.Store(nil)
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
	for p.next.Len() > 0 || p.queue.ready() {
		if e := p.takeLocked(); p.mayStartLocked(e.job()) {
			p.assignLocked(r, e, started)
			return true
		}
	}
	return false
}

// takeLocked takes the task that is to run next. There must be one.
func (p *Pool) takeLocked() entry {
	if p.next.Len() > 0 {
		return p.removeNextLocked(p.next.Front()).entry()
	}
	return p.popLocked()
}

// popLocked takes the first task out of the queue, for a worker.
func (p *Pool) popLocked() entry {
	if p.load != nil {
		p.load.moved = p.load.time()
	}
	return p.queue.pop()
}

// assignLocked gives r its next task, and claims its job. how is handed if r
// has yet to wake, and otherwise started.
func (p *Pool) assignLocked(r *runner, e entry, how event) {
	j := e.job()
	if j == nil {
		r.plain = plainTask(e)
	} else {
		r.job.Store(j)
	}
	if p.load != nil {
		p.measureStartLocked(r)
	}
	if j == nil {
		return
	}
	j.at.Store(&p.running)
	if j.is(repeating) {
		p.queue.reserved++
	}
	if j.links != nil {
		r.tellLanesOfStartLocked(how)
	}
}

// retireLocked takes a worker that is neither idle nor busy out of the pool.
func (p *Pool) retireLocked(w *worker) {
	p.queue.closeFastPaths()
	w.setUnreadyLocked(false)
	p.runners.Remove(&w.runner)
	p.ctl.retireWorker()
}

// unwind runs as the worker's goroutine ends, for whatever reason.
func (w *worker) unwind() {
	if v := recover(); v != nil {
		panic(v) // from a hook or the handler: the program ends, with nothing done after it
	}
	defer func() {
		w.dropRecord()
		if w.step == stepExit {
			w.pool.release()
		} else {
			go w.loop()
		}
	}()
	if w.pool.init != nil {
		w.recordInit()
		w.cleanUp()
	}
}
