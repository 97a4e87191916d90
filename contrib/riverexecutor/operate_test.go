//go:build unix

package riverexecutor_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

func (r *rig) stats(c *riverexecutor.Client) []riverexecutor.FuncStats {
	stats, err := c.Stats(r.ctx)
	require.NoError(r.t, err)
	return stats
}

func (r *rig) tasks(c *riverexecutor.Client, name string, status executor.Status) (all []riverexecutor.TaskInfo) {
	for info, err := range c.Tasks(r.ctx, name, status) {
		require.NoError(r.t, err)
		all = append(all, info)
	}
	return all
}

func TestStatsAndTasksShowEachTaskOnce(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		name, release := "a\x00"+strings.Repeat("é", 300), make(chan struct{})
		defer close(release)
		f := riverexecutor.Define(name, func(ctx context.Context, what string) (string, error) {
			switch what {
			case "fail":
				return "", errors.New("no")
			case "sleep":
				return "", riverexecutor.Sleep(ctx, "nap", time.Hour)
			case "call":
				return echo.Call(ctx, "step", "")
			case "run":
				<-release
			}
			return "", nil
		})
		c, began := r.open(), time.Now().Add(-time.Second)
		require.NoError(t, c.Pause(r.ctx, "z"))
		later := riverexecutor.At(time.Now().Add(time.Hour))
		submit(r, c, f, "", later)
		submit(r, c, f, "", later).Cancel()
		submit(r, c, riverexecutor.Define[int, int](name, nil), 0) // which the worker cannot decode
		r.serve(f)
		failed := submit(r, c, f, "fail")
		for _, what := range []string{"sleep", "call", "run", "succeed"} {
			submit(r, c, f, what)
		}
		want := riverexecutor.FuncStats{Name: name, Delayed: 2, Suspended: 2, Running: 1, Succeeded: 1, Failed: 2}
		r.until("each is where it stays", func() bool { return r.stats(c)[0] == want })

		time.Sleep(50 * time.Millisecond)
		stats := r.stats(c)
		require.Len(t, stats, 3)
		assert.Equal(t, riverexecutor.FuncStats{Name: "z", Paused: true}, stats[2])
		assert.Equal(t, []any{"echo", 1}, []any{stats[1].Name, stats[1].Waiting})
		assert.WithinRange(t, time.Now().Add(-stats[1].OldestWait), began, time.Now().Add(-40*time.Millisecond))
		for status, n := range map[executor.Status]int{executor.StatusPending: 2, executor.StatusRunning: 3, executor.StatusSucceeded: 1} {
			assert.Len(t, r.tasks(c, name, status), n, status)
		}
		ended := r.tasks(c, name, executor.StatusFailed)
		require.Len(t, ended, 2)
		assert.WithinRange(t, ended[0].Submitted, began, ended[0].Finished)
		assert.WithinRange(t, ended[0].Finished, began, time.Now())
		assert.Equal(t, []any{failed.ID, executor.StatusFailed, 1, "no"}, []any{ended[0].ID, ended[0].Status, ended[0].Attempts, ended[0].Error})
		assert.Equal(t, []any{0, context.Canceled.Error()}, []any{ended[1].Attempts, ended[1].Error})
		for _, err := range c.Tasks(r.ctx, name, executor.StatusNotRun) {
			assert.ErrorIs(t, err, executor.ErrInvalid)
		}
	})
}

func TestTasksComeNewestFirstThroughManyPages(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		futures, err := echo.SubmitAll(r.ctx, c, numbers(600))
		require.NoError(t, err)
		slices.Reverse(futures)
		tasks := r.tasks(c, "echo", executor.StatusPending)
		require.Len(t, tasks, len(futures))
		for i, f := range futures {
			require.Equal(t, f.ID, tasks[i].ID)
		}
		var errs []error
		for _, err := range c.Tasks(r.ctx, "echo", executor.StatusPending) {
			require.NoError(t, c.Close())
			errs = append(errs, err)
		}
		assert.ErrorIs(t, errs[len(errs)-1], riverexecutor.ErrClosed)
	})
}

