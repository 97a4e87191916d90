package executor_test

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

func TestSettersChangeNothingOnBadInput(t *testing.T) {
	p := executor.NewFixedPool(2)
	before := p.Stats()
	assertInvalid(t, p.Resize(3, 2), "core is 3")
	assertInvalid(t, p.Resize(0, 0), "max is 0")
	assertInvalid(t, p.Resize(2, 3), "unbounded queue")
	assertInvalid(t, p.SetKeepAlive(-1), "keep-alive is -1ns")
	assertInvalid(t, executor.NewSinglePool().Resize(1, 1), "single pool")
	assertInvalid(t, executor.NewSingleScheduled().Resize(2, 2), "single pool")
	assert.Equal(t, before, p.Stats())
}

func TestShrinkingTakesEffect(t *testing.T) {
	bubble(t, "idle workers", func(t *testing.T) {
		p := newPool(t, 8, 8)
		assert.Equal(t, 3, p.Prestart(3))
		assert.Equal(t, 5, p.Prestart(99))
		require.NoError(t, p.Resize(2, 2))
		occupy(t, p, 8)
		assert.Equal(t, 2, p.stats().Active)
	})
	bubble(t, "busy workers", func(t *testing.T) {
		p := newPool(t, 8, 8)
		release := occupy(t, p, 8)
		require.NoError(t, p.Resize(2, 2))
		occupy(t, p, 8)
		assert.Equal(t, 8, p.stats().Active, "nothing is interrupted")
		release()
		s := p.stats()
		assert.Equal(t, [2]int{2, 6}, [2]int{s.Workers, s.Queued})
	})
}

func TestRaisingMaxAdmitsABlockedSubmitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, room(1), under(executor.Block))
		occupy(t, p, 2)
		blocked := async(func() error { return p.Execute(bg, nothing) })
		require.NoError(t, p.Resize(1, 2))
		assert.NoError(t, <-blocked)
	})
}

func TestKeepAliveAndCoreTimeoutCanChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 3, room(0), executor.WithKeepAlive(time.Hour))
		after := func(d time.Duration) int { time.Sleep(d); return p.settled().Workers }
		occupy(t, p, 3)()
		assert.Equal(t, 3, after(time.Second))
		require.NoError(t, p.SetKeepAlive(2*time.Second))
		assert.Equal(t, 3, after(time.Second-1))
		assert.Equal(t, 1, after(1))
		assert.Equal(t, 1, after(time.Hour))
		require.NoError(t, p.SetCoreTimeout(true))
		assert.Equal(t, 1, after(2*time.Second-1), "its keep-alive starts with the setting")
		assert.Equal(t, 0, after(1))

		require.NoError(t, p.SetKeepAlive(math.MaxInt64))
		inside(t, p, nothing)
		assert.Equal(t, 1, after(100*365*24*time.Hour))
		require.NoError(t, p.SetKeepAlive(0))
		assert.Equal(t, 0, after(0))
	})
}

func TestATrickleShrinksThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 0, 8, room(0), executor.WithKeepAlive(200*time.Millisecond))
		occupy(t, p, 8)()
		for range 50 {
			time.Sleep(10 * time.Millisecond)
			inside(t, p, nothing)
		}
		s := p.settled()
		assert.Equal(t, [2]int{1, 8}, [2]int{s.Workers, s.Largest})
	})
}

func TestEachWorkerTimesOutInItsOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var left log[time.Duration]
		p := newPool(t, 0, 3, room(0), executor.WithWorkerInit(func(context.Context) (any, func(), error) {
			return nil, func() { left.add(time.Since(start)) }, nil
		}))
		for i := range 3 {
			require.NoError(t, p.Execute(bg, func(context.Context) { time.Sleep(time.Duration(i+1) * time.Second) }))
		}
		time.Sleep(time.Hour)
		assert.Equal(t, []time.Duration{61 * time.Second, 62 * time.Second, 63 * time.Second}, left.all())
	})
}
