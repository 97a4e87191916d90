package riverexecutor

import (
	"context"
	"errors"
	"fmt"

	"github.com/executor/executor"
)

// Test for these with [errors.Is].
var (
	// ErrNotFound means that there is no task with the ID, or that it has been
	// deleted.
	ErrNotFound = errors.New("riverexecutor: there is no such task")

	// ErrWorkerLost means that a task's function started three times, and each
	// time its process died or stopped responding. The third time, nothing else
	// was running in that process.
	ErrWorkerLost = errors.New("riverexecutor: the task's worker was lost three times")

	// ErrSuspended means that a step has not ended. The function that gets it
	// should return it, and will run again when the step has ended. See
	// [Func.Call].
	ErrSuspended = errors.New("riverexecutor: the step has not ended, so the function will run again")

	// ErrClosed means that the client has been closed.
	ErrClosed = errors.New("riverexecutor: the client is closed")
)

// An Error is an error that a task's function returned. Only the text is
// stored, so [errors.Is] does not match the original. Use [errors.As] with an
// *Error to find it.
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

// failure describes a database's error. It matches the reason why ctx has
// ended, if that has.
func failure(ctx context.Context, doing string, err error) error {
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, ErrClosed):
		err = ErrClosed
	case cause != nil:
		err = ctx.Err()
	}
	return fmt.Errorf("riverexecutor: %s: %w", doing, err)
}
