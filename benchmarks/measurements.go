package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

// measurements are the tables that are not races.
var measurements = []struct {
	title string
	rows  func() [][]string
}{
	{"Beside a program that takes every core", onBusyCores},
	{"Latency", latency},
	{"Lateness of timers", lateness},
	{"Growth", growth},
	{"Tasks that only wait", waiting},
	{"The price of a name and of hooks", prices},
	{"Loading the inspect page", pageLoads},
	{"The price of measuring load", loadPrices},
	{"The price of a wrapper", wrapperPrices},
	{"More threads than cores", oversubscribed},
	{"The JDK", jdk},
	{"Peak memory for a million 10 ms tasks on 20,000 workers", peakMemory},
	{"Memory for each", memoryForEach}, // last, because it leaves many goroutines behind it
}

func spread(d []time.Duration) []string {
	micros := func(p int) string { return fmt.Sprintf("%.1f µs", float64(percentile(d, p))/1e3) }
	return []string{micros(50), micros(99)}
}

func latency() [][]string {
	rows := [][]string{{"", "to start, median", "99th percentile", "round trip on busy cores, median", "99th percentile"}}
	for _, lib := range libraries {
		row := []string{lib.name}
		for _, measure := range []func(*pool) []time.Duration{untilStart, busyRoundTrips} {
			p := lib.open(shape{workers: runtime.GOMAXPROCS(0)})
			row = append(row, spread(measure(p))...)
			p.close()
		}
		rows = append(rows, row)
	}
	return rows
}

// untilStart submits 50 µs of work every 100 µs, from a goroutine that keeps one
// core to itself.
func untilStart(p *pool) []time.Duration {
	waits, task := make([]time.Duration, 3000), work(50*time.Microsecond)
	var done sync.WaitGroup
	done.Add(len(waits))
	for i := range waits {
		sent := time.Now()
		p.bind(func() { waits[i] = time.Since(sent); task(); done.Done() })()
		for time.Since(sent) < 100*time.Microsecond {
			compute(10)
		}
	}
	done.Wait()
	return waits
}

// busyRoundTrips times submit and get while other goroutines keep every core busy.
func busyRoundTrips(p *pool) (trips []time.Duration) {
	var stop atomic.Bool
	var others sync.WaitGroup
	for range 2 * runtime.GOMAXPROCS(0) {
		others.Go(func() {
			for !stop.Load() {
				compute(1000)
			}
		})
	}
	for start := time.Now(); time.Since(start) < 500*time.Millisecond; {
		trips = append(trips, timed(func() { p.request(bg, 1) }))
	}
	stop.Store(true)
	others.Wait()
	return trips
}

// lateness sets timers over one second, with 100,000 others pending.
func lateness() [][]string {
	rows := [][]string{{"", "median", "99th percentile"}}
	for _, kind := range clocks {
		c := kind.open()
		others := setFarOff(c, 100_000)
		late := make([]time.Duration, 5000)
		var fired sync.WaitGroup
		fired.Add(len(late))
		for i := range late {
			delay := 100*time.Millisecond + rand.N(time.Second)
			due := time.Now().Add(delay)
			c.bind(func() { late[i] = time.Since(due); fired.Done() })(delay)
		}
		fired.Wait()
		stopAll(others)
		c.close()
		rows = append(rows, append([]string{kind.name}, spread(late)...))
	}
	return rows
}

// medianTime returns the median of several calls of run, in ns an operation.
func medianTime(ops int, run func(int) time.Duration) float64 {
	var samples []float64
	for range *runs {
		runtime.GC()
		samples = append(samples, float64(run(ops))/float64(ops))
	}
	return median(samples)
}

// stalled returns a pool whose one worker is busy until resume, which closes it.
func stalled(opts ...executor.Option) (p *executor.Pool, resume func()) {
	p = executor.NewFixedPool(1, opts...)
	gate := make(chan struct{})
	must(p.Execute(bg, func(context.Context) { <-gate }))
	return p, func() { close(gate); must(p.Close()) }
}

func noop(context.Context)          {}
func succeed(context.Context) error { return nil }

func growth() [][]string {
	rows := [][]string{{"", "ns each at 10,000", "at 100,000", "growth"}}
	for _, g := range []struct {
		name string
		run  func(n int) time.Duration
	}{
		{"backlog: queue, then run", func(n int) time.Duration {
			p, resume := stalled()
			return timed(func() {
				for range n {
					must(p.Execute(bg, noop))
				}
				resume()
			})
		}},
		{"cancels: queue, then cancel", func(n int) time.Duration {
			p, resume := stalled()
			defer resume()
			futures := make([]*executor.Future[struct{}], n)
			return timed(func() {
				for i := range futures {
					futures[i] = executor.Go(bg, p, succeed)
				}
				for _, f := range futures {
					f.Cancel()
				}
			})
		}},
		{"timers: schedule, then cancel", func(n int) time.Duration {
			c := clocks[0].open()
			defer c.close()
			return timed(func() { stopAll(setFarOff(c, n)) })
		}},
		{"keys: all busy at once, then run", func(n int) time.Duration {
			p, resume := stalled()
			k := executor.NewKeyed[int](p, 1, 0)
			return timed(func() {
				for key := range n {
					must(k.For(key).Execute(bg, noop))
				}
				resume()
			})
		}},
		{"tenants: all in a fair queue at once, then run", func(n int) time.Duration {
			tenants := make([]context.Context, n)
			for i := range tenants {
				tenants[i] = executor.ContextWithTenant(bg, strconv.Itoa(i), 1+i%7)
			}
			p, resume := stalled(executor.WithQueue(executor.NewFairQueue(executor.Unbounded)))
			return timed(func() {
				for i := range 2 * n {
					must(p.Execute(tenants[i%n], noop))
				}
				resume()
			}) / 2
		}},
	} {
		few, many := medianTime(10_000, g.run), medianTime(100_000, g.run)
		rows = append(rows, []string{g.name, whole(few), whole(many), ratio(many / few)})
	}
	return rows
}

