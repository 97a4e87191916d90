//go:build unix

package riverexecutor_test

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

func TestAResultComesBackAndIsFoundAgainAfterARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		c, declared := r.open(), riverexecutor.Define[string, string]("echo", nil)
		ctx, cancel := context.WithCancel(r.ctx)
		const text = "a\x00b <é> \\u0000 '"
		f, err := declared.Submit(ctx, c, text)
		require.NoError(t, err)
		cancel() // it bounds only the insert
		assert.Equal(t, executor.StatusPending, f.Status())
		stop := r.serve(echo)
		assert.Equal(t, text, get(r, f))
		stop()
		require.NoError(t, c.Close())

		again := attach(r, r.open(), echo, f.ID)
		assert.Equal(t, executor.StatusSucceeded, again.Status())
		assert.Equal(t, text, get(r, again))
	})
}

func TestAnErrorAPanicAndATimeOutAreFinal(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		var runs atomic.Int32
		release := make(chan struct{})
		defer close(release)
		body := func(ctx context.Context, how string) (int, error) {
			runs.Add(1)
			switch how {
			case "error":
				return 1, errors.New("no\x00\xff route")
			case "long error":
				return 0, errors.New(strings.Repeat("x", 40<<20))
			case "nil pointer":
				return 0, (*fs.PathError)(nil)
			case "panic":
				panic("boom")
			case "Goexit":
				runtime.Goexit()
			case "heeds":
				<-ctx.Done()
			case "ignores":
				<-release
			}
			return 0, nil
		}
		// The time-out is the submitter's.
		c, patient, hasty := r.open(), riverexecutor.Define("f", body), riverexecutor.Define("f", body, riverexecutor.Timeout(200*time.Millisecond))
		stop := r.serve(patient)
		for how, want := range map[string]string{"error": "no\x00\xff route", "long error": "cut at 64 KiB", "nil pointer": "<nil>", "Goexit": "Goexit"} {
			f := submit(r, c, patient, how)
			var e *riverexecutor.Error
			require.ErrorAs(t, errOf(f.Get(r.ctx)), &e, how)
			assert.Contains(t, e.Message, want)
			assert.Equal(t, executor.StatusFailed, f.Status())
		}
		var crash *executor.PanicError
		require.ErrorAs(t, errOf(submit(r, c, patient, "panic").Get(r.ctx)), &crash)
		assert.Equal(t, "boom", crash.Value)
		assert.Contains(t, string(crash.Stack), "func_test.go")
		for _, how := range []string{"heeds", "ignores"} {
			err := errOf(submit(r, c, hasty, how).Get(r.ctx))
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorContains(t, err, "longer than 200ms")
		}
		stop()
		assert.Equal(t, 7, r.count("state = 'discarded' AND attempt = 1"))
		assert.LessOrEqual(t, runs.Load(), int32(7))
	})
}

func TestWhatCannotBeStoredIsNamedAndHoldsUpNothingElse(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		root := riverexecutor.Define("root", func(_ context.Context, v float64) (float64, error) { return math.Sqrt(v), nil })
		long := riverexecutor.Define("long", func(_ context.Context, n int) (string, error) { return strings.Repeat("<", n), nil })
		r.serve(echo, root, long)
		most := strings.Repeat("<", 16<<20-len(`""`))
		for want, err := range map[string]error{
			"the input cannot be encoded: json: unsupported value: NaN": errOf(root.Submit(r.ctx, c, math.NaN())),
			"the input is too large":                                    errOf(echo.Submit(r.ctx, c, most+"<")),
			"input 1 cannot be encoded":                                 errOf(root.SubmitAll(r.ctx, c, []float64{1, math.Inf(1)})),
			"the result cannot be encoded":                              errOf(submit(r, c, root, -1).Get(r.ctx)),
			"the result is too large":                                   errOf(submit(r, c, long, len(most)+1).Get(r.ctx)),
			"the key is empty":                                          errOf(echo.Submit(r.ctx, c, "", riverexecutor.Key(""))),
			"stored result does not fit the type bool":                  errOf(submit(r, c, riverexecutor.Define[float64, bool]("root", nil), 9).Get(r.ctx)),
			"the time-out is 0s":                                        errOf(riverexecutor.Define("f", same[int], riverexecutor.Timeout(0)).Submit(r.ctx, c, 1)),
			"the year 10000":                                            errOf(echo.Submit(r.ctx, c, "", riverexecutor.At(time.Date(10000, 6, 1, 0, 0, 0, 0, time.UTC)))),
			"option 0 is nil":                                           errOf(echo.Submit(r.ctx, c, "", nil)),
			"make one with Define":                                      errOf(new(riverexecutor.Func[int, int]).Submit(r.ctx, c, 1)),
			"make one with Open":                                        errOf(echo.Submit(r.ctx, nil, "")),
			"the context is nil":                                        errOf(echo.Attach(context.Context(nil), c, "")),
		} {
			assert.ErrorIs(t, err, executor.ErrInvalid, want)
			assert.ErrorContains(t, err, want)
		}
		assert.Equal(t, 3, r.count("true"), "SubmitAll stores all or none")
		assert.Equal(t, 3.0, get(r, submit(r, c, root, 9)))
		assert.True(t, most == get(r, submit(r, c, echo, most)), "the largest input and result")
	})
}

