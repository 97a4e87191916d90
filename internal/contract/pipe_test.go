package contract

import (
	"context"
	"errors"
	"iter"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestForEachReturnsTheFirstErrorOnceTheRestHaveReturned(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		e := via(newPool(t, 8, 8).Pool)
		var running gauge
		var sum atomic.Int64
		require.NoError(t, executor.ForEach(bg, e, 3, executor.FromSlice(indexes(100)), func(_ context.Context, i int) error {
			defer running.enter()()
			time.Sleep(ms)
			sum.Add(int64(i))
			return nil
		}))
		assert.Equal(t, []int{4950, 3}, []int{int(sum.Load()), running.peak()})

		slowToStop := func(ctx context.Context, i int) error {
			defer running.enter()()
			if i == 2 {
				time.Sleep(ms)
				return errBoom
			}
			<-ctx.Done()
			time.Sleep(time.Second)
			return ctx.Err()
		}
		for _, in := range []iter.Seq2[int, error]{countTo(100, nil), countTo(2, func(yield func(int, error) bool) { time.Sleep(ms); yield(0, errBoom) })} {
			start := time.Now()
			assert.Equal(t, errBoom, executor.ForEach(bg, e, 3, in, slowToStop))
			now, _ := running.read()
			assert.Zero(t, now)
			assert.Equal(t, time.Second+ms, time.Since(start))
		}
		assertPanicError(t, executor.ForEach(bg, e, 3, countTo(1, nil), func(context.Context, int) error { panic(1) }), 1)
		assert.ErrorIs(t, executor.ForEach(endedCtx(), e, 3, countTo(1, nil), slowToStop), context.Canceled)
	})
}

func TestForEachOverTenMillionItemsStaysInFlatMemory(t *testing.T) {
	p, n := newPool(t, 4, 4), scaled(scaled(10_000_000))
	var early, late atomic.Int64
	require.NoError(t, executor.ForEach(bg, p.Pool, 64, countTo(n, nil), func(_ context.Context, i int) error {
		switch i {
		case n / 100:
			early.Store(int64(heapInUse()))
		case n - 100:
			late.Store(int64(heapInUse()))
		}
		return nil
	}))
	assert.EqualValues(t, n, p.stats().Succeeded)
	assert.Less(t, late.Load()-early.Load(), int64(128<<10))
}

func TestFromChanYieldsAllThatItTakesAndTheContextsErrorOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ch := make(chan int, 5)
		for i := range 5 {
			ch <- i
		}
		ctx, cancel := context.WithCancel(bg)
		var errs []error
		for v, err := range executor.FromChan(ctx, ch) {
			if errs = append(errs, err); v == 1 {
				cancel()
			}
		}
		assert.Equal(t, []error{nil, nil, context.Canceled}, errs)
		for _, err := range executor.FromChan(bg, ch) {
			require.NoError(t, err)
			break
		}
		close(ch)
		values, errs := collect(executor.FromChan(bg, ch))
		assert.Equal(t, []int{3, 4}, values)
		assert.Equal(t, []error{nil, nil}, errs)

		ctx, cancel = context.WithTimeout(bg, time.Second)
		defer cancel()
		_, errs = collect(executor.Pipe(ctx, newPool(t, 1, 1).Pool, 2, executor.FromChan(ctx, make(chan int)), same))
		assert.Equal(t, []error{context.DeadlineExceeded}, errs)
	})
}

