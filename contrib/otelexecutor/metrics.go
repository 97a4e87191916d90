package otelexecutor

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/roster"
)

// buckets reach from a hand-off between goroutines to a long batch job.
var buckets = []float64{1e-5, 1e-4, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

type metrics struct {
	workers, active, core, most, queued, capacity, blocked, waiting metric.Int64Observable
	submitted, ended, panicked, callerRan, limited                  metric.Int64Observable
	waited, ran                                                     metric.Float64Histogram

	pools *roster.Roster[metric.MeasurementOption] // with each one's attributes, ready made
}

func attributesOf(name string) metric.MeasurementOption {
	return metric.WithAttributes(poolKey.String(name))
}

func newMetrics(meter metric.Meter) *metrics {
	var all []metric.Observable
	keep := func(o metric.Int64Observable, err error) metric.Int64Observable {
		handle(err)
		all = append(all, o)
		return o
	}
	size := func(name, unit, about string) metric.Int64Observable {
		return keep(meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(about)))
	}
	total := func(name, about string) metric.Int64Observable {
		return keep(meter.Int64ObservableCounter(name, metric.WithUnit("{task}"), metric.WithDescription(about)))
	}
	duration := func(name, about string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(about),
			metric.WithExplicitBucketBoundaries(buckets...))
		handle(err)
		return h
	}
	m := &metrics{
		workers:   size("executor.workers", "{worker}", "Workers, idle or active."),
		active:    size("executor.active_workers", "{worker}", "Workers that have a task."),
		core:      size("executor.core_workers", "{worker}", "The pool's core size."),
		most:      size("executor.max_workers", "{worker}", "The pool's maximum size; absent if unbounded."),
		queued:    size("executor.queued_tasks", "{task}", "Tasks in the queue."),
		capacity:  size("executor.queue_capacity", "{task}", "Tasks that the queue can hold; absent if unbounded."),
		blocked:   size("executor.blocked_tasks", "{task}", "Tasks that wait for room in the pool."),
		waiting:   size("executor.waiting_tasks", "{task}", "Tasks that wait in a Limiter, key or helper on the pool."),
		submitted: total("executor.tasks.submitted", "Tasks submitted, with each repetition."),
		ended:     total("executor.tasks.ended", "Tasks that have ended, by outcome."),
		panicked:  total("executor.tasks.panicked", "Failed tasks that panicked or called Goexit."),
		callerRan: total("executor.tasks.caller_ran", "Tasks that ran on a caller's goroutine."),
		limited:   total("executor.tasks.limited", "Tasks that a Limiter or key on the pool rejected."),
		waited:    duration("executor.task.wait", "Time from a task's submission, or due time, to its start."),
		ran:       duration("executor.task.run", "Time that a task ran."),
		pools:     roster.New("otelexecutor", roster.Forever, attributesOf),
	}
	// One callback serves all pools: the SDK would deadlock if a terminated
	// pool's own callback unregistered itself.
	_, err := meter.RegisterCallback(m.observe, all...)
	handle(err)
	return m
}

func handle(err error) {
	if err != nil {
		otel.Handle(err)
	}
}

// attributes returns those of the pool called name, which an added pool has
// ready.
func (m *metrics) attributes(name string) metric.MeasurementOption {
	if ready, ok := m.pools.Lookup(name); ok {
		return ready
	}
	return attributesOf(roster.Text(name))
}

func (m *metrics) observe(_ context.Context, o metric.Observer) error {
	for _, pool := range m.pools.Read() {
		m.observePool(o, pool)
	}
	return nil
}

func (m *metrics) observePool(o metric.Observer, stats roster.Reading[metric.MeasurementOption]) {
	size := func(instrument metric.Int64Observable, n int) {
		if stats.Live && n != executor.Unbounded {
			o.ObserveInt64(instrument, int64(n), stats.Data)
		}
	}
	total := func(instrument metric.Int64Observable, n uint64) { o.ObserveInt64(instrument, int64(n), stats.Data) }
	ended := func(outcome string, n uint64) {
		o.ObserveInt64(m.ended, int64(n), metric.WithAttributes(poolKey.String(stats.Name), outcomeKey.String(outcome)))
	}
	size(m.workers, stats.Workers)
	size(m.active, stats.Active)
	size(m.core, stats.Core)
	size(m.most, stats.Max)
	size(m.queued, stats.Queued)
	size(m.capacity, stats.Capacity)
	size(m.blocked, stats.Blocked)
	size(m.waiting, stats.Waiting)
	total(m.submitted, stats.Submitted)
	ended("succeeded", stats.Succeeded)
	ended("failed", stats.Failed)
	ended("rejected", stats.Rejected)
	ended("dropped", stats.Dropped)
	ended("canceled", stats.Canceled)
	total(m.panicked, stats.Panicked)
	total(m.callerRan, stats.CallerRan)
	total(m.limited, stats.Limited)
}
