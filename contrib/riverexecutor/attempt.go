package riverexecutor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
)

type attemptKey struct{}

func withAttempt(ctx context.Context, a *attempt) context.Context {
	return context.WithValue(ctx, attemptKey{}, a)
}

// attemptOf returns the attempt whose function was given ctx, or nil.
func attemptOf(ctx context.Context) *attempt {
	a, _ := ctx.Value(attemptKey{}).(*attempt)
	return a
}

// see sees a claim through: it runs the task or gives it back, stores which it
// was, and makes room for the next.
func (w *worker) see(c *claim) {
	defer w.release(c)
	a := &attempt{worker: w, claim: c, pass: &pass{id: newID(c.Job, c.Nonce), alone: c.lost >= maxAttempts-1}}
	end := a.decide()
	c.submitted()
	w.unended.Done()
	a.store(end)
	if c.Parent != "" || a.steps.any() {
		w.settleNow.send()
	}
	process.leave(a.pass) // only now, since a crash before the store would count against the task
	w.unstored.Done()

	switch {
	case a.started:
		select {
		case <-a.done:
		case <-w.storing.Done():
		}
	case a.rejected: // without a pause, the whole queue would be claimed and rejected at full speed
		c.cancel(nil)
		pause(w.serving, retryTime)
	}
}

// An attempt is a claim on its way through the executor. The claim's goroutine
// makes every decision, since the executor may block and the function may never
// return. The executor's goroutine runs only call.
type attempt struct {
	*worker
	*claim
	task
	pass  *pass
	steps steps

	started, rejected bool

	arrived chan context.Context // call sends the executor's context, and then waits for start
	start   chan time.Time       // the deadline; a task that has gone back never gets one
	decided atomic.Bool          // set by the function's return or its time-out, whichever is first
	done    chan struct{}        // closed when the executor has ended the task

	// These may be read once done is closed.
	outcome outcome
	err     error
	crashed bool // the function did not return
}

// decide returns what is to become of the job.
func (a *attempt) decide() change {
	if err := json.Unmarshal(a.args, &a.task); err != nil || a.Version < 1 || a.Version > version {
		return a.leaveToOthers(errors.Join(fmt.Errorf("the task is not stored in a format from v1 to v%d", version), err))
	}
	a.args = nil
	if a.pass.alone { // it will wait for the tasks that were claimed with it, so they must not wait for it
		a.submitted()
	}
	if a.rejected = !a.loadSteps(); a.rejected || !a.passGate() {
		return a.goBack()
	}

	a.arrived, a.start, a.done = make(chan context.Context), make(chan time.Time), make(chan struct{})
	go func() { // the executor may block, or run the function here
		defer a.submitted()
		a.ahead.Wait()
		executor.Go(withTrace(withAttempt(a.ctx, a), a.Trace), a.exec, a.call).OnDone(a.onDone)
	}()
	select {
	case ctx := <-a.arrived:
		a.submitted()
		return a.run(ctx)
	case <-a.done:
		a.rejected = true
		if errors.Is(a.err, executor.ErrShutdown) {
			a.startDrain(fmt.Errorf("riverexecutor: serving has stopped: %w", a.err))
		}
	case <-time.After(a.maxWait()):
	case <-a.ctx.Done():
	case <-a.serving.Done():
	}
	a.cancel(nil)
	return a.goBack()
}

// passGate gives up at a cancel or a drain.
func (a *attempt) passGate() bool {
	ctx, cancel := context.WithCancel(a.serving)
	defer cancel()
	defer context.AfterFunc(a.ctx, cancel)()
	return process.enter(ctx, a.pass)
}

// run counts the attempt, starts the function, and waits for its end. ctx is
// the context that the executor gave the task.
func (a *attempt) run(ctx context.Context) change {
	// The count must be stored first, since the function may kill the process.
	count := a.change(rivertype.JobStateRunning, a.lost+1)
	count.Starts = true
	state, err := a.write(count)
	if err != nil || state != rivertype.JobStateRunning || a.serving.Err() != nil {
		a.cancel(nil)
		a.rejected = err != nil
		return a.goBack()
	}
	began := time.Now()
	select {
	case a.start <- began.Add(a.Timeout):
		a.started = true
	case <-ctx.Done():
		return a.goBack()
	}

	timeout, draining := time.After(a.Timeout), a.serving.Done()
	for {
		select {
		case <-a.done:
			return a.judge(ctx, began, a.outcome, a.err)
		case <-timeout:
			if a.decided.CompareAndSwap(false, true) {
				return a.judge(ctx, began, a.timedOut(), nil)
			}
		case <-a.ctx.Done():
			return a.interrupted()
		case <-draining:
			draining = nil
			a.uncount()
		}
	}
}

