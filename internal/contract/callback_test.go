package contract

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// onDones are the two ways to have a worker call f after a task has ended.
var onDones = map[string]func(e executor.Executor, f func()){
	"Future.OnDone": func(e executor.Executor, f func()) {
		executor.Submit(bg, e, func(ctx context.Context) (int, error) { return sleeps(ms)(ctx, 0) }).OnDone(func(int, error) { f() })
	},
	"Task.OnDone": func(e executor.Executor, f func()) {
		_ = withOnDone(e, func(error) { f() }).Execute(bg, func(context.Context) { time.Sleep(ms) })
	},
}

type onDone = func(executor.Executor, func())

// took returns how long f takes.
func took(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func TestASlowCallbackHoldsUpNoTaskBesideAnIdleWorker(t *testing.T) {
	bothWays(t, onDones, func(t *testing.T, call onDone, via way) {
		p := newPool(t, 8, 8)
		p.Prestart(8)
		key := executor.Limit(via(p.Pool), 1, 9)
		for _, e := range []executor.Executor{p.Pool, key} {
			call(e, func() { time.Sleep(500 * ms) })
			time.Sleep(2 * ms)
			assert.Zero(t, p.settled().Active)
			assert.Zero(t, took(func() { inside(t, e, nothing) }))
		}
		time.Sleep(time.Second)
	})
}

func TestAWorkerTakesNoQueuedTaskIntoACallback(t *testing.T) {
	forEach(t, onDones, func(t *testing.T, call onDone) {
		p := newPool(t, 2, 2)
		call(p, func() { time.Sleep(time.Hour) })
		require.NoError(t, p.Execute(bg, aSecond))
		assert.Equal(t, time.Second, took(func() { inside(t, p, nothing) }))
	})
}

func TestACallbackCanWaitForATaskOfItsOwn(t *testing.T) {
	forEach(t, onDones, func(t *testing.T, call onDone) {
		p, got := newPool(t, 0, executor.Unbounded, room(0)), make(chan error, 1)
		ctx, cancel := context.WithTimeout(bg, time.Minute)
		defer cancel()
		call(p, func() { got <- errOf(executor.Submit(bg, p, one).Get(ctx)) })
		assert.NoError(t, <-got)
	})
}

func TestATaskWaitsForACallbackOnlyIfItWouldBeRejected(t *testing.T) {
	for _, capacity := range []int{0, 2} {
		forEach(t, onDones, func(t *testing.T, call onDone) {
			p, order := newPool(t, 1, 1, room(capacity)), new(log[int])
			call(p, func() { time.Sleep(time.Second) })
			time.Sleep(2 * ms)
			unwanted := executor.Submit(bg, p, one)
			assert.True(t, unwanted.Cancel(), "it has not been given to the worker")
			for i := range capacity + 1 {
				require.NoError(t, p.Execute(bg, order.adder(i)))
			}
			assert.ErrorIs(t, p.Execute(bg, nothing), executor.ErrSaturated)
			assert.Equal(t, capacity, p.settled().Queued)
			require.NoError(t, p.Close())
			assert.Equal(t, indexes(capacity+1), order.all())
		})
	}
}

func TestACallbackThatWaitsForABlockedSubmitterDoesNotKeepItBlocked(t *testing.T) {
	forEach(t, onDones, func(t *testing.T, call onDone) {
		p, results := newPool(t, 1, 1, room(0), under(executor.Block)), make(chan int)
		call(p, func() { results <- 1 })
		require.NoError(t, p.Execute(bg, nothing))
		<-results
	})
}

// readers are the calls that only look.
var readers = map[string]func(*rig, *executor.ScheduledFuture[int]){
	"Err":    func(_ *rig, f *executor.ScheduledFuture[int]) { _ = f.Err() },
	"Status": func(_ *rig, f *executor.ScheduledFuture[int]) { f.Status() },
	"Delay":  func(_ *rig, f *executor.ScheduledFuture[int]) { f.Delay() },
	"Stats":  func(p *rig, _ *executor.ScheduledFuture[int]) { p.Stats() },
}

// An unwatchable context ends without closing its channel, so that a reader is sure to be the first to notice.
type unwatchable struct {
	context.Context
	ended atomic.Bool
}

func (c *unwatchable) Err() error {
	if c.ended.Load() {
		return context.Canceled
	}
	return nil
}

func TestAReaderRunsNoCallbackAndSeesAnEndedContextAtOnce(t *testing.T) {
	starts := map[string]func(context.Context, *rig) *executor.Future[int]{
		"queued": func(ctx context.Context, p *rig) *executor.Future[int] { return executor.Submit(ctx, p.Pool, one) },
		"in a Limiter": func(ctx context.Context, p *rig) *executor.Future[int] {
			l := executor.Limit(wrapped(p), 1, 1)
			executor.Submit(bg, l, one)
			return executor.Submit(ctx, l, one)
		},
		"an attempt": func(ctx context.Context, p *rig) *executor.Future[int] {
			return executor.Retry(ctx, p.Pool, executor.Backoff(2, 0, 0), one)
		},
		"between attempts": func(ctx context.Context, _ *rig) *executor.Future[int] {
			return executor.Retry(ctx, executor.ExecutorFunc(func(executor.Task) error { return errBoom }), executor.Backoff(2, time.Hour, time.Hour), one)
		},
	}
	for name, start := range starts {
		t.Run(name, func(t *testing.T) {
			forEach(t, readers, func(t *testing.T, read func(*rig, *executor.ScheduledFuture[int])) {
				p, ctx := newPool(t, 1, 1), &unwatchable{Context: bg}
				occupy(t, p, 1)
				f, called := start(ctx, p), make(chan error, 1)
				f.OnDone(func(_ int, err error) { time.Sleep(time.Second); called <- err })
				ctx.ended.Store(true)
				assert.Zero(t, took(func() {
					read(p, &executor.ScheduledFuture[int]{Future: f})
					assert.ErrorIs(t, f.Err(), context.Canceled)
				}))
				assert.ErrorIs(t, <-called, context.Canceled)
			})
		})
	}
}

func TestAReaderLeavesAHookToAnotherGoroutine(t *testing.T) {
	forEach(t, map[string]bool{"NotRun": true, "Task.OnDone": false}, func(t *testing.T, isHook bool) {
		var hooks executor.Hooks
		slow := func(error) { time.Sleep(time.Second) }
		if isHook {
			hooks.NotRun = func(context.Context, executor.TaskInfo, error) { slow(nil) }
		}
		p, ctx := newPool(t, 1, 1, executor.WithHooks(hooks)), &unwatchable{Context: bg}
		occupy(t, p, 1)
		e := executor.Executor(p)
		if !isHook {
			e = withOnDone(p, slow)
		}
		f := executor.Submit(ctx, e, one)
		ctx.ended.Store(true)
		assert.Zero(t, took(func() {
			assert.Equal(t, executor.StatusPending, f.Status())
			assert.Zero(t, p.stats().Queued)
		}))
		assert.Equal(t, time.Second, took(func() { <-f.Done() }))
	})
}

func TestAReaderThatRacesTheWatchStillSeesTheEnd(t *testing.T) {
	p, gate := executor.NewFixedPool(1), make(chan struct{})
	defer p.Close()
	defer close(gate)
	l := executor.Limit(p, 1, 1)
	require.NoError(t, l.Execute(bg, func(context.Context) { <-gate }))
	var mu sync.Mutex
	for i := range scaled(40_000) {
		ctx, cancel := context.WithCancel(bg)
		f := executor.Submit(ctx, []executor.Executor{p, l}[i%2], one)
		f.OnDone(func(int, error) { mu.Lock(); defer mu.Unlock() })
		mu.Lock()
		cancel()
		for range i % 64 * 20 { // so that the watch is ahead by different amounts
			_ = ctx.Err()
		}
		err := f.Err()
		mu.Unlock()
		require.ErrorIs(t, err, context.Canceled)
	}
}

func TestOnePoolsHooksDoNotDelayAnothersFutures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order log[int]
		a := newPool(t, 1, 1, executor.WithHooks(executor.Hooks{NotRun: func(ctx context.Context, _ executor.TaskInfo, _ error) {
			time.Sleep(5 * ms)
			order.add(ctx.Value(key{}).(int))
		}}))
		b := newPool(t, 1, 1)
		occupy(t, a, 1)
		occupy(t, b, 1)
		ctx, cancel := context.WithCancel(bg)
		for i := range 100 {
			executor.Submit(context.WithValue(ctx, key{}, i), a, one)
		}
		done := executor.Submit(ctx, b, one).Done()
		cancel()
		assert.Zero(t, took(func() { <-done }))
		a.ShutdownNow()
		<-a.Done()
		assert.Equal(t, indexes(100), order.all(), "the pool waits for its hooks")
	})
}