func TestAPauseKeepsEvenAClaimedTaskFromStarting(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		started, release := make(chan struct{}, 9), make(chan struct{})
		f := riverexecutor.Define("f", func(_ context.Context, n int) (int, error) { started <- struct{}{}; <-release; return n, nil })
		c := r.open()
		futures, err := f.SubmitAll(r.ctx, c, []int{0, 1, 2})
		require.NoError(t, err)
		stop := r.serveOn(r.pool(1), 3, f, echo)
		<-started
		require.NoError(t, errors.Join(c.Pause(r.ctx, "f"), c.Pause(r.ctx, "f")))
		close(release)
		r.until("one has ended, and the rest are back", func() bool {
			return r.count("state = 'completed'") == 1 && r.count("state = 'available' AND attempt = 0") == 2
		})
		stop()

		futures = append(futures, submit(r, c, f, 3))
		r.serve(f, echo)
		get(r, submit(r, c, echo, ""))
		assert.Equal(t, 3, r.count("state = 'available'"))
		assert.Empty(t, started)
		require.NoError(t, errors.Join(c.Resume(r.ctx, "f"), c.Resume(r.ctx, "f")))
		for i, future := range futures {
			assert.Equal(t, i, get(r, future))
		}
	})
}

func TestResubmitCopiesOnlyAFailedTask(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		old := submit(r, c, riverexecutor.Define[string, string]("echo", nil, riverexecutor.Timeout(time.Hour)), "in\x00put",
			riverexecutor.Key("k"), riverexecutor.Priority(3))
		assert.ErrorIs(t, errOf(c.Resubmit(r.ctx, old.ID)), executor.ErrInvalid)
		old.Cancel()
		id, err := c.Resubmit(r.ctx, old.ID)
		require.NoError(t, err)
		assert.Equal(t, 1, r.count(fmt.Sprintf("priority = 3 AND args -> 'key' IS NULL AND cast(args ->> 'timeout_ns' AS text) = '%d'", time.Hour)))

		r.serve(echo)
		assert.Equal(t, "in\x00put", get(r, attach(r, c, echo, id)))
		assert.ErrorIs(t, attach(r, c, echo, old.ID).Err(), context.Canceled)
		assert.ErrorIs(t, errOf(c.Resubmit(r.ctx, id)), executor.ErrInvalid)
		for _, unknown := range []riverexecutor.ID{"", "0-", "99-X", old.ID + "X"} {
			assert.ErrorIs(t, errOf(c.Resubmit(r.ctx, unknown)), riverexecutor.ErrNotFound)
		}
		assert.ErrorIs(t, (*riverexecutor.Client)(nil).Pause(r.ctx, ""), executor.ErrInvalid)
	})
}

func TestALowerPriorityStartsFirstWhereverItWaits(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		for _, n := range []int{1, 8} { // one claim for each task, and one for all
			order := make(chan int, 8)
			f := riverexecutor.Define(fmt.Sprint(n), func(_ context.Context, p int) (int, error) { order <- p; return p, nil })
			for _, p := range []int{4, 2, 3, 1} {
				submit(r, c, f, p, riverexecutor.Priority(p))
				submit(r, c, f, p, riverexecutor.Priority(p), riverexecutor.At(time.Now().Add(time.Hour)))
			}
			r.exec("UPDATE river_job SET scheduled_at = created_at")
			r.serveOn(r.pool(1), n, f)
			for _, want := range []int{1, 1, 2, 2, 3, 3, 4, 4} {
				assert.Equal(t, want, <-order)
			}
		}
		for _, p := range []int{0, 5} {
			assert.ErrorIs(t, errOf(echo.Submit(r.ctx, c, "", riverexecutor.Priority(p))), executor.ErrInvalid)
		}
	})
}

// This is not parallel, since a task that runs alone stops every other in its process.
func TestATaskThatMustRunAloneDoesNotWaitForOneOfALaterPriorityThatWaitsForIt(t *testing.T) {
	r := onSQLite(t)
	var cancel context.CancelFunc
	r.ctx, cancel = context.WithTimeout(r.ctx, 50*time.Second) // under the minute after which the other would give up
	defer cancel()
	c := r.open()
	for range 10 {
		alone := submit(r, c, echo, "alone")
		r.exec("UPDATE river_job SET attempt = 2 WHERE state = 'available'")
		later, stop := submit(r, c, echo, "later", riverexecutor.Priority(2)), r.serve(echo)
		assert.Equal(t, "alone later", get(r, alone)+" "+get(r, later))
		stop()
	}
}
