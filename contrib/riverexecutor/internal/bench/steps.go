//go:build unix

package main

import (
	"context"
	"runtime"
	"time"

	"github.com/executor/executor/contrib/riverexecutor"
)

// This file is left out of a build against a commit, which may have no steps.
func init() { measureSleeping, measureSteps = sleeping, steps }

const children = 10_000

var (
	mapper = riverexecutor.Define("mapper", func(ctx context.Context, n int) (int, error) {
		doubled, err := double.Map(ctx, "double", upTo(n))
		for i, v := range doubled {
			if v != 2*i {
				panic("the results are out of order")
			}
		}
		return 2 * len(doubled), err
	})
	sleeper = riverexecutor.Define("sleeper", func(ctx context.Context, _ int) (int, error) {
		return 0, riverexecutor.Sleep(ctx, "month", 30*24*time.Hour)
	})
	napper = riverexecutor.Define("napper", func(ctx context.Context, n int) (int, error) {
		return 2 * n, riverexecutor.Sleep(ctx, "nap", time.Duration(n)*time.Millisecond)
	})
)

func steps(e engine, add func(row, format string, args ...any)) {
	var maps, batches []time.Duration
	for range runs {
		maps = append(maps, served(e.database(), func(c *riverexecutor.Client) { expect(must(mapper.Submit(bg, c, children)), children) }))
		batches = append(batches, served(e.database(), func(c *riverexecutor.Client) { all(c, double, children) }))
	}
	a, b := median(maps).Seconds(), median(batches).Seconds()
	add("10,000 tasks: a `Map`, `SubmitAll` and `Get`, and the ratio", "%.1f s, %.1f s, **%.2f**", a, b, a/b)

	var latest time.Duration
	served(e.database(), func(c *riverexecutor.Client) {
		for n := 100; n < 1100; n += 100 {
			latest = max(latest, timed(func() { expect(must(napper.Submit(bg, c, n)), n) })-time.Duration(n)*time.Millisecond)
		}
	})
	add("a task with one `Sleep`, less the sleep: the longest of ten", "%.2f s", latest.Seconds())
}

// served times f beside a worker.
func served(database string, f func(*riverexecutor.Client)) time.Duration {
	defer serve(database, width, width, double, mapper, napper)()
	c := open(database)
	defer c.Close()
	return timed(func() { f(c) })
}

// sleeping returns the share of a core that parents cost while they sleep.
func sleeping(database string) float64 {
	defer serve(database, width, width, sleeper)()
	c := open(database)
	defer c.Close()
	defer runtime.KeepAlive(must(sleeper.SubmitAll(bg, c, upTo(children))))
	for must(c.Stats(bg))[0].Suspended < children {
		time.Sleep(time.Second)
	}
	return shareOfACore()
}
