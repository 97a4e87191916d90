package contract

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// settable is what a Limiter and a Keyed have in common.
type settable interface {
	Resize(n, capacity int) error
	SetBlocking(on bool)
	SetRate(perSecond float64, burst int) error
	Stats() executor.LimitStats
	Pause()
	Resume()
	Shutdown(context.Context) error
	Close() error
}

// A limiter is a Limiter, or one key of a Keyed.
type limiter struct {
	settable
	exec executor.Executor
	keys int // its Keys while it has tasks
}

type makeLimiter = func(e executor.Executor, n, capacity int) limiter

var limiters = map[string]makeLimiter{
	"Limiter": func(e executor.Executor, n, capacity int) limiter {
		l := executor.NewLimiter(e, n, capacity)
		return limiter{l, l, 0}
	},
	"key": func(e executor.Executor, n, capacity int) limiter {
		k := executor.NewKeyed[string](e, n, capacity)
		return limiter{k, k.For("k"), 1}
	},
}

// eachLimiter runs f for a Limiter and a key, directly on a pool of eight and behind a wrapper.
func eachLimiter(t *testing.T, n, capacity int, f func(*testing.T, *rig, limiter)) {
	t.Helper()
	bothWays(t, limiters, func(t *testing.T, build makeLimiter, via way) {
		p := newPool(t, 8, 8)
		f(t, p, build(via(p.Pool), n, capacity))
	})
}

func (l limiter) settled() executor.LimitStats {
	synctest.Wait()
	return l.Stats()
}

// block has a goroutine submit fn, and checks that it has to wait.
func block(ctx context.Context, t *testing.T, e executor.Executor, fn func(context.Context)) <-chan error {
	t.Helper()
	result := async(func() error { return e.Execute(ctx, fn) })
	require.Empty(t, result, "the submitter did not wait")
	return result
}

func TestLimitReturnsALimiter(t *testing.T) {
	assert.IsType(t, new(executor.Limiter), executor.Limit(spawn, 1, 0))
}

type embedsALimiter struct {
	*executor.Limiter
	seen *log[int]
}

func (e embedsALimiter) ExecuteTask(t executor.Task) error {
	e.seen.add(0)
	return e.Limiter.ExecuteTask(t)
}

func TestAStructThatEmbedsALimiterIsAWrapper(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := embedsALimiter{executor.NewLimiter(newPool(t, 2, 2).Pool, 2, 9), new(log[int])}
		require.NoError(t, errOf(executor.Map(bg, e, 2, indexes(20), sleeps(ms))))
		assert.Len(t, e.seen.all(), 20)
	})
}

func TestLimitStatsCountEachTaskWhereItIs(t *testing.T) {
	eachLimiter(t, 2, 3, func(t *testing.T, _ *rig, l limiter) {
		assert.Zero(t, l.Stats())
		release := occupy(t, l.exec, 4)
		f := executor.Go(bg, l.exec, succeed)
		require.ErrorIs(t, l.exec.Execute(bg, nothing), executor.ErrSaturated)
		assertNotRun(t, executor.Go(bg, l.exec, succeed), executor.ErrSaturated)
		assert.Equal(t, executor.LimitStats{Active: 2, Waiting: 3, Keys: l.keys, Rejected: 2}, l.settled())
		f.Cancel()
		assert.Equal(t, 2, l.Stats().Waiting)
		release()
		assert.Equal(t, executor.LimitStats{Rejected: 2}, l.settled())
	})
}

func TestAPoolCountsTheLimitsThatLeadDirectlyToIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 8, 8)
		inner := executor.NewLimiter(p.WithPolicy(executor.Block), 1, 5)
		for _, e := range []executor.Executor{
			executor.Limit(inner, 2, 1), // one of its tasks waits in each
			executor.NewKeyed[int](p.Pool, 1, 2).For(0),
			executor.Limit(wrapped(p), 1, 2),
		} {
			defer occupy(t, e, 3)()
			require.ErrorIs(t, e.Execute(bg, nothing), executor.ErrSaturated)
		}
		helped := async(func() error { return errOf(executor.Map(bg, p.Pool, 1, indexes(5), sleeps(time.Second))) })
		s := p.settled()
		assert.Equal(t, 4, s.Waiting)
		assert.EqualValues(t, 2, s.Limited)
		assert.Zero(t, s.Rejected)
		require.NoError(t, <-helped)
		p.ShutdownNow()
		assert.Zero(t, p.settled().Waiting)
	})
}

func TestResizingALimiterKeepsOrderAndEveryTask(t *testing.T) {
	eachLimiter(t, 1, 9, func(t *testing.T, _ *rig, l limiter) {
		var ends log[int]
		for i := range 8 {
			require.NoError(t, l.exec.Execute(bg, func(ctx context.Context) {
				time.Sleep(time.Second + time.Duration(i))
				assert.NoError(t, ctx.Err())
				ends.add(i)
			}))
		}
		require.NoError(t, l.Resize(4, 9))
		assert.Equal(t, 4, l.settled().Active)

		require.NoError(t, l.Resize(1, 0))
		assert.Equal(t, executor.LimitStats{Active: 4, Waiting: 4, Keys: l.keys}, l.settled())
		assert.ErrorContains(t, l.exec.Execute(bg, nothing), "already has 0 tasks waiting")
		time.Sleep(1500 * ms)
		assert.Equal(t, 1, l.Stats().Active)
		time.Sleep(4 * time.Second)
		assert.Equal(t, indexes(8), ends.all())
	})
}

func TestABadSettingOfALimiterIsNamedAndChangesNothing(t *testing.T) {
	eachLimiter(t, 1, 1, func(t *testing.T, _ *rig, l limiter) {
		for name, err := range map[string]error{
			"n is 0": l.Resize(0, 5), "capacity is -1": l.Resize(5, -1), "burst is 0": l.SetRate(1, 0),
			"perSecond is 0": l.SetRate(0, 1), "perSecond is NaN": l.SetRate(math.NaN(), 1), "perSecond is -Inf": l.SetRate(math.Inf(-1), 1),
			"the total is 0": executor.NewKeyed[int](spawn, 1, 1).SetTotal(0),
		} {
			assert.ErrorIs(t, err, executor.ErrInvalid, name)
			assert.ErrorContains(t, err, name)
		}
		release := occupy(t, l.exec, 2)
		require.ErrorIs(t, l.exec.Execute(bg, nothing), executor.ErrSaturated)
		release()
		assert.Equal(t, executor.LimitStats{Rejected: 1}, l.Stats())
	})
}

func TestANilOrZeroLimiterSaysHowToMakeOne(t *testing.T) {
	var noKeys *executor.Keyed[int]
	errs := []error{noKeys.SetTotal(1)}
	for _, l := range []*executor.Limiter{nil, {}} {
		errs = append(errs, l.Execute(bg, nothing), executor.Go(bg, l, succeed).Err(), executor.Go(bg, executor.Limit(l, 1, 1), succeed).Err())
	}
	for _, l := range []settable{(*executor.Limiter)(nil), new(executor.Limiter), noKeys, new(executor.Keyed[int])} {
		errs = append(errs, l.Resize(1, 1), l.SetRate(1, 1), recovered(func() { l.SetBlocking(true) }), recovered(func() { l.Stats() }),
			recovered(l.Pause), recovered(l.Resume), l.Shutdown(bg), l.Close())
	}
	for _, err := range errs {
		assert.ErrorIs(t, err, executor.ErrInvalid)
		assert.ErrorContains(t, err, "NewLimiter or NewKeyed")
	}
}