func TestABadArgumentToAPipelineIsNamed(t *testing.T) {
	p, in := newPool(t, 1, 1).Pool, executor.FromSlice([]int{1})
	each, key := func(context.Context, int) error { return nil }, func(int) int { return 0 }
	first := func(seq iter.Seq2[int, error]) error {
		_, errs := collect(seq)
		require.Len(t, errs, 1)
		return errs[0]
	}
	for want, errs := range map[string][]error{
		"context":      {executor.ForEach(noCtx, p, 1, in, each), first(executor.FromChan(noCtx, make(chan int))), first(executor.PipeKeyed(noCtx, p, 1, in, key, same)), executor.NewLimiter(p, 1, 1).Shutdown(noCtx)},
		"the executor": {executor.ForEach(bg, nil, 1, in, each), first(executor.PipeKeyed(bg, nil, 1, in, key, same))},
		"window":       {executor.ForEach(bg, p, 0, in, each), first(executor.PipeKeyed(bg, p, 0, in, key, same))},
		"input":        {executor.ForEach(bg, p, 1, nil, each), first(executor.PipeKeyed(bg, p, 1, nil, key, same))},
		"the function": {executor.ForEach(bg, p, 1, in, nil), first(executor.PipeKeyed[int, int, int](bg, p, 1, in, key, nil))},
		"key function": {first(executor.PipeKeyed[int](bg, p, 1, in, nil, same))},
		"key NaN":      {first(executor.PipeKeyed(bg, p, 1, in, func(int) float64 { return math.NaN() }, same))},
		"channel":      {first(executor.FromChan[int](bg, nil))},
	} {
		for _, err := range errs {
			assert.ErrorIs(t, err, executor.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
	}
}

func parity(i int) int { return i % 2 }

func TestPipeKeyedRunsEachKeyInOrderAndHoldsNoWorkerForThoseThatWait(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		p, start := newPool(t, 2, 2), time.Now()
		var ran [2]log[int]
		key := func(i int) int { return i / 10 } // the second key's items come after a backlog of the first's
		values, _ := collect(executor.PipeKeyed(bg, via(p.Pool), 20, countTo(20, nil), key, func(_ context.Context, i int) (int, error) {
			time.Sleep(time.Second)
			ran[key(i)].add(i)
			return i, nil
		}))
		assert.Equal(t, indexes(20), values)
		assert.Equal(t, indexes(20), append(ran[0].all(), ran[1].all()...))
		assert.Equal(t, 10*time.Second, time.Since(start))
	})
}

func TestAnItemThatWaitsForItsKeyIsNotRejectedAndOutlastsAShutdown(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		p := newPool(t, 1, 1, room(0))
		time.AfterFunc(ms, func() { assert.NoError(t, p.Close()); assert.EqualValues(t, 9, p.stats().Succeeded) })
		values, errs := collect(executor.PipeKeyed(bg, via(p.Pool), 9, countTo(9, nil), func(int) int { return 0 },
			func(_ context.Context, i int) (int, error) { time.Sleep(time.Second); return i, nil }))
		assert.Equal(t, indexes(9), values)
		assert.Equal(t, make([]error, 9), errs)
	})
}

func TestAfterAFailureAKeysItemsAreSkippedUntilTheLoopHasSeenIt(t *testing.T) {
	bothWays(t, map[string]func() error{
		"error": func() error { return errBoom }, "panic": func() error { panic(errBoom) }, "Goexit": func() error { runtime.Goexit(); return nil },
	}, func(t *testing.T, fail func() error, via way) {
		var ran log[int]
		in, next := make(chan int, 9), make(chan struct{})
		results := executor.PipeKeyed(bg, via(newPool(t, 4, 4).Pool), 9, executor.FromChan(bg, in), parity, func(_ context.Context, i int) (int, error) {
			if time.Sleep(ms); i == 0 {
				return 0, fail()
			}
			ran.add(i)
			return i, nil
		})
		var errs []error
		done := async(func() error {
			for _, err := range results {
				errs = append(errs, err)
				<-next
			}
			return nil
		})
		feed := func(items ...int) []int {
			for _, i := range items {
				in <- i
			}
			time.Sleep(time.Second)
			return ran.take()
		}
		assert.Equal(t, []int{1}, feed(0, 2, 1), "the body has the failure")
		assert.Equal(t, []int{3}, feed(4, 3))
		next <- struct{}{}
		synctest.Wait()
		assert.Equal(t, []int{5}, feed(6, 5), "6 was read after the failure, and waits for the body to see 2 and 4")
		next <- struct{}{}
		next <- struct{}{}
		assert.Empty(t, feed())
		next <- struct{}{}
		assert.Equal(t, []int{6, 8}, feed(8))
		close(in)
		close(next)
		require.NoError(t, <-done)
		require.Len(t, errs, 8)
		require.Error(t, errs[0])
		assert.Equal(t, []error{errs[0], errs[1], nil, errs[1], nil, nil, nil, nil}, errs)
		assert.ErrorIs(t, errs[1], errs[0])
		assert.ErrorContains(t, errs[1], "skipped")
	})
}

