package contract

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestBlockedSubmittersGoInFirstComeFirstServed(t *testing.T) {
	eachLimiter(t, 1, 1, func(t *testing.T, _ *rig, l limiter) {
		l.SetBlocking(true)
		release := occupy(t, l.exec, 2)
		var order log[int]
		var results []<-chan error
		for i := range 20 {
			if i%2 == 0 {
				results = append(results, block(bg, t, l.exec, order.adder(i)))
				continue
			}
			results = append(results, async(func() error {
				return errOf(executor.Go(bg, l.exec, func(context.Context) error { order.add(i); return nil }).Get(bg))
			}))
		}
		assert.Equal(t, executor.LimitStats{Active: 1, Waiting: 1, Blocked: 20, Keys: l.keys}, l.Stats())
		require.NoError(t, l.Resize(1, 10))
		require.NoError(t, l.Resize(1, 100))
		require.NoError(t, l.exec.Execute(bg, order.adder(20)), "a newcomer, for whom there is room")
		release()
		for _, result := range results {
			require.NoError(t, <-result)
		}
		assert.Equal(t, indexes(21), order.all())
	})
}

func TestEachEndLetsOneBlockedSubmitterIn(t *testing.T) {
	eachLimiter(t, 2, 0, func(t *testing.T, _ *rig, l limiter) {
		l.SetBlocking(true)
		start := time.Now()
		require.NoError(t, l.exec.Execute(bg, func(context.Context) { time.Sleep(5500 * ms) }))
		for i := range 6 {
			require.NoError(t, l.exec.Execute(bg, aSecond))
			assert.Equal(t, time.Duration(i)*time.Second, time.Since(start))
		}
	})
}

func TestABlockedSubmitterLeavesWhenItsContextEnds(t *testing.T) {
	eachLimiter(t, 1, 0, func(t *testing.T, _ *rig, l limiter) {
		l.SetBlocking(true)
		release := occupy(t, l.exec, 1)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		var ran log[string]
		first, second := block(ctx, t, l.exec, ran.adder("first")), block(bg, t, l.exec, ran.adder("second"))
		f := executor.Go(ctx, l.exec, succeed)
		for _, err := range []error{<-first, f.Err()} {
			assert.ErrorIs(t, err, executor.ErrSaturated)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		}
		release()
		require.NoError(t, <-second)
		assert.Equal(t, executor.LimitStats{Rejected: 2}, l.settled())
		assert.Equal(t, []string{"second"}, ran.all())
	})
}

func TestShutdownRefusesThoseWhoWaitForALimiter(t *testing.T) {
	for name, stop := range map[string]func(*rig){
		"Shutdown": func(p *rig) { _ = p.Shutdown(endedCtx()) }, "ShutdownNow": func(p *rig) { p.ShutdownNow() },
	} {
		t.Run(name, func(t *testing.T) {
			eachLimiter(t, 1, 0, func(t *testing.T, p *rig, l limiter) {
				l.SetBlocking(true)
				require.NoError(t, l.exec.Execute(bg, aSecond))
				start, first, second := time.Now(), block(bg, t, l.exec, nothing), block(bg, t, l.exec, nothing)
				stop(p)
				assert.ErrorIs(t, <-first, executor.ErrShutdown)
				assert.ErrorIs(t, <-second, executor.ErrShutdown)
				assert.ErrorIs(t, l.exec.Execute(bg, nothing), executor.ErrShutdown)
				assert.Zero(t, time.Since(start))
				assert.Zero(t, l.Stats().Rejected)
			})
		})
	}
}

func TestShutdownRefusesASubmitterWhoBlockedBeforeTheWrapperHadChosenAPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		l := executor.NewLimiter(executor.ExecutorFunc(func(t executor.Task) error { time.Sleep(ms); return p.ExecuteTask(t) }), 1, 0)
		l.SetBlocking(true)
		first, second := block(bg, t, l, aSecond), block(bg, t, l, nothing)
		require.NoError(t, <-first)
		synctest.Wait()
		_ = p.Shutdown(endedCtx())
		synctest.Wait()
		require.Len(t, second, 1)
		assert.ErrorIs(t, <-second, executor.ErrShutdown)
	})
}

func TestTurningBlockingOffRefusesThoseWhoWait(t *testing.T) {
	eachLimiter(t, 1, 0, func(t *testing.T, _ *rig, l limiter) {
		l.SetBlocking(true)
		defer occupy(t, l.exec, 1)()
		first, second := block(bg, t, l.exec, nothing), block(bg, t, l.exec, nothing)
		l.SetBlocking(false)
		l.SetBlocking(true)
		assert.ErrorIs(t, <-first, executor.ErrSaturated)
		assert.ErrorIs(t, <-second, executor.ErrSaturated)
		assert.Equal(t, executor.LimitStats{Active: 1, Keys: l.keys, Rejected: 2}, l.Stats())
	})
}

