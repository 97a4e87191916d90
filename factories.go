package executor

import (
	"math"
	"runtime"
	"time"
)

// NewFixedPool returns a pool of n workers.
//
// Its queue is unbounded, so it uses more and more memory while tasks arrive
// faster than they finish. To bound the queue, pass
// WithQueue(NewLinkedQueue(capacity)).
//
// NewFixedPool panics where [New] would return an error. So do the other
// constructors that return only a pool.
func NewFixedPool(n int, opts ...Option) *Pool {
	check(atLeast("n", n, 1))
	return preset(config{limits: limits{core: n, max: n}}, NewLinkedQueue(Unbounded), opts)
}

// NewCachedPool returns a pool that never queues a task. Each task goes to an
// idle worker or a new one, and a worker exits after 60 seconds without a task.
//
// The number of workers is unbounded, so the pool uses more and more memory
// while tasks arrive faster than they finish. To bound it, call Resize(0, max).
func NewCachedPool(opts ...Option) *Pool {
	return preset(config{limits: limits{max: Unbounded}}, NewSynchronousQueue(), opts)
}

// NewSinglePool returns a pool that runs one task at a time, in the order of
// submission. Each task happens before the next. The one exception to the order
// is a subtask that its parent waits for: see [Future.Join].
//
// Its queue is unbounded. To bound it, pass
// WithQueue(NewLinkedQueue(capacity)). [Pool.Resize], [CallerRuns] and a queue
// that reorders tasks give [ErrInvalid].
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

// SizeFor returns the number of workers that keeps the given fraction of the
// processors busy, if each task waits for the duration wait and computes for
// the duration compute:
//
//	GOMAXPROCS × utilization × (1 + wait/compute)
//
// The result is rounded, and at least 1. SizeFor panics with [ErrInvalid]
// unless 0 < utilization ≤ 1, wait ≥ 0 and compute > 0.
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
