package executor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/executor/executor/internal/clock"
)

// WithWorkerInit gives each worker its own state, such as a connection, which
// tasks get from [WorkerState].
//
// Each worker calls init on its own goroutine, before its first task. init's
// context is canceled when the pool stops. The worker calls cleanup, unless
// that is nil, on the same goroutine as it exits, and the pool terminates only
// after that. If a task calls [runtime.Goexit], the worker calls cleanup and
// then init again.
//
// While init is slow, the task that the worker was started for can be canceled,
// or run by another worker. If init fails, panics or calls Goexit, the error
// handler is called, the task waits for another worker, and init is tried again
// within a second. If no worker's init has succeeded, the task fails with
// init's error instead, and a repeating task loses one run.
//
// init and cleanup may call the pool. A panic in cleanup goes to the error
// handler.
func WithWorkerInit(init func(context.Context) (state any, cleanup func(), err error)) Option {
	return setNotNil("the worker init function", init != nil, func(c *config) { c.init = init })
}

// WorkerState returns the state that [WithWorkerInit] made for the current
// worker. ctx must be the context of a running task. A subtask that runs on its
// parent's goroutine, as in [Future.Join], gets the parent's state.
//
// WorkerState returns nil outside a task, in a pool without WithWorkerInit, and
// for a task that [CallerRuns] runs.
func WorkerState(ctx context.Context) any {
	if ctx != nil {
		if r := taskContextOf(ctx); r != nil {
			return r.env.state
		}
	}
	return nil
}

// inits counts a pool's workers that have no state yet. Pool.mu guards it.
type inits struct {
	unready  int     // all of them, idle ones too
	starting int     // those that are away: in their init, or in the pause before it
	firstTry int     // those of starting that have never failed
	wave     int     // goes up at a failure, in a pool with no healthy worker, unless awaited is above zero
	awaited  int     // the first tries that began in an earlier wave
	pauses   *pauses // nil unless a worker may be in its pause
}

// pauses ends the pause of every worker that is in one.
type pauses struct {
	ended    chan struct{}
	hopeless bool // each is to drop a task, and not try again
}

// initState is where a worker is with its init. Pool.mu guards it, while the
// worker is not in its init.
type initState struct {
	unready  bool
	initErr  error // of the try that has just ended; a worker that keeps it drops its task and retires
	lastErr  error // of the last try
	unheard  bool  // the handler has yet to be told of lastErr
	failures int   // in a row
	wave     int   // in which its first try began
	retryAt  clock.Instant
	pauses   *pauses // of the pause that it is about to begin
}

func (w *worker) setUnreadyLocked(unready bool) {
	switch {
	case unready == w.unready:
	case unready:
		w.pool.unready++
	default:
		w.pool.unready--
	}
	w.unready = unready
}

func (p *Pool) hasHealthyWorkerLocked() bool { return p.ctl.workers() > p.unready }

// leaveForInitLocked notes that w is about to call its init, after a pause if
// that has failed before.
func (w *worker) leaveForInitLocked() {
	p := w.pool
	p.away++
	p.starting++
	w.pauses = nil
	switch {
	case w.failures == 0:
		p.firstTry++
		w.wave = p.wave
	case w.retryAt > clock.Now():
		if p.pauses == nil {
			p.pauses = &pauses{ended: make(chan struct{})}
		}
		w.pauses = p.pauses
	}
}

func (w *worker) returnFromInitLocked() {
	w.pool.away--
	w.pool.starting--
}

func (p *Pool) endPausesLocked(hopeless bool) {
	if p.pauses != nil {
		p.pauses.hopeless = hopeless
		close(p.pauses.ended)
		p.pauses = nil
	}
}

// pause waits until the worker may try its init again, or has no reason to.
func (w *worker) pause() {
	p, pauses := w.pool, w.pauses
	w.step = stepInit
	if pauses == nil {
		return
	}
	select {
	case <-time.After(w.retryAt.Since(clock.Now())):
	case <-pauses.ended:
	}
	p.lock()
	if w.retryAt <= clock.Now() && p.next.Len() >= p.starting {
		w.reportLocked()
		p.unlock()
		return
	}
	w.returnFromInitLocked()
	w.afterFailureAndUnlock(pauses.hopeless)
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
	ctx := &new(singleContext).init(context.Background(), &env{pool: p}).taskContext
	ctx.flags.Store(placeClosed)
	err = protect(func() error {
		state, cleanup, err := p.init(ctx)
		if err == nil {
			w.env, w.cleanup = &env{pool: p, state: state}, cleanup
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

// ready follows the init.
func (w *worker) ready() {
	p := w.pool
	p.lock()
	w.returnFromInitLocked()
	if w.failures == 0 {
		p.firstTry--
		if w.wave < p.wave {
			p.awaited--
		}
	}
	if w.initErr == nil {
		w.setUnreadyLocked(false)
		w.initState = initState{}
		w.goOnAndUnlock(nil)
		return
	}
	w.failures++
	w.lastErr, w.initErr, w.unheard = w.initErr, nil, true
	w.retryAt = clock.Now().Add(min(10*time.Millisecond<<min(w.failures-1, 7), time.Second))
	hopeless := w.isHopelessLocked()
	if hopeless {
		w.retryAt = clock.Now()
		p.endPausesLocked(true)
	}
	w.afterFailureAndUnlock(hopeless)
}

// isHopelessLocked reports whether w, whose init has just failed, is to drop a
// task.
//
// To be turned down is quicker than to connect, so in a cold pool the first to
// finish is often the one that fails. It waits for the others that are trying
// then, but not for later ones, of which there may be no end.
func (w *worker) isHopelessLocked() bool {
	p := w.pool
	if p.hasHealthyWorkerLocked() {
		return false
	}
	if w.failures == 1 && w.wave == p.wave && p.awaited == 0 {
		p.wave, p.awaited = p.wave+1, p.firstTry
	}
	return p.awaited == 0 || w.wave < p.wave-1
}

// afterFailureAndUnlock has a worker whose init has failed drop a task, try
// again, become idle or retire.
func (w *worker) afterFailureAndUnlock(hopeless bool) {
	p := w.pool
	if hopeless && p.next.Len() == 0 && p.queue.ready() {
		p.putNextLocked(p.popLocked())
	}
	switch {
	case hopeless && p.next.Len() > 0:
		w.step, w.initErr = stepRun, w.lastErr
		p.assignLocked(&w.runner, p.takeLocked(), started)
	case p.next.Len() > p.starting:
		if p.hasHealthyWorkerLocked() {
			w.reportLocked()
		} // otherwise the error may yet be a task's
		w.step = stepPause
		w.leaveForInitLocked()
	default:
		w.reportLocked()
		w.step = stepPark
		p.parkLocked(w)
		// It stays beside a healthy worker, or each task would start another in
		// its place. So would a timer, if it is the last that can wait for one.
		if !p.hasHealthyWorkerLocked() && !p.keepsTimersLocked() {
			p.retireIdleLocked(slices.Index(p.idle, w))
		}
	}
	p.unlock()
}

// reportLocked tells the handler of the last failure, once, unless ShutdownNow
// caused it.
func (w *worker) reportLocked() {
	stopped := w.pool.ctl.state() == StateStopped && isOrderly(w.lastErr)
	if w.unheard && !stopped {
		w.pool.reportLocked(w.lastErr)
	}
	w.unheard = false
}
