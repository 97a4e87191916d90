// Package promexecutor exports the metrics of executor pools to Prometheus.
//
//	metrics := promexecutor.NewCollector()
//	pool := executor.NewFixedPool(8, executor.WithName("mail"), executor.WithHooks(metrics.Hooks()))
//	err := errors.Join(metrics.Add(pool), prometheus.Register(metrics))
//
// Every metric has the label "pool". The file alerts.yml, beside this package's
// source, has alerting rules for them.
package promexecutor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/executor/executor"
)

// A Collector is a [prometheus.Collector] for any number of named pools. It is
// safe for concurrent use and starts no goroutine.
type Collector struct {
	mu    sync.RWMutex
	pools map[string]*series // by label
}

// NewCollector returns a Collector with no pools.
func NewCollector() *Collector { return &Collector{pools: map[string]*series{}} }

// Add collects p until it terminates, under its name. A name that is not valid
// UTF-8 is labelled as [strconv.Quote] writes it.
//
// Add returns [executor.ErrInvalid] if p is nil, has no name, or has the name of
// a pool that was added and has not terminated.
func (c *Collector) Add(p *executor.Pool) error {
	if p == nil {
		return fmt.Errorf("%w: promexecutor: the pool is nil", executor.ErrInvalid)
	}
	name := p.Stats().Name
	if name == "" {
		return fmt.Errorf("%w: promexecutor: the pool has no name; give it one with executor.WithName", executor.ErrInvalid)
	}
	key := label(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pruneLocked()
	if c.pools[key] != nil {
		return fmt.Errorf("%w: promexecutor: there is a pool named %q already; use another name, or wait for its Done", executor.ErrInvalid, name)
	}
	c.pools[key] = newSeries(p, key)
	return nil
}

// Hooks returns the hooks that fill the histograms of time waited and time run.
// Give them to the pools that you add, and to no others: they know a pool only by
// its name. A pool without them is not timed, and its histograms stay empty.
func (c *Collector) Hooks() executor.Hooks {
	return executor.Hooks{
		BeforeRun: func(ctx context.Context, t executor.TaskInfo) context.Context {
			if s := c.lookup(t.Pool); s != nil {
				s.waited.Observe(t.Waited.Seconds())
			}
			return ctx
		},
		AfterRun: func(_ context.Context, t executor.TaskInfo, _ error) {
			if s := c.lookup(t.Pool); s != nil {
				s.ran.Observe(t.Ran.Seconds())
			}
		},
	}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(ch chan<- *prometheus.Desc) { describe(ch) }

// Collect implements [prometheus.Collector]. A pool's gauges and counters are all
// from the same moment.
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	c.mu.Lock()
	c.pruneLocked()
	all := slices.Collect(maps.Values(c.pools))
	c.mu.Unlock()
	for _, s := range all {
		s.collect(ch) // under no lock, since Stats may call hooks
	}
}

func (c *Collector) lookup(name string) *series {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.pools[label(name)]
}

func (c *Collector) pruneLocked() {
	maps.DeleteFunc(c.pools, func(_ string, s *series) bool {
		select {
		case <-s.pool.Done():
			return true
		default:
			return false
		}
	})
}

// label returns name as a label's value. One value that is not UTF-8 would fail
// the whole scrape, and quoting, unlike replacing, keeps two such names apart.
func label(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}
