package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/batch"
	"github.com/executor/executor/internal/monitor"
)

func (g *waitingGroup) String() string {
	key := "-"
	if g.Key != nil {
		key = *g.Key
	}
	return fmt.Sprintf("%d %s for %s; tenant %q, key %s, %v, %vs", g.Count, strings.TrimPrefix(g.Function, here), g.WaitsFor, g.Tenant, key, g.Labels, g.Oldest)
}

func (r rig) waiting() (groups []string) {
	for _, g := range r.data().Pools[0].WaitingGroups {
		groups = append(groups, g.String())
	}
	return groups
}

var queues = map[string]func(int) *executor.Queue{
	"linked": executor.NewLinkedQueue, "array": executor.NewArrayQueue, "priority": executor.NewPriorityQueue, "fair": executor.NewFairQueue,
}

func TestWaitingTasksAreGroupedLargestFirst(t *testing.T) {
	for name, queue := range queues {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r rig) {
				p := r.pool("mail", 2, executor.WithQueue(queue(20_000)))
				keys := executor.NewKeyed[string](p, 1, 5)
				keys.SetBlocking(true)
				require.NoError(t, p.Execute(bg, waitsForDisk))
				for range 3 {
					require.NoError(t, keys.For("order 7").Execute(bg, waitsForMail))
				}
				submit(keys.For("order 7"), 3, loops)
				go submit(keys.For("order 7"), 1, fails)
				for range 3000 {
					require.NoError(t, p.Execute(executor.ContextWithTenant(labelled("kind", "bulk"), "acme", 1), waitsForDisk))
					executor.Go(bg, p, fails).Cancel()
				}
				time.Sleep(time.Second)
				submit(p, 4, loops)
				time.Sleep(time.Second)
				assert.Equal(t, []string{
					`3000 waitsForDisk for a worker; tenant "acme", key -, map[kind:bulk], 2s`,
					`4 loops for a worker; tenant "", key -, map[], 1s`,
					`3 loops for its limit; tenant "", key order 7, map[], 2s`,
					`2 waitsForMail for its limit; tenant "", key order 7, map[], 2s`,
					`1 fails for room; tenant "", key order 7, map[], 2s`,
				}, r.waiting())
			})
		})
	}
}

func store(_ context.Context, in []int) ([]int, error) { return in, nil }
func fetch(context.Context) (int, error)               { return 0, nil }
func parse(context.Context, int) (int, error)          { return 0, nil }

func TestAHelpersTasksHaveTheUsersFunctionsName(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		p := r.pool("mail", 1)
		submit(p, 1, loops)
		key := executor.NewKeyed[*int](p, 9, 9).For(new(int))
		executor.Retry(bg, p, executor.Backoff(2, 0, 0), fetch)
		go func() { _, _ = executor.InvokeAny(bg, p, fetch) }()
		go func() { _, _ = executor.Map(bg, p, 2, []int{1, 2}, parse) }()
		go func() {
			for _, err := range executor.Stream(bg, p, 2, slices.Values([]int{1}), parse) {
				assert.Error(t, err, "the pool is stopped first")
			}
		}()
		executor.NewGroup(bg, key).Go(fails)
		batch.New(p, 1, 0, store).Submit(bg, 1)
		groups := r.waiting()
		require.Len(t, groups, 4)
		slices.Sort(groups[2:])
		assert.Contains(t, groups[3], "1 store for a worker")
		assert.Contains(t, groups[0], "3 parse for a worker")
		assert.Contains(t, groups[1], "2 fetch for a worker")
		assert.Contains(t, groups[2], `1 fails for a worker; tenant "", key *int(0x`)
	})
}

func TestBlockedSubmittersAndTasksBehindAWrapperAreListed(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		p := r.pool("mail", 1, executor.WithQueue(executor.NewSynchronousQueue()), executor.WithRejectPolicy(executor.Block))
		submit(executor.NewKeyed[int](executor.ExecutorFunc(p.ExecuteTask), 1, 9).For(42), 3, loops)
		go submit(p, 1, fails)
		assert.Equal(t, []string{`2 loops for its limit; tenant "", key 42, map[], 0s`, `1 fails for room; tenant "", key -, map[], 0s`}, r.waiting())
	})
}

func TestAFloodIsFoundAmongTasksThatAllDiffer(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		p := r.pool("mail", 1)
		submit(p, 1, loops)
		for i := range 3 * maxCounted {
			require.NoError(t, p.Execute(labelled("request", fmt.Sprint(i)), waitsForMail))
			if i >= 2*maxCounted && i%10 == 0 {
				require.NoError(t, p.Execute(bg, waitsForDisk))
			}
		}
		data := r.data().Pools[0]
		require.Len(t, data.WaitingGroups, maxGroups)
		assert.Equal(t, here+"waitsForDisk", data.WaitingGroups[0].Function)
		assert.InDelta(t, maxCounted/10, data.WaitingGroups[0].Count, 1)
		assert.Equal(t, p.Stats().Queued, data.WaitingTasks)
		assert.Equal(t, data.WaitingTasks-data.WaitingGroups[0].Count-(maxGroups-1), data.WaitingLeftOut)
	})
}

