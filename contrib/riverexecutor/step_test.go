//go:build unix

package riverexecutor_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

// A node of the tree has 9 children at the top, and 10 on the two levels below: 1,000 tasks in all.
type node struct{ Depth, Number int }

const treeSum = 899 * 900 / 2

var tree = riverexecutor.Define("tree", func(ctx context.Context, n node) (sum int, err error) {
	if n.Depth == 3 {
		time.Sleep(2 * time.Millisecond)
		return n.Number, nil
	}
	var children []node
	for i := range min(9+n.Depth, 10) {
		children = append(children, node{n.Depth + 1, 10*n.Number + i})
	}
	sums, err := riverexecutor.Define[node, int]("tree", nil).Map(ctx, "children", children)
	for _, s := range sums {
		sum += s
	}
	return sum, err
})

// parentOf defines a function that has no input, and counts its runs.
func parentOf[T any](fn func(context.Context) (T, error), opts ...riverexecutor.FuncOption) (*riverexecutor.Func[struct{}, T], *atomic.Int32) {
	runs := new(atomic.Int32)
	return riverexecutor.Define(fmt.Sprint("parent ", rand.Uint64()), func(ctx context.Context, _ struct{}) (T, error) {
		runs.Add(1)
		return fn(ctx)
	}, opts...), runs
}

func start[T any](r *rig, c *riverexecutor.Client, f *riverexecutor.Func[struct{}, T]) *riverexecutor.Future[T] {
	return submit(r, c, f, struct{}{})
}

func (r *rig) rows(table string) (n int) {
	db := r.sql()
	defer db.Close()
	require.NoError(r.t, db.QueryRowContext(r.ctx, "SELECT count(*) FROM "+table).Scan(&n))
	return n
}

func (r *rig) untilNoStepsAreLeft() {
	r.until("no step is left", func() bool { return r.rows("executor_step")+r.rows("executor_child")+r.rows("executor_event") == 0 })
}

func TestATreeFinishesOnOneSlot(t *testing.T) {
	t.Parallel()
	program := withoutRaceDetector(t)
	onBoth(t, func(t *testing.T, r *rig) {
		r.spawn(part{role: "oneSlot", pool: 1, program: program})
		assert.Equal(t, treeSum, get(r, submit(r, r.open(), tree, node{})))
		assert.Equal(t, 1000, r.count("state = 'completed' AND attempt = 1"))
		assert.Equal(t, 1000, r.count("true"))
		r.untilNoStepsAreLeft()
	})
}

func TestATreeFinishesWhileWorkersAreKilledAndNoChildIsSubmittedTwice(t *testing.T) {
	t.Parallel()
	program := withoutRaceDetector(t)
	onBoth(t, func(t *testing.T, r *rig) {
		defer r.stopSupervising()
		oneSlot := part{role: "oneSlot", pool: 1, lease: time.Second, program: program}
		workers := []func() process{r.supervise(oneSlot), r.supervise(oneSlot)}
		f, kills := submit(r, r.open(), tree, node{}), 0
		for ; f.Status() < executor.StatusSucceeded && kills < 20; kills++ {
			time.Sleep(rand.N(500 * time.Millisecond))
			r.strike(workers[rand.N(2)](), process.kill)
		}
		assert.Equal(t, treeSum, get(r, f))
		assert.Equal(t, 1000, r.count("true"))
		t.Logf("%d kills, and %d tasks that ran again", kills, r.count("attempt > 1"))
	})
}

func TestStepsRunInTurnOrSideBySideAndASuspendedRunIsNoFailure(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		parent, runs := parentOf(func(ctx context.Context) (string, error) {
			first, err := echo.Call(ctx, "first\x00", "a\x00")
			if err != nil {
				panic("whatever it does now, it is suspended")
			}
			var rest []string
			var errs [3]error
			var wg sync.WaitGroup
			wg.Go(func() { rest, errs[0] = echo.Map(ctx, "rest", numbers(40)) })
			wg.Go(func() { errs[1] = riverexecutor.Sleep(ctx, "nap", 1500*time.Millisecond) })
			wg.Go(func() { _, errs[2] = echo.Map(ctx, "none", nil) })
			wg.Wait()
			if errors.Join(errs[:]...) != nil {
				return "this is not the result", nil
			}
			return first + strings.Join(rest, ""), riverexecutor.Sleep(ctx, "no time", 0)
		})
		pool, began := r.pool(4), time.Now()
		stop := r.serveOn(pool, 4, parent, echo)
		assert.Equal(t, "a\x00"+strings.Join(numbers(40), ""), get(r, start(r, r.open(), parent)))
		assert.GreaterOrEqual(t, time.Since(began), 1500*time.Millisecond)
		assert.EqualValues(t, 3, runs.Load())
		stop()
		assert.Zero(t, pool.Stats().Failed)
	})
}