func TestASlowCallbackDoesNotDelayAFutureThatSharesItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		occupy(t, p, 1)
		ctx, cancel := context.WithCancel(bg)
		executor.Submit(ctx, p, one).OnDone(func(int, error) { time.Sleep(time.Second) })
		done := executor.Submit(ctx, p, one).Done()
		cancel()
		assert.Zero(t, took(func() { <-done }))
	})
}

func TestAHelperEndsWhenTheHookForItsRejectionDoesNotReturn(t *testing.T) {
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			bothWays(t, fanOuts, func(t *testing.T, h helper, via way) {
				p := newPool(t, 1, 1, room(0), executor.WithHooks(executor.Hooks{NotRun: func(context.Context, executor.TaskInfo, error) { fault() }}))
				release, ended := occupy(t, p, 1), make(chan struct{})
				go func() {
					defer close(ended)
					_ = recovered(func() { h.run(bg, via(p.Pool), 3, sleeps(0)) })
				}()
				<-ended
				release()
				assert.NoError(t, p.Close())
			})
		})
	}
}

func TestANotRunHookThatCallsGoexitHidesTheTaskFromNoOtherHookOrTheHandler(t *testing.T) {
	var heard log[string]
	p := executor.NewFixedPool(1, executor.WithQueue(executor.NewSynchronousQueue()), under(executor.Discard),
		executor.WithHooks(executor.Hooks{NotRun: func(context.Context, executor.TaskInfo, error) { runtime.Goexit() }}),
		executor.WithHooks(executor.Hooks{NotRun: func(context.Context, executor.TaskInfo, error) { heard.add("hook") }}),
		executor.WithErrorHandler(func(context.Context, error) { heard.add("handler") }))
	gate := make(chan struct{})
	require.NoError(t, p.Execute(bg, func(context.Context) { <-gate }))
	go func() {
		defer close(gate)
		_ = p.Execute(bg, nothing)
	}()
	<-gate
	require.NoError(t, p.Close())
	assert.Equal(t, []string{"hook", "handler"}, heard.all())
}

