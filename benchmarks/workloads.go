package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

// The workloads that other tables run again.
var (
	oneToTwo   = onPools("empty tasks, 1 producer, 2 workers", 200_000, 1.5, shape{workers: 2}, tasks(1, nothing))
	oneToMany  = onPools("empty tasks, 1 producer, 64 workers", 200_000, 2, shape{workers: 64}, tasks(1, nothing))
	manyToMany = onPools("empty tasks, 64 producers, 64 workers", 192_000, 2.5, shape{workers: 64}, tasks(64, nothing))
	futures    = onPools("1,000 futures, then their results", 100_000, 1.5, shape{workers: 64}, requests(1, 1000, false))
	roundTrip  = onPools("submit, get, submit, get", 50_000, 1, shape{workers: 64}, requests(1, 1, false))
)

// These are set by pipeline.go and jobs.go, which are left out of a build against
// a commit that lacks what they use.
var (
	pipelineWorkloads = func() []workload { return nil }
	jobWorkloads      = func() []workload { return nil }
)

func workloads() []workload {
	return append([]workload{
		oneToTwo, oneToMany, manyToMany,
		onPools("1 µs of work, 64 workers", 50_000, 1.05, shape{workers: 64}, tasks(1, work(time.Microsecond))),
		onPools("10 ms sleeps, 20,000 workers, cold", 100_000, 1, shape{workers: 20_000}, tasks(1, sleep)),
		futures, roundTrip,
		onPools("64 clients, 8 workers, 5 cancelable futures", 96_000, 1.25, shape{workers: 8}, requests(64, 5, true)),
		onPools("empty tasks, bounded queue, blocking", 200_000, 1.5, shape{workers: 64, bounded: true}, tasks(1, nothing)),
		onPools("empty tasks, no limit on workers", 200_000, 1, shape{}, tasks(1, nothing)),
	}, slices.Concat(compositionWorkloads(), pipelineWorkloads(), jobWorkloads(), timerWorkloads())...)
}

// A load does ops operations on a pool, and returns when they have all finished.
type load func(p *pool, ops int)

// onPools is a workload for every library that has such a pool. Each time is from
// before the pool is made until the last task has run.
func onPools(name string, ops int, target float64, s shape, l load) workload {
	w := workload{name: name, ops: ops, target: target}
	for _, lib := range librariesFor(s) {
		w.contenders = append(w.contenders, contender{lib.name, lib.baseline, func(ops int) time.Duration {
			var p *pool
			defer func() { p.close() }()
			return timed(func() { p = lib.open(s); l(p, ops) })
		}})
	}
	return w
}

func nothing() {}
func sleep()   { time.Sleep(10 * time.Millisecond) }

func tasks(producers int, task func()) load {
	return func(p *pool, ops int) {
		var done sync.WaitGroup
		done.Add(ops / producers * producers)
		submit := p.bind(func() { task(); done.Done() })
		together(producers, func() {
			for range ops / producers {
				submit()
			}
		})
		done.Wait()
	}
}

// requests has each client ask for n futures at a time, and check their results.
func requests(clients, n int, cancellable bool) load {
	return func(p *pool, ops int) {
		together(clients, func() {
			for range ops / clients / n {
				ctx, cancel := bg, nothing
				if cancellable {
					ctx, cancel = context.WithCancel(bg)
				}
				expect(p.request(ctx, n), n*(n-1)/2)
				cancel()
			}
		})
	}
}

func together(n int, f func()) {
	var wg sync.WaitGroup
	for range n {
		wg.Go(f)
	}
	wg.Wait()
}

func expect(got, want int) {
	if got != want {
		panic(fmt.Sprintf("a contender computed %d, not %d", got, want))
	}
}

// work returns a task that computes for about d.
func work(d time.Duration) func() {
	steps := int(float64(d) * stepsPerNanosecond())
	return func() { compute(steps) }
}

var stepsPerNanosecond = sync.OnceValue(func() float64 {
	const steps = 1_000_000
	fastest := time.Hour
	for range 10 {
		fastest = min(fastest, timed(func() { compute(steps) }))
	}
	return steps / float64(fastest)
})

func compute(steps int) {
	var x uint64
	for range steps {
		x = x*6364136223846793005 + 1
	}
	runtime.KeepAlive(x)
}
