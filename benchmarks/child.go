package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// Each contender is timed in a process of its own. The runtime never forgets a
// goroutine, and every collection walks them all, so in a shared process one that
// started 100,000 would tax whichever of the others allocates most.

// A stopwatch times one contender on one workload, as often as asked, until it is closed.
type stopwatch struct {
	time  func() sample
	close func()
}

// A sample is the time of one run of a workload. The CPU time is the whole
// process's, and also covers checking the results and closing the pool.
type sample struct{ wall, cpu time.Duration }

// self returns a command that starts this program again.
func self(args ...string) *exec.Cmd {
	path, err := os.Executable()
	must(err)
	return command(path, args...)
}

func command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", runtime.GOMAXPROCS(0)))
	cmd.Stderr = os.Stderr
	return cmd
}

// inChild starts a process to serve one contender.
func inChild(w workload, c contender) stopwatch { return served(self("-serve", w.name, c.name)) }

// served starts a command that calls serve.
func served(cmd *exec.Cmd) stopwatch {
	requests, err := cmd.StdinPipe()
	must(err)
	answers, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())
	_, err = fmt.Fscanln(answers, new(int)) // it has warmed up
	must(err)
	return stopwatch{
		time: func() (s sample) {
			_, err := fmt.Fprintln(requests)
			must(err)
			_, err = fmt.Fscanln(answers, &s.wall, &s.cpu)
			must(err)
			return s
		},
		close: func() { must(requests.Close()); must(cmd.Wait()) },
	}
}

// serve warms up, says so, and then answers each line of standard input with a sample.
func serve(workloadName, contenderName string) error {
	for _, w := range workloads() {
		for _, c := range w.contenders {
			if w.name != workloadName || c.name != contenderName {
				continue
			}
			c.run(w.ops) // the first time, the heap's pages are still being mapped
			runtime.GC()
			fmt.Println(0)
			for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
				before := cpuTime()
				wall := c.run(w.ops)
				cpu := cpuTime() - before
				runtime.GC()
				fmt.Println(int64(wall), int64(cpu))
			}
			return nil
		}
	}
	return fmt.Errorf("%q has no contender %q", workloadName, contenderName)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
