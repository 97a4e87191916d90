package batch

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/share"
)

// A batch is the inputs of one call of fn. Once it is full, it belongs to the
// goroutine that sends it, and then to its task.
type batch[In, Out any] struct {
	*Batcher[In, Out]
	timer  *time.Timer
	filler *input[In, Out] // the input that filled it, or nil
	sent   chan struct{}   // closed when the executor has accepted or rejected it

	// goOn says that it has. The executor may run or end the batch before it
	// returns, and a Submit from the function or a callback must not wait for
	// that.
	goOn func()

	inputs  []*input[In, Out]
	results []Out  // one for each input, or nil if all have failed alike
	errs    Errors // likewise, or nil if none has failed
}

// runKey finds goOn in the context of a batch's function.
type runKey struct{}

var errAbandoned = errors.New("executor: batch: the executor called runtime.Goexit")

func (b *batch[In, Out]) send() {
	defer b.goOn()
	b.inputs = slices.DeleteFunc(b.inputs, (*input[In, Out]).hasEnded)
	if len(b.inputs) == 0 {
		b.inFlight.Done()
		return
	}
	executor.Go(context.Background(), executor.ExecutorFunc(b.pass), b.run)
}

// hasEnded reports whether the input has been canceled, or its context has
// ended.
func (in *input[In, Out]) hasEnded() bool {
	return in.promise.Future().Status() != executor.StatusPending
}

// pass gives the batch's task to the executor. However that goes, finish is
// called once.
func (b *batch[In, Out]) pass(t executor.Task) error {
	b.latest.Name(t, reflect.ValueOf(b.fn).Pointer())
	b.latest.Follow(t)
	for _, in := range b.inputs {
		share.Of(in.promise).Follow(t)
	}
	t, err := t.OnDone(b.finish), errAbandoned
	defer func() {
		if err != nil {
			t.Drop(err)
		}
	}()
	err = b.exec.ExecuteTask(t)
	return nil
}

func (b *batch[In, Out]) run(ctx context.Context) error {
	b.inputs = slices.DeleteFunc(b.inputs, func(in *input[In, Out]) bool { return in.hasEnded() || !in.promise.Start() })
	if len(b.inputs) == 0 {
		return nil
	}
	values := make([]In, len(b.inputs))
	for i, in := range b.inputs {
		values[i] = in.value
	}
	results, err := b.fn(context.WithValue(ctx, runKey{}, b.goOn), values)
	var errs Errors
	switch each := errors.As(err, &errs); {
	case err != nil && !each:
		return err
	case each && len(errs) != len(values):
		return invalid("the function returned %d errors for %d inputs", len(errs), len(values))
	case len(results) != len(values):
		return invalid("the function returned %d results for %d inputs", len(results), len(values))
	}
	b.results, b.errs = results, errs
	if len(errs.Unwrap()) == 0 {
		return nil
	}
	return err // so that the pool counts a failure
}

// finish ends the futures. err is the task's.
func (b *batch[In, Out]) finish(err error) {
	b.goOn()
	b.finishFrom(0, err)
}

func (b *batch[In, Out]) finishFrom(next int, err error) {
	defer func() {
		if next < len(b.inputs) {
			b.finishFrom(next, err) // a future's callback did not return
		} else {
			b.inFlight.Done()
		}
	}()
	for next < len(b.inputs) {
		i := next
		next++
		switch promise := b.inputs[i].promise; {
		case b.results == nil:
			promise.Drop(err)
		case b.errs != nil && b.errs[i] != nil:
			promise.Drop(b.errs[i])
		default:
			promise.Complete(b.results[i], nil)
		}
	}
}

// Errors is an error with which a batch's function fails only some of its
// inputs. It has an element for each input, which is nil if that input has
// succeeded. The function must still return a result for each input. It may
// wrap the Errors. If every element is nil, the batch has succeeded.
type Errors []error

// Error says how many inputs failed, and gives the first error.
func (e Errors) Error() string {
	failures := e.Unwrap()
	if len(failures) == 0 {
		return fmt.Sprintf("executor: batch: none of %d inputs failed", len(e))
	}
	return fmt.Sprintf("executor: batch: %d of %d inputs failed, the first with: %v", len(failures), len(e), failures[0])
}

// Unwrap returns the errors that are not nil.
func (e Errors) Unwrap() []error {
	return slices.DeleteFunc(slices.Clone(e), func(err error) bool { return err == nil })
}
