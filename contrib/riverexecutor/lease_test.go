//go:build unix

package riverexecutor_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
	"github.com/executor/executor/contrib/riverexecutor/internal/pgtest"
)

var shortLease = riverexecutor.WithLease(2 * time.Second)

func TestAKilledWorkersTaskRunsAgainLongBeforeItsTimeOut(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		f := submit(r, r.open(), acts, "kill")
		require.ErrorContains(t, r.spawn(defaultWorker).wait(), "killed")
		killed := time.Now()
		r.serve(survives)
		assert.Equal(t, "the second worker", get(r, f))
		assert.Equal(t, 1, r.count("attempt = 2"))
		t.Log("it ran again after", time.Since(killed).Round(time.Second/10))
	})
}

func TestOnlyTheTaskThatKillsItsWorkersFails(t *testing.T) {
	t.Parallel()
	for _, pool := range []int{1, 8} { // so that its neighbours wait, or run
		onBoth(t, func(t *testing.T, r *rig) {
			defer r.stopSupervising()
			inputs := []string{"kill"}
			for _, n := range numbers(7) {
				inputs = append(inputs, "sleep "+n)
			}
			futures, err := acts.SubmitAll(r.ctx, r.open(), inputs)
			require.NoError(t, err)
			r.supervise(part{role: "worker", lease: time.Second, pool: pool})
			assert.ErrorIs(t, errOf(futures[0].Get(r.ctx)), riverexecutor.ErrWorkerLost)
			assert.Equal(t, executor.StatusFailed, futures[0].Status())
			for _, f := range futures[1:] {
				assert.Equal(t, "the first worker", get(r, f))
			}
			assert.Len(t, r.notes("started kill"), 3)
		})
	}
}

func TestAnAttemptCountsOnlyIfItsFunctionStarted(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c, p := r.open(), r.spawn(part{role: "worker", lease: time.Second, pool: 1})
		started := submit(r, c, acts, "wait")
		r.untilNoted("started", 1)
		claimed := submit(r, c, acts, "wait")
		r.until("it is claimed", func() bool { return claimed.Status() == executor.StatusRunning })
		p.kill()
		r.serve(survives)
		get(r, started)
		get(r, claimed)
		assert.Equal(t, 1, r.count("attempt = 2"))
		assert.Equal(t, 1, r.count("attempt = 1"))
	})
}

func TestATaskThatHasLostTwoWorkersRunsAlone(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		var inputs []string
		for i := range 24 {
			inputs = append(inputs, fmt.Sprint("sleep ", i%8 == 3))
		}
		futures, err := acts.SubmitAll(r.ctx, r.open(), inputs)
		require.NoError(t, err)
		r.exec("UPDATE river_job SET attempt = 2 WHERE id % 8 = 4")
		r.spawn(worker)
		for _, f := range futures {
			get(r, f)
		}
		running, most, lines := 0, 0, r.notes("")
		for i, line := range lines {
			if line == "started sleep true" {
				assert.Zero(t, running, "it starts when the rest have ended")
				assert.Equal(t, "ended sleep true", lines[i+1], "nothing else starts until it ends")
			}
			running += map[bool]int{true: 1, false: -1}[strings.HasPrefix(line, "started")]
			most = max(most, running)
		}
		assert.Greater(t, most, 1)
	})
}

// This process's own tasks run alone here, so the test is not parallel.
func TestATaskThatRunsAloneCanWaitForItsChildAndKeepsOutTheRest(t *testing.T) {
	for _, r := range []*rig{onSQLite(t), onPostgres(t)} {
		c, goOn, parentEnded := r.open(), make(chan struct{}), new(atomic.Bool)
		other := riverexecutor.Define("other", func(context.Context, int) (bool, error) { return parentEnded.Load(), nil })
		parent := riverexecutor.Define("parent", func(ctx context.Context, _ int) (all string, err error) {
			defer parentEnded.Store(true)
			for _, key := range []string{"suspect", "fresh"} {
				child, err := echo.Submit(ctx, c, key, riverexecutor.Key(key))
				if err != nil {
					return "", err
				}
				<-goOn
				s, err := child.Get(ctx)
				if err != nil {
					return "", err
				}
				all += s
			}
			return all, nil
		})
		f := submit(r, c, parent, 0)
		submit(r, c, echo, "suspect", riverexecutor.Key("suspect"))
		unrelated := submit(r, c, other, 0)
		r.exec("UPDATE river_job SET attempt = 2")
		fresh := submit(r, c, other, 0)
		stops := []func(){r.serve(parent)}
		r.until("the parent runs", func() bool { return r.count("attempt = 3") == 1 })
		stops = append(stops, r.serve(echo, other))
		r.until("its child has run", func() bool { return r.count("state = 'completed'") > 0 })
		time.Sleep(500 * time.Millisecond)
		close(goOn)
		assert.Equal(t, "suspectfresh", get(r, f))
		assert.True(t, get(r, unrelated))
		assert.True(t, get(r, fresh))
		for _, stop := range stops {
			stop()
		}
	}
}

