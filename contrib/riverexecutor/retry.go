package riverexecutor

import (
	"runtime/debug"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
)

// Retry has a task run again after an error or a time-out. Without it, those
// are final.
//
// again is given the number of the attempt, counted from 1, and the function's
// own error, or for a time-out one that matches [context.DeadlineExceeded]. It
// returns how long to wait, and whether to go on; [executor.Backoff] makes one.
// It is called in the worker, so the worker's setting counts. Between attempts
// the task holds nothing, and the count survives restarts.
//
// again is not called after a panic, a cancel, a suspension, a result that
// cannot be stored, or a run that a drain or a crash has interrupted. If it
// panics, the task fails with an [*executor.PanicError]. A task that is retried
// finds its steps as they ended, so a child that may fail needs a Retry of its
// own.
func Retry(again func(attempt int, err error) (time.Duration, bool)) FuncOption {
	return func(f *definition) {
		f.retry = &retryPolicy{again}
		if again == nil {
			f.err = invalid("Retry is given a nil function; executor.Backoff makes one")
		}
	}
}

type retryPolicy struct {
	again func(attempt int, err error) (time.Duration, bool)
}

// retryOrFail returns the change for an attempt that has ended with o, for
// which again is to get err.
func (a *attempt) retryOrFail(o outcome, err error) change {
	policy := a.queueOf(a.queueName).retry
	if policy == nil {
		return a.complete(o)
	}
	decision := make(chan change, 1)
	go func() { // again is a user's code, so it may block, panic or call Goexit
		c := a.complete(withMessage(failed, executor.ErrGoexit))
		defer func() {
			if v := recover(); v != nil {
				c = a.complete(outcomeOfPanic(v, debug.Stack()))
			}
			decision <- c
		}()
		if wait, goOn := policy.again(a.Retries+1, err); goOn {
			c = a.change(rivertype.JobStateRetryable, a.lost)
			c.Delay, c.Queue = max(wait, 0).Seconds(), a.latestQueue()
			c.Patch.metadata = metadata{WaitsFor: forRetry, Retries: a.Retries + 1, Error: &o}
		} else {
			c = a.complete(o)
		}
	}()
	select {
	case c := <-decision:
		return c
	case <-a.ctx.Done():
		return a.goBack()
	}
}
