package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
)

// onBusyCores races empty tasks while another program computes on every core, as is usual
// on a server. The CPU time that a pool takes then matters as much as the wall time.
func onBusyCores() [][]string {
	other := self("-compute")
	stop, err := other.StdinPipe()
	must(err)
	must(other.Start())
	defer func() { must(stop.Close()); must(other.Wait()) }()

	rows := [][]string{{"ns a task, wall time / CPU time"}}
	for _, c := range oneToTwo.contenders {
		rows[0] = append(rows[0], c.name)
	}
	for _, w := range []workload{oneToTwo, oneToMany} {
		var contenders []build
		for _, c := range w.contenders {
			contenders = append(contenders, build{c.name, []string{w.name}, func(string) stopwatch { return inChild(w, c) }})
		}
		samples := make([][]sample, len(contenders))
		for run := range *runs {
			sampleBuilds(w, contenders, run, *rounds, samples)
		}
		row := []string{w.name}
		for _, s := range samples {
			wall, cpu := medianTimes(s, w.ops)
			row = append(row, fmt.Sprint(wall, " / ", cpu))
		}
		rows = append(rows, row)
	}
	return rows
}

// computeUntilEOF keeps every core busy until standard input ends.
func computeUntilEOF() error {
	for range runtime.GOMAXPROCS(0) {
		go func() {
			for {
				compute(1000)
			}
		}()
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}
