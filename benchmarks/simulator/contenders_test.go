package simulator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"

	"github.com/executor/executor"
)

// A contender makes a pool and the way in to it. Only those of a fixed size may look at
// the backend's capacity at the start.
type contender func(scenario) (*executor.Pool, submitFunc)

// A submitFunc returns false if it refuses fn at once.
type submitFunc func(ctx context.Context, fn func(context.Context) error) bool

const (
	adaptive, bounded, fixed = "adaptive", "max wait", "fixed"
	minSize, maxSize         = 1, 5000
)

var (
	contenderNames = []string{adaptive, bounded, fixed, "failsafe", "failsafe, queue", "Vegas", "Gradient2"}
	contenders     = map[string]contender{
		adaptive: func(sc scenario) (*executor.Pool, submitFunc) {
			return direct(executor.NewAdaptivePool(minSize, maxSize, queueFor(sc)))
		},
		bounded: rightSize(executor.WithMaxWait(time.Minute)),
		fixed:   rightSize(),

		"failsafe": failsafe(adaptivelimiter.NewBuilder[any]),
		"failsafe, queue": failsafe(func() adaptivelimiter.Builder[any] {
			return adaptivelimiter.NewBuilder[any]().WithLimits(minSize, maxSize, 20).WithQueueing(2, 3)
		}),
		"Vegas": netflix(func() (*limiter.DefaultLimiter, error) {
			return limiter.NewDefaultLimiterWithDefaults("", strategy.NewSimpleStrategy(20), nil, nil)
		}),
		"Gradient2": netflix(func() (*limiter.DefaultLimiter, error) {
			return limiter.NewDefaultLimiter(limit.NewDefaultGradient2Limit("", nil, nil),
				1e9, 1e9, 1e5, 100, strategy.NewSimpleStrategy(20), nil, nil) // the windows of NewDefaultLimiterWithDefaults
		}),
	}
)

func rightSize(opts ...executor.Option) contender {
	return func(sc scenario) (*executor.Pool, submitFunc) {
		return direct(must(executor.New(sc.capacity, sc.capacity, append(slices.Clip(opts), queueFor(sc))...)))
	}
}

// queueFor returns the default queue, or where there are tenants a fair one.
func queueFor(sc scenario) executor.Option {
	if sc.quirk.hasTenants() {
		return executor.WithQueue(executor.NewFairQueue(1024))
	}
	return executor.WithQueue(executor.NewLinkedQueue(1024))
}

func direct(p *executor.Pool) (*executor.Pool, submitFunc) {
	return p, func(ctx context.Context, fn func(context.Context) error) bool {
		return !errors.Is(executor.Go(ctx, p, fn).Err(), executor.ErrSaturated)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// The other libraries' limiters stand in front of a pool that has no limit of its own. Each is
// told of a call that the backend refused, as its documentation asks.

func failsafe(builder func() adaptivelimiter.Builder[any]) contender {
	return func(scenario) (*executor.Pool, submitFunc) {
		l, p := builder().Build(), executor.NewCachedPool()
		return p, func(ctx context.Context, fn func(context.Context) error) bool {
			if !l.CanAcquirePermit() {
				return false
			}
			executor.Go(ctx, p, func(ctx context.Context) error {
				permit, err := l.AcquirePermit(ctx)
				if err != nil {
					return err
				}
				return report(fn(ctx), permit.Record, permit.Drop)
			})
			return true
		}
	}
}

func netflix(build func() (*limiter.DefaultLimiter, error)) contender {
	return func(scenario) (*executor.Pool, submitFunc) {
		var l core.Limiter = must(build())
		p := executor.NewCachedPool()
		return p, func(ctx context.Context, fn func(context.Context) error) bool {
			permit, ok := l.Acquire(ctx)
			if ok {
				executor.Go(ctx, p, func(ctx context.Context) error { return report(fn(ctx), permit.OnSuccess, permit.OnDropped) })
			}
			return ok
		}
	}
}

func report(err error, succeeded, dropped func()) error {
	if err == nil {
		succeeded()
	} else {
		dropped()
	}
	return err
}
