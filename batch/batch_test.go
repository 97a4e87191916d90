package batch_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	"github.com/executor/executor/batch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	bg      = context.Background()
	errBoom = errors.New("boom")
	noQueue = func() executor.Option { return executor.WithQueue(executor.NewSynchronousQueue()) }
	block   = executor.WithRejectPolicy(executor.Block)
)

type future = *executor.Future[int]

// A rig is a pool, the executor that leads to it, and a record of the batches.
type rig struct {
	*executor.Pool
	exec executor.Executor

	mu      sync.Mutex
	batches [][]int
	reports []error
}

// bothWays runs f directly on a pool of n, and behind a wrapper.
func bothWays(t *testing.T, n int, f func(*testing.T, *rig), opts ...func() executor.Option) {
	for _, name := range []string{"direct", "wrapped"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := new(rig)
				all := []executor.Option{executor.WithErrorHandler(func(_ context.Context, err error) { r.reports = append(r.reports, err) })}
				for _, opt := range opts {
					all = append(all, opt())
				}
				r.Pool = executor.NewFixedPool(n, all...)
				defer r.ShutdownNow()
				if r.exec = r.Pool; name == "wrapped" {
					r.exec = executor.ExecutorFunc(r.ExecuteTask)
				}
				f(t, r)
			})
		})
	}
}

func blocks() executor.Option { return block }

func (r *rig) double(_ context.Context, in []int) (out []int, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batches = append(r.batches, slices.Clone(in))
	for _, v := range in {
		out = append(out, 2*v)
	}
	return out, nil
}

func (r *rig) ran() [][]int {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.batches)
}

// occupy takes a worker for d.
func (r *rig) occupy(d time.Duration) {
	executor.Go(bg, r.Pool, func(context.Context) error { time.Sleep(d); return nil })
}

func submit(b *batch.Batcher[int, int], inputs ...int) (futures []future) {
	for _, in := range inputs {
		futures = append(futures, b.Submit(bg, in))
	}
	return futures
}

// ends describes each future.
func ends(futures ...future) (all []string) {
	for _, f := range futures {
		v, err := f.Get(bg)
		all = append(all, fmt.Sprint(f.Status(), " ", v, " ", err))
	}
	return all
}

func TestABatchGoesWhenItIsFullLateOrFlushed(t *testing.T) {
	bothWays(t, 1, func(t *testing.T, r *rig) {
		goroutines := runtime.NumGoroutine()
		b := batch.New(r.exec, 3, time.Second, r.double)
		futures := submit(b, 1)
		assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines)
		time.Sleep(time.Second - 1)
		futures = append(futures, submit(b, 2)...)
		assert.Empty(t, r.ran())
		time.Sleep(time.Nanosecond)
		assert.Equal(t, [][]int{{1, 2}}, r.ran())
		futures = append(futures, submit(b, 3, 4, 5, 6)...)
		b.Flush()
		assert.EqualValues(t, 3, r.Stats().Submitted, "Flush waits until the executor has it")
		b.Flush()
		futures = append(futures, submit(b, 7)...)
		require.NoError(t, errors.Join(b.Close(), b.Close()))
		for i, f := range futures {
			assert.Equal(t, executor.StatusSucceeded, f.Status())
			assert.Equal(t, []string{fmt.Sprint("succeeded ", 2*i+2, " <nil>")}, ends(f))
		}
		assert.Equal(t, [][]int{{1, 2}, {3, 4, 5}, {6}, {7}}, r.ran())
		assert.ErrorIs(t, b.Submit(bg, 8).Err(), executor.ErrShutdown)
	})
}

func TestEachFutureGetsItsOwnErrorOrTheBatchs(t *testing.T) {
	for name, c := range map[string]struct {
		fn      func() ([]int, error)
		want    [2]string
		reports int
	}{
		"error":      {func() ([]int, error) { return []int{1, 2}, errBoom }, [2]string{"^failed 0 boom", "^failed 0 boom"}, 0},
		"panic":      {func() ([]int, error) { panic(batch.Errors{nil, errBoom}) }, [2]string{"^failed 0 .*panic", "^failed 0 .*panic"}, 1},
		"Goexit":     {func() ([]int, error) { runtime.Goexit(); return nil, nil }, [2]string{"^failed 0 .*Goexit", "^failed 0 .*Goexit"}, 1},
		"Errors":     {func() ([]int, error) { return []int{1, 2}, fmt.Errorf("rows: %w", batch.Errors{errBoom, nil}) }, [2]string{"^failed 0 boom$", "^succeeded 2"}, 0},
		"no failure": {func() ([]int, error) { return []int{1, 2}, batch.Errors{nil, nil} }, [2]string{"^succeeded 1", "^succeeded 2"}, 0},
		"results":    {func() ([]int, error) { return nil, batch.Errors{nil, errBoom} }, [2]string{"^failed.* 0 results for 2 inputs", "^failed.* 0 results"}, 0},
		"errors":     {func() ([]int, error) { return []int{1, 2}, batch.Errors{nil} }, [2]string{"^failed.* 1 errors for 2 inputs", "^failed.* 1 errors"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, 1, func(t *testing.T, r *rig) {
				b := batch.New(r.exec, 2, time.Hour, func(context.Context, []int) ([]int, error) { return c.fn() })
				for i, end := range ends(submit(b, 1, 2)...) {
					assert.Regexp(t, c.want[i], end)
				}
				assert.NoError(t, b.Close())
				assert.Len(t, r.reports, c.reports)
			})
		})
	}
	assert.EqualError(t, batch.Errors{nil, errBoom}, "executor: batch: 1 of 2 inputs failed, the first with: boom")
	assert.ErrorIs(t, batch.Errors{nil, errBoom}, errBoom)
}