func TestARunThatTimesOutOrExitsAfterAStepIsSuspended(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		for _, then := range []func(context.Context){func(ctx context.Context) { <-ctx.Done() }, func(context.Context) { runtime.Goexit() }} {
			parent, runs := parentOf(func(ctx context.Context) (string, error) {
				v, err := echo.Call(ctx, "step", "v")
				if err != nil {
					then(ctx)
				}
				return v, err
			}, riverexecutor.Timeout(time.Second))
			r.serve(parent, echo)
			assert.Equal(t, "v", get(r, start(r, c, parent)))
			assert.EqualValues(t, 2, runs.Load())
		}
	})
}

func TestAMisusedStepIsInvalid(t *testing.T) {
	t.Parallel()
	assert.ErrorIs(t, errOf(echo.Call(bg, "step", "")), executor.ErrInvalid)
	assert.ErrorIs(t, riverexecutor.Sleep(bg, "step", 0), executor.ErrInvalid)
	other := riverexecutor.Define("other", same[string])
	cases := map[string]func(ctx context.Context, again bool) error{
		"used twice": func(ctx context.Context, _ bool) error {
			_, _ = echo.Call(ctx, "step", "")
			return errOf(echo.Call(ctx, "step", ""))
		},
		"another function": func(ctx context.Context, again bool) error {
			return errOf(map[bool]*riverexecutor.Func[string, string]{false: echo, true: other}[again].Call(ctx, "step", ""))
		},
		"number of inputs": func(ctx context.Context, again bool) error {
			return errOf(echo.Map(ctx, "step", map[bool][]string{false: {"a"}}[again]))
		},
		"input has changed": func(ctx context.Context, _ bool) error {
			a, _ := echo.Call(ctx, "a", "10")
			return errOf(echo.Call(ctx, "b", a+"1"))
		},
		"cannot be encoded": func(ctx context.Context, _ bool) error {
			return errOf(riverexecutor.Define[func(), int]("f", nil).Call(ctx, "step", func() {}))
		},
	}
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		var kept atomic.Pointer[context.Context]
		for message, fn := range cases {
			var again atomic.Bool
			parent, _ := parentOf(func(ctx context.Context) (string, error) {
				kept.Store(&ctx)
				err := fn(ctx, again.Swap(true))
				return fmt.Sprint(errors.Is(err, executor.ErrInvalid), err), nil
			})
			stop := r.serve(parent, echo)
			assert.Regexp(t, "^true .*"+message, get(r, start(r, c, parent)))
			stop()
		}
		assert.ErrorIs(t, errOf(echo.Call(*kept.Load(), "late", "")), executor.ErrInvalid)
	})
}

func TestTheFirstInputCountsAndResultsOutlastTheRetention(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		var input atomic.Int32
		parent, _ := parentOf(func(ctx context.Context) (string, error) {
			v, err := echo.Call(ctx, "step", fmt.Sprint(input.Add(1)))
			return v, errors.Join(err, errOf(echo.Call(ctx, "beside", "the same")), riverexecutor.Sleep(ctx, "nap", time.Hour))
		})
		c := r.open()
		r.serve(parent, echo)
		id := start(r, c, parent).ID
		r.until("it sleeps", func() bool { return r.count("state = 'scheduled'") == 1 })
		r.exec("DELETE FROM river_job WHERE state = 'completed'")
		f := attach(r, c, parent, id)
		assert.Equal(t, executor.StatusRunning, f.Status())
		r.exec("UPDATE executor_step SET wake_ms = 0; UPDATE river_job SET scheduled_at = created_at")
		assert.Equal(t, "1", get(r, f))
	})
}

func TestAMapReturnsItsFirstFailureAndCancelsTheRest(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		started, ended, release := make(chan struct{}), make(chan struct{}), make(chan struct{})
		defer close(release)
		child := riverexecutor.Define("child", func(ctx context.Context, s string) (string, error) {
			switch s {
			case "0":
				close(started)
				<-ctx.Done()
				close(ended)
			case "1":
				<-started
				return "", errors.New("one fails")
			}
			<-release
			return s, nil
		})
		var seen sync.Map
		parent, runs := parentOf(func(ctx context.Context) ([]string, error) {
			results, err := child.Map(ctx, "step", numbers(50))
			seen.Store(err.Error(), true)
			return results, err
		}, riverexecutor.Retry(executor.Backoff(2, 0, 0)))
		r.serveOn(r.pool(4), 2, parent, child)
		_, err := start(r, r.open(), parent).Get(r.ctx)
		assert.Equal(t, &riverexecutor.Error{Message: "one fails"}, err)
		assert.EqualValues(t, 3, runs.Load(), "it is suspended, fails, and finds the step as it ended")
		seen.Delete("one fails")
		seen.Delete(riverexecutor.ErrSuspended.Error())
		for other := range seen.Range {
			assert.Fail(t, "a later run got another error", other)
		}
		<-ended
		r.until("the rest are canceled", func() bool { return r.count("state = 'cancelled'") == 49 })
	})
}

