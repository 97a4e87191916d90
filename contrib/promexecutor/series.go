package promexecutor

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/roster"
)

var (
	workers  = newDesc("executor_workers", "Workers, idle or active.")
	active   = newDesc("executor_active_workers", "Workers that have a task.")
	core     = newDesc("executor_core_workers", "The pool's core size.")
	most     = newDesc("executor_max_workers", "The pool's maximum size; +Inf if unbounded.")
	queued   = newDesc("executor_queued_tasks", "Tasks in the queue.")
	capacity = newDesc("executor_queue_capacity", "Tasks that the queue can hold; +Inf if unbounded.")
	blocked  = newDesc("executor_blocked_tasks", "Tasks that wait for room in the pool.")
	waiting  = newDesc("executor_waiting_tasks", "Tasks that wait in a Limiter, key or helper on the pool.")

	submitted = newDesc("executor_tasks_submitted_total", "Tasks submitted, with each repetition.")
	ended     = newDesc("executor_tasks_ended_total", "Tasks that have ended, by outcome.", "outcome")
	panicked  = newDesc("executor_tasks_panicked_total", "Failed tasks that panicked or called Goexit.")
	callerRan = newDesc("executor_tasks_caller_ran_total", "Tasks that ran on a caller's goroutine.")
	limited   = newDesc("executor_tasks_limited_total", "Tasks that a Limiter or key on the pool rejected.")
)

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"pool"}, labels...), nil)
}

// buckets reach from a hand-off between goroutines to a long batch job.
var buckets = []float64{1e-5, 1e-4, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// timings are a name's histograms. Each has its own, so that they go with it.
type timings struct{ waited, ran *prometheus.HistogramVec }

func newTimings() timings {
	histogram := func(name, help string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"pool"})
	}
	return timings{
		waited: histogram("executor_task_wait_seconds", "Time from a task's submission, or due time, to its start."),
		ran:    histogram("executor_task_run_seconds", "Time that a task ran."),
	}
}

func describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{workers, active, core, most, queued, capacity, blocked, waiting, submitted, ended, panicked, callerRan, limited} {
		ch <- d
	}
	t := newTimings()
	t.waited.Describe(ch)
	t.ran.Describe(ch)
}

// histograms are timings with their one label.
type histograms struct {
	timings     timings
	waited, ran prometheus.Observer
}

func newHistograms(label string) histograms {
	t := newTimings()
	return histograms{t, t.waited.WithLabelValues(label), t.ran.WithLabelValues(label)}
}

func collect(ch chan<- prometheus.Metric, stats roster.Reading[histograms]) {
	gauge := func(d *prometheus.Desc, n int) {
		v := float64(n)
		if n == executor.Unbounded {
			v = math.Inf(1)
		}
		ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, v, stats.Name)
	}
	counter := func(d *prometheus.Desc, n uint64, outcome ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(n), append([]string{stats.Name}, outcome...)...)
	}
	if stats.Live {
		gauge(workers, stats.Workers)
		gauge(active, stats.Active)
		gauge(core, stats.Core)
		gauge(most, stats.Max)
		gauge(queued, stats.Queued)
		gauge(capacity, stats.Capacity)
		gauge(blocked, stats.Blocked)
		gauge(waiting, stats.Waiting)
	}
	counter(submitted, stats.Submitted)
	counter(ended, stats.Succeeded, "succeeded")
	counter(ended, stats.Failed, "failed")
	counter(ended, stats.Rejected, "rejected")
	counter(ended, stats.Dropped, "dropped")
	counter(ended, stats.Canceled, "canceled")
	counter(panicked, stats.Panicked)
	counter(callerRan, stats.CallerRan)
	counter(limited, stats.Limited)
	stats.Data.timings.waited.Collect(ch)
	stats.Data.timings.ran.Collect(ch)
}
