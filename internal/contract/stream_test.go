package contract

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func collect(seq iter.Seq2[int, error]) (values []int, errs []error) {
	for v, err := range seq {
		values, errs = append(values, v), append(errs, err)
	}
	return values, errs
}

// counting is an endless input that notes how many items have been taken.
func counting(taken *int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for *taken = 1; yield(*taken - 1); *taken++ {
		}
	}
}

func TestStreamKeepsOrderAndGoesOnPastAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 4, 4)
		values, errs := collect(executor.Stream(bg, p, 3, slices.Values(indexes(5)), func(ctx context.Context, v int) (int, error) {
			if v == 1 {
				return 0, errBoom
			}
			return slowerFirst(ctx, v)
		}))
		assert.Equal(t, []int{0, 0, 4, 6, 8}, values)
		assert.Equal(t, []error{nil, errBoom, nil, nil, nil}, errs)
		assert.Empty(t, p.reports.all())

		values, _ = collect(executor.Stream(bg, p, 3, slices.Values([]int{}), double))
		assert.Empty(t, values)
	})
}

func TestStreamYieldsWhatIsDoneWithoutFillingItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken int
		slowly := func(yield func(int) bool) {
			counting(&taken)(func(v int) bool { time.Sleep(time.Second); return yield(v) })
		}
		for _, err := range executor.Stream(bg, newPool(t, 1, 1), 100, slowly, slowerFirst) {
			assert.NoError(t, err)
			break
		}
		assert.Equal(t, 2, taken)
	})
}

func TestStreamRunsOnEndlessInputInConstantMemory(t *testing.T) {
	p := newPool(t, 2, 2)
	consume := func(ctx context.Context) {
		taken, yielded, before := 0, 0, heapInUse()
		for v, err := range executor.Stream(ctx, p, 8, counting(&taken), double) {
			if err != nil || v != 2*yielded || taken-yielded > 8 {
				t.Errorf("item %d is %d, %v, with %d taken", yielded, v, err, taken)
			}
			if yielded++; yielded == scaled(100_000) || t.Failed() {
				assert.Less(t, heapInUse()-before, slack)
				break
			}
		}
	}
	consume(bg)
	inside(t, p, consume)
}

func TestANestedStreamThatNeverWaitsKeepsNoFinishedItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, 2)
		p.Prestart(2)
		inside(t, p, func(ctx context.Context) {
			taken, before := 0, heapInUse()
			inPairs := func(yield func(int) bool) { // every other item is queued, and is done before it is asked for
				counting(&taken)(func(v int) bool { time.Sleep(time.Second); return yield(v) && yield(-v) })
			}
			for _, err := range executor.Stream(ctx, p, 8, inPairs, func(context.Context, int) (int, error) { time.Sleep(ms); return 0, nil }) {
				if assert.NoError(t, err); taken == 2500 {
					assert.Less(t, heapInUse()-before, slack)
					break
				}
			}
		})
	})
}

func TestBreakingOutOfAStreamCancelsAndWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := newPool(t, 3, 3), time.Now()
		for _, err := range executor.Stream(bg, p, 9, counting(new(int)), func(ctx context.Context, v int) (int, error) {
			if v > 0 {
				<-ctx.Done()
			}
			if time.Sleep(time.Second); v == 1 {
				panic("late")
			}
			return 0, errBoom
		}) {
			assert.ErrorIs(t, err, errBoom)
			break
		}
		assert.Equal(t, 2*time.Second, time.Since(start))
		s := p.stats()
		assert.Zero(t, s.Active+s.Queued)
		require.Len(t, p.reports.all(), 1)
		assertPanicError(t, p.reports.all()[0], "late")
	})
}

func TestAStreamEndsWithItsContextsErrorOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(bg, 150*ms)
		defer cancel()
		_, errs := collect(executor.Stream(ctx, newPool(t, 1, 1), 4, counting(new(int)), slowerFirst))
		assert.Equal(t, []error{nil, context.DeadlineExceeded}, errs)
	})
}

func TestAStreamWhoseInputReturnsAtTheContextsEndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for items := range 3 {
			ctx, cancel := context.WithTimeout(bg, time.Second)
			defer cancel()
			_, errs := collect(executor.Stream(ctx, newPool(t, 1, 1), 1, func(yield func(int) bool) {
				for i := 0; i < items && yield(i); i++ {
				}
				<-ctx.Done()
			}, double))
			assert.Equal(t, append(make([]error, items), context.DeadlineExceeded), errs)
		}
	})
}

type pipe = func(context.Context, executor.Executor, int, iter.Seq2[int, error], item) iter.Seq2[int, error]

