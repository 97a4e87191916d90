package contract

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestAPausedLimiterSendsNothingAndGoesOnInOrder(t *testing.T) {
	eachLimiter(t, 1, 3, func(t *testing.T, p *rig, l limiter) {
		var ran log[int]
		release := occupy(t, l.exec, 1)
		l.Pause()
		l.Pause()
		release()
		for i := range 4 {
			require.NoError(t, l.exec.Execute(bg, ran.adder(i)), "n plus the capacity")
		}
		assert.ErrorIs(t, l.exec.Execute(bg, nothing), executor.ErrSaturated)
		time.Sleep(time.Hour)
		assert.Equal(t, executor.LimitStats{Waiting: 4, Keys: l.keys, Rejected: 1, Paused: true}, l.settled())
		assert.EqualValues(t, 1, p.stats().Submitted)
		l.Resume()
		l.Resume()
		assert.Equal(t, executor.LimitStats{Rejected: 1}, l.settled())
		assert.Equal(t, indexes(4), ran.all())
		l.Pause()
		assert.True(t, l.Stats().Paused)
	})
}

func TestAPausedTaskUsesNoTokenAndCanBeCanceled(t *testing.T) {
	eachLimiter(t, 4, 4, func(t *testing.T, _ *rig, l limiter) {
		require.NoError(t, l.SetRate(1, 2))
		l.Pause()
		var starts log[time.Time]
		assert.True(t, executor.Go(bg, l.exec, succeed).Cancel())
		for range 3 {
			require.NoError(t, l.exec.Execute(bg, func(context.Context) { starts.add(time.Now()) }))
		}
		time.Sleep(time.Minute)
		now := time.Now()
		l.Resume()
		time.Sleep(time.Minute)
		assert.Equal(t, []time.Time{now, now, now.Add(time.Second)}, starts.all())
	})
}

func TestJoinDoesNotPassAPause(t *testing.T) {
	eachLimiter(t, 1, 4, func(t *testing.T, p *rig, l limiter) {
		for _, parent := range []executor.Executor{p.Pool, l.exec} {
			start := time.Now()
			inside(t, parent, func(ctx context.Context) {
				l.Pause()
				time.AfterFunc(time.Hour, l.Resume)
				assert.NoError(t, errOf(executor.Go(ctx, l.exec, succeed).Join(ctx)))
			})
			assert.Equal(t, time.Hour, time.Since(start))
		}
	})
}

func TestAShutdownResumesALimiterForGood(t *testing.T) {
	for name, end := range map[string]func(p *rig, inner, l limiter) error{
		"its own":            func(_ *rig, _, l limiter) error { return l.Close() },
		"its pool's":         func(p *rig, _, _ limiter) error { return p.Close() },
		"the next limiter's": func(_ *rig, inner, _ limiter) error { return inner.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, limiters, func(t *testing.T, build makeLimiter, via way) {
				p := newPool(t, 2, 2)
				inner := build(p.Pool, 2, 2)
				l := build(via(inner.exec), 1, 4)
				inside(t, l.exec, nothing) // a wrapper's pool is not known before
				l.Pause()
				var ran log[int]
				for i := range 3 {
					require.NoError(t, l.exec.Execute(bg, ran.adder(i)))
				}
				require.NoError(t, end(p, inner, l))
				assert.Equal(t, indexes(3), ran.all())
				l.Pause()
				assert.False(t, l.Stats().Paused)
			})
		})
	}
}

func TestAnIdleLimiterIsNotPausedAfterItsPoolsShutdownAndShutdownNowDropsWhatWaits(t *testing.T) {
	eachLimiter(t, 1, 4, func(t *testing.T, p *rig, l limiter) {
		idle := executor.NewLimiter(p.Pool, 1, 1)
		idle.Pause()
		inside(t, l.exec, nothing)
		l.Pause()
		f := executor.Go(bg, l.exec, succeed)
		assert.Len(t, p.ShutdownNow(), 1)
		assert.False(t, idle.Stats().Paused)
		assertNotRun(t, f, executor.ErrStopped)
		assert.NoError(t, l.Close())
	})
}

func TestAPausedLimiterHoldsUpNobodyElsesTurnAtATotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := executor.NewKeyed[int](newPool(t, 4, 4).Pool, 4, 4)
		require.NoError(t, keys.SetTotal(1))
		l := executor.NewLimiter(keys.For(1), 2, 4)
		release := occupy(t, l, 3)
		l.Pause()
		release()
		inside(t, keys.For(2), nothing)
		assert.Equal(t, 2, l.Stats().Waiting)
		assert.NoError(t, l.Close())
	})
}

func TestAPausedLimiterIsNotJudgedByItsPoolsMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := executor.NewLimiter(newPool(t, 1, 1, executor.WithMaxWait(time.Second)).Pool, 1, 100)
		for range 20 {
			inside(t, l, func(context.Context) { time.Sleep(time.Second) })
		}
		l.Pause()
		ctx, cancel := context.WithTimeout(bg, 10*time.Second)
		defer cancel()
		for range 100 {
			require.NoError(t, executor.Go(ctx, l, succeed).Err())
		}
	})
}

func TestAPoolThatIsReachedDuringAPauseResumesItsLimiterAtShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		var l *executor.Limiter
		l = executor.NewLimiter(executor.ExecutorFunc(func(task executor.Task) error {
			l.Pause()
			return p.ExecuteTask(task)
		}), 1, 1)
		inside(t, l, nothing)
		f := executor.Go(bg, l, succeed)
		require.NoError(t, p.Close())
		assert.Equal(t, executor.StatusSucceeded, f.Status())
	})
}
