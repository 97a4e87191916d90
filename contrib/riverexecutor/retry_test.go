//go:build unix

package riverexecutor_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

func TestRetryGetsTheFunctionsOwnErrorAndACountThatSurvivesRestarts(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		errBusy, asked := errors.New("busy"), make(chan string, 9)
		var runs atomic.Int32
		f := riverexecutor.Define("flaky", func(ctx context.Context, _ string) (string, error) {
			switch runs.Add(1) {
			case 1:
				return "", errBusy
			case 2:
				<-ctx.Done()
			}
			return "done", nil
		}, riverexecutor.Timeout(time.Second), riverexecutor.Retry(func(attempt int, err error) (time.Duration, bool) {
			asked <- fmt.Sprint(attempt, err == errBusy, errors.Is(err, context.DeadlineExceeded)) //nolint:errorlint // the value itself
			return map[int]time.Duration{1: math.MaxInt64, 2: -1}[attempt], true
		}))
		c, stop := r.open(), r.serve(f)
		future := submit(r, c, f, "")
		assert.Equal(t, "1 true false", <-asked)
		stop()
		assert.Equal(t, []riverexecutor.FuncStats{{Name: "flaky", Delayed: 1}}, r.stats(c))
		info := r.tasks(c, "flaky", executor.StatusPending)[0]
		assert.Equal(t, []any{1, "busy"}, []any{info.Attempts, info.Error})

		r.exec("UPDATE river_job SET scheduled_at = created_at")
		r.serve(f)
		assert.Equal(t, "done", get(r, future))
		assert.Equal(t, "2 false true", <-asked)
		info = r.tasks(c, "flaky", executor.StatusSucceeded)[0]
		assert.Equal(t, []any{3, ""}, []any{info.Attempts, info.Error})
		assert.Equal(t, 1, r.count("attempt = 1"), "lost workers are counted apart")
	})
}

func TestRetryIsNotAskedWhereTheFunctionDidNotFailByItself(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		started := make(chan struct{}, 2)
		f := riverexecutor.Define("f", func(ctx context.Context, what string) (float64, error) {
			switch what {
			case "panic":
				panic("boom")
			case "exit":
				runtime.Goexit()
			case "wait":
				started <- struct{}{}
				<-ctx.Done()
				return 0, ctx.Err()
			}
			return math.NaN(), nil
		}, riverexecutor.Retry(func(_ int, err error) (time.Duration, bool) {
			assert.Fail(t, "it was asked", err)
			return 0, false
		}))
		r.options = []riverexecutor.Option{riverexecutor.WithDrain(0)}
		c, stop := r.open(), r.serve(f)
		for _, what := range []string{"panic", "exit", "unfit"} {
			assert.Error(t, errOf(submit(r, c, f, what).Get(r.ctx)))
		}
		canceled := submit(r, c, f, "wait")
		<-started
		canceled.Cancel()
		assert.ErrorIs(t, errOf(canceled.Get(r.ctx)), context.Canceled)
		submit(r, c, f, "wait")
		<-started
		stop()
		assert.Equal(t, 1, r.count("state = 'available'"))
	})
}

func TestRetryThatGivesUpOrPanicsEndsTheTask(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		fail := func(context.Context) (int, error) { return 0, errors.New("no") }
		thrice, runs := parentOf(fail, riverexecutor.Retry(executor.Backoff(3, 0, 0)))
		panics, _ := parentOf(fail, riverexecutor.Retry(func(int, error) (time.Duration, bool) { panic("boom") }))
		c := r.open()
		r.serve(thrice, panics)
		assert.Equal(t, &riverexecutor.Error{Message: "no"}, errOf(start(r, c, thrice).Get(r.ctx)))
		assert.EqualValues(t, 3, runs.Load())
		var crash *executor.PanicError
		require.ErrorAs(t, errOf(start(r, c, panics).Get(r.ctx)), &crash)
		assert.Equal(t, "boom", crash.Value)
		assert.Equal(t, 2, r.count("state = 'discarded'"))

		assert.ErrorIs(t, c.Serve(r.ctx, r.pool(1), 1, riverexecutor.Define("f", same[int], riverexecutor.Retry(nil))), executor.ErrInvalid)
	})
}