var pipes = map[string]pipe{"Pipe": executor.Pipe[int, int], "PipeUnordered": executor.PipeUnordered[int, int], "PipeKeyed": pipeKeyedBy(func(i int) int { return i })}

func pipeKeyedBy(key func(int) int) pipe {
	return func(ctx context.Context, e executor.Executor, window int, in iter.Seq2[int, error], fn func(context.Context, int) (int, error)) iter.Seq2[int, error] {
		return executor.PipeKeyed(ctx, e, window, in, key, fn)
	}
}

// countTo yields the numbers below n, and then calls last.
func countTo(n int, last func(yield func(int, error) bool)) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for i := range n {
			if !yield(i, nil) {
				return
			}
		}
		if last != nil {
			last(yield)
		}
	}
}

func same(_ context.Context, i int) (int, error) { return i, nil }

func TestPipeKeepsTheOrderAndPipeUnorderedYieldsAsTheyFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 4, 4)
		lastFirst := func(_ context.Context, i int) (int, error) {
			time.Sleep(time.Duration(9-i) * time.Second)
			return i, nil
		}
		values, _ := collect(executor.Pipe(bg, p.Pool, 4, countTo(4, nil), lastFirst))
		assert.Equal(t, []int{0, 1, 2, 3}, values)
		values, _ = collect(executor.PipeUnordered(bg, p.Pool, 4, countTo(4, nil), lastFirst))
		assert.Equal(t, []int{3, 2, 1, 0}, values)
	})
}

func TestAPipeTakesNoMoreThanItsWindow(t *testing.T) {
	bothWays(t, pipes, func(t *testing.T, pipe pipe, via way) {
		var taken atomic.Int32
		endless := func(yield func(int, error) bool) {
			for yield(int(taken.Add(1)), nil) {
			}
		}
		yielded := 0
		for _, err := range pipe(bg, via(newPool(t, 2, 2).Pool), 3, endless, same) {
			require.NoError(t, err)
			synctest.Wait()
			require.EqualValues(t, yielded+3, taken.Load())
			yielded++
			if yielded == 20 {
				break
			}
		}
	})
}

func TestAPipeYieldsEachErrorInItsPlaceAndGoesOn(t *testing.T) {
	forEach(t, pipes, func(t *testing.T, pipe pipe) {
		p := newPool(t, 1, 1)
		var called log[int]
		first := pipe(bg, p.Pool, 1, countTo(3, nil), func(_ context.Context, i int) (int, error) {
			if i == 1 {
				panic(errCrash)
			}
			return i, nil
		})
		values, errs := collect(pipe(bg, p.Pool, 1, first, func(_ context.Context, i int) (int, error) { called.add(i); return i + 10, nil }))
		assert.Equal(t, []int{10, 0, 12}, values)
		assertPanicError(t, errs[1], errCrash)
		assert.NoError(t, errors.Join(errs[0], errs[2]))
		assert.Equal(t, []int{0, 2}, called.all())
		assert.Len(t, p.reports.all(), 1, "a later stage does not report the panic again")
	})
}

func TestAPipeYieldsWhileItsInputIsQuietAndDoesNotWaitForItAtTheEnd(t *testing.T) {
	for _, how := range []string{"break", "panic", "ctx"} {
		t.Run(how, func(t *testing.T) {
			bothWays(t, pipes, func(t *testing.T, pipe pipe, via way) {
				ctx, cancel := context.WithCancel(bg)
				defer cancel()
				wanted, start := make(chan bool), time.Now()
				in := countTo(3, func(yield func(int, error) bool) { time.Sleep(time.Hour); wanted <- yield(3, nil) })
				var running gauge
				var errs []error
				_ = recovered(func() {
					for _, err := range pipe(ctx, via(newPool(t, 2, 2).Pool), 9, in, func(ctx context.Context, i int) (int, error) {
						defer running.enter()()
						time.Sleep(time.Second)
						if i > 0 {
							<-ctx.Done()
							time.Sleep(time.Second)
						}
						return i, nil
					}) {
						errs = append(errs, err)
						switch how {
						case "break":
							return
						case "panic":
							panic(errCrash)
						}
						cancel()
					}
				})
				now, _ := running.read()
				assert.Zero(t, now)
				assert.LessOrEqual(t, time.Since(start), 3*time.Second)
				assert.Equal(t, map[bool][]error{false: {nil}, true: {nil, context.Canceled}}[how == "ctx"], errs)
				assert.False(t, <-wanted)
			})
		})
	}
}

