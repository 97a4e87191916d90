package otelexecutor

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor"
)

type tracer struct{ trace.Tracer }

// start returns a context whose span is the task's.
func (tr tracer) start(ctx context.Context, t executor.TaskInfo) context.Context {
	name, pool := "task", text(t.Pool)
	if pool != "" {
		name += " " + pool
	}
	opts := []trace.SpanStartOption{
		trace.WithAttributes(poolKey.String(pool), waitKey.Float64(t.Waited.Seconds()), onCallerKey.Bool(t.OnCaller)),
	}
	if t.Repeating {
		opts = append(opts, trace.WithNewRoot(), trace.WithLinks(trace.LinkFromContext(ctx)))
	}
	ctx, _ = tr.Start(ctx, name, opts...)
	return ctx
}

func endRun(span trace.Span, err error) {
	if err == nil {
		span.SetAttributes(outcomeKey.String("succeeded"))
	} else {
		span.SetAttributes(outcomeKey.String("failed"))
		fail(span, err)
	}
	span.End()
}

func endUnrun(span trace.Span, reason error) {
	outcome := outcomeOf(reason)
	span.SetAttributes(outcomeKey.String(outcome))
	if outcome != "canceled" || !errors.Is(reason, context.Canceled) { // to be called off is no fault
		fail(span, reason)
	}
	span.End()
}

// outcomeOf tells from its reason how a task that never ran has ended.
func outcomeOf(reason error) string {
	switch {
	case errors.Is(reason, executor.ErrDiscarded), errors.Is(reason, executor.ErrStopped):
		return "dropped"
	case errors.Is(reason, executor.ErrRejected): // before the context's errors: an expired Block has both
		return "rejected"
	case errors.Is(reason, context.Canceled), errors.Is(reason, context.DeadlineExceeded):
		return "canceled"
	}
	return "not_run" // the reason is a policy's or a worker init's own
}

// fail records err. Span.RecordError would not do: it takes the text unchecked,
// and has no way to be given the stack of a panic that is over.
func fail(span trace.Span, err error) {
	if !span.IsRecording() {
		return
	}
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		err = fmt.Errorf("the error is a nil %T", err) // its methods would panic, and end the program
	}
	kind, message := semconv.ErrorType(err), text(err.Error())
	event := []attribute.KeyValue{semconv.ExceptionType(kind.Value.AsString()), semconv.ExceptionMessage(message)}
	if p := (*executor.PanicError)(nil); errors.As(err, &p) {
		event = append(event, semconv.ExceptionStacktrace(text(string(p.Stack))))
	}
	span.SetAttributes(kind)
	span.AddEvent(semconv.ExceptionEventName, trace.WithAttributes(event...))
	span.SetStatus(codes.Error, message)
}
