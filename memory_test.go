package executor_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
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
	p := newPool(t, 1, 1, room(executor.Unbounded))
	release, before := hold(t, p), heapInUse()
	for range n {
		require.NoError(t, p.Execute(bg, nothing))
	}
	assert.LessOrEqual(t, (heapInUse()-before)/n, 64)
	release()
	inside(t, p, nothing)
	assert.Less(t, heapInUse()-before, slack)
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
