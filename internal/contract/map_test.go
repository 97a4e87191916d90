package contract

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func double(_ context.Context, v int) (int, error) { return 2 * v, nil }

// slowerFirst doubles v, taking longer the smaller it is.
func slowerFirst(ctx context.Context, v int) (int, error) {
	time.Sleep(time.Duration(100-v) * ms)
	return double(ctx, v)
}

func TestMapKeepsTheOrderOfItsInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 4, 4)
		out, err := executor.Map(bg, p, 3, indexes(6), slowerFirst)
		assert.NoError(t, err)
		assert.Equal(t, []int{0, 2, 4, 6, 8, 10}, out)
		assert.EqualValues(t, 6, p.stats().Succeeded)

		out, err = executor.Map(bg, p, 3, nil, double)
		assert.NoError(t, err)
		assert.Empty(t, out)
	})
}

func TestAPanicInAnItemIsNeverAFalseSuccess(t *testing.T) {
	p := newPool(t, 2, 2)
	out, err := executor.Map(bg, p, 2, indexes(9), func(_ context.Context, v int) (int, error) { return 1 / (v - 5), nil })
	assert.Nil(t, out)
	assert.ErrorAs(t, err, new(*executor.PanicError))
	assert.Equal(t, []error{err}, p.reports.all())
}

func TestTheFirstErrorCancelsTheRestAndLaterOnesAreReported(t *testing.T) {
	for name, run := range map[string]func(executor.Executor, item) error{
		"Map":   func(e executor.Executor, fn item) error { return errOf(executor.Map(bg, e, 4, indexes(9), fn)) },
		"Group": func(e executor.Executor, fn item) error { return runGroup(bg, e, 9, fn)[0] },
	} {
		bubble(t, name, func(t *testing.T) {
			p, start := newPool(t, 4, 4), time.Now()
			err := run(p, func(ctx context.Context, i int) (int, error) {
				if i == 0 {
					time.Sleep(time.Second)
					return 0, errBoom
				}
				<-ctx.Done()
				time.Sleep(time.Second)
				return 0, []error{1: ctx.Err(), 2: context.Cause(ctx), 3: io.EOF}[i]
			})
			assert.Equal(t, errBoom, err)
			assert.Equal(t, 2*time.Second, time.Since(start))
			assert.Equal(t, []error{io.EOF}, p.reports.all())
			assert.EqualValues(t, 4, p.stats().Failed)
		})
	}
}

func TestMapFailsIfItsContextEndsBetweenItems(t *testing.T) {
	ctx, cancel := context.WithCancel(bg)
	_, err := executor.Map(ctx, newPool(t, 1, 1), 1, indexes(3), func(context.Context, int) (int, error) { cancel(); return 0, nil })
	assert.ErrorIs(t, err, context.Canceled)
}

func TestMapStartsNothingAfterARefusalAtTheDoor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, room(0))
		release := occupy(t, p, 1)
		assert.ErrorIs(t, errOf(executor.Map(bg, p, 4, indexes(9), double)), executor.ErrSaturated)
		release()
		assert.EqualValues(t, 2, p.stats().Submitted)
	})
}

func TestMapItemsThatWaitInALimitKeepItsCountRight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 4, 4)
		l := executor.Limit(p, 2, executor.Unbounded)
		out, err := executor.Map(bg, l, 3, indexes(20), slowerFirst)
		assert.NoError(t, err)
		assert.Equal(t, 38, out[19])
		occupy(t, l, 3)
		assert.Equal(t, 2, p.stats().Active)
	})
}

func TestMapAllocatesNothingForAnItem(t *testing.T) {
	p, in := newPool(t, 1, 1), indexes(2000)
	measure := func(ctx context.Context) {
		assert.Less(t, testing.AllocsPerRun(3, func() { _, _ = executor.Map(ctx, p.Pool, 4, in, double) }), 100.0)
	}
	measure(t.Context())
	inside(t, p, func(ctx context.Context) { // in place, an item costs the runner
		assert.Less(t, testing.AllocsPerRun(3, func() { _, _ = executor.Map(ctx, p.Pool, 4, in, double) }), 2000*3.0)
	})
}

