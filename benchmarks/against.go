package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/executor/executor/internal/checkout"
)

// A build is today's workloads, built against one version of the library.
type build struct {
	name      string
	workloads []string // the names of those that the version can run
	start     func(workload string) stopwatch
}

// raceCommits prints how this checkout compares with each of commits.
func raceCommits(workloads []workload, commits []string) error {
	dir, err := os.MkdirTemp("", "against")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ours, err := newBuild("now", ".", filepath.Join(dir, "now"))
	if err != nil {
		return err
	}
	builds := []build{ours}
	for _, commit := range commits {
		tree, err := os.MkdirTemp(dir, "")
		if err == nil {
			err = checkout.Export(commit, tree, "benchmarks")
		}
		if err != nil {
			return err
		}
		theirs, err := newBuild(commit, filepath.Join(tree, "benchmarks"), filepath.Join(tree, "program"))
		if err != nil {
			return err
		}
		builds = append(builds, theirs)
	}
	fmt.Print(againstTable(workloads, builds, *runs, *rounds))
	return nil
}

// newBuild builds the workloads in folder, and none of the tables, which need
// more of the library than an early commit has.
func newBuild(name, folder, program string) (build, error) {
	files := []string{"serve_main.go", "child.go", "race.go", "workloads.go", "pools.go", "composition.go", "timers.go"}
	var err error
	for _, newer := range [][]string{{"pipeline.go", "jobs.go"}, {"pipeline.go"}, nil} {
		if err = checkout.Build(program, folder, slices.Concat(files, newer)...); err == nil {
			break
		}
	}
	if err != nil {
		return build{}, fmt.Errorf("the workloads cannot be built against %s: %w", name, err)
	}
	names, err := command(program).Output()
	return build{name, strings.Split(string(names), "\n"), func(w string) stopwatch { return served(command(program, w)) }}, err
}

// againstTable gives the first build's times, and their ratio to each other's.
// A ratio is the median over samples that were taken one right after the other,
// since a machine's speed may change from one second to the next.
func againstTable(workloads []workload, builds []build, runs, rounds int) table {
	rows := [][]string{{"workload", "ns", "ns of CPU"}}
	for _, b := range builds[1:] {
		rows[0] = append(rows[0], "time ÷ "+b.name+"'s", "CPU ÷ "+b.name+"'s")
	}
	for _, w := range workloads {
		samples := make([][]sample, len(builds))
		for run := range runs {
			sampleBuilds(w, builds, run, rounds, samples)
		}
		wall, cpu := medianTimes(samples[0], w.ops)
		row := []string{w.name, wall, cpu}
		for _, theirs := range samples[1:] {
			if theirs == nil {
				row = append(row, "", "")
				continue
			}
			wall, cpu := medianRatios(samples[0], theirs)
			row = append(row, ratio(wall), ratio(cpu))
		}
		rows = append(rows, row)
	}
	return table{"Beside other commits (under 1 is faster now)", rows}
}

// sampleBuilds starts a process for each build that has w, and has them take turns.
func sampleBuilds(w workload, builds []build, run, rounds int, samples [][]sample) {
	watches := map[int]stopwatch{}
	for i, b := range builds {
		if slices.Contains(b.workloads, w.name) {
			watches[i] = b.start(w.name)
			defer watches[i].close()
		}
	}
	for round := range rounds {
		for turn := range builds {
			i := (run + round + turn) % len(builds)
			if watch, ok := watches[i]; ok {
				samples[i] = append(samples[i], watch.time())
			}
		}
	}
}

// medianTimes returns the medians of samples, in ns an operation.
func medianTimes(samples []sample, ops int) (wall, cpu string) {
	each := time.Duration(ops)
	w, c := medianRatios(samples, slices.Repeat([]sample{{each, each}}, len(samples)))
	return whole(w), whole(c)
}

func medianRatios(a, b []sample) (wall, cpu float64) {
	var walls, cpus []float64
	for i := range a {
		walls = append(walls, float64(a[i].wall)/float64(b[i].wall))
		cpus = append(cpus, float64(a[i].cpu)/float64(b[i].cpu))
	}
	return median(walls), median(cpus)
}
