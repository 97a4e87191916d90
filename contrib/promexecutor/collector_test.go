package promexecutor_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/promexecutor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var bg = context.Background()

// A rig is a collector in a registry that checks everything it is given.
type rig struct {
	*promexecutor.Collector
	t        *testing.T
	registry *prometheus.Registry
}

func newRig(t *testing.T) rig {
	r := rig{promexecutor.NewCollector(), t, prometheus.NewPedanticRegistry()}
	require.NoError(t, r.registry.Register(r.Collector))
	return r
}

// pool returns a pool that has the collector's hooks and has not been added.
func (r rig) pool(name string, core, most int, opts ...executor.Option) *executor.Pool {
	p, err := executor.New(core, most, append(opts, executor.WithName(name), executor.WithHooks(r.Hooks()),
		executor.WithErrorHandler(func(context.Context, error) {}))...)
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		p.ShutdownNow()
		<-p.Done()
	})
	return p
}

// scrape returns every value by pool and then by name, with the outcome if it has one.
func (r rig) scrape() map[string]map[string]float64 {
	families, err := r.registry.Gather()
	require.NoError(r.t, err)
	pools := map[string]map[string]float64{}
	for _, f := range families {
		for _, m := range f.GetMetric() {
			name, pool := f.GetName(), ""
			for _, l := range m.GetLabel() {
				if l.GetName() == "pool" {
					pool = l.GetValue()
				} else {
					name += " " + l.GetValue()
				}
			}
			if pools[pool] == nil {
				pools[pool] = map[string]float64{}
			}
			if h := m.GetHistogram(); h != nil {
				pools[pool][name+"_count"], pools[pool][name+"_sum"] = float64(h.GetSampleCount()), h.GetSampleSum()
			} else {
				pools[pool][name] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return pools
}

func succeed(context.Context) error { return nil }

func untilEnd(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func repeat(n int, f func()) {
	for range n {
		f()
	}
}

// The counts differ from each other, so that no metric can pass for another.
func TestEachMetricHasItsOwnFigure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		p := r.pool("mail", 2, 5, executor.WithQueue(executor.NewLinkedQueue(6)))
		require.NoError(t, r.Add(p))
		run := func(e executor.Executor, fn func(context.Context) error) { _, _ = executor.Go(bg, e, fn).Get(bg) }
		repeat(7, func() { run(p, func(context.Context) error { return errors.New("no") }) })
		repeat(3, func() { run(p, func(context.Context) error { panic("no") }) })

		hold, release := context.WithCancel(bg)
		repeat(2, func() { executor.Go(hold, p, untilEnd) })
		synctest.Wait()
		repeat(8, func() { executor.Go(bg, p, succeed).Cancel() })
		repeat(6, func() { executor.Go(bg, p, succeed) })
		repeat(3, func() { executor.Go(hold, p, untilEnd) })
		repeat(9, func() { run(p, succeed) })
		repeat(11, func() { run(p.WithPolicy(executor.Discard), succeed) })
		repeat(4, func() { run(p.WithPolicy(executor.CallerRuns), succeed) })
		go run(p.WithPolicy(executor.Block), succeed)
		time.Sleep(2 * time.Second)
		busy := r.scrape()["mail"]
		assert.Equal(t, []float64{5, 6, 1}, []float64{busy["executor_active_workers"], busy["executor_queued_tasks"], busy["executor_blocked_tasks"]})

		release()
		synctest.Wait()
		require.NoError(t, p.Resize(2, 12))
		assert.Equal(t, map[string]map[string]float64{"mail": {
			"executor_workers":                     5,
			"executor_active_workers":              0,
			"executor_core_workers":                2,
			"executor_max_workers":                 12,
			"executor_queued_tasks":                0,
			"executor_queue_capacity":              6,
			"executor_blocked_tasks":               0,
			"executor_waiting_tasks":               0,
			"executor_tasks_limited_total":         0,
			"executor_tasks_submitted_total":       54,
			"executor_tasks_ended_total succeeded": 16,
			"executor_tasks_ended_total failed":    10,
			"executor_tasks_ended_total rejected":  9,
			"executor_tasks_ended_total dropped":   11,
			"executor_tasks_ended_total canceled":  8,
			"executor_tasks_panicked_total":        3,
			"executor_tasks_caller_ran_total":      4,
			"executor_task_wait_seconds_count":     26,
			"executor_task_wait_seconds_sum":       7 * 2,
			"executor_task_run_seconds_count":      26,
			"executor_task_run_seconds_sum":        5 * 2,
		}}, r.scrape())
	})
}

func TestUnboundedIsInfinite(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.Add(executor.NewCachedPool(executor.WithName("cached"))))
	require.NoError(t, r.Add(executor.NewScheduledPool(1, executor.WithName("timers")).Pool))
	got := r.scrape()
	assert.Equal(t, math.Inf(1), got["cached"]["executor_max_workers"])
	assert.Equal(t, math.Inf(1), got["timers"]["executor_queue_capacity"])
}

