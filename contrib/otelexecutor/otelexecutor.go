// Package otelexecutor reports the metrics of executor pools, and a span for
// each of their tasks, through OpenTelemetry.
//
//	telemetry := otelexecutor.New()
//	pool := executor.NewFixedPool(8, executor.WithName("mail"), executor.WithObserver(telemetry))
//
// Every metric and span has the attribute "executor.pool.name".
package otelexecutor

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor"
)

// ScopeName is the instrumentation scope of the metrics and spans.
const ScopeName = "github.com/executor/executor/contrib/otelexecutor"

// Version returns the version of this instrumentation.
func Version() string { return "0.1.0" }

const (
	poolKey     = attribute.Key("executor.pool.name")
	outcomeKey  = attribute.Key("executor.task.outcome")
	waitKey     = attribute.Key("executor.task.wait") // in seconds
	onCallerKey = attribute.Key("executor.task.on_caller")
)

// An Option is a setting for [New].
type Option func(*config)

type config struct {
	tracers trace.TracerProvider
	meters  metric.MeterProvider
	loggers log.LoggerProvider
}

// WithTracerProvider sets where spans go. The default, and nil, is the global
// provider.
func WithTracerProvider(p trace.TracerProvider) Option {
	return func(c *config) { c.tracers = p }
}

// WithMeterProvider sets where metrics go. The default, and nil, is the global
// provider.
func WithMeterProvider(p metric.MeterProvider) Option {
	return func(c *config) { c.meters = p }
}

// WithLoggerProvider sets where exceptions go if
// OTEL_SEMCONV_EXCEPTION_SIGNAL_OPT_IN is "logs", or "logs/dup" to have span
// events as well. Without a provider or that variable, they are span events.
func WithLoggerProvider(p log.LoggerProvider) Option {
	return func(c *config) { c.loggers = p }
}

// An Instrumentation is an [executor.Observer] for any number of pools. It is
// safe for concurrent use and has no goroutine while they run. Its meter
// provider keeps it for good, so make one for the program, not one for each
// pool.
type Instrumentation struct {
	tracer  tracer
	metrics *metrics
}

// New returns an Instrumentation with no pools. A provider's errors go to
// [otel.Handle].
func New(opts ...Option) *Instrumentation {
	var c config
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	if c.tracers == nil {
		c.tracers = otel.GetTracerProvider()
	}
	if c.meters == nil {
		c.meters = otel.GetMeterProvider()
	}
	return &Instrumentation{
		newTracer(c),
		newMetrics(c.meters.Meter(ScopeName, metric.WithInstrumentationVersion(Version()), metric.WithSchemaURL(semconv.SchemaURL))),
	}
}

// Add reports p's sizes and totals, under its name. A name that is not valid
// UTF-8 is reported as [strconv.Quote] writes it.
//
// When p terminates, the Instrumentation lets go of it and its sizes. Its
// totals stay for good, and a pool that takes the name goes on from them. So
// give short-lived pools few names between them.
//
// [executor.WithObserver] calls Add for you. Add returns [executor.ErrInvalid]
// if p is nil, has no name, or has the name of a pool that was added and has
// not terminated.
func (in *Instrumentation) Add(p *executor.Pool) error { return in.metrics.pools.Add(p) }

// Hooks returns the hooks that make the spans and the histograms of time waited
// and time run. They work on any pool, added or not.
//
// A run's span is a child of the submitter's, and the parent of what the
// function starts. Each run of a repeating task begins a trace of its own, with
// a link to the submitter's span. A task that never ran has an instant span,
// which gives the reason.
func (in *Instrumentation) Hooks() executor.Hooks {
	return executor.Hooks{
		BeforeRun: func(ctx context.Context, t executor.TaskInfo) context.Context {
			ctx = in.tracer.start(ctx, t)
			in.metrics.waited.Record(ctx, t.Waited.Seconds(), in.metrics.attributes(t.Pool))
			return ctx
		},
		AfterRun: func(ctx context.Context, t executor.TaskInfo, err error) {
			in.metrics.ran.Record(ctx, t.Ran.Seconds(), in.metrics.attributes(t.Pool))
			in.tracer.endRun(ctx, err)
		},
		NotRun: func(ctx context.Context, t executor.TaskInfo, reason error) {
			in.tracer.endUnrun(in.tracer.start(ctx, t), t, reason)
		},
	}
}