func TestATaskThatWaitsToRunAloneLetsAFunctionsChildRunAndCanBeCanceled(t *testing.T) {
	for _, r := range []*rig{onSQLite(t), onPostgres(t)} {
		c, goOn, childRan := r.open(), make(chan struct{}), make(chan string)
		parent := riverexecutor.Define("parent", func(ctx context.Context, _ int) (int, error) {
			<-goOn
			child, err := echo.Submit(ctx, c, "child")
			if err == nil {
				childRan <- get(r, child)
				<-goOn
			}
			return 0, err
		})
		stop, f := r.serve(parent, echo), submit(r, c, parent, 0)
		r.until("the parent runs", func() bool { return r.count("attempt = 1") == 1 })
		suspect := submit(r, c, echo, "", riverexecutor.At(time.Now().Add(time.Hour)))
		r.exec("UPDATE river_job SET attempt = 2, scheduled_at = created_at WHERE state = 'scheduled'")
		r.until("it is claimed", func() bool { return suspect.Status() == executor.StatusRunning })
		goOn <- struct{}{}
		assert.Equal(t, "child", <-childRan)
		assert.Zero(t, r.count("attempt = 3"))

		suspect.Cancel()
		assert.ErrorIs(t, errOf(suspect.Get(r.ctx)), context.Canceled)
		assert.Equal(t, "next", get(r, submit(r, c, echo, "next")))
		close(goOn)
		get(r, f)
		stop()
	}
}

func TestAWorkerThatWakesFromAPauseCannotEndAnotherAttempt(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c, p := r.open(), r.spawn(worker)
		f := submit(r, c, riverexecutor.Define[string, string]("acts", nil, riverexecutor.Timeout(30*time.Second)), "wait")
		r.untilNoted("started", 1)
		r.pause(p)
		second, starts, release := gated("acts")
		r.serve(second)
		r.until("it starts elsewhere", func() bool { return starts.Load() == 1 })

		require.NoError(t, p.Signal(syscall.SIGCONT))
		woken := time.Now()
		r.untilNoted("ended", 1)
		t.Log("its context ended after", time.Since(woken).Round(time.Second/10))
		require.NoError(t, p.stop())
		assert.Equal(t, 1, r.count("state = 'running' AND attempt = 2"))
		release()
		assert.Equal(t, "wait", get(r, f))
	})
}

func TestATimeOutDuringAPauseIsNotFinal(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c, p := r.open(), r.spawn(defaultWorker)
		f := submit(r, c, riverexecutor.Define[string, string]("acts", nil, riverexecutor.Timeout(3*time.Second)), "wait")
		r.untilNoted("started", 1)
		require.NoError(t, p.Signal(syscall.SIGSTOP))
		time.Sleep(3 * time.Second)
		require.NoError(t, p.Signal(syscall.SIGCONT))
		assert.ErrorIs(t, errOf(f.Get(r.ctx)), context.DeadlineExceeded, "the next is its own")
		assert.GreaterOrEqual(t, len(r.notes("started")), 2)
	})
}

func TestNoTaskIsTakenFromAWorkerWhoseDatabaseWasAway(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		behind, away, back := r.cutOff()
		behind.options = []riverexecutor.Option{riverexecutor.WithLease(5 * time.Second)}
		f, starts, release := gated("f")
		behind.serve(f)
		behind.serve(f)
		future := submit(r, r.open(), f, "kept")
		r.until("it runs", func() bool { return starts.Load() == 1 })
		away()
		time.Sleep(7 * time.Second)
		back()
		behind.serve(f) // which has seen no outage
		time.Sleep(7 * time.Second)
		release()
		assert.Equal(t, "kept", get(r, future))
		assert.EqualValues(t, 1, starts.Load())
	})
}

