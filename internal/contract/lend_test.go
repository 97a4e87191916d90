package contract

import (
	"context"
	"errors"
	"iter"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// stuck returns a context that ends if a test has deadlocked.
func stuck(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(bg, time.Hour)
	t.Cleanup(cancel)
	return ctx
}

func TestRequestsThatJoinCallsOnARateLimiterGoOnBesideBackgroundCalls(t *testing.T) {
	for _, burst := range []int{1, 3} {
		bothWays(t, limiters, func(t *testing.T, build makeLimiter, via way) {
			p, ctx, starts := newPool(t, 8, 8, room(executor.Unbounded)), stuck(t), newStopwatch()
			l := build(via(p.Pool), 100, executor.Unbounded)
			require.NoError(t, l.SetRate(100, burst))
			call := func(ctx context.Context) error { starts.note(ctx); time.Sleep(20 * ms); return nil }
			var requests []*executor.Future[struct{}]
			for i := range 1000 {
				requests = append(requests, executor.Go(ctx, p, func(ctx context.Context) error {
					time.Sleep(80 * ms)
					return errOf(executor.Go(ctx, l.exec, call).Join(ctx))
				}))
				for range map[bool]int{true: burst}[i%50 == 0] {
					executor.Go(ctx, l.exec, call)
				}
				time.Sleep(12500 * time.Microsecond)
			}
			for _, f := range requests {
				require.NoError(t, errOf(f.Get(bg)))
			}
			if at := starts.all(); strings.Contains(t.Name(), "direct") {
				for i := burst; i < len(at); i++ {
					require.GreaterOrEqual(t, at[i]-at[i-burst], 9, "too many starts at once")
				}
			}
		})
	}
}

func TestAJoinedTaskTakesTheNextToken(t *testing.T) {
	bothWays(t, limiters, func(t *testing.T, build makeLimiter, via way) {
		p := newPool(t, 1, 1)
		l := build(via(p.Pool), 9, 9)
		require.NoError(t, l.SetRate(1, 1))
		inside(t, p, func(ctx context.Context) {
			for range 3 {
				require.NoError(t, l.exec.Execute(bg, nothing))
			}
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			for range 2 {
				assert.LessOrEqual(t, took(func() { assert.NoError(t, errOf(executor.Submit(ctx, l.exec, one).Join(ctx))) }), time.Second)
			}
		})
		require.NoError(t, p.Close())
		assert.EqualValues(t, 6, p.stats().Succeeded)
	})
}

func TestAMapWhoseItemsJoinRetriesOnItsOwnLimiterFinishes(t *testing.T) {
	eachLimiter(t, 4, 100, func(t *testing.T, _ *rig, l limiter) {
		var running gauge
		out, err := executor.Map(stuck(t), l.exec, 50, indexes(50), func(ctx context.Context, i int) (int, error) {
			attempts := 0
			return executor.Retry(ctx, l.exec, executor.Backoff(3, ms, ms), func(context.Context) (int, error) {
				defer running.enter()()
				time.Sleep(ms)
				attempts++
				return i, map[bool]error{true: errBoom}[attempts < 3]
			}).Join(ctx)
		})
		require.NoError(t, err)
		assert.Equal(t, indexes(50), out)
		assert.LessOrEqual(t, running.peak(), 4)
	})
}

// serials are executors that run one task at a time on e, and have room for capacity more.
var serials = map[string]func(e executor.Executor, capacity int) executor.Executor{
	"Limit": func(e executor.Executor, capacity int) executor.Executor { return executor.Limit(e, 1, capacity) },
	"key": func(e executor.Executor, capacity int) executor.Executor {
		return executor.NewKeyed[int](e, 1, capacity).For(1)
	},
	"key with a total": func(e executor.Executor, capacity int) executor.Executor {
		k := executor.NewKeyed[int](e, 1, capacity)
		_ = k.SetTotal(1 + capacity)
		return k.For(1)
	},
	"key on a Limit": func(e executor.Executor, capacity int) executor.Executor {
		return executor.NewKeyed[int](executor.Limit(e, 1, capacity), 1, capacity).For(1)
	},
	"Limit with a rate": func(e executor.Executor, capacity int) executor.Executor {
		l := executor.NewLimiter(e, 1, capacity)
		_ = l.SetRate(100, 1)
		return l
	},
}

// eachSerial runs f for each of serials: on pools of one and of four, both ways, and with no pool.
func eachSerial(t *testing.T, capacity int, f func(*testing.T, executor.Executor)) {
	for _, workers := range []int{1, 4} {
		bothWays(t, serials, func(t *testing.T, build func(executor.Executor, int) executor.Executor, via way) {
			f(t, build(via(newPool(t, workers, workers).Pool), capacity))
		})
	}
	forEach(t, serials, func(t *testing.T, build func(executor.Executor, int) executor.Executor) { f(t, build(spawn, capacity)) })
}

// A section is code that only one task may be in at a time.
type section struct{ gauge }

func (s *section) pass() { defer s.enter()(); time.Sleep(ms) }

func TestRecursionByJoinThroughASerialLimiterFinishes(t *testing.T) {
	eachSerial(t, 100, func(t *testing.T, e executor.Executor) {
		var s section
		var count func(ctx context.Context, depth int) *executor.Future[int]
		count = func(ctx context.Context, depth int) *executor.Future[int] {
			return executor.Submit(ctx, e, func(ctx context.Context) (int, error) {
				defer s.pass()
				s.pass()
				if depth == 0 {
					return 1, nil
				}
				left, right := count(ctx, depth-1), count(ctx, depth-1)
				b, errB := right.Join(ctx)
				s.pass()
				a, errA := left.Join(ctx)
				return a + b, errors.Join(errA, errB)
			})
		}
		ctx := stuck(t)
		for _, f := range []*executor.Future[int]{count(ctx, 4), count(ctx, 4)} {
			n, err := f.Get(bg)
			require.NoError(t, err)
			assert.Equal(t, 16, n)
		}
		assert.Equal(t, 1, s.peak())
	})
}

func TestRecursionByAHelperThroughASerialLimiterNeedsNoRoom(t *testing.T) {
	all := maps.Clone(fanOuts)
	all["Pipes"] = helper{run: func(ctx context.Context, e executor.Executor, n int, fn item) []error {
		_, errs := collect(executor.Pipe(ctx, e, 2, executor.Pipe(ctx, e, 2, countTo(n, nil), fn), sleeps(0)))
		return errs
	}}
	delete(all, "InvokeAny") // runAny's errors do not nest
	for name, h := range all {
		t.Run(name, func(t *testing.T) {
			eachSerial(t, 0, func(t *testing.T, e executor.Executor) {
				var s section
				var leaves atomic.Int32
				var descend func(ctx context.Context, depth int) error
				descend = func(ctx context.Context, depth int) error {
					defer s.pass()
					s.pass()
					if depth == 0 {
						leaves.Add(1)
						return nil
					}
					return errors.Join(h.run(ctx, e, 3, func(ctx context.Context, _ int) (int, error) { return 0, descend(ctx, depth-1) })...)
				}
				require.NoError(t, errOf(executor.Go(stuck(t), e, func(ctx context.Context) error { return descend(ctx, 3) }).Get(bg)))
				assert.EqualValues(t, 27, leaves.Load())
				assert.Equal(t, 1, s.peak())
			})
		})
	}
}

func TestATaskThatHasLentItsSlotDoesNotGoOnBeforeTheBorrowerHasEnded(t *testing.T) {
	eachSerial(t, 9, func(t *testing.T, e executor.Executor) {
		inside(t, e, func(ctx context.Context) {
			child := executor.Go(ctx, e, func(context.Context) error { time.Sleep(time.Minute); return nil })
			hasty, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			assert.NoError(t, errOf(child.Join(hasty)))

			var s section
			var children []*executor.Future[struct{}]
			for range 4 {
				children = append(children, executor.Go(ctx, e, func(context.Context) error { s.pass(); return nil }))
			}
			patient, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			for _, err := range executor.AsCompleted(patient, children...) {
				assert.NoError(t, err)
				s.pass()
			}
			assert.Equal(t, 1, s.peak())
		})
	})
}

func TestAJoinThatGivesUpBeforeItsTaskIsSentLendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, order := executor.NewLimiter(wrapped(newPool(t, 2, 2)), 1, 9), new(log[int])
		require.NoError(t, l.SetRate(1, 1))
		inside(t, l, func(ctx context.Context) {
			require.NoError(t, l.Execute(bg, order.adder(1)))
			child := executor.Go(bg, l, func(context.Context) error { order.add(2); return nil })
			hasty, cancel := context.WithTimeout(ctx, ms)
			defer cancel()
			assert.ErrorIs(t, errOf(child.Join(hasty)), context.DeadlineExceeded)
			time.Sleep(time.Minute)
			order.add(0)
		})
		time.Sleep(time.Minute)
		assert.Equal(t, indexes(3), order.all())
	})
}