func TestABatchThatIsRejectedOrDroppedFailsEveryFuture(t *testing.T) {
	bothWays(t, 1, func(t *testing.T, r *rig) {
		r.occupy(time.Second)
		b := batch.New(r.exec, 2, time.Hour, r.double)
		queued, rejected := submit(b, 1, 2), submit(b, 3, 4)
		r.ShutdownNow()
		require.NoError(t, b.Close())
		assert.Equal(t, slices.Repeat([]string{"not run 0 " + executor.ErrStopped.Error()}, 2), ends(queued...))
		assert.Equal(t, slices.Repeat([]string{"not run 0 " + executor.ErrSaturated.Error()}, 2), ends(rejected...))
		<-r.Done()
	}, func() executor.Option { return executor.WithQueue(executor.NewLinkedQueue(1)) })
}

func TestAGoexitInTheExecutorOrInACallbackLosesNoFuture(t *testing.T) {
	bothWays(t, 1, func(t *testing.T, r *rig) {
		b := batch.New(executor.ExecutorFunc(func(executor.Task) error { runtime.Goexit(); return nil }), 1, 0, r.double)
		assert.Regexp(t, "^not run .*Goexit", ends(b.Submit(bg, 1))[0])
		require.NoError(t, b.Close())

		b = batch.New(r.exec, 3, time.Second, r.double)
		futures := submit(b, 1, 2)
		futures[0].OnDone(func(int, error) { runtime.Goexit() })
		require.NoError(t, b.Close())
		assert.Equal(t, executor.StatusSucceeded, futures[1].Status())
	})
}

func TestAnInputThatEndsBeforeItsBatchStartsIsLeftOut(t *testing.T) {
	bothWays(t, 1, func(t *testing.T, r *rig) {
		r.occupy(time.Minute)
		b := batch.New(r.exec, 3, time.Second, r.double)
		ctx, cancel := context.WithCancel(bg)
		futures := []future{b.Submit(ctx, 1), b.Submit(bg, 2), b.Submit(bg, 3), b.Submit(ctx, 4)}
		b.Flush()
		futures = append(futures, b.Submit(ctx, 5))
		assert.True(t, futures[1].Cancel())
		cancel()
		assert.Equal(t, executor.StatusNotRun, futures[0].Status())
		require.NoError(t, b.Close())
		const left = "not run 0 context canceled"
		assert.Equal(t, []string{left, left, "succeeded 6 <nil>", left, left}, ends(futures...))
		assert.Equal(t, [][]int{{3}}, r.ran())
		assert.EqualValues(t, 3, r.Stats().Submitted, "the last batch had no input left to send")
	})
}

func TestABatchThatHasStartedIgnoresItsCallersAndEndsWithThePool(t *testing.T) {
	bothWays(t, 1, func(t *testing.T, r *rig) {
		type key struct{}
		b := batch.New(r.exec, 1, 0, func(ctx context.Context, in []int) ([]int, error) {
			assert.Nil(t, ctx.Value(key{}))
			<-ctx.Done()
			return in, ctx.Err()
		})
		ctx, cancel := context.WithCancel(context.WithValue(bg, key{}, 1))
		f := b.Submit(ctx, 1)
		done := f.Done()
		synctest.Wait()
		cancel()
		assert.False(t, f.Cancel())
		synctest.Wait()
		assert.Equal(t, executor.StatusRunning, f.Status())
		r.ShutdownNow()
		<-done
		assert.ErrorIs(t, f.Err(), executor.ErrStopped)
	})
}