func TestBadFanOutsAreNamed(t *testing.T) {
	for name, call := range map[string]func(context.Context, executor.Executor, int, item) error{
		"Map": func(ctx context.Context, e executor.Executor, window int, fn item) error {
			return errOf(executor.Map(ctx, e, window, nil, fn))
		},
		"Stream": func(ctx context.Context, e executor.Executor, window int, fn item) error {
			_, errs := collect(executor.Stream(ctx, e, window, slices.Values(indexes(3)), fn))
			require.Len(t, errs, 1)
			return errs[0]
		},
	} {
		t.Run(name, func(t *testing.T) {
			assertInvalid(t, call(noCtx, spawn, 1, double), "context is nil")
			assertInvalid(t, call(bg, nil, 1, double), "executor is nil")
			assertInvalid(t, call(bg, spawn, 0, double), "window is 0")
			assertInvalid(t, call(bg, spawn, 1, nil), "function is nil")
		})
	}
	_, errs := collect(executor.Stream(bg, spawn, 1, nil, double))
	assertInvalid(t, errs[0], "input sequence is nil")
}

// Map makes its next item out of the memory of the last, and the first item here has
// left a mark in the queue by running in place.
func TestAnItemDoesNotInheritTheQueuePlaceOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, 2, room(9))
		release := occupy(t, p, 1)
		var order log[string]
		inside(t, p, func(ctx context.Context) {
			assert.NoError(t, p.Execute(bg, order.adder("a")))
			assert.NoError(t, errOf(executor.Map(ctx, p.Pool, 2, []string{"0", "1", "2", "3"}, func(_ context.Context, item string) (int, error) {
				switch order.add(item); item {
				case "0":
					return 0, p.Execute(bg, order.adder("b"))
				case "1":
					release()
				}
				return 0, nil
			})))
		})
		assert.Equal(t, []string{"0", "1", "a", "b", "2", "3"}, order.all())
	})
}

func TestNoItemFollowsOneThatSucceedsAfterShutdownNow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		var started log[int]
		_, err := executor.Map(bg, p, 1, indexes(3), func(_ context.Context, i int) (int, error) {
			started.add(i)
			time.Sleep(time.Second)
			p.ShutdownNow()
			return 0, nil
		})
		assert.ErrorIs(t, err, executor.ErrStopped)
		assert.Equal(t, []int{0}, started.all())
	})
}

func TestMapNoticesAContextThatEndsWhileAnItemIsBeingSubmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(bg)
		items := 0
		keepsTheSecond := executor.ExecutorFunc(func(task executor.Task) error {
			if items++; items == 1 {
				go task.Run()
			} else {
				cancel()
			}
			synctest.Wait()
			return nil
		})
		_, err := executor.Map(ctx, keepsTheSecond, 2, indexes(3), func(ctx context.Context, _ int) (int, error) { return 0, untilEnd(ctx) })
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestTheErrorsOfFunctionsThatAHelperHasCanceledAreLoggedAtDebugLevel(t *testing.T) {
	for _, name := range []string{"Map", "Group"} {
		bubble(t, name, func(t *testing.T) {
			lines, h := captureLog(t), fanOutsOf(17)[name]
			fn := func(ctx context.Context, i int) (int, error) {
				if i == 0 {
					time.Sleep(ms)
					return 0, errBoom
				}
				<-ctx.Done()
				if i == 16 {
					panic(errCrash)
				}
				return 0, errors.New("driver: bad connection")
			}
			p := executor.NewFixedPool(17)
			defer p.Close()
			assert.ErrorIs(t, h.run(bg, p, 17, fn)[0], errBoom)
			require.Len(t, lines(), 1)
			assert.Contains(t, lines()[0], "panic")

			handled := newPool(t, 17, 17)
			h.run(bg, handled, 17, fn)
			assert.Len(t, handled.reports.all(), 16)
		})
	}
}
