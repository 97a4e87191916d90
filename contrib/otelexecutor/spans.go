package otelexecutor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/log"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/roster"
)

type tracer struct {
	trace.Tracer
	events bool       // exceptions are span events,
	logger log.Logger // or log records, or both; may be nil
}

// newTracer asks for no global logger provider, since the Go API moved that
// when it became stable.
func newTracer(c config) tracer {
	tr := tracer{Tracer: c.tracers.Tracer(ScopeName, trace.WithInstrumentationVersion(Version()), trace.WithSchemaURL(semconv.SchemaURL)), events: true}
	signal := os.Getenv("OTEL_SEMCONV_EXCEPTION_SIGNAL_OPT_IN")
	if asLogs := signal == "logs" || signal == "logs/dup"; asLogs && c.loggers != nil {
		tr.logger = c.loggers.Logger(ScopeName, log.WithInstrumentationVersion(Version()), log.WithSchemaURL(semconv.SchemaURL))
		tr.events = signal == "logs/dup"
	}
	return tr
}

// start returns a context whose span is the task's.
func (tr tracer) start(ctx context.Context, t executor.TaskInfo) context.Context {
	name, pool := "task", roster.Text(t.Pool)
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

func (tr tracer) endRun(ctx context.Context, err error) {
	span := trace.SpanFromContext(ctx)
	if err == nil {
		span.SetAttributes(outcomeKey.String("succeeded"))
	} else {
		span.SetAttributes(outcomeKey.String("failed"))
		tr.fail(ctx, err)
	}
	span.End()
}

func (tr tracer) endUnrun(ctx context.Context, t executor.TaskInfo, reason error) {
	span, outcome := trace.SpanFromContext(ctx), outcomeOf(reason)
	span.SetAttributes(outcomeKey.String(outcome))
	switch {
	case outcome == "canceled" && errors.Is(reason, context.Canceled): // to be called off is no fault
	case t.Repeating && errors.Is(reason, executor.ErrStopped): // nor is the end that every repetition comes to
	default:
		tr.fail(ctx, reason)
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
func (tr tracer) fail(ctx context.Context, err error) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() && tr.logger == nil {
		return
	}
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		err = fmt.Errorf("the error is a nil %T", err) // its methods would panic, and end the program
	}
	message, goType := roster.Text(err.Error()), semconv.ErrorType(err).Value.AsString()
	exception := []attribute.KeyValue{semconv.ExceptionType(goType), semconv.ExceptionMessage(message)}
	word := wordFor(err)
	if p := (*executor.PanicError)(nil); errors.As(err, &p) {
		word = "panic"
		exception = append(exception, semconv.ExceptionStacktrace(roster.Text(string(p.Stack))))
	}
	span.SetAttributes(semconv.ErrorTypeKey.String(cmp.Or(word, goType)))
	span.SetStatus(codes.Error, message)
	if tr.events {
		span.AddEvent(semconv.ExceptionEventName, trace.WithAttributes(exception...))
	}
	if tr.logger != nil {
		var record log.Record
		record.SetEventName("executor.task.exception")
		record.SetTimestamp(time.Now())
		record.SetSeverity(log.SeverityError)
		record.AddAttributes(exception...)
		tr.logger.Emit(ctx, record)
	}
}

// words are the values of error.type for the library's errors, the more
// particular first.
var words = []struct {
	err  error
	word string
}{
	{executor.ErrSaturated, "saturated"},
	{executor.ErrShutdown, "shutdown"},
	{executor.ErrDiscarded, "discarded"},
	{executor.ErrRejected, "rejected"},
	{executor.ErrStopped, "stopped"},
	{executor.ErrGoexit, "goexit"},
	{executor.ErrInvalid, "invalid"},
}

// wordFor returns the word for err, or "" if it is a user's own. One that wraps
// a context's is.
func wordFor(err error) string {
	for _, w := range words {
		if errors.Is(err, w.err) {
			return w.word
		}
	}
	switch err { //nolint:errorlint // see above
	case context.Canceled:
		return "canceled"
	case context.DeadlineExceeded:
		return "deadline_exceeded"
	}
	return ""
}
