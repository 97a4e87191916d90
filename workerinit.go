package executor

import (
	"context"
	"fmt"
	"slices"
)

// WithWorkerInit gives each worker state of its own, which tasks get from
// [WorkerState]. init runs on the worker's goroutine before its first task, with
// a context that ends when the pool stops. cleanup, unless nil, runs on the same
// goroutine as that ends, and before the pool terminates. Both run again if a
// task ends the goroutine with [runtime.Goexit].
//
// If init fails, panics or calls Goexit, the task that the worker would have run
// is dropped with that error, and the next task tries a new worker. With no such
// task the error goes to the error handler, as does a panic in cleanup. Both run
// under no lock and may call the pool. While init blocks, its worker counts
// towards the pool's size and its first task waits.
func WithWorkerInit(init func(context.Context) (state any, cleanup func(), err error)) Option {
	return setNotNil("the worker init function", init != nil, func(c *config) { c.init = init })
}

// WorkerState returns the state that the function given to [WithWorkerInit] made
// for the worker that is running the task whose context is ctx. It is nil
// outside a task, without an init, and under [CallerRuns]. A subtask sees the
// state of its own worker, or of the lender if it runs in place.
func WorkerState(ctx context.Context) any {
	if ctx != nil {
		if r := taskContextOf(ctx); r != nil {
			return r.env.state
		}
	}
	return nil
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