func TestSubmitAllKeepsTheOrderAndItsFuturesShareGoroutines(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		none, err := echo.SubmitAll(r.ctx, c, nil)
		require.NoError(t, err)
		assert.Empty(t, none)
		futures, err := echo.SubmitAll(r.ctx, c, numbers(1000))
		require.NoError(t, err)
		assert.Less(t, runtime.NumGoroutine(), 500)
		futures[0].OnDone(func(string, error) { runtime.Goexit() })
		r.serveOn(r.pool(50), 50, echo)
		for i, want := range numbers(1000) {
			require.Equal(t, want, get(r, futures[i]))
		}
	})
}

func TestAKeyIsOneTaskHoweverThatEnds(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		clients := []*riverexecutor.Client{r.open(), r.open()}
		names := []string{"", "A b/?#\x00'", "\xff", "\xfe", strings.Repeat("long", 10_000)}
		var fns []riverexecutor.Handler
		for _, name := range names {
			fns = append(fns, riverexecutor.Define(name, same[int]))
		}
		cancelled := submit(r, clients[0], echo, "first", riverexecutor.Key("k"))
		require.True(t, cancelled.Cancel())
		r.serve(append(fns, echo)...)
		again := submit(r, clients[1], echo, "second", riverexecutor.Key("k"))
		assert.Equal(t, cancelled.ID, again.ID)
		assert.ErrorIs(t, errOf(again.Get(r.ctx)), context.Canceled)

		for _, name := range names {
			for _, key := range names[1:] {
				f := riverexecutor.Define[int, int](name, nil)
				var results [2]int
				var wg sync.WaitGroup
				for i, c := range clients {
					wg.Go(func() { results[i] = get(r, submit(r, c, f, i, riverexecutor.Key(key))) })
				}
				wg.Wait()
				assert.Equal(t, results[0], results[1])
				assert.Equal(t, results[0], get(r, submit(r, clients[0], f, 2, riverexecutor.Key(key))))
			}
		}
		assert.Equal(t, 1+len(names)*len(names[1:]), r.count("true"))
	})
}

func TestATaskDoesNotStartBeforeItsTime(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		now := riverexecutor.Define("now", func(context.Context, int) (time.Time, error) { return time.Now(), nil })
		r.serve(now)
		c, at := r.open(), time.Now().Add(2*time.Second).In(time.FixedZone("", -9*60*60))
		assert.False(t, get(r, submit(r, c, now, 0, riverexecutor.At(at))).Before(at))
		get(r, submit(r, c, now, 0, riverexecutor.At(time.Time{})))
	})
}

func TestAttachFindsOnlyTheFunctionsOwnTasks(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		f := submit(r, c, echo, "")
		for _, id := range []riverexecutor.ID{"", "-", "0-", "1", "1-", "1-OTHER", "+" + f.ID, "2" + f.ID[1:], "99999999999999999999-A", "\x00'"} {
			assert.ErrorIs(t, errOf(echo.Attach(r.ctx, c, id)), riverexecutor.ErrNotFound, id)
		}
		assert.ErrorIs(t, errOf(riverexecutor.Define("other", same[string]).Attach(r.ctx, c, f.ID)), riverexecutor.ErrNotFound)
		r.exec("DELETE FROM river_job")
		assert.ErrorIs(t, errOf(f.Get(r.ctx)), riverexecutor.ErrNotFound)
	})
}

func TestAFinishedTaskIsKeptForTheRetention(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open(riverexecutor.WithRetention(time.Millisecond))
		stop := r.serve(echo)
		f := submit(r, c, echo, "first", riverexecutor.Key("k"))
		get(r, f)
		stop()
		go func() { assert.ErrorIs(t, c.Serve(r.ctx, r.pool(1), 1, echo), riverexecutor.ErrClosed) }()
		r.until("it is removed", func() bool { return errors.Is(errOf(echo.Attach(r.ctx, c, f.ID)), riverexecutor.ErrNotFound) })
		again := submit(r, r.open(), echo, "second", riverexecutor.Key("k"))
		assert.NotEqual(t, f.ID, again.ID)
		assert.Equal(t, "second", get(r, again))
	})
}

