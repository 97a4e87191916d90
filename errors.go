package executor

import (
	"errors"
	"fmt"
	"strconv"
)

// The package returns these errors, sometimes wrapped with details such as the
// pool's name. Test for them with [errors.Is].
var (
	// ErrRejected means that an executor would not run a task. ErrSaturated,
	// ErrShutdown and ErrDiscarded all match it.
	ErrRejected = errors.New("executor: task rejected")

	// ErrSaturated means that there was no room for the task.
	ErrSaturated error = &kindError{ErrRejected, "executor: no room for the task"}

	// ErrShutdown means that the executor no longer accepts tasks.
	ErrShutdown error = &kindError{ErrRejected, "executor: the pool is shut down"}

	// ErrDiscarded means that a reject policy dropped the task.
	ErrDiscarded error = &kindError{ErrRejected, "executor: task discarded"}

	// ErrStopped means that the pool was stopped after it had accepted the
	// task.
	ErrStopped = errors.New("executor: the pool stopped")

	// ErrGoexit means that the function called [runtime.Goexit].
	ErrGoexit = errors.New("executor: the function called runtime.Goexit")

	// ErrInvalid means that an argument or option is invalid. The message names
	// it.
	ErrInvalid = errors.New("executor: invalid argument")
)

var (
	errNilContext  = invalid("the context is nil")
	errNilFunction = invalid("the function is nil")
	errNilExecutor = invalid("the executor is nil")
	errNoPool      = invalid("the executor is nil or a zero pool; make one with New, or a preset such as NewFixedPool or NewScheduledPool")

	// errAbandoned ends a task whose hook, policy or executor did not return.
	errAbandoned = errors.New("executor: a hook, policy or executor panicked or called runtime.Goexit")
)

// A kindError matches a more general error without repeating its text.
type kindError struct {
	kind error
	text string
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// check is how constructors that return no error report a bad argument.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// atLeast checks a number against its lower bound.
func atLeast[N ~int | ~int64](name string, value, least N) error {
	if value < least {
		return invalid("%s is %v; it must be at least %v", name, value, least)
	}
	return nil
}

// A PanicError is the error of a function that panicked. Use [errors.As] with a
// *PanicError to find it.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // the goroutine's stack at the panic
}

// Error returns the panic's value as text, without the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("executor: panic: %v", e.Value) }

// Unwrap returns Value if that is an error, and otherwise nil.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// is is errors.Is for a user's error. That may be a nil pointer, whose Unwrap
// panics.
func is(err, target error) bool {
	defer func() { _ = recover() }()
	return errors.Is(err, target)
}

// panicOf returns the *PanicError in a user's error, or nil.
func panicOf(err error) (crash *PanicError) {
	defer func() { _ = recover() }()
	errors.As(err, &crash)
	return crash
}

func enumName(kind string, value int, names ...string) string {
	if value < 0 || value >= len(names) {
		return kind + "(" + strconv.Itoa(value) + ")"
	}
	return names[value]
}
