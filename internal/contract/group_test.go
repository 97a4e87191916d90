package contract

import (
	"cmp"
	"context"
	"errors"
	"runtime"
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

func TestAGroupsFunctionsAddMoreWhileWaitRunsAndThePoolDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, 2, room(1))
		g := executor.NewGroup(bg, p)
		var ran atomic.Int32
		var grow func(depth int)
		grow = func(depth int) {
			g.Go(func(context.Context) error {
				if time.Sleep(ms); depth < 6 {
					grow(depth + 1)
					grow(depth + 1)
				}
				ran.Add(1)
				return nil
			})
		}
		grow(0)
		closed := async(p.Close)
		assert.NoError(t, g.Wait())
		assert.EqualValues(t, 127, ran.Load())
		assert.NoError(t, <-closed)
	})
}

func TestAGroupMayBeUsedAgainUntilItFails(t *testing.T) {
	p := newPool(t, 1, 1)
	g := executor.NewGroup(bg, p)
	assert.NoError(t, g.Wait())
	for _, want := range []error{nil, nil, errBoom} {
		g.Go(func(ctx context.Context) error { return cmp.Or(ctx.Err(), want) })
		assert.Equal(t, want, g.Wait())
	}
	g.Go(succeed)
	assert.Equal(t, errBoom, g.Wait())
	assert.EqualValues(t, 3, p.stats().Submitted)
}

func TestGoRacesWait(t *testing.T) {
	g := executor.NewGroup(bg, newPool(t, 2, 2, room(executor.Unbounded)))
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range scaled(2000) {
				ran := false
				g.Go(func(context.Context) error { ran = true; return nil })
				assert.NoError(t, g.Wait())
				assert.True(t, ran)
			}
		})
	}
	callers.Wait()
}

func TestABadGroupIsNamed(t *testing.T) {
	assertInvalid(t, recovered(func() { executor.NewGroup(noCtx, spawn) }), "context is nil")
	assertInvalid(t, recovered(func() { executor.NewGroup(bg, nil) }), "executor is nil")
	g := executor.NewGroup(bg, spawn)
	g.Go(nil)
	assertInvalid(t, g.Wait(), "function is nil")
}

func TestAHelperWaitsForTheRestWhenARunInPlaceEndsItsGoroutine(t *testing.T) {
	for _, name := range []string{"Map", "Stream", "Group", "InvokeAll"} {
		bubble(t, name, func(t *testing.T) {
			p, start := newPool(t, 2, 2), time.Now()
			_, err := executor.Go(bg, p, func(ctx context.Context) error {
				return errors.Join(fanOuts[name].run(ctx, p, 2, func(ctx context.Context, i int) (int, error) {
					if i == 0 { // on the other worker
						<-ctx.Done()
					}
					if time.Sleep(time.Second); i == 1 {
						runtime.Goexit()
					}
					return 0, nil
				})...)
			}).Get(bg)
			assert.ErrorIs(t, err, executor.ErrGoexit)
			assert.Equal(t, 2*time.Second, time.Since(start))
		})
	}
}

func TestGoBlocksWhileTheGroupIsAtItsLimit(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		g, w := executor.NewGroup(bg, via(newPool(t, 8, 8).Pool)), newStopwatch()
		add := func(n int) {
			for range n {
				g.Go(func(context.Context) error { time.Sleep(time.Second); return nil })
				w.note(bg)
			}
		}
		add(1)
		g.SetLimit(2)
		add(4)
		g.SetLimit(-1)
		add(3)
		require.NoError(t, g.Wait())
		g.SetLimit(1)
		add(2)
		require.NoError(t, g.Wait())
		assert.Equal(t, []int{0, 0, 1000, 1000, 2000, 2000, 2000, 2000, 3000, 4000}, w.all())
	})
}

func TestAGroupsLimitHoldsForManyCallersAndMayBeRaised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := executor.NewGroup(bg, newPool(t, 16, 16).Pool)
		g.SetLimit(2)
		var in gauge
		for range 12 {
			go g.Go(func(context.Context) error { defer in.enter()(); time.Sleep(time.Second); return nil })
		}
		time.Sleep(1500 * ms)
		assert.Equal(t, 2, in.peak())
		g.SetLimit(10)
		synctest.Wait()
		assert.Equal(t, 10, in.peak())
		assert.NoError(t, g.Wait())
	})
}

func TestAFailureOrTheEndOfItsContextUnblocksGo(t *testing.T) {
	for _, want := range []error{errBoom, context.DeadlineExceeded} {
		bubble(t, want.Error(), func(t *testing.T) {
			ctx, cancel := context.WithTimeout(bg, 2*time.Second)
			defer cancel()
			g, start := executor.NewGroup(ctx, newPool(t, 8, 8).Pool), time.Now()
			g.SetLimit(2)
			g.Go(func(context.Context) error { time.Sleep(time.Hour); return nil })
			g.Go(func(context.Context) error {
				time.Sleep(time.Second)
				if want != errBoom { //nolint:errorlint // it names the case
					time.Sleep(time.Hour)
					return nil
				}
				return errBoom
			})
			for range 3 {
				g.Go(func(context.Context) error { t.Error("it ran"); return nil })
			}
			assert.LessOrEqual(t, time.Since(start), 2*time.Second)
			assert.ErrorIs(t, g.Wait(), want)
		})
	}
}

func TestANestedGroupAtItsLimitRunsItsFunctionsInItsCallersPlace(t *testing.T) {
	forEach(t, twoWays, func(t *testing.T, via way) {
		p := newPool(t, 1, 1, room(1))
		var ran log[int]
		inside(t, p.Pool, func(ctx context.Context) {
			g := executor.NewGroup(ctx, via(p.Pool))
			g.SetLimit(2)
			for i := range 10 {
				g.Go(func(context.Context) error { ran.add(i); return nil })
				assert.GreaterOrEqual(t, len(ran.all()), i-1)
			}
			assert.NoError(t, g.Wait())
		})
		assert.ElementsMatch(t, indexes(10), ran.all())
	})
}

func TestAGroupsLimitOfZeroPanicsAndChangesNothing(t *testing.T) {
	g := executor.NewGroup(bg, spawn)
	assert.ErrorIs(t, recovered(func() { g.SetLimit(0) }), executor.ErrInvalid)
	assert.ErrorIs(t, recovered(func() { new(executor.Group).SetLimit(1) }), executor.ErrInvalid)
	g.Go(succeed)
	assert.NoError(t, g.Wait())
}

func TestWaitingCountsWhatADirectHelperHoldsBack(t *testing.T) {
	forEach(t, fanOutsOf(1000), func(t *testing.T, h helper) {
		p := newPool(t, 2, 2, room(8))
		done := h.start(bg, p.Pool, 1000, sleeps(time.Second))
		if s := p.settled(); strings.HasSuffix(t.Name(), "Map") {
			assert.Zero(t, s.Waiting)
		} else {
			assert.Equal(t, 1000, s.Waiting+int(s.Submitted))
		}
		assert.NoError(t, <-done)
		assert.Zero(t, p.settled().Waiting)
	})
}
