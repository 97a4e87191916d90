package executor

import (
	"errors"
	"fmt"
	"strconv"
)

// The errors of this package are these, or wrap them to add the pool's name or
// a setting. Test for them with [errors.Is].
var (
	// ErrRejected is matched by ErrSaturated, ErrShutdown and ErrDiscarded.
	ErrRejected = errors.New("executor: task rejected")

	// ErrSaturated means that there was no room for the task.
	ErrSaturated error = &kindError{ErrRejected, "executor: no room for the task"}

	// ErrShutdown means that the pool no longer accepts tasks.
	ErrShutdown error = &kindError{ErrRejected, "executor: the pool is shut down"}

	// ErrDiscarded means that a policy dropped the task.
	ErrDiscarded error = &kindError{ErrRejected, "executor: task discarded"}

	// ErrStopped means that the pool stopped before the task started, or while it ran.
	ErrStopped = errors.New("executor: the pool stopped")

	// ErrGoexit means that the function called [runtime.Goexit].
	ErrGoexit = errors.New("executor: the function called runtime.Goexit")

	// ErrInvalid means a bad argument or setting, which the message names.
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

// A PanicError is the error of a function that panicked. It is used as *PanicError.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // the goroutine's stack at the panic
}

// Error gives the panic's value, without the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("executor: panic: %v", e.Value) }

// Unwrap returns Value if that is an error, and otherwise nil.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// is is errors.Is for a user's error. That may be a nil pointer, whose Unwrap panics.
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
