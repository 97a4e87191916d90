package contract

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// submitters are the ways to submit a function that is not waited for.
var submitters = map[string]func(context.Context, executor.Executor, func(context.Context)){
	"Execute": func(ctx context.Context, e executor.Executor, fn func(context.Context)) { _ = e.Execute(ctx, fn) },
	"Go": func(ctx context.Context, e executor.Executor, fn func(context.Context)) {
		executor.Go(ctx, e, func(ctx context.Context) error { fn(ctx); return nil })
	},
}

// frontsOf are the executors that can stand before a pool.
func frontsOf(p *executor.Pool) []executor.Executor {
	return []executor.Executor{p, wrapped(p), executor.Limit(p, 1, 999), executor.Limit(wrapped(p), 1, 999)}
}

// drain waits until e's one worker has finished every task so far, and is in the next.
func drain(t *testing.T, e executor.Executor) (release func()) {
	inside, gate := make(chan struct{}), make(chan struct{})
	require.NoError(t, e.Execute(bg, func(context.Context) { close(inside); <-gate }))
	<-inside
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

func TestAKeptContextHoldsOnlyItsOwnValues(t *testing.T) {
	eachKindOfPool(t, func(t *testing.T, newPool func(int) *executor.Pool) {
		for name, submit := range submitters {
			var values, captured litter
			var kept log[context.Context]
			for _, e := range frontsOf(newPool(999)) {
				release := drain(t, e)
				for i := range 200 {
					inClosure := captured.new()
					submit(values.context(bg), e, func(ctx context.Context) {
						if inClosure[0]++; i == 50 {
							kept.add(ctx)
						}
					})
				}
				release()
				drain(t, e)()
			}
			assert.Equal(t, []int{4, 0}, []int{values.alive(), captured.alive()}, name)
			runtime.KeepAlive(kept.all())
		}
	})
}

func TestAWorkerInALongTaskHoldsNoneOfThoseBeforeIt(t *testing.T) {
	eachKindOfPool(t, func(t *testing.T, newPool func(int) *executor.Pool) {
		for name, submit := range submitters {
			p := newPool(999)
			var finished litter
			release, reached := drain(t, p), make(chan struct{})
			for range 3 {
				shared, inClosure := finished.context(bg), finished.new()
				for range 10 {
					submit(shared, p, func(context.Context) { inClosure[0]++ })
				}
			}
			require.NoError(t, p.Execute(bg, func(ctx context.Context) { close(reached); <-ctx.Done() }))
			for range 30 {
				submit(bg, p, nothing)
			}
			release()
			<-reached
			assert.Zero(t, finished.alive(), name)
		}
	})
}

func TestAKeptFutureHoldsOnlyItsResult(t *testing.T) {
	eachKindOfPool(t, func(t *testing.T, newPool func(int) *executor.Pool) {
		var garbage litter
		var kept []*executor.Future[int]
		shared, cancel := context.WithCancel(bg)
		defer cancel()
		p := newPool(99)
		for _, e := range frontsOf(p) {
			submit := func(ctx context.Context) *executor.Future[int] {
				inClosure, inCallback := garbage.new(), garbage.new()
				f := executor.Submit(garbage.context(ctx), withOnDone(e, func(error) { inCallback[0]++ }),
					func(ctx context.Context) (int, error) { ctx.Done(); return int(inClosure[0]), nil })
				kept = append(kept, f, executor.Submit(garbage.context(ctx), e, one))
				f.Done()
				return f
			}
			release := drain(t, e)
			submit(shared)
			submit(shared).Cancel()
			submit(endedCtx())
			release()
			drain(t, e)()
			kept = append(kept, executor.InvokeAll(garbage.context(shared), e, one, one)...)
		}
		drain(t, p)
		pending := executor.Submit(shared, p, one) // shares their watch
		pending.Done()
		assert.Zero(t, garbage.alive())
		runtime.KeepAlive(kept)
	})
}

func TestAKeptTimerHoldsOnlyItsResult(t *testing.T) {
	c := newClock(t, 1)
	var garbage litter
	once := executor.Schedule(garbage.context(bg), c.sched, 0, one)
	cancelled := executor.Schedule(garbage.context(bg), c.sched, time.Hour, one)
	repeating := c.sched.ScheduleAtFixedRate(garbage.context(bg), 0, ms, func(context.Context) error { return errBoom }, executor.StopOnError())
	cancelled.Cancel()
	<-once.Done()
	<-repeating.Done()
	drain(t, c)
	assert.Zero(t, garbage.alive())
	runtime.KeepAlive([]any{once, cancelled, repeating})
}

func TestAWatchOnASharedContextHoldsNoFinishedTasksValues(t *testing.T) {
	p := newPool(t, 1, 1, emptyHooks)
	drain(t, p)
	shared, cancel := context.WithCancel(bg)
	defer cancel()
	var garbage litter
	first, second := executor.Submit(garbage.context(shared), p, one), executor.Submit(shared, p, one)
	done := second.Done()
	first.Cancel()
	assert.Zero(t, garbage.alive())
	cancel()
	<-done
}

func TestAKeptContextHoldsNoResult(t *testing.T) {
	eachKindOfPool(t, func(t *testing.T, newPool func(int) *executor.Pool) {
		var results litter
		var kept log[context.Context]
		fn := func(ctx context.Context) (*payload, error) { kept.add(ctx); return results.new(), nil }
		item := func(ctx context.Context, _ int) (*payload, error) { return fn(ctx) }
		p := newPool(99)
		for _, e := range frontsOf(p) {
			assert.NoError(t, errOf(executor.Submit(bg, e, fn).Get(bg)))
			assert.NoError(t, errOf(executor.Map(bg, e, 2, indexes(5), item)))
			assert.NoError(t, errOf(executor.InvokeAny(bg, e, fn)))
			for _, err := range executor.Stream(bg, e, 2, slices.Values(indexes(5)), item) {
				assert.NoError(t, err)
			}
		}
		drain(t, p)
		assert.Zero(t, results.alive())
		runtime.KeepAlive(kept.all())
	})
}

func TestAStreamHoldsNoItemThatItHasYielded(t *testing.T) {
	p := newPool(t, 1, 1)
	var garbage litter
	in := func(yield func(*payload) bool) {
		if yield(garbage.new()) {
			drain(t, p)
			assert.Zero(t, garbage.alive())
		}
	}
	for _, err := range executor.Stream(bg, p.Pool, 1, in, func(context.Context, *payload) (*payload, error) { return garbage.new(), nil }) {
		assert.NoError(t, err)
	}
}

func TestAnItemsContextEndsWithItIfItAskedForDone(t *testing.T) {
	eachKindOfPool(t, func(t *testing.T, newPool func(int) *executor.Pool) {
		for _, e := range frontsOf(newPool(99)) {
			var last context.Context
			assert.NoError(t, errOf(executor.Map(bg, e, 1, indexes(100), func(ctx context.Context, i int) (int, error) {
				if last != nil && last.Err() == nil {
					return 0, errBoom
				}
				if i%3 == 0 {
					var cancel func()
					last, cancel = context.WithCancel(ctx)
					t.Cleanup(cancel)
				}
				return 0, ctx.Err()
			})))
		}
	})
}
