package contract

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor"
)

func TestCallersWhoHangUpDoNotShrinkAnAdaptivePool(t *testing.T) {
	forEach(t, arrivals, func(t *testing.T, gap func(*rand.Rand) float64) {
		p := newAdaptive(t, 1, 500)
		stays := &source{to: p.Pool, perSecond: 50, until: time.Minute, call: takes(100 * ms)}
		go func() {
			for i := range 2900 {
				ctx, cancel := context.WithCancel(bg)
				f := executor.Go(ctx, p.Pool, takes(100*ms))
				time.AfterFunc(50*ms, []func(){cancel, func() { f.Cancel() }}[i/1450])
				time.Sleep(20 * ms)
				assert.GreaterOrEqual(t, p.Stats().Max, 16)
			}
		}()
		drive(gap, stays)
		assert.InDelta(t, 1, stays.share(), 0)
	})
}

func TestAnAdaptivePoolWithABacklogStaysNearABackendThatFailsFast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newAdaptive(t, 1, 500)
		var inFlight, succeeded atomic.Int32
		call := func(context.Context) error {
			if inFlight.Add(1) > 10 {
				inFlight.Add(-1)
				time.Sleep(2 * ms)
				return errBoom
			}
			time.Sleep(20 * ms)
			inFlight.Add(-1)
			succeeded.Add(1)
			return nil
		}
		most := 0
		for range 20_000 {
			for s := p.settled(); s.Queued < 300; s.Queued++ {
				executor.Go(bg, p.Pool, call)
				most = max(most, s.Max)
			}
			time.Sleep(ms)
		}
		assert.GreaterOrEqual(t, succeeded.Load(), int32(8000))
		assert.LessOrEqual(t, most, 25)
	})
}

func TestLongTasksDoNotShrinkAnAdaptivePool(t *testing.T) {
	forEach(t, arrivals, func(t *testing.T, gap func(*rand.Rand) float64) {
		p := newAdaptive(t, 1, 500)
		occupy(t, p, 10)
		s := &source{to: p.Pool, perSecond: 20, until: time.Minute, call: takes(10 * ms)}
		drive(gap, s)
		assert.InDelta(t, 1, s.share(), 0)

		p = newAdaptive(t, 1, 500)
		s = &source{to: p.Pool, perSecond: 20, until: 600 * time.Second, call: takes(10 * ms)}
		drive(gap, s, &source{to: p.Pool, perSecond: 0.2, until: s.until, patient: true, call: takes(30 * time.Second)})
		assert.Greater(t, s.share(), 0.99)
	})
}

func TestOrdinaryErrorsDoNotShrinkAnAdaptivePool(t *testing.T) {
	forEach(t, arrivals, func(t *testing.T, gap func(*rand.Rand) float64) {
		p := newAdaptive(t, 1, 500)
		found := &source{to: p.Pool, perSecond: 80, until: time.Minute, call: takes(50 * ms)}
		drive(gap, found, &source{to: p.Pool, perSecond: 120, until: time.Minute, call: func(context.Context) error {
			time.Sleep(50 * ms)
			return errBoom
		}})
		assert.Greater(t, found.share(), 0.99)
	})
}

func TestAnAdaptivePoolIsItselfAgainAfterAnOutage(t *testing.T) {
	for name, outage := range map[string]struct {
		lasts time.Duration
		call  func(ctx context.Context, left time.Duration) error
	}{
		"refusals":                {5 * time.Second, func(context.Context, time.Duration) error { return errBoom }},
		"a hang":                  {time.Minute, func(ctx context.Context, _ time.Duration) error { return untilEnd(ctx) }},
		"a hang that ignores ctx": {time.Minute, func(_ context.Context, left time.Duration) error { time.Sleep(left); return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			forEach(t, arrivals, func(t *testing.T, gap func(*rand.Rand) float64) {
				p, began, back := newAdaptive(t, 1, 500), time.Now(), time.Minute+outage.lasts
				call := func(ctx context.Context) error {
					if now := time.Since(began); now >= time.Minute && now < back {
						return outage.call(ctx, back-now)
					}
					return takes(200 * ms)(ctx)
				}
				after := &source{to: p.Pool, perSecond: 200, from: back, until: back + 10*time.Second, call: call}
				drive(gap, after, &source{to: p.Pool, perSecond: 200, until: back, call: call})
				assert.GreaterOrEqual(t, after.share(), 0.85)
			})
		})
	}
}