func TestThePoolGoesOnWhileItsWaitingTasksAreListed(t *testing.T) {
	for name, queue := range queues {
		for _, limited := range []bool{false, true} {
			t.Run(fmt.Sprint(name, limited), func(t *testing.T) {
				bubble(t, func(t *testing.T, r rig) {
					const tasks = 6000
					p, turn := r.pool("mail", 1, executor.WithQueue(queue(4*tasks))), make(chan struct{})
					defer close(turn)
					e := executor.Executor(p)
					if limited {
						e = executor.Limit(p, 1, executor.Unbounded)
					}
					add := func() { require.NoError(t, e.Execute(bg, func(context.Context) { <-turn })) }
					for range tasks {
						add()
					}
					visits := 0
					monitor.Of(p).Waiting(func(monitor.Task) {
						if visits++; visits%1024 == 0 { // workers overtake the scan, and submitters add more
							for range 1500 {
								turn <- struct{}{}
								add()
							}
							synctest.Wait()
						}
					})
					assert.GreaterOrEqual(t, visits, 1024)
					assert.Less(t, visits, tasks+200)
				})
			})
		}
	}
}

func TestAScanDoesNotFollowATaskOutOfItsList(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		p, settled := r.pool("mail", 1), make(chan struct{})
		defer close(settled)
		l := executor.Limit(p, 1, executor.Unbounded)
		submit(l, 1, loops)
		executor.Go(bg, l, loops).OnDone(func(struct{}, error) { <-settled }) // keeps the rest on ShutdownNow's list
		submit(l, 3000, loops)
		visits := 0
		monitor.Of(p).Waiting(func(monitor.Task) {
			if visits++; visits == 1 {
				go p.ShutdownNow()
				synctest.Wait()
			}
		})
		assert.Equal(t, 1024, visits, "only the batch that was copied before")
	})
}

func TestEachTenantIsCountedOnceWhileTheyTakeTurns(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		p, turn := r.pool("mail", 1, executor.WithQueue(executor.NewFairQueue(100_000))), make(chan struct{})
		defer close(turn)
		for i := range 4 * 3000 {
			require.NoError(t, p.Execute(executor.ContextWithTenant(bg, fmt.Sprint(i%4), 1), func(context.Context) { <-turn; time.Sleep(time.Millisecond) }))
		}
		counts := map[string]int{}
		monitor.Of(p).Waiting(func(task monitor.Task) {
			if counts[task.Tenant]++; counts[task.Tenant]%1400 == 0 {
				turn <- struct{}{}
			}
		})
		for tenant := range 4 {
			assert.InDelta(t, 3000, counts[fmt.Sprint(tenant)], 5)
		}
	})
}

func TestScheduledTasksAreListedSoonestFirstWithTheirErrors(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		p, start, runs := r.timers(2), time.Now(), 0
		p.ScheduleAtFixedRate(labelled("table", "users"), 0, time.Hour, fails)
		p.ScheduleAtFixedRate(bg, time.Hour, time.Hour, loops)
		p.ScheduleAtFixedRate(bg, 0, 50*time.Minute, func(context.Context) error {
			if runs++; runs == 1 {
				return errors.New(strings.Repeat("x", 1000))
			}
			return nil
		})
		for i := range 1000 {
			executor.Schedule(bg, p, 100*time.Minute-time.Duration(i)*time.Millisecond, fetch)
		}
		time.Sleep(90 * time.Minute)

		data := r.data().Pools[0]
		require.Len(t, data.Scheduled, maxTimers)
		assert.Equal(t, 1003-maxTimers, data.ScheduledLeftOut)
		assert.Zero(t, data.WaitingTasks, "none is due")
		running, once, mended, broken := data.Scheduled[0], data.Scheduled[1], data.Scheduled[maxTimers-2], data.Scheduled[maxTimers-1]
		assert.Equal(t, []any{here + "loops", true, time.Hour}, []any{running.Function, running.Running, running.LastRun.Sub(start)})
		assert.Equal(t, []any{here + "fetch", 100*time.Minute - 999*time.Millisecond}, []any{once.Function, once.NextRun.Sub(start)})
		assert.Equal(t, []any{0, strings.Repeat("x", maxText) + "…"}, []any{mended.Failures, mended.LastError})
		assert.Equal(t, []any{here + "fails", 2, "no route", time.Hour, 2 * time.Hour, "users"},
			[]any{broken.Function, broken.Failures, broken.LastError, broken.LastRun.Sub(start), broken.NextRun.Sub(start), broken.Labels["table"]})
	})
}
