//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/executor/executor/internal/checkout"
)

// A shape is Serve's n, and the size of its pool.
type shape struct{ n, workers int }

var shapes = []shape{{100, 100}, {8, 8}, {100, 8}}

// printShapes is the program that race runs, once for each figure of each build.
func printShapes(database string) {
	var s shape
	must(fmt.Sscan(os.Args[1], &s.n, &s.workers))
	f := ours(database, s.n, s.workers)
	fmt.Println(int64(f.roundTrip), int64(f.batch))
}

// race runs this checkout and a commit in turn, and prints the medians.
func race(commit, dir string, engines []engine) {
	const folder = "contrib/riverexecutor/internal/bench"
	dir = must(os.MkdirTemp(dir, ""))
	programs := []string{must(os.Executable()), filepath.Join(dir, "bench")}
	check(checkout.Export(commit, dir, folder, "internal/checkout"))
	check(checkout.Build(programs[1], filepath.Join(dir, folder), "main.go", "idle.go", "race.go"))
	fmt.Printf("| Engine | n | Pool | Round trip: now, %s, and the lead | Tasks a second: likewise |\n|---|--:|--:|--:|--:|\n", commit)
	for i, e := range engines {
		for _, s := range shapes {
			var trips, batches [2][]time.Duration
			for run := range 2 * runs {
				which, f := run%2, figures{}
				cmd := exec.Command(programs[which], fmt.Sprint(s.n, s.workers))
				cmd.Env, cmd.Stderr = append(os.Environ(), "BENCH_SHAPES="+e.database()), os.Stderr
				must(fmt.Sscan(string(must(cmd.Output())), &f.roundTrip, &f.batch))
				trips[which], batches[which] = append(trips[which], f.roundTrip), append(batches[which], f.batch)
			}
			ms := func(which int) float64 { return 1e3 * median(trips[which]).Seconds() }
			rate := func(which int) float64 { return tasks / median(batches[which]).Seconds() }
			fmt.Printf("| %s | %d | %d | %.1f ms, %.1f ms, **%.2f** | %.0f, %.0f, **%.2f** |\n",
				[]string{"PostgreSQL", "SQLite"}[i], s.n, s.workers, ms(0), ms(1), ms(1)/ms(0), rate(0), rate(1), rate(0)/rate(1))
		}
	}
}