func TestANameIsTakenUntilItsPoolTerminates(t *testing.T) {
	r := newRig(t)
	first, second := r.pool("db", 1, 1), r.pool("db", 2, 2)
	require.NoError(t, r.Add(first))
	running := make(chan struct{})
	task := executor.Go(bg, first, func(ctx context.Context) error {
		close(running)
		return untilEnd(ctx)
	})
	<-running
	ended, cancel := context.WithCancel(bg)
	cancel()
	require.Error(t, first.Shutdown(ended))

	err := r.Add(second)
	require.ErrorIs(t, err, executor.ErrInvalid)
	assert.ErrorContains(t, err, `a pool named "db" already`)
	assert.Equal(t, 1.0, r.scrape()["db"]["executor_max_workers"])

	task.Cancel()
	<-first.Done()
	require.NoError(t, r.Add(second))
	got := r.scrape()["db"]
	assert.Equal(t, []float64{2, 1}, []float64{got["executor_max_workers"], got["executor_task_run_seconds_count"]})
}

// do has a new pool run n tasks and terminate.
func (r rig) do(name string, n int) weak.Pointer[executor.Pool] {
	p := executor.NewFixedPool(1, executor.WithName(name), executor.WithHooks(r.Hooks()))
	require.NoError(r.t, r.Add(p))
	repeat(n, func() { executor.Go(bg, p, succeed) })
	require.NoError(r.t, p.Close())
	return weak.Make(p)
}

func TestATerminatedPoolGoesAtOnceAndItsTotalsTenMinutesLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		gone := r.do("job", 100)
		synctest.Wait()
		heapInUse()
		assert.Nil(t, gone.Value(), "though nobody has scraped")

		time.Sleep(10*time.Minute - time.Second)
		got := r.scrape()["job"]
		assert.NotContains(t, got, "executor_workers")
		assert.Equal(t, []float64{100, 100}, []float64{got["executor_tasks_ended_total succeeded"], got["executor_task_run_seconds_count"]})

		r.do("job", 3)
		time.Sleep(10*time.Minute - time.Second)
		got = r.scrape()["job"]
		assert.Equal(t, []float64{103, 103}, []float64{got["executor_tasks_submitted_total"], got["executor_task_wait_seconds_count"]})
		time.Sleep(time.Second)
		assert.Empty(t, r.scrape())
	})
}

func heapInUse() int {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestNothingIsKeptOfManyPoolsTenMinutesAfterTheyHaveEnded(t *testing.T) {
	for _, scraped := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r, before := newRig(t), heapInUse()
			for i := range 100_000 {
				r.do(fmt.Sprint(i), 0)
				time.Sleep(time.Millisecond)
				if scraped && i == 1000 {
					require.Len(t, r.scrape(), 1001)
				}
			}
			time.Sleep(10 * time.Minute)
			synctest.Wait()
			assert.Less(t, heapInUse()-before, 1<<20)
			runtime.KeepAlive(r)
		})
	}
}

func TestItShowsLimitsAndAnAdaptivePoolsSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, p := newRig(t), executor.NewAdaptivePool(1, 500, executor.WithName("search"), executor.WithRejectPolicy(executor.Block))
		defer p.Close()
		require.NoError(t, r.Add(p))
		size := r.scrape()["search"]["executor_max_workers"]
		repeat(5000, func() {
			executor.Go(bg, p, func(context.Context) error { time.Sleep(10 * time.Millisecond); return nil })
		})
		assert.Greater(t, r.scrape()["search"]["executor_max_workers"], size)

		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		time.Sleep(time.Minute)
		tenant := executor.NewKeyed[string](p, 1, 2).For("acme")
		repeat(7, func() { executor.Go(ctx, tenant, untilEnd) })
		got := r.scrape()["search"]
		assert.Equal(t, []float64{2, 4}, []float64{got["executor_waiting_tasks"], got["executor_tasks_limited_total"]})
	})
}