func TestThePolicyStillAppliesAtTheDoorOfABlockingLimiter(t *testing.T) {
	bothWays(t, limiters, func(t *testing.T, build makeLimiter, via way) {
		p := newPool(t, 1, 1, room(0))
		defer occupy(t, p, 1)()
		l := build(via(p.Pool), 1, 0)
		l.SetBlocking(true)
		assert.ErrorIs(t, l.exec.Execute(bg, nothing), executor.ErrSaturated)
		assert.Zero(t, l.Stats())
	})
}

func TestALaneInFrontOfABlockingLimiterWaitsAtItsDoor(t *testing.T) {
	bothWays(t, helpers(), func(t *testing.T, h helper, via way) {
		inner := executor.NewLimiter(newPool(t, 4, 4).Pool, 1, 0)
		inner.SetBlocking(true)
		release := occupy(t, inner, 1)
		result := h.start(bg, via(inner), 6, sleeps(ms))
		assert.Equal(t, 1, inner.Stats().Blocked)
		release()
		assert.NoError(t, <-result)
	})
}

func TestALongMapDoesNotStarveABlockedSubmitter(t *testing.T) {
	eachLimiter(t, 1, 0, func(t *testing.T, _ *rig, l limiter) {
		l.SetBlocking(true)
		mapped := async(func() error { return errOf(executor.Map(bg, l.exec, 4, indexes(100), sleeps(time.Second))) })
		start := time.Now()
		for range 3 {
			require.NoError(t, l.exec.Execute(bg, aSecond))
			assert.LessOrEqual(t, l.Stats().Waiting, 2)
		}
		assert.Less(t, time.Since(start), 15*time.Second)
		require.NoError(t, <-mapped)
	})
}

func TestCancellingATaskWhoseSubmitterIsBlockedLetsThatGo(t *testing.T) {
	eachLimiter(t, 1, 0, func(t *testing.T, _ *rig, l limiter) {
		l.SetBlocking(true)
		release := occupy(t, l.exec, 1)
		var held shelf
		outer := executor.NewLimiter(l.exec, 1, 0)
		f := executor.Go(bg, held.executor(), succeed)
		result := async(func() error { return outer.ExecuteTask(held.take()[0]) })
		assert.True(t, f.Cancel())
		require.NoError(t, <-result)
		release()
		assert.Zero(t, l.Stats())
		assert.Zero(t, outer.Stats())
	})
}

func TestTheTotalBoundsAllKeysTogether(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		k := executor.NewKeyed[int](via(newPool(t, 8, 8).Pool), 1, 9)
		require.NoError(t, k.SetTotal(3))
		releaseTwo, releaseOne := occupy(t, k.For(0), 2), occupy(t, k.For(1), 1)
		for key := range 3 {
			err := k.For(key).Execute(bg, nothing)
			assert.ErrorIs(t, err, executor.ErrSaturated)
			assert.ErrorContains(t, err, "3 are already unfinished")
		}
		assert.Equal(t, executor.LimitStats{Active: 2, Waiting: 1, Keys: 2, Rejected: 3}, k.Stats())
		require.NoError(t, k.SetTotal(1))
		releaseTwo()
		assert.ErrorIs(t, k.For(2).Execute(bg, nothing), executor.ErrSaturated)
		releaseOne()
		assert.NoError(t, k.For(2).Execute(bg, nothing))
	})
}

func TestTheTotalIsServedInOrderAndAFullKeyHoldsUpNoOther(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		k := executor.NewKeyed[string](via(newPool(t, 8, 8).Pool), 1, 0)
		k.SetBlocking(true)
		require.NoError(t, k.SetTotal(2))
		var order log[string]
		slowly := func(name string) func(context.Context) {
			return func(context.Context) { order.add(name); time.Sleep(time.Second) }
		}
		releaseFull := occupy(t, k.For("full"), 1)
		block(bg, t, k.For("full"), slowly("full"))
		release := occupy(t, k.For("other"), 1)
		for _, name := range []string{"a1", "b1", "a2", "c1", "b2"} {
			block(bg, t, k.For(name[:1]), slowly(name))
		}
		assert.Equal(t, executor.LimitStats{Active: 2, Blocked: 6, Keys: 2}, k.Stats())
		release()
		time.Sleep(2500 * ms)
		assert.Equal(t, []string{"a1", "b1", "a2"}, order.take())
		require.NoError(t, k.SetTotal(3))
		synctest.Wait()
		assert.Equal(t, []string{"c1"}, order.take())
		releaseFull()
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"full", "b2"}, order.take())
		assert.Zero(t, k.Stats())
	})
}

