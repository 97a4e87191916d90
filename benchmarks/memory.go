package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/executor/executor"
)

// inUse returns the bytes in heap objects and goroutine stacks.
func inUse() float64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}

// bytesEach returns what each of the n things that fill makes keeps alive.
func bytesEach(n int, fill func(n int)) string {
	debug.FreeOSMemory()
	before := inUse()
	fill(n)
	runtime.GC()
	return whole((inUse() - before) / float64(n))
}

func memoryForEach() [][]string {
	single := executor.NewFixedPool(1)
	defer single.Close()
	ran := make(chan struct{})
	signal := func(context.Context) { ran <- struct{}{} }
	busy, resume := stalled()
	defer resume()
	wide := executor.NewFixedPool(100_000)
	defer wide.Close()
	c := clocks[0].open()
	defer c.close()
	return [][]string{
		{"", "figure"},
		{"allocations for `Execute`", whole(testing.AllocsPerRun(1000, func() { must(single.Execute(bg, signal)); <-ran }))},
		{"allocations for `Submit` with `Get`", whole(testing.AllocsPerRun(1000, func() {
			_, err := executor.Go(bg, single, succeed).Get(bg)
			must(err)
		}))},
		{"bytes for a queued `Execute`", bytesEach(200_000, func(n int) {
			for range n {
				must(busy.Execute(bg, noop))
			}
		})},
		{"bytes for a queued future", bytesEach(200_000, func(n int) {
			for range n {
				executor.Go(bg, busy, succeed)
			}
		})},
		{"bytes for a pending timer", bytesEach(200_000, func(n int) { setFarOff(c, n) })},
		{"bytes for an idle worker, with its stack", bytesEach(100_000, func(n int) { wide.Prestart(n) })},
	}
}

func peakMemory() [][]string {
	measure := func(lib library, s shape) string {
		debug.FreeOSMemory()
		base, peak := inUse(), 0.0
		stop := make(chan struct{})
		var sampler sync.WaitGroup
		sampler.Go(func() {
			for tick := time.Tick(2 * time.Millisecond); ; {
				select {
				case <-tick:
					peak = max(peak, inUse()-base)
				case <-stop:
					return
				}
			}
		})
		p := lib.open(s)
		tasks(1, sleep)(p, 1_000_000)
		p.close()
		close(stop)
		sampler.Wait()
		return whole(peak / (1 << 20))
	}
	rows := [][]string{{"", "MiB of heap and stacks"}}
	rows = append(rows, []string{us + ", bounded queue", measure(libraries[0], shape{workers: 20_000, bounded: true})})
	for _, lib := range libraries {
		rows = append(rows, []string{lib.name, measure(lib, shape{workers: 20_000})})
	}
	return rows
}