func TestChainedPipesYieldTheEndOfTheirContextOnce(t *testing.T) {
	forEach(t, pipes, func(t *testing.T, pipe pipe) {
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		p, watches := newPool(t, 2, 2), countTo(1, func(func(int, error) bool) { <-ctx.Done() })
		_, errs := collect(pipe(ctx, p.Pool, 2, pipe(ctx, p.Pool, 2, watches, same), same))
		assert.Equal(t, []error{nil, context.DeadlineExceeded}, errs)
	})
}

func TestAPanicInAPipesInputIsRaisedOnTheLoopsGoroutine(t *testing.T) {
	forEach(t, pipes, func(t *testing.T, pipe pipe) {
		p := newPool(t, 2, 2)
		after := func(d time.Duration, end func()) iter.Seq2[int, error] {
			return countTo(2, func(func(int, error) bool) { time.Sleep(d); end() })
		}
		crash := func() { panic(errCrash) }
		waits := func(ctx context.Context, _ int) (int, error) { return 0, untilEnd(ctx) }
		assert.Equal(t, errCrash, recovered(func() { collect(pipe(bg, p.Pool, 9, pipe(bg, p.Pool, 9, after(ms, crash), waits), same)) }))
		assert.Zero(t, p.stats().Active)
		assert.Len(t, p.reports.take(), 2, "from each stage")

		_, errs := collect(pipe(bg, p.Pool, 9, after(ms, runtime.Goexit), same))
		assert.Equal(t, []error{nil, nil, executor.ErrGoexit}, errs)
		assert.Empty(t, p.reports.all())

		for _, d := range []time.Duration{ms, time.Minute} { // before the loop ends, and after
			for _, err := range pipe(bg, p.Pool, 9, after(d, crash), same) {
				require.NoError(t, err)
				time.Sleep(time.Second)
				break
			}
			time.Sleep(time.Hour)
			reports := p.reports.take()
			require.Len(t, reports, 1, "with no loop to raise it in, it goes to the handler")
			assertPanicError(t, reports[0], errCrash)
		}
	})
}

func TestThreePipesFinishInsideATaskOnAPoolOfOne(t *testing.T) {
	bothWays(t, pipes, func(t *testing.T, pipe pipe, via way) {
		p := newPool(t, 1, 1, room(1))
		inside(t, p.Pool, func(ctx context.Context) {
			seq := countTo(50, nil)
			for window := 1; window <= 3; window++ {
				seq = pipe(ctx, via(p.Pool), window, seq, same)
			}
			values, errs := collect(seq)
			assert.ElementsMatch(t, indexes(50), values)
			assert.NoError(t, errors.Join(errs...))
		})
	})
}

func TestBreakingOutOfAPipeFreesAReaderThatWaitsAtTheDoor(t *testing.T) {
	forEach(t, pipes, func(t *testing.T, pipe pipe) {
		p := newPool(t, 1, 1, room(0), under(executor.Block))
		defer occupy(t, p, 1)()
		in := func(yield func(int, error) bool) { _ = yield(0, errBoom) && yield(1, nil) }
		for _, err := range pipe(bg, p.Pool, 2, in, same) {
			assert.Equal(t, errBoom, err)
			assert.Equal(t, 1, p.settled().Blocked)
			break
		}
		assert.Zero(t, p.stats().Blocked)
	})
}

func TestAPipeYieldsABadArgumentOnce(t *testing.T) {
	forEach(t, pipes, func(t *testing.T, pipe pipe) {
		in := countTo(2, nil)
		for name, seq := range map[string]iter.Seq2[int, error]{
			"context": pipe(noCtx, spawn, 1, in, same), "executor is": pipe(bg, nil, 1, in, same), "window": pipe(bg, spawn, 0, in, same),
			"input": pipe(bg, spawn, 1, nil, same), "function": pipe(bg, spawn, 1, in, nil),
		} {
			_, errs := collect(seq)
			require.Len(t, errs, 1)
			assert.ErrorIs(t, errs[0], executor.ErrInvalid)
			assert.ErrorContains(t, errs[0], name)
		}
	})
}

func panickingInput(func(int, error) bool) { panic(errCrash) }

func TestTheHandlerGetsTheStackOfAPipesInputThatPanics(t *testing.T) {
	forEach(t, pipes, func(t *testing.T, stage pipe) {
		p := newPool(t, 1, 1)
		assert.Equal(t, errCrash, recovered(func() { collect(stage(bg, p.Pool, 2, panickingInput, sleeps(0))) }))
		require.Len(t, p.reports.all(), 1)
		var crash *executor.PanicError
		require.ErrorAs(t, p.reports.all()[0], &crash)
		assert.Contains(t, string(crash.Stack), "panickingInput")
	})
}