func TestANewcomerDoesNotPassThoseWhoWaitForTheTotal(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that the one who is called has yet to run
	synctest.Test(t, func(t *testing.T) {
		k := executor.NewKeyed[int](newPool(t, 8, 8).Pool, 1, 0)
		k.SetBlocking(true)
		require.NoError(t, k.SetTotal(1))
		defer occupy(t, k.For(0), 1)()
		first := block(bg, t, k.For(1), aSecond)
		require.NoError(t, k.SetTotal(2))
		start := time.Now()
		require.NoError(t, k.For(2).Execute(bg, nothing))
		assert.Equal(t, time.Second, time.Since(start))
		require.NoError(t, <-first)
	})
}

func TestShutdownRefusesASubmitterWhoseIdleKeyWaitsForTheTotal(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		p := newPool(t, 2, 2)
		k := executor.NewKeyed[int](via(p.Pool), 1, 0)
		k.SetBlocking(true)
		require.NoError(t, k.SetTotal(1))
		defer occupy(t, k.For(0), 1)()
		result := block(bg, t, k.For(1), nothing)
		_ = p.Shutdown(endedCtx())
		assert.ErrorIs(t, <-result, executor.ErrShutdown)
	})
}

func TestAKeyThatWasOnlyRefusedOrWaitedForIsForgotten(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		k := executor.NewKeyed[int](via(newPool(t, 1, 1).Pool), 1, 0)
		require.NoError(t, k.SetTotal(1))
		defer occupy(t, k.For(-1), 1)()
		before, ended := heapInUse(), endedCtx()
		for key := range 20_000 {
			k.SetBlocking(key%2 == 0)
			require.ErrorIs(t, k.For(key).Execute(ended, nothing), executor.ErrSaturated)
		}
		assert.Less(t, heapInUse()-before, slack)
		runtime.KeepAlive(k)
	})
}

func TestBusyHelpersAndLimitersKeepToTheTotalAndTakeTurns(t *testing.T) {
	forEach(t, wide(), func(t *testing.T, h helper) {
		p := newPool(t, 200, 200)
		k := executor.NewKeyed[int](p.Pool, 8, executor.Unbounded)
		k.SetBlocking(true)
		require.NoError(t, k.SetTotal(16))
		var running gauge
		var all []<-chan error
		for key := range 16 {
			all = append(all, h.start(bg, k.For(key), 100, func(context.Context, int) (int, error) {
				defer running.enter()()
				time.Sleep(time.Second)
				return 0, nil
			}))
		}
		time.Sleep(10 * time.Second)
		assert.LessOrEqual(t, took(func() { inside(t, k.For(99), nothing) }), 2*time.Second, "a blocked submitter has its turn")
		assert.Zero(t, k.Stats().Blocked)
		assert.InDelta(t, 89*time.Second, took(func() {
			for _, done := range all {
				assert.NoError(t, <-done)
			}
		}), float64(3*time.Second))
		assert.Equal(t, 16, running.peak())
		synctest.Wait()
		assert.Equal(t, executor.LimitStats{}, k.Stats())
	})
}

func TestAHelperThatWaitsForTheTotalEndsWithItsContextOrThePool(t *testing.T) {
	forEach(t, map[string]bool{"context": false, "ShutdownNow": true}, func(t *testing.T, stop bool) {
		p := newPool(t, 8, 8)
		k := executor.NewKeyed[int](p.Pool, 8, 8)
		require.NoError(t, k.SetTotal(2))
		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		occupy(t, k.For(0), 1)
		done := wide()["Map"].start(ctx, k.For(1), 9, sleeps(time.Second))
		require.NoError(t, k.SetTotal(1))
		time.Sleep(time.Minute)
		assert.EqualValues(t, 1, p.settled().Succeeded)
		if stop {
			p.ShutdownNow()
			assert.ErrorIs(t, <-done, executor.ErrStopped)
			return
		}
		cancel()
		assert.ErrorIs(t, <-done, context.Canceled)
		require.NoError(t, k.SetTotal(2))
		assert.NoError(t, k.For(1).Execute(bg, nothing), "it has left the line")
	})
}