func TestARejectedItemSkipsItsKeyAndAnInputsErrorHasNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, calls := newPool(t, 2, 2), atomic.Int32{}
		picky := executor.ExecutorFunc(func(task executor.Task) error {
			if calls.Add(1) == 1 {
				return errBoom
			}
			return p.ExecuteTask(task)
		})
		in := func(yield func(int, error) bool) {
			_ = yield(0, nil) && yield(2, nil) && yield(1, errCrash) && yield(3, nil)
		}
		var errs []error
		for _, err := range executor.PipeKeyed(bg, picky, 9, in, parity, same) {
			errs = append(errs, err)
			synctest.Wait()
		}
		assert.ErrorIs(t, errs[1], errBoom)
		assert.Equal(t, []error{errBoom, errs[1], errCrash, nil}, errs)
	})
}

func TestLeavingPipeKeyedRunsNoItemThatWaitsForItsKey(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		var ran log[int]
		for _, err := range executor.PipeKeyed(bg, via(newPool(t, 4, 4).Pool), 9, countTo(9, nil), parity, func(ctx context.Context, i int) (int, error) {
			if ran.add(i); i == 0 {
				time.Sleep(ms)
				return 0, errBoom
			}
			<-ctx.Done()
			return i, nil
		}) {
			assert.Equal(t, errBoom, err)
			break
		}
		assert.ElementsMatch(t, []int{0, 1}, ran.all())
	})
}

func TestPipeKeyedKeepsNothingForAnIdleKey(t *testing.T) {
	p, n := newPool(t, 4, 4), scaled(1_000_000)
	var early int
	for i, err := range executor.PipeKeyed(bg, p.Pool, 64, countTo(n, nil), func(i int) int { return i / 2 }, func(_ context.Context, i int) (int, error) {
		if i%10 == 1 {
			return i, errBoom
		}
		return i, nil
	}) {
		require.Equal(t, i%10 == 1, err != nil)
		switch i {
		case n / 10:
			early = heapInUse()
		case n - 100:
			assert.Less(t, heapInUse()-early, 128<<10)
		}
	}
	assert.EqualValues(t, n, p.stats().Submitted)
}

func TestPipeKeyedAndForEachFinishInsideATaskThatFillsItsPool(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		p := newPool(t, 1, 1, room(0))
		var seen log[int]
		inside(t, p, func(ctx context.Context) {
			first := executor.PipeKeyed(ctx, via(p.Pool), 5, countTo(30, nil), parity, same)
			assert.NoError(t, executor.ForEach(ctx, via(p.Pool), 1, first, func(_ context.Context, i int) error { seen.add(i); return nil }))
		})
		assert.Equal(t, indexes(30), seen.all())
	})
}

func TestPipeKeyedRunsNothingOnAnExecutorThatIsShutDown(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		p := newPool(t, 2, 2)
		l := executor.NewLimiter(newPool(t, 2, 2).Pool, 2, 2)
		defer occupy(t, p, 1)()
		defer occupy(t, l, 1)()
		require.Error(t, errors.Join(p.Shutdown(endedCtx()), l.Shutdown(endedCtx())))
		for _, e := range []executor.Executor{p.Pool, l} {
			for _, err := range executor.PipeKeyed(bg, via(e), 4, countTo(20, nil), func(int) int { return 0 }, same) {
				assert.ErrorIs(t, err, executor.ErrShutdown)
				synctest.Wait()
			}
		}
	})
}

func TestAnItemThatWaitedForSkippedOnesIsOfferedToAWrapperAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, calls := newPool(t, 2, 2), atomic.Int32{}
		picky := executor.ExecutorFunc(func(task executor.Task) error {
			if calls.Add(1) <= 2 {
				return executor.ErrSaturated
			}
			return p.ExecuteTask(task)
		})
		var failed []bool
		for _, err := range executor.PipeKeyed(bg, picky, 2, countTo(3, nil), func(int) int { return 0 }, same) {
			failed = append(failed, err != nil)
			synctest.Wait()
		}
		assert.Equal(t, []bool{true, true, false}, failed)
	})
}

// A cancelingCtx is a context in the middle of being canceled: it has its error,
// and has yet to tell its children.
type cancelingCtx struct{ context.Context }

func (cancelingCtx) Err() error { return context.Canceled }

func TestAPipeYieldsItsContextsErrorOnceThoughItsInputSeesThatFirst(t *testing.T) {
	ctx := cancelingCtx{bg}
	_, errs := collect(executor.Pipe(ctx, newPool(t, 1, 1).Pool, 2, executor.FromChan(ctx, make(chan int)), same))
	assert.Equal(t, []error{context.Canceled}, errs)
}
