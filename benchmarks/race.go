package main

import (
	"cmp"
	"slices"
	"time"
)

// A workload is one job that each of its contenders does. The first is executor.
type workload struct {
	name       string
	ops        int
	target     float64 // the lead that we aim for, or 0
	contenders []contender
}

type contender struct {
	name     string
	baseline bool // shown, but not a rival for the lead
	run      func(ops int) time.Duration
}

const us = "executor"

type result struct {
	workload
	times map[string][]float64 // for each contender, ns an operation in each run
	leads []float64            // in each run
}

// race times the workloads. In each run the contenders take turns, starting with
// a different one in each round, so that a noisy moment is not always the same one's.
func race(workloads []workload, runs, rounds int, start func(workload, contender) stopwatch) []result {
	results := make([]result, len(workloads))
	for i, w := range workloads {
		results[i] = result{workload: w, times: map[string][]float64{}}
	}
	for run := range runs {
		for i := range results {
			results[i].addRun(run*rounds, rounds, start)
		}
	}
	return results
}

func (r *result) addRun(firstRound, rounds int, start func(workload, contender) stopwatch) {
	watches := map[string]stopwatch{}
	for _, c := range r.contenders {
		watches[c.name] = start(r.workload, c)
		defer watches[c.name].close()
	}
	samples := map[string][]float64{}
	for round := range rounds {
		for turn := range r.contenders {
			c := r.contenders[(firstRound+round+turn)%len(r.contenders)]
			samples[c.name] = append(samples[c.name], float64(watches[c.name].time().wall)/float64(r.ops))
		}
	}
	for name, s := range samples {
		r.times[name] = append(r.times[name], median(s))
	}
	r.leads = append(r.leads, median(samples[r.fastestRival(samples)])/median(samples[us]))
}

func (w workload) fastestRival(times map[string][]float64) string {
	rivals := slices.DeleteFunc(slices.Clone(w.contenders[1:]), func(c contender) bool { return c.baseline })
	return slices.MinFunc(rivals, func(a, b contender) int {
		return cmp.Compare(median(times[a.name]), median(times[b.name]))
	}).name
}

func median[T cmp.Ordered](values []T) T { return percentile(values, 50) }

func percentile[T cmp.Ordered](values []T, p int) T {
	return slices.Sorted(slices.Values(values))[len(values)*p/100]
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// must stops the benchmark if a contender fails, since its time would mean nothing.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
