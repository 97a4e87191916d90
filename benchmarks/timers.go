package main

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/executor/executor"
)

// A clock is a source of timers behind the calls that the workloads make.
type clock interface {
	// bind returns a function that sets a timer for task. See pool.bind.
	bind(task func()) func(time.Duration) timer
	close()
}

// A timer is one of the two kinds, without the allocation of a closure or interface.
type timer struct {
	future  *executor.ScheduledFuture[struct{}]
	runtime *time.Timer
}

func (t timer) stop() {
	if t.future != nil && !t.future.Cancel() || t.runtime != nil && !t.runtime.Stop() {
		panic("a pending timer could not be stopped")
	}
}

type ourClock struct{ pool *executor.ScheduledPool }

func (c ourClock) close() { must(c.pool.Close()) }

func (c ourClock) bind(task func()) func(time.Duration) timer {
	fn := func(context.Context) (struct{}, error) { task(); return struct{}{}, nil }
	return func(d time.Duration) timer { return timer{future: executor.Schedule(bg, c.pool, d, fn)} }
}

type runtimeClock struct{}

func (runtimeClock) close() {}

func (runtimeClock) bind(task func()) func(time.Duration) timer {
	return func(d time.Duration) timer { return timer{runtime: time.AfterFunc(d, task)} }
}

var clocks = []struct {
	name string
	open func() clock
}{
	{us, func() clock { return ourClock{executor.NewScheduledPool(2)} }},
	{"AfterFunc", func() clock { return runtimeClock{} }},
}

func timerWorkloads() []workload {
	return []workload{
		onClocks("schedule and cancel, 10,000 pending", 200_000, 0.9, churn(10_000)),
		onClocks("schedule and cancel, none pending", 200_000, 0.9, churn(1)),
		onClocks("schedule and fire", 100_000, 0, func(c clock, ops int) time.Duration {
			var fired sync.WaitGroup
			fired.Add(ops)
			set := c.bind(fired.Done)
			return timed(func() {
				for range ops {
					set(time.Millisecond)
				}
				fired.Wait()
			})
		}),
	}
}

func onClocks(name string, ops int, target float64, run func(clock, int) time.Duration) workload {
	w := workload{name: name, ops: ops, target: target}
	for _, kind := range clocks {
		w.contenders = append(w.contenders, contender{name: kind.name, run: func(ops int) time.Duration {
			c := kind.open()
			defer c.close()
			return run(c, ops)
		}})
	}
	return w
}

// churn is time-outs that never fire: with n pending, each operation cancels the
// oldest and sets another, between one and two hours away.
func churn(n int) func(clock, int) time.Duration {
	return func(c clock, ops int) time.Duration {
		pending, set := make([]timer, n), c.bind(nothing)
		defer stopAll(pending)
		replace := func(i int) {
			pending[i%n].stop()
			pending[i%n] = set(time.Hour + rand.N(time.Hour))
		}
		for i := range n {
			replace(i)
		}
		return timed(func() {
			for i := range ops {
				replace(i)
			}
		})
	}
}

func stopAll(timers []timer) {
	for _, t := range timers {
		t.stop()
	}
}

func setFarOff(c clock, n int) []timer {
	timers, set := make([]timer, n), c.bind(nothing)
	for i := range timers {
		timers[i] = set(time.Hour + rand.N(time.Hour))
	}
	return timers
}