func TestCancelKeepsATaskFromStartingOrEndsItsContext(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		events, release := make(chan string, 9), make(chan struct{})
		defer close(release)
		waits := riverexecutor.Define("waits", func(ctx context.Context, name string) (int, error) {
			events <- name
			<-ctx.Done()
			events <- ctx.Err().Error()
			<-release
			return 1, nil
		})
		c := r.open()
		waiting := submit(r, c, waits, "waiting")
		other := attach(r, r.open(), waits, waiting.ID)
		assert.True(t, waiting.Cancel())
		assert.ErrorIs(t, errOf(other.Get(r.ctx)), context.Canceled)
		assert.Equal(t, executor.StatusNotRun, other.Status())

		r.serveOn(r.pool(1), 2, waits)
		running := submit(r, c, waits, "running")
		assert.Equal(t, "running", <-events)
		claimed := submit(r, c, waits, "claimed, and in the pool's queue")
		for _, f := range []*riverexecutor.Future[int]{claimed, running} {
			r.until("it is claimed", func() bool { return f.Status() == executor.StatusRunning })
			assert.False(t, f.Cancel())
			assert.ErrorIs(t, errOf(f.Get(r.ctx)), context.Canceled)
			assert.ErrorIs(t, attach(r, c, waits, f.ID).Err(), context.Canceled)
		}
		assert.Equal(t, "context canceled", <-events)
		assert.Empty(t, events)
	})
}

func TestSubmitTxStoresATaskOnlyIfTheTransactionCommits(t *testing.T) {
	r := onPostgres(t)
	c := r.open(riverexecutor.WithSchema("order")) // a reserved word
	conn := r.pgx()
	go func() { _ = c.Serve(r.ctx, r.pool(1), 1, echo) }()
	for _, commits := range []bool{false, true} {
		tx, err := conn.Begin(r.ctx)
		require.NoError(t, err)
		assert.ErrorContains(t, errOf(echo.SubmitTx(r.ctx, onSQLite(t).open(), tx, "")), "needs PostgreSQL")
		id, err := echo.SubmitTx(r.ctx, c, tx, "hello")
		require.NoError(t, err)
		if commits {
			require.NoError(t, tx.Commit(r.ctx))
			assert.Equal(t, "hello", get(r, attach(r, c, echo, id)))
			assert.ErrorIs(t, errOf(echo.Attach(r.ctx, r.open(), id)), riverexecutor.ErrNotFound, "in another schema")
		} else {
			require.NoError(t, tx.Rollback(r.ctx))
			assert.ErrorIs(t, errOf(echo.Attach(r.ctx, c, id)), riverexecutor.ErrNotFound)
		}
	}
	assert.ErrorIs(t, errOf(echo.SubmitTx(r.ctx, c, nil, "")), executor.ErrInvalid)
}

func TestATransactionThatLocksARunningTaskHoldsUpNoOtherResult(t *testing.T) {
	r := onPostgres(t)
	f, starts, release := gated("f")
	r.serve(f, echo)
	c := r.open()
	keyed := submit(r, c, f, "first", riverexecutor.Key("k"))
	r.until("it runs", func() bool { return starts.Load() == 1 })
	conn := r.pgx()
	require.NoError(t, pgx.BeginFunc(r.ctx, conn, func(tx pgx.Tx) error {
		_, err := tx.Exec(r.ctx, "SELECT FROM executor.river_job FOR UPDATE") // as an earlier release's SubmitTx of its key does
		release()
		for _, s := range numbers(20) {
			assert.Equal(t, s, get(r, submit(r, c, echo, s)))
		}
		return err
	}))
	assert.Equal(t, "first", get(r, keyed))
}

func TestATransactionThatSubmitsADelayedTasksKeyDelaysNoTask(t *testing.T) {
	t.Parallel()
	r := onPostgres(t)
	c, soon := r.open(), riverexecutor.At(time.Now().Add(time.Second))
	keyed, other := submit(r, c, echo, "first", soon, riverexecutor.Key("k")), submit(r, c, echo, "other", soon)
	var fresh riverexecutor.ID
	require.NoError(t, pgx.BeginFunc(r.ctx, r.pgx(), func(tx pgx.Tx) (err error) {
		fresh, err = echo.SubmitTx(r.ctx, c, tx, "fresh", riverexecutor.Key("new"))
		require.NoError(t, err)
		id, err := echo.SubmitTx(r.ctx, c, tx, "second", riverexecutor.Key("k"))
		assert.Equal(t, keyed.ID, id)
		r.serve(echo)
		assert.Equal(t, "other", get(r, other))
		assert.Equal(t, "first", get(r, keyed))
		return err
	}))
	assert.Equal(t, "fresh", get(r, attach(r, c, echo, fresh)))
}

func TestACancelThatIsCommittedFirstWinsThoughTheWorkerHasNotHeard(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		f, starts, release := gated("f")
		r.serve(f)
		future := submit(r, r.open(), f, "")
		r.until("it runs", func() bool { return starts.Load() == 1 })
		future.Cancel()
		release()
		assert.ErrorIs(t, errOf(future.Get(r.ctx)), context.Canceled)
	})
}

func TestCancelSparesATaskThatHasTakenItsNumber(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		f := submit(r, r.open(), echo, "")
		r.exec(`UPDATE river_job SET metadata = '{"nonce": "ANOTHER"}'`)
		assert.False(t, f.Cancel())
		r.serve(echo)
		assert.ErrorIs(t, errOf(f.Get(r.ctx)), riverexecutor.ErrNotFound)
		assert.Equal(t, 1, r.count("state = 'completed'"))
	})
}
