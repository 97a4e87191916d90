package contract

import (
	"context"
	"fmt"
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

func TestAStoreDecidesTheOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &sliceStore{lifo: true}
		p := newPool(t, 1, 1, executor.WithQueue(executor.NewQueue(4, store)))
		release := occupy(t, p, 1)
		assert.Empty(t, store.tasks, "a task handed to a worker skips the store")
		var got log[int]
		for i := range 3 {
			require.NoError(t, p.Execute(bg, got.adder(i)))
		}
		for range 1000 {
			require.True(t, executor.Submit(bg, p, one).Cancel())
		}
		assert.Less(t, len(store.tasks), 50, "cancelled tasks are deleted")
		assert.Less(t, store.deletes, 50, "in batches")
		release()
		assert.Equal(t, []int{2, 1, 0}, got.all())
		assert.Empty(t, store.tasks)
		assert.Empty(t, p.reports.all())
	})
}

// A faultyStore calls its fault in one method, and otherwise works.
type faultyStore struct {
	sliceStore
	method string
	fault  func()
}

func (s *faultyStore) Push(t executor.Task) {
	if s.method == "Push" {
		s.fault()
	}
	s.sliceStore.Push(t)
}

func (s *faultyStore) Pop() (executor.Task, bool) {
	if s.method == "Pop" {
		s.fault()
		return executor.Task{}, false
	}
	return s.sliceStore.Pop()
}

func (s *faultyStore) DeleteFunc(del func(executor.Task) bool) {
	if s.method == "DeleteFunc" {
		s.fault()
	}
	s.sliceStore.DeleteFunc(del)
}

func TestABrokenStoreLosesNoTask(t *testing.T) {
	crash := func() { panic(errBoom) }
	forEach(t, map[string]*faultyStore{
		"Push panics":       {method: "Push", fault: crash},
		"Pop panics":        {method: "Pop", fault: crash},
		"Pop finds nothing": {method: "Pop", fault: func() {}},
		"DeleteFunc panics": {method: "DeleteFunc", fault: crash},
	}, func(t *testing.T, store *faultyStore) {
		p := newPool(t, 1, 1, executor.WithQueue(executor.NewQueue(9, store)))
		release := occupy(t, p, 1)
		require.True(t, executor.Submit(bg, p, one).Cancel())
		var got log[int]
		for i := range 3 {
			require.NoError(t, p.Execute(bg, got.adder(i)))
		}
		release()
		assert.Equal(t, []int{0, 1, 2}, got.all())
		require.Len(t, p.reports.all(), 1)
		assert.ErrorContains(t, p.reports.all()[0], "Store failed")
	})
}

func TestASlowStoreOnlyDelaysThePool(t *testing.T) {
	entered, gate := make(chan struct{}, 2), make(chan struct{})
	store := &faultyStore{method: "Push", fault: func() { entered <- struct{}{}; <-gate }}
	p := newPool(t, 0, 1, executor.WithQueue(executor.NewQueue(9, store)))
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() { inside(t, p, nothing) })
	}
	<-entered
	close(gate)
	wg.Wait()
	assert.EqualValues(t, 2, p.stats().Succeeded)
}

func fairPool(t *testing.T, workers, capacity int, opts ...executor.Option) *rig {
	return newPool(t, workers, workers, append(opts, executor.WithQueue(executor.NewFairQueue(capacity)))...)
}

func TestAFairQueueSharesStartsByWeightAndKeepsEachTenantsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fairPool(t, 1, 100)
		release := occupy(t, p, 1)
		var order log[string]
		for _, c := range []struct {
			name string
			ctx  context.Context
			n    int
		}{{"-", bg, 3}, {"a", executor.ContextWithTenant(bg, "a", 2), 5}, {"_", executor.ContextWithTenant(bg, "", 1), 1}} {
			for i := range c.n {
				require.NoError(t, p.Execute(c.ctx, order.adder(fmt.Sprint(c.name, i))))
			}
		}
		assert.True(t, executor.Go(executor.ContextWithTenant(bg, "gone", 9), p, succeed).Cancel())
		release()
		assert.Equal(t, "-0 a0 a1 -1 a2 a3 -2 a4 _0", strings.Join(order.all(), " "))
	})
}