func prices() [][]string {
	hooks := executor.WithHooks(executor.Hooks{
		BeforeRun: func(ctx context.Context, _ executor.TaskInfo) context.Context { return ctx },
		AfterRun:  func(context.Context, executor.TaskInfo, error) {},
	})
	rows := [][]string{{"ns a task, 1 producer, 64 workers", "plain", "with a name", "and empty hooks", "and the page"}, {"empty tasks"}, {"1,000 futures"}}
	for i, l := range []load{tasks(1, nothing), requests(1, 1000, false)} {
		for _, opts := range [][]executor.Option{nil, {executor.WithName("bench")}, {executor.WithName("bench"), hooks}, {executor.WithName("bench"), executor.WithObserver(inspect.New())}} {
			w := onPools("", 200_000, 0, shape{workers: 64, opts: opts}, l)
			rows[i+1] = append(rows[i+1], whole(medianTime(w.ops, w.contenders[0].run)))
		}
	}
	return rows
}

func loadPrices() [][]string {
	rows := [][]string{{"ns an empty task, 1 producer, 16 workers, Block", "time", "more than plain"}}
	block := executor.WithRejectPolicy(executor.Block)
	var plain float64
	for _, kind := range []struct {
		name string
		open func() (*executor.Pool, error)
	}{
		{"plain", func() (*executor.Pool, error) { return executor.New(16, 16, block) }},
		{"WithMaxWait", func() (*executor.Pool, error) { return executor.New(16, 16, block, executor.WithMaxWait(time.Minute)) }},
		{"adaptive, from 1 to 16", func() (*executor.Pool, error) { return executor.NewAdaptivePool(1, 16, block), nil }},
	} {
		cost := medianTime(200_000, func(ops int) time.Duration {
			p, err := kind.open()
			must(err)
			return timed(func() {
				for range ops {
					must(p.Execute(bg, noop))
				}
				must(p.Close())
			})
		})
		plain = cmp.Or(plain, cost)
		rows = append(rows, []string{kind.name, whole(cost), whole(cost - plain)})
	}
	return rows
}

func wrapperPrices() [][]string {
	rows := [][]string{{"ns a task, 64 workers", "directly on the pool", "behind a wrapper", "times"}}
	for _, lane := range []struct {
		name string
		load func(e executor.Executor, ops int)
	}{
		{"Map, 64 wide", func(e executor.Executor, ops int) {
			_, err := executor.Map(bg, e, width, make([]int, ops), smallItem)
			must(err)
		}},
		{"Keyed, 1,000 keys", func(e executor.Executor, ops int) {
			k := executor.NewKeyed[int](e, 1, executor.Unbounded)
			for i := range ops {
				must(k.For(i%keys).Execute(bg, noop))
			}
		}},
	} {
		cost := func(wrap func(*executor.Pool) executor.Executor) float64 {
			return medianTime(100_000, func(ops int) time.Duration {
				p := executor.NewFixedPool(width)
				d := timed(func() { lane.load(wrap(p), ops); must(p.Close()) })
				expect(int(p.Stats().Succeeded), ops)
				return d
			})
		}
		direct := cost(func(p *executor.Pool) executor.Executor { return p })
		wrapped := cost(func(p *executor.Pool) executor.Executor { return executor.ExecutorFunc(p.ExecuteTask) })
		rows = append(rows, []string{lane.name, whole(direct), whole(wrapped), ratio(wrapped / direct)})
	}
	return rows
}

func oversubscribed() [][]string {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	chosen := []workload{oneToMany, manyToMany, futures, roundTrip}
	rows := [][]string{{"ns a task (lead)"}}
	for _, w := range chosen {
		rows = append(rows, []string{w.name})
	}
	for _, procs := range []int{8, 64} {
		runtime.GOMAXPROCS(procs)
		rows[0] = append(rows[0], fmt.Sprint("GOMAXPROCS ", procs))
		for i, r := range race(chosen, 1, *rounds, inChild) {
			rows[i+1] = append(rows[i+1], fmt.Sprintf("%s (%s)", whole(r.times[us][0]), ratio(r.leads[0])))
		}
	}
	return rows
}