func TestWhenTheExecutorBlocksEachSubmitWaitsUntilItsOwnContextEnds(t *testing.T) {
	bothWays(t, 1, func(t *testing.T, r *rig) {
		r.occupy(time.Minute)
		b, start := batch.New(r.exec, 2, time.Hour, r.double), time.Now()
		futures, waited := make([]future, 7), make([]time.Duration, 7)
		var wg sync.WaitGroup
		for i, patience := range []time.Duration{time.Hour, time.Second, time.Hour, 2 * time.Second, time.Hour, time.Hour, time.Hour} {
			ctx, cancel := context.WithTimeout(bg, patience)
			defer cancel()
			wg.Go(func() { futures[i] = b.Submit(ctx, i); waited[i] = time.Since(start) })
			synctest.Wait()
		}
		wg.Wait()
		require.NoError(t, b.Close())
		assert.Equal(t, []time.Duration{0, time.Second, time.Minute, 2 * time.Second, time.Minute, time.Minute, time.Minute}, waited)
		assert.Equal(t, [][]int{{0}, {2, 4}, {5, 6}}, r.ran())
		assert.ErrorIs(t, futures[1].Err(), context.DeadlineExceeded)
		assert.ErrorIs(t, futures[3].Err(), executor.ErrSaturated)
	}, noQueue, blocks)
}

func TestCloseRejectsTheSubmittersBehindABlockedBatch(t *testing.T) {
	bothWays(t, 1, func(t *testing.T, r *rig) {
		r.occupy(time.Minute)
		b, futures := batch.New(r.exec, 1, 0, r.double), make(chan future, 2)
		for i := range 2 {
			go func() { futures <- b.Submit(bg, i) }()
			synctest.Wait()
		}
		require.NoError(t, b.Close())
		assert.ErrorIs(t, (<-futures).Err(), executor.ErrShutdown)
		assert.Equal(t, executor.StatusSucceeded, (<-futures).Status())
	}, noQueue, blocks)
}

func TestTasksThatFillAPoolCanJoinBatchesOnIt(t *testing.T) {
	for name, opts := range map[string][]func() executor.Option{
		"a queue": nil, "Block": {noQueue, blocks}, "CallerRuns": {noQueue, func() executor.Option { return executor.WithRejectPolicy(executor.CallerRuns) }},
	} {
		for _, size := range []int{1, 3, 100} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				bothWays(t, 4, func(t *testing.T, r *rig) {
					for _, e := range []executor.Executor{r.exec, executor.Limit(r.exec, 2, executor.Unbounded)} {
						b := batch.New(e, size, time.Second, r.double)
						sums, err := executor.Map(bg, r.Pool, 4, make([]int, 20), func(ctx context.Context, _ int) (int, error) {
							first, second := b.Submit(ctx, 1), b.Submit(ctx, 2)
							x, errX := first.Join(ctx)
							y, errY := second.Join(ctx)
							return x + y, errors.Join(errX, errY)
						})
						require.NoError(t, errors.Join(err, b.Close()))
						assert.Equal(t, slices.Repeat([]int{6}, 20), sums)
					}
				}, opts...)
			})
		}
	}
}

func TestACallbackOrTheFunctionCanSubmitWhileItsBatchIsOnItsWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b *batch.Batcher[int, int]
		futures := make(chan future, 1)
		b = batch.New(executor.ExecutorFunc(func(executor.Task) error { return errBoom }), 2, time.Second, new(rig).double)
		b.Submit(bg, 1).OnDone(func(int, error) { futures <- b.Submit(bg, 2) })
		assert.Equal(t, []string{"not run 0 boom"}, ends(<-futures))
		require.NoError(t, b.Close())

		inline := executor.ExecutorFunc(func(t executor.Task) error { t.Run(); return nil })
		b = batch.New(inline, 2, time.Second, func(ctx context.Context, in []int) ([]int, error) {
			if in[0] == 1 {
				futures <- b.Submit(context.WithoutCancel(ctx), 2)
			}
			return in, nil
		})
		assert.Equal(t, []string{"succeeded 1 <nil>", "succeeded 2 <nil>"}, ends(b.Submit(bg, 1), <-futures))
		require.NoError(t, b.Close())
	})
}

func TestABadArgumentIsNamed(t *testing.T) {
	r, e := new(rig), executor.NewFixedPool(1)
	defer e.Close()
	panics := func(f func()) (err error) {
		defer func() { err, _ = recover().(error) }()
		f()
		return nil
	}
	var none *batch.Batcher[int, int]
	var noCtx context.Context
	for want, errs := range map[string][]error{
		"the executor": {panics(func() { batch.New(nil, 1, 0, r.double) })},
		"size":         {panics(func() { batch.New(e, 0, 0, r.double) })},
		"wait":         {panics(func() { batch.New(e, 1, -1, r.double) })},
		"function":     {panics(func() { batch.New[int, int](e, 1, 0, nil) })},
		"context":      {batch.New(e, 1, 0, r.double).Submit(noCtx, 1).Err()},
		"Batcher":      {none.Submit(bg, 1).Err(), none.Close(), panics(none.Flush), new(batch.Batcher[int, int]).Close()},
	} {
		for _, err := range errs {
			assert.ErrorIs(t, err, executor.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
	}
}
