package riverexecutor

import (
	"context"
	"errors"
	"fmt"

	"github.com/executor/executor"
)

// Test for these with [errors.Is].
var (
	// ErrNotFound means that the function has no task of that ID, or no longer.
	ErrNotFound = errors.New("riverexecutor: there is no such task")

	// ErrWorkerLost means that a task's function started three times, the last
	// time alone in its process, and each time the process died or went silent.
	ErrWorkerLost = errors.New("riverexecutor: the task's worker was lost three times")

	// ErrSuspended means that a step has not ended. Return it: the function runs
	// again when the step has ended. See [Func.Call].
	ErrSuspended = errors.New("riverexecutor: the step has not ended, so the function will run again")

	// ErrClosed means that the client has been closed.
	ErrClosed = errors.New("riverexecutor: the client is closed")
)

// An Error is what a function returned, of which only the text is stored. It is used as *Error.
type Error struct{ Message string }

// Error returns the message.
func (e *Error) Error() string { return e.Message }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: riverexecutor: %s", executor.ErrInvalid, fmt.Sprintf(format, args...))
}

var (
	errNilContext = invalid("the context is nil")
	errNoClient   = invalid("the client is nil or zero; make one with Open")
)

// failure describes a database's error. It matches the reason why ctx has ended, if that has.
func failure(ctx context.Context, doing string, err error) error {
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, ErrClosed):
		err = ErrClosed
	case cause != nil:
		err = ctx.Err()
	}
	return fmt.Errorf("riverexecutor: %s: %w", doing, err)
}
