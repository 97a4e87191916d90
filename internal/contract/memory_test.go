package contract

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// hold keeps one of e's workers busy, outside a bubble, until release is called.
func hold(t *testing.T, e executor.Executor) (release func()) {
	gate := make(chan struct{})
	require.NoError(t, e.Execute(bg, func(context.Context) { <-gate }))
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

// slack is how far the heap may be from where it was, for reasons other than a leak.
const slack = 256 << 10

func TestAllocations(t *testing.T) {
	hooks := executor.WithHooks(executor.Hooks{AfterRun: func(context.Context, executor.TaskInfo, error) {}})
	ctx, cancel := context.WithCancel(bg)
	defer cancel()
	for name, opt := range map[string]executor.Option{"plain": room(9), "named": executor.WithName("n"), "hooks": hooks} {
		p := newPool(t, 1, 1, opt)
		ran := make(chan struct{})
		signal := func(context.Context) { ran <- struct{}{} }
		assert.LessOrEqual(t, testing.AllocsPerRun(500, func() { _ = p.Execute(ctx, signal); <-ran }), 1.0, name)
		assert.LessOrEqual(t, testing.AllocsPerRun(500, func() { _, _ = executor.Submit(ctx, p, one).Get(ctx) }), 2.0, name)
		assert.LessOrEqual(t, testing.AllocsPerRun(500, func() { _, _ = executor.Go(bg, p, succeed).Get(bg) }), 2.0, name)
	}
}

func TestAQueuedExecuteIsSmallAndADrainedQueueShrinks(t *testing.T) {
	const n = 100_000
	for _, opt := range []executor.Option{executor.WithName(""), emptyHooks} {
		p := newPool(t, 1, 1, room(executor.Unbounded), opt)
		release, before := hold(t, p), heapInUse()
		for range n {
			require.NoError(t, p.Execute(bg, nothing))
		}
		assert.LessOrEqual(t, (heapInUse()-before)/n, 64)
		release()
		inside(t, p, nothing)
		assert.Less(t, heapInUse()-before, slack)
	}
}

func TestAnArrayQueueIsAllocatedOnce(t *testing.T) {
	const n = 20_000
	p := newPool(t, 1, 1, executor.WithQueue(executor.NewArrayQueue(n+1)))
	for range 2 {
		release, before := hold(t, p), heapInUse()
		for range n {
			require.NoError(t, p.Execute(bg, nothing))
		}
		assert.Less(t, heapInUse()-before, n)
		last := executor.Submit(bg, p, one)
		release()
		<-last.Done()
	}
}

func TestCancelledTasksDoNotPileUp(t *testing.T) {
	ctx, cancel := context.WithCancel(bg)
	defer cancel()
	for name, queue := range queues {
		p := newPool(t, 1, 1, executor.WithQueue(queue(2)))
		hold(t, p)
		executor.Submit(bg, p, one)
		before := heapInUse()
		for range 10_000 {
			f := executor.Submit(ctx, p, one)
			f.Done() // has its context watched
			f.Cancel()
		}
		assert.Less(t, heapInUse()-before, slack, name)
	}
}

func TestAnIdlePoolHoldsNoFinishedTask(t *testing.T) {
	forEach(t, queues, func(t *testing.T, queue func(int) *executor.Queue) {
		p := newPool(t, 1, 1, executor.WithQueue(queue(9)))
		var pointers []weak.Pointer[[64]byte]
		capture := func() (context.Context, func(context.Context) error) {
			inContext, inClosure := new([64]byte), new([64]byte)
			pointers = append(pointers, weak.Make(inContext), weak.Make(inClosure))
			return context.WithValue(bg, key{}, inContext), func(context.Context) error { inClosure[0]++; return nil }
		}
		release := occupy(t, p, 1)
		_, fn := capture()
		kept := executor.Go(bg, p, fn)
		ctx, fn2 := capture()
		require.NoError(t, p.Execute(ctx, func(ctx context.Context) { _ = fn2(ctx) }))
		ctx, fn = capture()
		executor.Go(ctx, p, fn)
		ctx, fn = capture()
		executor.Go(ctx, p, fn).Cancel()
		release()
		runtime.GC()
		for i, pointer := range pointers {
			assert.Nil(t, pointer.Value(), "pointer %d", i)
		}
		assert.NoError(t, kept.Err())
	})
}

func TestATaskThatSubmitsItselfKeepsNoChainOfContexts(t *testing.T) {
	p := newPool(t, 1, 1)
	left, before, grown := 50_000, heapInUse(), make(chan int)
	var step func(context.Context)
	step = func(ctx context.Context) {
		if left--; left > 0 {
			assert.NoError(t, p.Execute(ctx, step))
			return
		}
		grown <- heapInUse() - before
		assert.Equal(t, "v", ctx.Value(key{}))
	}
	require.NoError(t, p.Execute(context.WithValue(bg, key{}, "v"), step))
	assert.Less(t, <-grown, slack)
}

// eachKindOfPool runs f outside a bubble for every queue, with and without hooks. f makes
// its pools of one worker with the function that it is given.
func eachKindOfPool(t *testing.T, f func(t *testing.T, newPool func(capacity int) *executor.Pool)) {
	all := maps.Clone(queues)
	all["delay"] = executor.NewDelayQueue
	for name, queue := range all {
		for _, hooked := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, hooks %t", name, hooked), func(t *testing.T) {
				f(t, func(capacity int) *executor.Pool {
					opts := []executor.Option{executor.WithQueue(queue(capacity))}
					if hooked {
						opts = append(opts, emptyHooks)
					}
					return newRig(t, func(handler executor.Option) *executor.Pool {
						if name == "delay" {
							return executor.NewScheduledPool(1, append(opts, handler)...).Pool
						}
						return executor.NewFixedPool(1, append(opts, handler)...)
					}).Pool
				})
			})
		}
	}
}

