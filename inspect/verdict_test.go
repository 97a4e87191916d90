package inspect

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/monitor"
)

type taskFunc = func(context.Context) error

// sleeps returns a task that takes d. The page knows all of them as one function.
//
//go:noinline
func sleeps(d time.Duration) taskFunc {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return nil
	}
}

func loops(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
func fails(context.Context) error     { return errors.New("no route") }

const forever = 1000 * time.Hour

func submit(e executor.Executor, n int, fn taskFunc) {
	for range n {
		executor.Go(bg, e, fn)
	}
}

// warm gives a pool a history of quick tasks.
func warm(p *executor.Pool) *executor.Pool {
	submit(p, 20, sleeps(time.Millisecond))
	time.Sleep(time.Second)
	return p
}

func TestEachVerdictIsRightOnTheFirstLoad(t *testing.T) {
	for name, c := range map[string]struct {
		set    func(rig)
		after  time.Duration
		want   verdict
		reason string
	}{
		"new":       {func(r rig) { r.pool("p", 4) }, time.Hour, idle, "No task is running."},
		"long idle": {func(r rig) { warm(r.pool("p", 1)) }, time.Hour, idle, "The last task finished 1h0m1s ago."},
		"waiting for a timer": {func(r rig) {
			r.timers(1).ScheduleAtFixedRate(bg, 0, 24*time.Hour, sleeps(time.Second))
		}, 20 * time.Hour, idle, "No task is running."},
		"short tasks": {func(r rig) { submit(executor.Limit(r.pool("p", 4), 2, 9000), 9000, sleeps(100*time.Millisecond)) },
			2*time.Minute - time.Millisecond, working, "6,600 tasks are waiting, the oldest for 2m0s. 1,2"},
		"a loop beside free workers": {func(r rig) { submit(warm(r.pool("p", 4)), 1, loops) }, 5 * time.Hour, working, "the oldest for 5h0m0s"},
		"a loop, and tasks that wait for a rate": {func(r rig) {
			p := r.pool("p", 4)
			l := executor.NewLimiter(p, 4, 10)
			require.NoError(r.t, l.SetRate(1./3600, 1))
			submit(p, 1, loops)
			submit(l, 3, sleeps(0))
		}, 50 * time.Minute, working, "2 tasks are waiting, the oldest for 50m0s"},
		"its first tasks take minutes": {func(r rig) { submit(r.pool("p", 2), 9, sleeps(20*time.Minute)) }, 19 * time.Minute, full, "7 tasks are waiting"},
		"its tasks always take hours":  {func(r rig) { submit(r.pool("p", 2), 9, sleeps(2*time.Hour)) }, 5 * time.Hour, full, "The last task finished 1h0m0s ago"},
		"one is stuck, and others go on": {func(r rig) {
			p := warm(r.pool("p", 2))
			submit(p, 1, sleeps(forever))
			submit(p, 1000, sleeps(time.Second))
		}, 5 * time.Minute, full, "the oldest for 5m0s"},
		"every worker is stuck": {func(r rig) { submit(warm(r.pool("p", 2)), 5, loops) }, 11 * time.Second, hung,
			"A task has run for 11s, where others took at most 1ms. The last task finished 12s ago. 3 tasks are waiting, the oldest for 11s."},
		"stuck from the start":        {func(r rig) { submit(r.pool("p", 2), 2, loops) }, 31 * time.Minute, hung, "No task has ever finished"},
		"a quick function gets stuck": {func(r rig) { submit(warm(r.pool("p", 100)), 3, sleeps(forever)) }, time.Minute, hung, "at most 1ms"},
		"stuck at a limit":            {func(r rig) { submit(executor.Limit(warm(r.pool("p", 8)), 1, 9), 2, loops) }, time.Minute, hung, "1 task has waited for 1m0s"},
		"stuck, long after a slow run": {func(r rig) {
			p := r.pool("p", 1)
			submit(p, 1, sleeps(5*time.Hour))
			submit(p, 10_000, sleeps(time.Second))
			submit(p, 1, sleeps(forever))
		}, 8 * time.Hour, hung, "at most 1s"},
		"stuck under CallerRuns": {func(r rig) {
			p := warm(r.pool("p", 2, executor.WithQueue(executor.NewLinkedQueue(20)), executor.WithRejectPolicy(executor.CallerRuns)))
			submit(p, 22, loops)
			submit(p, 60, sleeps(time.Second))
		}, 0, hung, "20 tasks are waiting"},
		"a quick failure, then a long run": {func(r rig) {
			p, runs := r.pool("p", 1), 0
			submit(p, 2, func(ctx context.Context) error {
				if runs++; runs == 1 {
					return fails(ctx)
				}
				return loops(ctx)
			})
		}, 5 * time.Minute, full, "the oldest for 5m0s"},
		"a loop, and tasks in front of a pause": {func(r rig) {
			p := warm(r.pool("p", 4))
			l := executor.NewLimiter(p, 1, 0)
			l.SetBlocking(true)
			l.Pause()
			submit(p, 1, loops)
			submit(executor.NewKeyed[int](l, 1, 9).For(1), 3, loops)
			go submit(l, 1, loops)
		}, time.Hour, working, "4 tasks are waiting"},
		"failing":             {func(r rig) { submit(warm(r.pool("p", 2)), 30, fails) }, time.Second, failing, "30 of 50 tasks failed in the last minute"},
		"a few fail":          {func(r rig) { submit(warm(r.pool("p", 2)), 3, fails) }, time.Second, idle, "23 finished"},
		"failed a minute ago": {func(r rig) { submit(r.pool("p", 2), 30, fails) }, 61 * time.Second, idle, "1m1s ago"},
		"canceled by callers": {func(r rig) {
			p := r.pool("p", 1)
			for range 5 {
				f := executor.Go(bg, p, loops)
				time.Sleep(time.Second)
				f.Cancel()
			}
		}, time.Second, idle, "5 finished"},
		"init fails": {func(r rig) {
			submit(r.pool("p", 1, executor.WithWorkerInit(func(context.Context) (any, func(), error) { return nil, nil, fails(bg) })), 4, loops)
		}, 10 * time.Second, failing, "4 of 4"},
		"a periodic task fails": {func(r rig) { r.timers(1).ScheduleAtFixedRate(bg, 0, time.Hour, fails) }, 150 * time.Minute, failing,
			"inspect.fails has failed 3 times in a row: no route."},
		"rejecting": {func(r rig) { submit(r.pool("p", 1, executor.WithQueue(executor.NewLinkedQueue(2))), 10, loops) }, time.Second, rejecting, "rejected 7 tasks"},
		"discarding": {func(r rig) {
			submit(r.pool("p", 1, executor.WithQueue(executor.NewLinkedQueue(2)), executor.WithRejectPolicy(executor.DiscardOldest)), 4, loops)
		}, time.Second, rejecting, "rejected 1 task "},
		"a limit rejects":    {func(r rig) { submit(executor.Limit(r.pool("p", 4), 1, 1), 4, loops) }, time.Second, rejecting, "rejected 2 tasks"},
		"stopping":           {func(r rig) { p := warm(r.pool("p", 1)); submit(p, 2, loops); go p.Close() }, time.Second, stopping, "1 task has waited"},
		"stuck while ending": {func(r rig) { p := warm(r.pool("p", 1)); submit(p, 2, loops); go p.Close() }, time.Minute, hung, "1m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r rig) {
				c.set(r)
				time.Sleep(c.after)
				p := r.data().Pools[0]
				assert.Equal(t, c.want, p.Verdict, p.Reason)
				assert.Contains(t, p.Reason, c.reason)
			})
		})
	}
}

func TestTheWorstPoolComesFirstAndEachSaysHowItProgresses(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		r.pool("idle", 1)
		submit(r.pool("reports", 1), 9, sleeps(10*time.Minute))
		time.Sleep(12 * time.Minute)
		p := warm(r.pool("mail", 1, executor.WithQueue(executor.NewLinkedQueue(19))))
		submit(p, 2, fails)
		time.Sleep(time.Second)
		submit(p, 25, loops)
		time.Sleep(30 * time.Second)

		data := r.data()
		assert.Equal(t, hung, data.Verdict)
		assert.Equal(t, []verdict{hung, full, idle}, []verdict{data.Pools[0].Verdict, data.Pools[1].Verdict, data.Pools[2].Verdict})
		mail := data.Pools[0]
		assert.Equal(t, &monitor.Counts{Finished: 22, Failed: 2, Rejected: 5}, mail.LastMinute)
		assert.Equal(t, []float64{31, 30}, []float64{*mail.SinceFinish, *mail.OldestWait})
		assert.Contains(t, r.get("GET", "").Body.String(), "<title>hung · "+data.Host)
	})
}
