package promexecutor

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/executor/executor"
)

var (
	workers  = newDesc("executor_workers", "Workers, idle or active.")
	active   = newDesc("executor_active_workers", "Workers that have a task.")
	core     = newDesc("executor_core_workers", "The pool's core size.")
	most     = newDesc("executor_max_workers", "The pool's maximum size; +Inf if unbounded.")
	queued   = newDesc("executor_queued_tasks", "Tasks in the queue.")
	capacity = newDesc("executor_queue_capacity", "Tasks that the queue can hold; +Inf if unbounded.")
	blocked  = newDesc("executor_blocked_tasks", "Tasks that wait for room in the pool.")

	submitted = newDesc("executor_tasks_submitted_total", "Tasks submitted, with each repetition.")
	ended     = newDesc("executor_tasks_ended_total", "Tasks that have ended, by outcome.", "outcome")
	panicked  = newDesc("executor_tasks_panicked_total", "Failed tasks that panicked or called Goexit.")
	callerRan = newDesc("executor_tasks_caller_ran_total", "Tasks that ran on a caller's goroutine or in place.")
)

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"pool"}, labels...), nil)
}

// buckets reach from a hand-off between goroutines to a long batch job.
var buckets = []float64{1e-5, 1e-4, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// timings are a pool's histograms. Each pool has its own, so that they go with it.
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
	for _, d := range []*prometheus.Desc{workers, active, core, most, queued, capacity, blocked, submitted, ended, panicked, callerRan} {
		ch <- d
	}
	t := newTimings()
	t.waited.Describe(ch)
	t.ran.Describe(ch)
}

// series is the metrics of one pool.
type series struct {
	pool        *executor.Pool
	label       string
	timings     timings
	waited, ran prometheus.Observer
}

func newSeries(p *executor.Pool, label string) *series {
	t := newTimings()
	return &series{p, label, t, t.waited.WithLabelValues(label), t.ran.WithLabelValues(label)}
}

func (s *series) collect(ch chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, n int) {
		v := float64(n)
		if n == executor.Unbounded {
			v = math.Inf(1)
		}
		ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, v, s.label)
	}
	counter := func(d *prometheus.Desc, n uint64, outcome ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(n), append([]string{s.label}, outcome...)...)
	}
	stats := s.pool.Stats()
	gauge(workers, stats.Workers)
	gauge(active, stats.Active)
	gauge(core, stats.Core)
	gauge(most, stats.Max)
	gauge(queued, stats.Queued)
	gauge(capacity, stats.Capacity)
	gauge(blocked, stats.Blocked)
	counter(submitted, stats.Submitted)
	counter(ended, stats.Succeeded, "succeeded")
	counter(ended, stats.Failed, "failed")
	counter(ended, stats.Rejected, "rejected")
	counter(ended, stats.Dropped, "dropped")
	counter(ended, stats.Canceled, "canceled")
	counter(panicked, stats.Panicked)
	counter(callerRan, stats.CallerRan)
	s.timings.waited.Collect(ch)
	s.timings.ran.Collect(ch)
}
