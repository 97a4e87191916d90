package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/destel/rill"

	"github.com/executor/executor"
)

func init() { jobWorkloads = jobs }

func jobs() []workload {
	return []workload{
		{"ForEach, 64 wide", 100_000, 0, forEachOf(nothing)},
		{"ForEach, 64 wide, 20 µs of work", 5000, 0, forEachOf(work(20 * time.Microsecond))},
		{"PipeKeyed, 1 ms waits, hot keys", 3000, 1, []contender{{us, false, hotKeys(ourKeyedPipe)}, {"shards", false, hotKeys(hashedShards)}}},
	}
}

func forEachOf(task func()) []contender {
	each := func(forEach func(in []int, f func(int) error) error) func(int) time.Duration {
		return func(ops int) time.Duration {
			var calls atomic.Int64
			in := make([]int, ops)
			d := timed(func() { must(forEach(in, func(int) error { task(); calls.Add(1); return nil })) })
			expect(int(calls.Load()), ops)
			return d
		}
	}
	return []contender{
		{us, false, each(func(in []int, f func(int) error) error {
			p := executor.NewFixedPool(width)
			defer p.Close()
			return executor.ForEach(bg, p, width, executor.FromSlice(in), func(_ context.Context, v int) error { return f(v) })
		})},
		{"rill", false, each(func(in []int, f func(int) error) error { return rill.ForEach(rill.FromSlice(in, nil), width, f) })},
	}
}

// ourKeyedPipe has a window with room for every message, as hashedShards' channels have.
func ourKeyedPipe(keyOf []int, task func(int)) {
	p := executor.NewFixedPool(width)
	defer p.Close()
	in := make([]int, len(keyOf))
	for i := range in {
		in[i] = i
	}
	next := 0
	for i, err := range executor.PipeKeyed(bg, p, len(in), executor.FromSlice(in), func(i int) int { return keyOf[i] },
		func(_ context.Context, i int) (int, error) { task(i); return i, nil }) {
		must(err)
		expect(i, next)
		next++
	}
}
