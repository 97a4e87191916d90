package executor

import (
	"math"
	"runtime"
	"time"
)

// NewFixedPool returns a pool of n workers.
//
// Its queue is unbounded, so tasks that arrive faster than they finish use up
// memory. To bound it, pass WithQueue(NewLinkedQueue(capacity)).
//
// Like all the presets, it panics with [ErrInvalid] where [New] would return that.
func NewFixedPool(n int, opts ...Option) *Pool {
	check(atLeast("n", n, 1))
	return preset(config{limits: limits{core: n, max: n}}, NewLinkedQueue(Unbounded), opts)
}

// NewCachedPool returns a pool that never queues: a task goes to an idle worker or
// a new one, and a worker that has been idle for 60 seconds retires.
//
// The number of its workers is unbounded, so tasks that arrive faster than they
// finish use up memory. To bound it, call Resize(0, max).
func NewCachedPool(opts ...Option) *Pool {
	return preset(config{limits: limits{max: Unbounded}}, NewSynchronousQueue(), opts)
}

// NewSinglePool returns a pool that runs one task at a time, in the order of
// submission, each happening before the next. Only a run in place, through
// nesting, overtakes. It refuses [Pool.Resize], [CallerRuns] and a queue that
// reorders.
//
// Its queue is unbounded. To bound it, pass WithQueue(NewLinkedQueue(capacity)).
func NewSinglePool(opts ...Option) *Pool {
	return preset(singleConfig(), NewLinkedQueue(Unbounded), opts)
}

func singleConfig() config {
	return config{setup: setup{single: true}, limits: limits{core: 1, max: 1}}
}

func preset(c config, q *Queue, opts []Option) *Pool {
	p, err := newPool(c, q, opts)
	check(err)
	return p
}

// SizeFor returns how many workers keep the given share of the processors busy
// with tasks that each spend wait waiting and compute computing:
//
//	GOMAXPROCS × utilization × (1 + wait/compute)
//
// rounded, and at least 1. It panics with [ErrInvalid] unless 0 < utilization ≤ 1,
// wait ≥ 0 and compute > 0.
func SizeFor(utilization float64, wait, compute time.Duration) int {
	if !(utilization > 0 && utilization <= 1) {
		panic(invalid("utilization is %v; it must be above 0 and at most 1", utilization))
	}
	check(atLeast("wait", wait, 0))
	check(atLeast("compute", compute, 1))
	n := math.Round(float64(runtime.GOMAXPROCS(0)) * utilization * (1 + float64(wait)/float64(compute)))
	if n >= Unbounded {
		return Unbounded
	}
	return max(int(n), 1)
}