func TestOnlyAWaitOnTheSameKeyBorrowsItsSlot(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		p := newPool(t, 4, 4, room(0), under(executor.Block))
		k, order := executor.NewKeyed[int](via(p.Pool), 1, 9), new(log[int])
		require.NoError(t, k.For(2).Execute(bg, func(context.Context) { time.Sleep(time.Second); order.add(0) }))
		inside(t, k.For(1), func(ctx context.Context) {
			require.NoError(t, k.For(1).Execute(ctx, order.adder(3)))
			_, err := executor.Go(ctx, k.For(2), func(context.Context) error { order.add(1); return nil }).Join(ctx)
			assert.NoError(t, err)
			order.add(2)
		})
		require.NoError(t, p.Close())
		assert.Equal(t, indexes(4), order.all())
	})
}

func TestASlotIsLentToOneTaskAtATimeAndKeptUntilThatEnds(t *testing.T) {
	eachSerial(t, 99, func(t *testing.T, e executor.Executor) {
		var s section
		var joiners sync.WaitGroup
		inside(t, e, func(ctx context.Context) {
			ctx = context.WithoutCancel(ctx)
			for range 10 {
				joiners.Go(func() {
					assert.NoError(t, errOf(executor.Go(ctx, e, func(context.Context) error { s.pass(); return nil }).Join(ctx)))
				})
			}
			time.Sleep(3500 * time.Microsecond) // and then it returns, with its slot lent
		})
		joiners.Wait()
		assert.Equal(t, 1, s.peak())
	})
}

