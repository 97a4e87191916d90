package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

// pageLoads times the inspect page on a pool in which a million tasks wait.
func pageLoads() [][]string {
	rows := [][]string{{"a million waiting tasks", "ms to load the page", "longest call of Stats meanwhile, ms"}}
	idle := func(context.Context) {}
	for _, kind := range []struct {
		name   string
		submit func(p *executor.Pool, keys *executor.Keyed[int], i int) error
	}{
		{"in the queue", func(p *executor.Pool, _ *executor.Keyed[int], _ int) error { return p.Execute(bg, idle) }},
		{"each with a label of its own", func(p *executor.Pool, _ *executor.Keyed[int], i int) error {
			return p.Execute(pprof.WithLabels(bg, pprof.Labels("request", strconv.Itoa(i))), idle)
		}},
		{"on 100,000 keys", func(_ *executor.Pool, keys *executor.Keyed[int], i int) error {
			return keys.For(i%100_000).Execute(bg, idle)
		}},
	} {
		page, gate := inspect.New(), make(chan struct{})
		p := executor.NewFixedPool(1, executor.WithName("bench"), executor.WithObserver(page))
		must(p.Execute(bg, func(context.Context) { <-gate }))
		keys := executor.NewKeyed[int](p, 1, executor.Unbounded)
		for i := range 1_000_000 {
			must(kind.submit(p, keys, i))
		}
		var loads, stalls []float64
		for range *runs {
			load, stall := loadBesideStats(page, p)
			loads, stalls = append(loads, load.Seconds()*1000), append(stalls, stall.Seconds()*1000)
		}
		rows = append(rows, []string{kind.name, whole(median(loads)), fmt.Sprintf("%.1f", median(stalls))})
		close(gate)
		must(p.Close())
	}
	return rows
}

// loadBesideStats loads the page, while Stats, which needs the pool's lock, is called every 100 µs.
func loadBesideStats(page *inspect.Page, p *executor.Pool) (load, stall time.Duration) {
	runtime.GC()
	var loaded atomic.Bool
	var caller sync.WaitGroup
	caller.Go(func() {
		for !loaded.Load() {
			stall = max(stall, timed(func() { p.Stats() }))
			time.Sleep(100 * time.Microsecond)
		}
	})
	load = timed(func() { page.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)) })
	loaded.Store(true)
	caller.Wait()
	return load, stall
}