func TestATaskThatHasItsTokenDoesNotWaitForACallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 0, executor.Unbounded, room(0))
		l := executor.NewLimiter(p.Pool, 4, 100)
		require.NoError(t, l.SetRate(1, 1))
		var x *executor.Future[int]
		got := make(chan error, 1)
		executor.Go(bg, l, func(ctx context.Context) error {
			x = executor.Submit(bg, l, one)
			short, cancel := context.WithTimeout(ctx, 100*ms)
			defer cancel()
			return errOf(x.Join(short))
		}).OnDone(func(struct{}, error) {
			long, cancel := context.WithTimeout(bg, time.Hour)
			defer cancel()
			got <- errOf(x.Get(long))
		})
		assert.NoError(t, <-got)
	})
}

func TestARetryDoesNotWaitForAnotherFuturesCallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, executor.WithHooks(executor.Hooks{NotRun: func(context.Context, executor.TaskInfo, error) {}}))
		occupy(t, p, 1)
		ctx, cancel := context.WithCancel(bg)
		executor.Submit(ctx, p, one).OnDone(func(int, error) { time.Sleep(500 * ms) })
		done := executor.Retry(ctx, p, executor.Backoff(3, ms, ms), one).Done()
		executor.Submit(ctx, p, one).OnDone(func(int, error) { time.Sleep(500 * ms) })
		cancel()
		assert.Zero(t, took(func() { <-done }))
	})
}
