package main

import (
	"context"
	"math"
	"sync"

	"github.com/alitto/pond/v2"
	"github.com/bytedance/gopkg/util/gopool"
	"github.com/gammazero/workerpool"
	"github.com/panjf2000/ants/v2"
	concpool "github.com/sourcegraph/conc/pool"
	"golang.org/x/sync/errgroup"

	"github.com/executor/executor"
)

var bg = context.Background()

// A shape is the pool that a workload asks for.
type shape struct {
	workers int  // 0 is no limit
	bounded bool // submitters wait, with at most queueSize tasks queued
	opts    []executor.Option
}

const queueSize = 1024

// A pool is a library's pool behind the calls that the workloads make.
type pool struct {
	// bind returns a function that submits task. The task is adapted to the
	// library's signature once, here, so that no library pays for a closure.
	bind func(task func()) (submit func())
	// request submits n functions for their results, and then collects them.
	request func(ctx context.Context, n int) (sum int)
	close   func()
}

type library struct {
	name     string
	baseline bool
	open     func(shape) *pool // nil if the library has no such pool
}

var libraries = []library{
	{name: us, open: openExecutor},
	{name: "ants", open: func(s shape) *pool {
		p, err := ants.NewPool(s.workers)
		must(err)
		return plain(func(f func()) { must(p.Submit(f)) }, p.Release)
	}},
	{name: "pond", open: openPond},
	{name: "gopool", open: func(s shape) *pool {
		if s.bounded {
			return nil
		}
		return plain(gopool.NewPool("bench", int32(s.limit()), gopool.NewConfig()).Go, func() {})
	}},
	{name: "workerpool", open: func(s shape) *pool {
		if s.bounded {
			return nil
		}
		p := workerpool.New(s.limit())
		return plain(func(f func()) { p.Submit(f) }, p.StopWait)
	}},
	{name: "conc", open: func(s shape) *pool {
		p := concpool.New()
		if s.workers > 0 {
			p = p.WithMaxGoroutines(s.workers)
		}
		return plain(p.Go, p.Wait)
	}},
	{name: "errgroup", open: openErrgroup},
	{name: "go", baseline: true, open: func(shape) *pool { return plain(func(f func()) { go f() }, func() {}) }},
	{name: "channel", baseline: true, open: openChannel},
}

func (s shape) limit() int {
	if s.workers == 0 {
		return math.MaxInt32
	}
	return s.workers
}

func (s shape) executor() *executor.Pool {
	switch {
	case s.workers == 0:
		return executor.NewCachedPool(s.opts...)
	case s.bounded:
		return executor.NewFixedPool(s.workers,
			executor.WithQueue(executor.NewLinkedQueue(queueSize)), executor.WithRejectPolicy(executor.Block))
	}
	return executor.NewFixedPool(s.workers, s.opts...)
}

// gather is the shape of every request: start n, then collect n.
func gather[F any](n int, start func(i int) F, get func(F) int) (sum int) {
	var few [8]F
	futures := few[:0]
	if n > len(few) {
		futures = make([]F, 0, n)
	}
	for i := range n {
		futures = append(futures, start(i))
	}
	for _, f := range futures {
		sum += get(f)
	}
	return sum
}

func openExecutor(s shape) *pool {
	p := s.executor()
	return &pool{
		bind: func(task func()) func() {
			fn := func(context.Context) { task() }
			return func() { must(p.Execute(bg, fn)) }
		},
		request: func(ctx context.Context, n int) int {
			return gather(n, func(i int) *executor.Future[int] {
				return executor.Submit(ctx, p, func(context.Context) (int, error) { return i, nil })
			}, func(f *executor.Future[int]) int {
				v, err := f.Get(ctx)
				must(err)
				return v
			})
		},
		close: func() { must(p.Close()) },
	}
}

// plain is a pool that takes a func() and has no futures. It gets the one that its
// users write: a buffered channel.
func plain(submit func(func()), closePool func()) *pool {
	return &pool{
		bind: func(task func()) func() { return func() { submit(task) } },
		request: func(ctx context.Context, n int) int {
			return gather(n, func(i int) chan outcome {
				c := make(chan outcome, 1)
				submit(func() { answer(ctx, c, i) })
				return c
			}, func(c chan outcome) int { return receive(ctx, c).get() })
		},
		close: closePool,
	}
}

// An outcome is what every future carries: a value and an error.
type outcome struct {
	value int
	err   error
}

func (o outcome) get() int { must(o.err); return o.value }

func answer(ctx context.Context, c chan<- outcome, v int) { c <- outcome{v, ctx.Err()} }

// receive waits for c, and for ctx only if that can end.
func receive[T any](ctx context.Context, c <-chan T) T {
	if ctx.Done() == nil {
		return <-c
	}
	select {
	case v := <-c:
		return v
	case <-ctx.Done():
		panic(ctx.Err())
	}
}

func openPond(s shape) *pool {
	var opts []pond.Option
	if s.bounded {
		opts = append(opts, pond.WithQueueSize(queueSize))
	}
	tasks, results := pond.NewPool(s.workers, opts...), pond.NewResultPool[int](s.workers, opts...)
	p := plain(func(f func()) { must(tasks.Go(f)) }, func() { tasks.StopAndWait(); results.StopAndWait() })
	p.request = func(ctx context.Context, n int) int {
		return gather(n, func(i int) pond.ResultTask[int] {
			return results.SubmitErr(func() (int, error) { return i, ctx.Err() })
		}, func(f pond.ResultTask[int]) int {
			if ctx.Done() != nil {
				receive(ctx, f.Done())
			}
			v, err := f.Wait()
			must(err)
			return v
		})
	}
	return p
}

func openErrgroup(s shape) *pool {
	g := new(errgroup.Group)
	if s.workers > 0 {
		g.SetLimit(s.workers)
	}
	return &pool{
		bind: func(task func()) func() {
			fn := func() error { task(); return nil }
			return func() { g.Go(fn) }
		},
		request: func(ctx context.Context, n int) int {
			return gather(n, func(i int) chan outcome {
				c := make(chan outcome, 1)
				g.Go(func() error { answer(ctx, c, i); return nil })
				return c
			}, func(c chan outcome) int { return receive(ctx, c).get() })
		},
		close: func() { must(g.Wait()) },
	}
}

func openChannel(s shape) *pool {
	if s.workers == 0 {
		return nil
	}
	tasks := make(chan func(), queueSize)
	var workers sync.WaitGroup
	for range s.workers {
		workers.Go(func() {
			for task := range tasks {
				task()
			}
		})
	}
	return plain(func(f func()) { tasks <- f }, func() { close(tasks); workers.Wait() })
}

// librariesFor returns the libraries that have a pool of that shape.
func librariesFor(s shape) (have []library) {
	s.workers = min(s.workers, 1)
	for _, l := range libraries {
		if p := l.open(s); p != nil {
			p.close()
			have = append(have, l)
		}
	}
	return have
}