func TestAServerThatCrashesLosesNoResultAndNoCancel(t *testing.T) {
	t.Parallel()
	s := server(t, pgtest.Start)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	r := onServer(t, s)
	f, starts, release := gated("f", riverexecutor.Timeout(time.Hour))
	c := r.open()
	r.serve(f)
	running, unwanted := submit(r, c, f, "kept"), submit(r, c, echo, "")
	r.until("it runs", func() bool { return starts.Load() == 1 })

	require.NoError(t, s.Crash())
	release()
	assert.False(t, unwanted.Cancel())
	assert.Error(t, errOf(echo.Submit(r.ctx, c, "")))
	time.Sleep(3 * time.Second)
	require.NoError(t, s.Resume())
	assert.Equal(t, "kept", get(r, running))
	assert.EqualValues(t, 1, starts.Load())
	assert.ErrorIs(t, errOf(unwanted.Get(r.ctx)), context.Canceled)

	ctx, drain := context.WithCancel(r.ctx)
	crashes := riverexecutor.Define("crashes", func(context.Context, int) (int, error) { defer drain(); return 0, s.Crash() })
	submit(r, c, crashes, 0)
	assert.ErrorContains(t, c.Serve(ctx, r.pool(1), 1, crashes), "could not store")
	require.NoError(t, s.Resume())
}

func TestAHeartbeatDoesNotWaitBehindBlockedSubmitters(t *testing.T) {
	t.Parallel()
	r := onPostgres(t)
	r.database += "&pool_max_conns=2"
	f, starts, release := gated("f")
	c := r.open(riverexecutor.WithLease(3 * time.Second))
	go func() { _ = c.Serve(r.ctx, r.pool(1), 1, f) }()
	future := submit(r, c, f, "kept")
	r.until("it runs", func() bool { return starts.Load() == 1 })
	r.serve(f)
	require.NoError(t, pgx.BeginFunc(r.ctx, r.pgx(), func(tx pgx.Tx) error {
		_, err := echo.SubmitTx(r.ctx, c, tx, "", riverexecutor.Key("k"))
		for range 2 {
			go func() { _, _ = echo.Submit(r.ctx, c, "", riverexecutor.Key("k")) }()
		}
		time.Sleep(6 * time.Second)
		return err
	}))
	release()
	assert.Equal(t, "kept", get(r, future))
	assert.EqualValues(t, 1, starts.Load())
}

func TestAClaimWhoseAnswerIsLostGoesBackWithNoAttemptUsed(t *testing.T) {
	t.Parallel()
	patient := riverexecutor.Define("echo", same[string], riverexecutor.Timeout(time.Hour))
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		var f *riverexecutor.Future[string]
		if r.isPostgres() {
			behind, p := r.throughProxy()
			p.swallow.Store(new("ImFiY2Qi")) // the input, as it is stored
			f = submit(r, c, patient, "abcd")
			behind.serve(patient)
			r.until("the answer is lost", func() bool { return p.swallow.Load() == nil })
		} else { // where no network can lose it
			r.serve(patient)
			get(r, submit(r, c, patient, ""))
			f = submit(r, c, patient, "abcd", riverexecutor.At(time.Now().Add(time.Hour)))
			r.exec(`UPDATE river_job SET (state, scheduled_at, attempted_at, attempted_by) =
				(SELECT 'running', scheduled_at, attempted_at, attempted_by FROM river_job WHERE id = 1) WHERE id = 2`)
		}
		assert.Equal(t, "abcd", get(r, f))
		assert.Zero(t, r.count("attempt <> 1"))
	})
}

func TestAFunctionHearsOfACancelThatItsWorkerMissed(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		behind, away, back := r.cutOff()
		behind.options = []riverexecutor.Option{riverexecutor.WithLease(time.Hour)}
		f, starts, ends := heeding("f")
		behind.serve(f)
		future := submit(r, r.open(), f, "")
		r.until("it runs", func() bool { return starts.Load() == 1 })
		away()
		assert.False(t, future.Cancel())
		time.Sleep(3 * time.Second)
		back()
		returned := time.Now()
		r.until("it hears", func() bool { return ends.Load() == 1 })
		t.Log("it heard after", time.Since(returned).Round(time.Second/10))
		assert.True(t, errors.Is(errOf(future.Get(r.ctx)), context.Canceled))
	})
}