func TestAPipesInputRunsTasksInPlaceOnlyOnTheLoopsGoroutine(t *testing.T) {
	type stage = func(context.Context, executor.Executor, item) iter.Seq2[int, error]
	forEach(t, map[string]stage{
		"an earlier stage": func(ctx context.Context, e executor.Executor, fn item) iter.Seq2[int, error] {
			return executor.Pipe(ctx, e, 3, executor.PipeUnordered(ctx, e, 3, countTo(20, nil), fn), fn)
		},
		"Join": func(ctx context.Context, e executor.Executor, fn item) iter.Seq2[int, error] {
			return func(yield func(int, error) bool) {
				for _, fn := range bound(20, fn) {
					if !yield(executor.Submit(ctx, e, fn).Join(ctx)) {
						return
					}
				}
			}
		},
	}, func(t *testing.T, input stage) {
		p := newPool(t, 1, 1, executor.WithWorkerInit(func(context.Context) (any, func(), error) { return goroutineID(), nil, nil }))
		useState := func(ctx context.Context, i int) (int, error) {
			assert.Equal(t, goroutineID(), executor.WorkerState(ctx))
			time.Sleep(ms)
			return i, nil
		}
		inside(t, p, func(ctx context.Context) {
			items := 0
			for _, err := range executor.Pipe(ctx, p, 3, input(ctx, p, useState), useState) {
				items++
				assert.NoError(t, errors.Join(err, errOf(executor.Map(ctx, p, 1, indexes(2), useState))))
			}
			assert.Equal(t, 20, items)
		})
	})
}

// An earlier stage that waits for room in a later one looks at none of its own tasks, which may have the only slot.
func TestChainedPipesOnOneSlotFinishOnAPoolOfOne(t *testing.T) {
	for _, inLimiter := range []bool{false, true} {
		forEach(t, limiters, func(t *testing.T, build makeLimiter) {
			p := newPool(t, 1, 1)
			l := build(p.Pool, 1, 99)
			home := executor.Executor(p.Pool)
			if inLimiter {
				home = l.exec
			}
			sum, err := executor.Submit(bg, home, func(ctx context.Context) (sum int, _ error) {
				items := countTo(40, nil)
				for _, window := range []int{4, 1, 2} {
					items = executor.PipeUnordered(ctx, l.exec, window, items, func(_ context.Context, i int) (int, error) { return i + 1, nil })
				}
				for i, err := range items {
					assert.NoError(t, err)
					sum += i
					time.Sleep(ms)
				}
				return sum, nil
			}).Get(bg)
			require.NoError(t, err)
			assert.Equal(t, 40*39/2+40*3, sum)
		})
	}
}

func TestAGroupFromAPipesInputCanBeAwaitedInItsLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		inside(t, p, func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			in := func(yield func(*executor.Group, error) bool) {
				g := executor.NewGroup(ctx, p.Pool)
				g.Go(succeed)
				yield(g, nil)
			}
			for g, err := range executor.Pipe(ctx, p.Pool, 2, in, func(_ context.Context, g *executor.Group) (*executor.Group, error) { return g, nil }) {
				if assert.NoError(t, err) {
					g.Go(succeed)
					assert.NoError(t, g.Wait())
				}
			}
		})
	})
}

func TestAJoinedTaskGetsATokenThroughAnotherLimiter(t *testing.T) {
	forEach(t, map[string]bool{"direct": false, "wrapped": true}, func(t *testing.T, wrap bool) {
		p := newPool(t, 1, 1)
		var e executor.Executor = p.Pool
		if wrap {
			e = executor.ExecutorFunc(p.ExecuteTask)
		}
		l := executor.NewLimiter(executor.NewLimiter(e, 50, 100), 10, 100)
		require.NoError(t, l.SetRate(100, 1))
		inside(t, p, func(ctx context.Context) {
			require.NoError(t, l.Execute(bg, nothing))
			long, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			assert.NoError(t, errOf(executor.Submit(ctx, l, one).Join(long)))
		})
	})
}
