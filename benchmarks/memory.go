package main

import (
	"context"
	"fmt"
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

// peakShapes are the rows of the table of peak memory.
func peakShapes() (names []string, open map[string]func() *pool) {
	open = map[string]func() *pool{}
	add := func(name string, lib library, bounded bool) {
		names = append(names, name)
		open[name] = func() *pool { return lib.open(shape{workers: 20_000, bounded: bounded}) }
	}
	add(us+", bounded queue", libraries[0], true)
	for _, lib := range libraries {
		add(lib.name, lib, false)
	}
	return names, open
}

// peakMemory measures each library in a new process, whose heap has no history.
func peakMemory() [][]string {
	rows := [][]string{{"", "MiB of heap and stacks"}}
	names, _ := peakShapes()
	for _, name := range names {
		out, err := self("-peak", name).Output()
		must(err)
		rows = append(rows, []string{name, string(out)})
	}
	return rows
}

func printPeak(name string) error {
	_, open := peakShapes()
	if open[name] == nil {
		return fmt.Errorf("-peak: there is no library %q", name)
	}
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
	tasks(1, sleep)(open[name](), 1_000_000)
	close(stop)
	sampler.Wait()
	fmt.Print(whole(peak / (1 << 20)))
	return nil
}
