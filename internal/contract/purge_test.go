package contract

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// A foreignContext is of a type that package context does not know, so that each watch on
// it costs a goroutine. It counts the calls of its methods.
type foreignContext struct {
	context.Context
	calls *atomic.Int64
}

func foreign(ctx context.Context) foreignContext { return foreignContext{ctx, new(atomic.Int64)} }

func (c foreignContext) Value(any) any { return nil }
func (c foreignContext) Err() error    { c.calls.Add(1); return c.Context.Err() }

func TestTasksThatShareAContextShareOneWatch(t *testing.T) {
	eachKindOfPool(t, func(t *testing.T, newPool func(int) *executor.Pool) {
		const n = 900
		for i := range 4 {
			p := newPool(n + 1)
			e := frontsOf(p)[i]
			drain(t, e)
			ctx, cancel := context.WithCancel(bg)
			shared, before := foreign(ctx), runtime.NumGoroutine()
			var done []<-chan struct{}
			for range n {
				done = append(done, executor.Submit(context.WithValue(shared, key{}, 1), e, one).Done())
			}
			assert.LessOrEqual(t, runtime.NumGoroutine(), before+2)
			cancel()
			for _, c := range done {
				<-c
			}
		}
	})
}

func TestCancellingOneContextOfManyTimersStartsFewGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var notRun gauge
		c := newClock(t, 1, executor.WithHooks(executor.Hooks{NotRun: func(context.Context, executor.TaskInfo, error) {
			defer notRun.enter()()
			time.Sleep(time.Nanosecond)
		}}))
		ctx, cancel := context.WithCancel(bg)
		n := scaled(100_000)
		for range n {
			executor.Schedule(ctx, c.sched, time.Hour, one)
		}
		cancel()
		time.Sleep(time.Second)
		assert.EqualValues(t, n, c.stats().Canceled)
		assert.LessOrEqual(t, notRun.peak(), 4)
	})
}

func TestGoexitAtOneTasksCancelLosesNoOtherOfItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		occupy(t, p, 1)
		ctx, cancel := context.WithCancel(bg)
		var ended log[error]
		for range 5 {
			executor.Submit(ctx, withOnDone(p, func(err error) { ended.add(err); runtime.Goexit() }), one)
		}
		cancel()
		synctest.Wait()
		assert.Len(t, ended.all(), 5)
	})
}

func TestNoCallLooksAtALongQueuesEveryTask(t *testing.T) {
	eachKindOfPool(t, func(t *testing.T, newPool func(int) *executor.Pool) {
		const n = 10_000
		p := newPool(n)
		drain(t, p)
		ctx, cancel := context.WithCancel(bg)
		counted, most := foreign(ctx), int64(0)
		step := func(call func()) {
			before := counted.calls.Load()
			call()
			most = max(most, counted.calls.Load()-before)
		}
		var last *executor.Future[int]
		for range n {
			step(func() { last = executor.Submit(counted, p, one) })
		}
		step(func() { assert.Equal(t, n, p.Stats().Queued) })
		assert.Less(t, most, int64(n/4))
		cancel()
		<-last.Done()
	})
}

func TestContextsThatCannotBeComparedCanFollowEachOther(t *testing.T) {
	type odd struct {
		context.Context
		values []int
	}
	p := newPool(t, 1, 1)
	release := hold(t, p)
	seen := map[executor.Task]bool{}
	keeps := executor.ExecutorFunc(func(t executor.Task) error { seen[t] = true; return p.ExecuteTask(t) })
	for _, submit := range submitters {
		for _, e := range []executor.Executor{p.Pool, p.Pool, keeps} {
			submit(odd{Context: bg, values: indexes(1)}, e, nothing)
		}
	}
	release()
	require.NoError(t, p.Close())
	assert.EqualValues(t, 7, p.stats().Succeeded)
}