var emptyHooks = executor.WithHooks(executor.Hooks{
	BeforeRun: func(ctx context.Context, _ executor.TaskInfo) context.Context { return ctx },
	AfterRun:  func(context.Context, executor.TaskInfo, error) {},
})

type payload = [1024]byte

// A litter is objects that must become garbage.
type litter struct{ log[weak.Pointer[payload]] }

func (l *litter) new() *payload {
	p := new(payload)
	l.add(weak.Make(p))
	return p
}

func (l *litter) context(parent context.Context) context.Context {
	return context.WithValue(parent, key{}, l.new())
}

// alive returns how many are still reachable.
func (l *litter) alive() (n int) {
	runtime.GC()
	runtime.GC()
	for _, p := range l.all() {
		if p.Value() != nil {
			n++
		}
	}
	return n
}

// standingBacklog has requests go through e, whose one worker never finds its queue empty.
// Each is a task that submits another, with a context derived from its own. Now and then it
// calls enough with their number. The function that it returns waits until that is true, or
// if told to makes it so.
func standingBacklog(t *testing.T, e executor.Executor, enough func(requests int) bool) (wait func(stop bool)) {
	const batch = 100
	var unfinished sync.WaitGroup
	var stopped atomic.Bool
	sent := 0
	var feed func(context.Context)
	feed = func(context.Context) {
		if stopped.Load() || enough(sent) {
			unfinished.Done()
			return
		}
		unfinished.Add(batch)
		for range batch {
			assert.NoError(t, e.Execute(context.WithValue(bg, key{}, new(payload)), func(ctx context.Context) {
				assert.NoError(t, e.Execute(context.WithValue(ctx, key{}, 1), func(context.Context) { unfinished.Done() }))
			}))
			if sent++; sent%batch == batch/2 { // the next batch comes while this one is half done
				assert.NoError(t, e.Execute(bg, feed))
			}
		}
	}
	unfinished.Add(1)
	require.NoError(t, e.Execute(bg, feed))
	return func(stop bool) { stopped.Store(stop); unfinished.Wait() }
}

func TestAStandingBacklogOfTasksThatSubmitTasksKeepsTheHeapFlat(t *testing.T) {
	eachKindOfPool(t, func(t *testing.T, newPool func(int) *executor.Pool) {
		p := newPool(1000)
		for _, e := range []executor.Executor{p, executor.Limit(p, 50, 1000)} {
			var heaps []int
			standingBacklog(t, e, func(requests int) bool {
				if requests == 500 || requests == 5000 {
					heaps = append(heaps, heapInUse())
				}
				return len(heaps) == 2
			})(false)
			assert.Less(t, heaps[1]-heaps[0], slack)
		}
	})
}

func TestATaskThatSubmitsItselfWithoutCancelKeepsNoChainOfContexts(t *testing.T) {
	type submit = func(ctx context.Context, p *executor.ScheduledPool, run int, fn func(context.Context) error)
	tied := func(ctx context.Context, p *executor.ScheduledPool, _ int, fn func(context.Context) error) {
		executor.Go(context.WithoutCancel(ctx), p, fn)
	}
	detached := func(ctx context.Context, p *executor.ScheduledPool, _ int, fn func(context.Context) error) {
		_ = p.Execute(ctx, func(ctx context.Context) { _ = fn(ctx) })
	}
	forEach(t, map[string]submit{
		"Go": tied,
		"Schedule": func(ctx context.Context, p *executor.ScheduledPool, _ int, fn func(context.Context) error) {
			executor.Schedule(context.WithoutCancel(ctx), p, ms, func(ctx context.Context) (int, error) { return 0, fn(ctx) })
		},
		"a wrapper": func(ctx context.Context, p *executor.ScheduledPool, _ int, fn func(context.Context) error) {
			executor.Go(context.WithoutCancel(ctx), wrapped(p), fn)
		},
		"Retry": func(ctx context.Context, p *executor.ScheduledPool, _ int, fn func(context.Context) error) {
			attempts := 0
			executor.Retry(context.WithoutCancel(ctx), p, executor.Backoff(2, 0, 0), func(ctx context.Context) (int, error) {
				if attempts++; attempts == 1 {
					return 0, errBoom
				}
				return 0, fn(ctx)
			})
		},
		"Execute": func(ctx context.Context, p *executor.ScheduledPool, run int, fn func(context.Context) error) {
			detached(context.WithoutCancel(ctx), p, run, fn)
		},
		"Execute and Go in turn": func(ctx context.Context, p *executor.ScheduledPool, run int, fn func(context.Context) error) {
			if run%2 == 0 {
				detached(ctx, p, run, fn)
			} else {
				executor.Go(ctx, p, fn)
			}
		},
	}, func(t *testing.T, again submit) {
		c, grown := newClock(t, 1), make(chan int)
		request, hangUp := context.WithTimeout(context.WithValue(bg, key{}, "kept"), time.Hour)
		hangUp()
		heap, runs := heapInUse(), 0
		var run func(context.Context) error
		run = func(ctx context.Context) error {
			if runs++; runs < 10_000 {
				again(ctx, c.sched, runs, run)
				return nil
			}
			_, hasDeadline := ctx.Deadline()
			assert.Equal(t, []any{"kept", nil, nil, false}, []any{ctx.Value(key{}), ctx.Err(), context.Cause(ctx), hasDeadline})
			grown <- heapInUse() - heap
			runtime.KeepAlive(ctx)
			return nil
		}
		detached(request, c.sched, 0, run)
		assert.Less(t, <-grown, slack)
	})
}
