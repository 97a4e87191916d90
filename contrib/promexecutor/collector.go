// Package promexecutor exports the metrics of executor pools to Prometheus.
//
//	metrics := promexecutor.NewCollector()
//	prometheus.MustRegister(metrics)
//	pool := executor.NewFixedPool(8, executor.WithName("mail"), executor.WithObserver(metrics))
//
// Every metric has the label "pool". The file alerts.yml, beside this package's
// source, has alerting rules for them.
package promexecutor

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/roster"
)

// A Collector is an [executor.Observer], and a [prometheus.Collector] for any
// number of named pools. It is safe for concurrent use, and has no goroutine
// while they run.
//
// A registry takes only one, since all have the same metrics: registering a
// second gives a [prometheus.AlreadyRegisteredError]. Share one among all of a
// program's pools.
type Collector struct {
	pools *roster.Roster[histograms]
}

// NewCollector returns a Collector with no pools.
func NewCollector() *Collector {
	return &Collector{roster.New("promexecutor", 10*time.Minute, newHistograms)}
}

// Add collects p under its name. A name that is not valid UTF-8 is labeled as
// [strconv.Quote] writes it.
//
// When p terminates, the Collector lets go of it and its gauges. Its counters
// and histograms stay for ten minutes, so that a scrape gets their last values.
// A pool that takes the name meanwhile goes on from them.
//
// [executor.WithObserver] calls Add for you. Add returns [executor.ErrInvalid]
// if p is nil, has no name, or has the name of a pool that was added and has
// not terminated.
func (c *Collector) Add(p *executor.Pool) error { return c.pools.Add(p) }

// Hooks returns the hooks that fill the histograms of time waited and time run.
// Give them to the pools that you add, and to no others: they know a pool only
// by its name. A pool without them is not timed, and its histograms stay empty.
func (c *Collector) Hooks() executor.Hooks {
	return executor.Hooks{
		BeforeRun: func(ctx context.Context, t executor.TaskInfo) context.Context {
			if h, ok := c.pools.Lookup(t.Pool); ok {
				h.waited.Observe(t.Waited.Seconds())
			}
			return ctx
		},
		AfterRun: func(_ context.Context, t executor.TaskInfo, _ error) {
			if h, ok := c.pools.Lookup(t.Pool); ok {
				h.ran.Observe(t.Ran.Seconds())
			}
		},
	}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(ch chan<- *prometheus.Desc) { describe(ch) }

// Collect implements [prometheus.Collector]. A pool's gauges and counters are
// all from the same moment.
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	for _, pool := range c.pools.Read() {
		collect(ch, pool)
	}
}
