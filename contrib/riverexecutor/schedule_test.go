//go:build unix

package riverexecutor_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

type calendar func(time.Time) time.Time

func (c calendar) Next(t time.Time) time.Time { return c(t) }

func every(d time.Duration) calendar { return func(t time.Time) time.Time { return t.Add(d) } }

const tickEvery = 300 * time.Millisecond

// ticks is what the other processes serve, at each multiple of tickEvery.
var ticks = echo.On(calendar(func(t time.Time) time.Time { return t.Truncate(tickEvery).Add(tickEvery) }), "tick")

func TestProcessesThatAreRestartedInTurnRunNoTimeOfACalendarTwice(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c, ticker := r.open(), part{role: "ticker", pool: 1, lease: time.Second}
		processes := []process{r.spawn(ticker), r.spawn(ticker), r.spawn(ticker)}
		for i := range 6 {
			r.until("it has ticked", func() bool { return r.count("state = 'completed'") >= 2*i+2 })
			if i%2 == 0 {
				r.strike(processes[i%3], process.kill)
			} else {
				require.NoError(t, processes[i%3].stop())
			}
			processes[i%3] = r.spawn(ticker)
		}
		for _, p := range processes {
			require.NoError(t, p.stop())
		}
		// A task is submitted only for a time that comes after the end of the one before.
		tasks := r.tasks(c, "echo", executor.StatusSucceeded)
		slices.Reverse(tasks)
		for i, task := range tasks[1:] {
			assert.False(t, task.Submitted.Truncate(tickEvery).Before(tasks[i].Finished), "%v follows %v", task, tasks[i])
		}
	})
}

func TestATimeIsSkippedWhileTheLastTaskIsUnfinishedAndMadeUpOnceAfterAGap(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		release := make(chan struct{})
		f, runs := parentOf(func(context.Context) (int, error) { <-release; return 0, nil })
		var asked atomic.Int32
		stop := r.serve(f, f.On(calendar(func(last time.Time) time.Time {
			asked.Add(1)
			assert.Same(t, time.Local, last.Location())
			return last.Add(50 * time.Millisecond)
		}), struct{}{}))
		r.until("several times have passed", func() bool { return asked.Load() > 20 && runs.Load() > 0 })
		assert.Equal(t, 1, r.count("true"))
		go func() { time.Sleep(100 * time.Millisecond); close(release) }()
		stop()

		r.exec("DELETE FROM river_job; UPDATE executor_schedule SET due_ns = due_ns - 19800000000000") // five and a half hours
		c, hourly := r.open(), make(chan time.Duration, 99)
		r.serve(f.On(calendar(func(last time.Time) time.Time {
			hourly <- time.Until(last.Add(time.Hour))
			return last.Add(time.Hour)
		}), struct{}{}))
		r.until("it is made up", func() bool { return r.count("state = 'completed'") == 1 })
		for wait := range hourly {
			if wait > 0 {
				assert.InDelta(t, 30, wait.Minutes(), 5, "the next time counts from the last one due")
				break
			}
		}
		get(r, start(r, c, f))
		assert.Equal(t, 2, r.count("true"))
	})
}

func TestANewScheduleCountsFromNowAndOneThatRunsOutLeavesItsFunctionServed(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		r.serve(echo.On(every(time.Hour), "hourly"), echo.On(calendar(func(time.Time) time.Time { return time.Time{} }), "never"))
		r.until("both are known", func() bool { return r.rows("executor_schedule") == 2 })
		assert.Equal(t, "v", get(r, submit(r, r.open(), echo, "v")))
		assert.Equal(t, 1, r.count("true"))
	})
}

func TestABadScheduleEndsServe(t *testing.T) {
	t.Parallel()
	r := onSQLite(t)
	c, hourly := r.open(), every(time.Hour)
	for message, fns := range map[string][]riverexecutor.Handler{
		"is nil":            {echo.On(nil, "")},
		"the same input":    {echo.On(hourly, ""), echo.On(every(time.Minute), "")},
		"cannot be encoded": {riverexecutor.Define("f", same[chan int]).On(hourly, nil)},
		"two functions":     {echo, riverexecutor.Define("echo", same[string]).On(hourly, "")},
		"only be submitted": {riverexecutor.Define[int, int]("f", nil).On(hourly, 0)},
		"does not advance":  {echo.On(every(0), "")},
	} {
		err := c.Serve(r.ctx, r.pool(1), 1, fns...)
		assert.ErrorIs(t, err, executor.ErrInvalid)
		assert.ErrorContains(t, err, message)
	}
	var crash *executor.PanicError
	assert.ErrorAs(t, c.Serve(r.ctx, r.pool(1), 1, echo.On(calendar(func(time.Time) time.Time { panic("boom") }), "")), &crash)
}