func TestReleasedNamesTypesAndLabelsStay(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.Add(r.pool("mail", 1, 1)))
	families, err := r.registry.Gather()
	require.NoError(t, err)
	var got []string
	for _, f := range families {
		line := fmt.Sprint(f.GetName(), " ", f.GetType())
		for _, l := range f.GetMetric()[0].GetLabel() {
			line += " " + l.GetName()
		}
		got = append(got, line)
	}
	assert.Subset(t, got, []string{
		"executor_workers GAUGE pool", "executor_active_workers GAUGE pool", "executor_core_workers GAUGE pool",
		"executor_max_workers GAUGE pool", "executor_queued_tasks GAUGE pool", "executor_queue_capacity GAUGE pool",
		"executor_blocked_tasks GAUGE pool", "executor_tasks_submitted_total COUNTER pool",
		"executor_tasks_ended_total COUNTER outcome pool", "executor_tasks_panicked_total COUNTER pool",
		"executor_tasks_caller_ran_total COUNTER pool", "executor_task_wait_seconds HISTOGRAM pool", "executor_task_run_seconds HISTOGRAM pool",
	})
}

func TestARegistryTakesOneCollectorAndSaysWhich(t *testing.T) {
	r := newRig(t)
	var already prometheus.AlreadyRegisteredError
	require.ErrorAs(t, r.registry.Register(promexecutor.NewCollector()), &already)
	assert.Same(t, r.Collector, already.ExistingCollector)
}

func TestAPoolThatCannotBeLabelledIsRefused(t *testing.T) {
	r := newRig(t)
	for p, want := range map[*executor.Pool]string{nil: "the pool is nil", executor.NewFixedPool(1): "executor.WithName"} {
		err := r.Add(p)
		require.ErrorIs(t, err, executor.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	assert.Empty(t, r.scrape())
}

var oddNames = map[string]string{
	"a\"b\\c\nd} 1": "a\"b\\c\nd} 1",
	"очередь 🙂":     "очередь 🙂",
	"a\xff":         `"a\xff"`,
	"a\xfe":         `"a\xfe"`,
}

func TestAnyNameIsAValidLabel(t *testing.T) {
	r := newRig(t)
	for name, want := range oddNames {
		p := r.pool(name, 1, 1)
		require.NoError(t, r.Add(p))
		<-executor.Go(bg, p, succeed).Done()
		assert.Equal(t, 1.0, r.scrape()[want]["executor_task_run_seconds_count"], want)
	}
}

func TestHooksPassOverAPoolThatWasNotAdded(t *testing.T) {
	r := newRig(t)
	_, err := executor.Go(bg, r.pool("stray", 1, 1), succeed).Get(bg)
	require.NoError(t, err)
	assert.Empty(t, r.scrape())
}

func TestPoolsComeAndGoDuringScrapes(t *testing.T) {
	r := newRig(t)
	var wg sync.WaitGroup
	for i := range 4 {
		wg.Go(func() {
			repeat(50, func() {
				p := executor.NewFixedPool(2, executor.WithName(fmt.Sprint(i)), executor.WithHooks(r.Hooks()))
				assert.NoError(t, r.Add(p))
				repeat(10, func() { executor.Go(bg, p, succeed) })
				_, err := r.registry.Gather()
				assert.NoError(t, errors.Join(err, p.Close()))
			})
		})
	}
	wg.Wait()
	assert.Equal(t, 500.0, r.scrape()["3"]["executor_tasks_submitted_total"])
}

func TestAPoolWhoseConstructorFailsLeavesNoSeriesAndKeepsEarlierTotals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, other := newRig(t), promexecutor.NewCollector()
		taken := executor.NewFixedPool(1, executor.WithName("mail"), executor.WithObserver(other))
		defer taken.Close()
		fail := func() {
			_, err := executor.New(1, 1, executor.WithName("mail"), executor.WithObserver(r), executor.WithObserver(other))
			require.ErrorContains(t, err, `a pool named "mail" already`)
		}
		fail()
		assert.Empty(t, r.scrape())

		p := executor.NewFixedPool(1, executor.WithName("mail"), executor.WithObserver(r))
		require.NoError(t, errors.Join(p.Execute(bg, func(context.Context) {}), p.Close()))
		before := r.scrape()
		require.EqualValues(t, 1, before["mail"]["executor_tasks_submitted_total"])
		fail()
		assert.Equal(t, before, r.scrape())
		time.Sleep(11 * time.Minute)
		assert.Empty(t, r.scrape())
	})
}