func TestAFloodTakesHalfOfAFairQueueAndOnlyItsShareOfStarts(t *testing.T) {
	bothWays(t, map[string]bool{"tasks": false, "a Map": true}, func(t *testing.T, byMap bool, via way) {
		p := fairPool(t, 4, 200)
		ctx, cancel := context.WithCancel(bg)
		var wg sync.WaitGroup
		var starts [3]atomic.Int64
		run := func(tenant int) item {
			return func(context.Context, int) (int, error) { starts[tenant].Add(1); time.Sleep(10 * ms); return 0, nil }
		}
		flooder := executor.ContextWithTenant(ctx, "flood", 1)
		wg.Go(func() {
			if byMap {
				_, _ = executor.Map(flooder, via(p.Pool), executor.Unbounded, indexes(10_000), run(0))
			}
			for ; ctx.Err() == nil; time.Sleep(ms) {
				executor.Go(flooder, p.Pool, func(ctx context.Context) error { return errOf(run(0)(ctx, 0)) })
			}
		})
		time.Sleep(time.Second + 1)
		assert.InDelta(t, 100, p.settled().Queued, 4)

		starts[0].Store(0)
		for tenant, weight := range map[int]int{1: 2, 2: 5} {
			as := executor.ContextWithTenant(ctx, fmt.Sprint(tenant), weight)
			for range 12 {
				wg.Go(func() {
					for ctx.Err() == nil {
						_, err := executor.Submit(as, p.Pool, func(ctx context.Context) (int, error) { return run(tenant)(ctx, 0) }).Get(bg)
						assert.NotErrorIs(t, err, executor.ErrRejected)
					}
				})
			}
		}
		time.Sleep(10 * time.Second)
		cancel()
		wg.Wait()
		for tenant, weight := range []int{1, 2, 5} {
			assert.InEpsilon(t, 4000*weight/8, starts[tenant].Load(), 0.05)
		}
	})
}

func TestATenantThatWasIdleHasSavedNoCredit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fairPool(t, 1, 1000)
		var order log[string]
		submit := func(tenant string, n int) {
			for range n {
				require.NoError(t, p.Execute(executor.ContextWithTenant(bg, tenant, 1), func(ctx context.Context) { order.add(tenant); aSecond(ctx) }))
			}
		}
		submit("b", 1)
		submit("a", 103)
		time.Sleep(100*time.Second + ms)
		order.take()
		submit("b", 3)
		require.NoError(t, p.Close())
		assert.Equal(t, "bababa", strings.Join(order.all(), ""))
	})
}

func TestUnderBlockTheWholeOfAFairQueueIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fairPool(t, 1, 10)
		occupy(t, p, 1+5)
		assert.ErrorIs(t, p.Execute(bg, nothing), executor.ErrSaturated)
		occupy(t, p.WithPolicy(executor.Block), 5)
		async(func() error { return p.WithPolicy(executor.Block).Execute(bg, nothing) })
		require.NoError(t, p.SetQueueCapacity(11))
		assert.Equal(t, 11, p.settled().Queued)
	})
}

func TestAnIdleTenantLeavesNothingInAFairQueue(t *testing.T) {
	p := fairPool(t, 1, executor.Unbounded)
	before, release := heapInUse(), hold(t, p)
	var ran sync.WaitGroup
	for i := range scaled(1_000_000) {
		ran.Add(1)
		require.NoError(t, p.Execute(executor.ContextWithTenant(bg, fmt.Sprint(i), 1), func(context.Context) { ran.Done() }))
	}
	release()
	ran.Wait()
	assert.Less(t, heapInUse()-before, slack)
}