// call is the task that the executor runs.
func (a *attempt) call(ctx context.Context) (err error) {
	var deadline time.Time
	select {
	case a.arrived <- ctx:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case deadline = <-a.start:
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	defer func() {
		if a.steps.close() { // whatever the function did then is no failure, for the executor either
			_ = recover()
			a.outcome, err = outcome{Kind: suspended}, nil
		}
	}()
	a.steps.open(ctx)
	a.outcome, err = a.queueOf(a.queueName).handler.call(ctx, a.Input)
	if !time.Now().Before(deadline) || !a.decided.CompareAndSwap(false, true) {
		a.outcome = a.timedOut()
		if err == nil {
			err = a.outcome.err()
		}
	}
	return err
}

func (a *attempt) onDone(_ struct{}, err error) {
	defer close(a.done)
	a.err = err
	if a.outcome.Kind != "" {
		return
	}
	a.outcome, a.crashed = withMessage(failed, err), true
	if crash, ok := errors.AsType[*executor.PanicError](err); ok {
		a.outcome = outcomeOfPanic(crash.Value, crash.Stack)
	}
}

func (a *attempt) timedOut() outcome { return withMessage(timedOut, a.Timeout) }

// judge makes an outcome final, unless it is a failure that was not the task's
// own fault. err is what the function returned.
func (a *attempt) judge(ctx context.Context, began time.Time, o outcome, err error) change {
	switch {
	case a.steps.close():
		return a.suspend()
	case o.Kind == succeeded:
	case o.Kind == undecoded:
		return a.leaveToOthers(err)
	case errors.Is(context.Cause(a.ctx), errCanceled):
		o = outcome{Kind: canceled}
	case a.ctx.Err() != nil, errors.Is(context.Cause(ctx), executor.ErrStopped), a.isShutdownError(err):
		return a.goBack()
	case o.Kind == timedOut && a.waitedInVain(began):
		return a.goBack()
	case o.Kind == timedOut && !a.pass.alone && a.stalls.since(began):
		// The worker was paused, which is to have been lost for a while.
		return a.change(rivertype.JobStateAvailable, a.lost+1)
	case o.Kind == timedOut:
		return a.retryOrFail(o, o.err())
	case o.Kind == failed && !a.crashed:
		return a.retryOrFail(o, err)
	}
	return a.complete(o)
}

// waitedInVain reports whether the function may have been waiting for a task
// that this process had stopped claiming, or had no room for.
func (a *attempt) waitedInVain(began time.Time) bool {
	waited, gateClosed := process.mayHaveWaited(a.pass, began)
	return waited && (gateClosed || a.serving.Err() != nil)
}

// isShutdownError reports whether the function failed because a pool or a
// client that it uses has closed, in a process that is stopping.
func (a *attempt) isShutdownError(err error) bool {
	defer func() { _ = recover() }() // err may be a nil pointer, whose Unwrap panics
	if !errors.Is(err, executor.ErrShutdown) && !errors.Is(err, executor.ErrStopped) && !errors.Is(err, ErrClosed) {
		return false
	}
	pool, isPool := a.exec.(interface{ Stats() executor.Stats })
	return a.serving.Err() != nil || a.serves.life.Err() != nil || isPool && pool.Stats().State != executor.StateRunning
}

// interrupted is for a function that is running when its context is canceled.
func (a *attempt) interrupted() change {
	switch cause := context.Cause(a.ctx); {
	case errors.Is(cause, errCanceled):
		return a.complete(outcome{Kind: canceled})
	case errors.Is(cause, errDrained):
		select { // so that a function that heeds its context does not overlap its next run
		case <-a.done:
			if a.outcome.Kind == succeeded {
				return a.complete(a.outcome)
			}
		case <-time.After(time.Second):
		}
	}
	return a.goBack()
}

// store tries until a change is made, or the worker stops. The sweeper of
// another worker then gives the task back.
func (a *attempt) store(c change) {
	_, err := a.write(c)
	for err != nil && pause(a.storing, retryTime) {
		if a.serving.Err() != nil {
			a.uncount()
		}
		_, err = a.write(c)
	}
	if err != nil && c.Patch.Output != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.unstoredErr = err
	}
}

// uncount takes back the count of the attempt, unless the database is away. It
// is for a drain, after which the process is lost through no task's fault.
func (a *attempt) uncount() { _, _ = a.write(a.change(rivertype.JobStateRunning, a.lost)) }

func (a *attempt) change(state rivertype.JobState, attempts int) change {
	return change{ticket: a.ticket, State: state, Attempts: attempts}
}

// goBack returns the task to its place in the queue, with no attempt used.
func (a *attempt) goBack() change { return a.change(rivertype.JobStateAvailable, a.lost) }

func (a *attempt) complete(o outcome) change {
	c := change{ticket: a.ticket, Attempts: a.lost + 1, InVersion1: a.Version == 1}
	c.end(o)
	return c
}

// leaveToOthers sets aside a task that this worker cannot decode. It is due at
// once for every other worker, and out of the way of the available tasks.
func (a *attempt) leaveToOthers(why error) change {
	if !a.seenBefore {
		a.log.Warn("riverexecutor: a task waits for a worker that can decode its input",
			"function", a.queueOf(a.queueName).name, "task", a.pass.id, "error", why)
	}
	c := a.change(rivertype.JobStateScheduled, a.lost)
	c.Patch.undecodedKey = a.undecodedKey()
	return c
}
