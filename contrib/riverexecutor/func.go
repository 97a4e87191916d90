package riverexecutor

import (
	"context"
	"time"
)

// A Func is a named function whose tasks can run in any process. Make one with
// [Define], and pass it to [Client.Serve] in the processes that should run it.
type Func[In, Out any] struct {
	definition
	fn func(context.Context, In) (Out, error)
}

type definition struct {
	name, hash string
	timeout    time.Duration
	retry      *retryPolicy // nil if errors are final
	err        error        // of an option
}

// A FuncOption configures a function in [Define]. If one is invalid, every use
// of the function returns [executor.ErrInvalid].
type FuncOption func(*definition)

// Timeout limits each run of the function, counted from when it starts. The
// default is a minute, and the maximum a year. The time-out is stored with each
// task, so the submitter's setting applies.
func Timeout(d time.Duration) FuncOption {
	return func(f *definition) {
		f.timeout = d
		if d <= 0 || d > 365*24*time.Hour {
			f.err = invalid("the time-out is %v; it must be above zero and at most a year", d)
		}
	}
}

// Define returns a Func for fn. name identifies the function to other
// processes. It may be any string, and must not change while the function has
// tasks.
//
// Inputs and results are stored with [encoding/json], and may each be up to 16
// MiB. So only exported fields are stored, and text that may not be UTF-8
// belongs in a []byte. A number in an interface value is decoded as a float64,
// or as an [encoding/json.Number] if it is an integer that a float64 would
// round.
//
// If a task's input has a field that In lacks, or has with another type, the
// task waits for a worker whose In fits. So before you remove a field, wait
// until the tasks that have it are gone.
//
// fn may be nil in a process that only submits tasks.
func Define[In, Out any](name string, fn func(context.Context, In) (Out, error), opts ...FuncOption) *Func[In, Out] {
	f := &Func[In, Out]{definition{name: name, hash: hash(name), timeout: time.Minute}, fn}
	for i, opt := range opts {
		if opt == nil {
			f.err = invalid("option %d is nil", i)
		} else {
			opt(&f.definition)
		}
	}
	return f
}

func (f *Func[In, Out]) check() error {
	if f == nil || f.hash == "" {
		return invalid("the function is nil or zero; make one with Define")
	}
	return f.err
}

// A Handler is a function that [Client.Serve] can run. [Define] and [Func.On]
// make one.
type Handler interface {
	// servable returns the function's definition, or why it cannot be served.
	servable() (definition, error)
	// call runs it. The error is the function's own, for the executor to count.
	call(ctx context.Context, input []byte) (outcome, error)
}

func (f *Func[In, Out]) servable() (definition, error) {
	if err := f.check(); err != nil {
		return definition{}, err
	}
	if f.fn == nil {
		return definition{}, invalid("%.60q was defined with a nil function, so it can only be submitted", f.name)
	}
	return f.definition, nil
}

func (f *Func[In, Out]) call(ctx context.Context, input []byte) (outcome, error) {
	in, err := decodeWhole[In](input)
	if err != nil {
		return outcome{Kind: undecoded}, err
	}
	out, err := f.fn(ctx, in)
	if err != nil {
		return withMessage(failed, err), err
	}
	value, err := encode("the result", out)
	if err != nil {
		return withMessage(unfit, err), err
	}
	return outcome{Kind: succeeded, Value: value}, nil
}