func TestAParentsEndCancelsItsDescendants(t *testing.T) {
	t.Parallel()
	unserved := riverexecutor.Define[string, string]("unserved", nil)
	middle := riverexecutor.Define("middle", func(ctx context.Context, _ string) ([]string, error) { return unserved.Map(ctx, "step", numbers(3)) })
	top, _ := parentOf(func(ctx context.Context) ([][]string, error) { return middle.Map(ctx, "step", numbers(2)) })
	onBoth(t, func(t *testing.T, r *rig) {
		c, stop := r.open(), r.serve(top, middle)
		f := start(r, c, top)
		r.until("all wait", func() bool { return r.count("state = 'pending'") == 3 })
		stop()
		assert.False(t, f.Cancel(), "it has started")
		assert.ErrorIs(t, errOf(f.Get(r.ctx)), context.Canceled)
		assert.Equal(t, 9, r.count("state = 'cancelled'"), "with no worker")
		r.untilNoStepsAreLeft()

		r.serve(top, middle)
		for _, end := range []string{"UPDATE river_job SET state = 'discarded', finalized_at = created_at", "DELETE FROM river_job"} {
			start(r, c, top)
			r.until("all wait", func() bool { return r.count("state = 'pending'") == 3 })
			r.exec(end + " WHERE state = 'pending' AND metadata -> 'parent' IS NULL") // as River's own tools would
			r.until("all have ended", func() bool { return r.count("finalized_at IS NULL") == 0 })
		}
	})
}

func TestAChildThatIsCanceledOrDeletedWakesItsParent(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		parent, _ := parentOf(func(ctx context.Context) (bool, error) {
			return errors.Is(errOf(echo.Call(ctx, "step", "")), context.Canceled), nil
		})
		c := r.open()
		r.serve(parent)
		for _, end := range []func(riverexecutor.ID){
			func(id riverexecutor.ID) { assert.True(t, attach(r, c, echo, id).Cancel()) },
			func(riverexecutor.ID) { r.exec("DELETE FROM river_job WHERE state = 'available'") },
		} {
			f := start(r, c, parent)
			r.until("it waits", func() bool { return r.count("state = 'pending'") == 1 })
			child := r.tasks(c, "echo", executor.StatusPending)[0]
			assert.Equal(t, f.ID, child.Parent)
			end(child.ID)
			assert.True(t, get(r, f))
		}
	})
}

func TestAStepThatTheDatabaseRefusesSuspendsItsRunAndSubmitsNoChild(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		parent, runs := parentOf(func(ctx context.Context) ([]string, error) { return echo.Map(ctx, "step", numbers(3)) })
		c := r.open()
		r.exec("CREATE UNIQUE INDEX one_child ON executor_child (step)")
		r.serve(parent, echo)
		f := start(r, c, parent)
		r.until("it has run again", func() bool { return runs.Load() > 1 })
		assert.Equal(t, 1, r.count("true"))
		r.exec("DROP INDEX one_child")
		assert.Equal(t, numbers(3), get(r, f))
	})
}

func TestASuspensionStartsTheCountOfLostWorkersAfresh(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		parent, _ := parentOf(func(ctx context.Context) (string, error) { return echo.Call(ctx, "step", "") })
		start(r, r.open(), parent)
		r.exec("UPDATE river_job SET attempt = 1")
		r.serve(parent)
		r.until("it waits with no loss counted", func() bool { return r.count("state = 'pending' AND attempt = 0") == 1 })
	})
}

func TestARowThatSomebodyHasLockedKeepsNoOtherParentFromWaking(t *testing.T) {
	t.Parallel()
	r, late := onPostgres(t), riverexecutor.Define("late", same[string])
	locked, _ := parentOf(func(ctx context.Context) (string, error) { return late.Call(ctx, "step", "locked") })
	free, _ := parentOf(func(ctx context.Context) (string, error) { return echo.Call(ctx, "step", "free") })
	c := r.open()
	r.serve(locked, free, echo)
	first := start(r, c, locked)
	r.until("it waits", func() bool { return r.count("state = 'pending'") == 1 })
	tx, err := r.pgx().Begin(r.ctx)
	require.NoError(t, err)
	_, err = tx.Exec(r.ctx, "SELECT FROM executor.river_job WHERE state = 'pending' FOR UPDATE")
	require.NoError(t, err)
	r.serve(late)
	r.until("its child has ended", func() bool { return r.count("state = 'completed'") == 1 })
	assert.Equal(t, "free", get(r, start(r, c, free)))
	require.NoError(t, tx.Rollback(r.ctx))
	assert.Equal(t, "locked", get(r, first))
}

func TestANewWorkerStartsNoChildOfAMapThatFailedWhileNobodyServed(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		for range 5 {
			child, runs := parentOf(func(context.Context) (int, error) { return 0, nil })
			parent, _ := parentOf(func(ctx context.Context) ([]int, error) { return child.Map(ctx, "step", make([]struct{}, 20)) })
			stop, f := r.serve(parent), start(r, c, parent)
			r.until("it waits", func() bool { return r.count("state = 'pending'") == 1 })
			stop()
			r.exec("UPDATE river_job SET state = 'discarded', finalized_at = created_at WHERE id = (SELECT max(id) FROM river_job)")
			stop = r.serve(parent, child)
			assert.EqualError(t, errOf(f.Get(r.ctx)), riverexecutor.ErrWorkerLost.Error())
			stop()
			assert.Zero(t, runs.Load())
		}
	})
}
