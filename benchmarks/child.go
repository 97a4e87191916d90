package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// Each contender is timed in a process of its own. The runtime never forgets a
// goroutine, and every collection walks them all, so in a shared process one that
// started 100,000 would tax whichever of the others allocates most.

// A stopwatch times one contender on one workload, as often as asked, until it is closed.
type stopwatch struct {
	time  func() time.Duration
	close func()
}

// self returns a command that starts this program again.
func self(args ...string) *exec.Cmd {
	path, err := os.Executable()
	must(err)
	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", runtime.GOMAXPROCS(0)))
	cmd.Stderr = os.Stderr
	return cmd
}

// inChild starts a process to serve one contender.
func inChild(w workload, c contender) stopwatch {
	cmd := self("-serve", w.name, c.name)
	requests, err := cmd.StdinPipe()
	must(err)
	answers, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())
	_, err = fmt.Fscanln(answers, new(int)) // it has warmed up
	must(err)
	return stopwatch{
		time: func() (d time.Duration) {
			_, err := fmt.Fprintln(requests)
			must(err)
			_, err = fmt.Fscanln(answers, &d)
			must(err)
			return d
		},
		close: func() { must(requests.Close()); must(cmd.Wait()) },
	}
}

// serve warms up, says so, and then answers each line of standard input with a time.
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
				d := c.run(w.ops)
				runtime.GC()
				fmt.Println(int64(d))
			}
			return nil
		}
	}
	return fmt.Errorf("%q has no contender %q", workloadName, contenderName)
}
