//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/executor/executor/contrib/riverexecutor"
)

// idle returns the share of a core that futures cost while they wait.
func idle(database string) float64 {
	c := open(database)
	defer c.Close()
	defer runtime.KeepAlive(must(double.SubmitAll(bg, c, upTo(tasks))))
	return shareOfACore()
}

// idleFunctions returns the share of a core that a worker costs while it has no tasks.
func idleFunctions(database string) float64 {
	var fns []riverexecutor.Handler
	for i := range 50 {
		fns = append(fns, riverexecutor.Define(fmt.Sprint(i), func(context.Context, int) (int, error) { return i, nil }))
	}
	defer serve(database, 8, 8, fns...)()
	return shareOfACore()
}

// shareOfACore measures the whole machine, so the server counts too. It needs Linux.
func shareOfACore() float64 {
	used := func() time.Duration {
		var user, nice, system time.Duration
		must(fmt.Sscanf(string(must(os.ReadFile("/proc/stat"))), "cpu %d %d %d", &user, &nice, &system))
		return (user + nice + system) * 10 * time.Millisecond
	}
	const period = 20 * time.Second
	time.Sleep(time.Second)
	before := used()
	time.Sleep(period)
	return float64(used()-before) / float64(period)
}
