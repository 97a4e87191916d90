//go:build unix

package riverexecutor_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
	"github.com/executor/executor/internal/checkout"
)

// restore loads the database that a format version wrote, and returns the ID of each of its tasks in order.
func (r *rig) restore(version string) (ids []riverexecutor.ID) {
	text, err := os.ReadFile("testdata/" + version + map[bool]string{false: ".sqlite.sql", true: ".postgres.sql"}[r.isPostgres()])
	require.NoError(r.t, err)
	r.exec(string(text))
	rows := regexp.MustCompile(`river_job VALUES \((\d+),.*"nonce": ?"(\w+)"`).FindAllStringSubmatch(string(text), -1)
	slices.SortFunc(rows, func(a, b []string) int { return cmp.Or(len(a[1])-len(b[1]), cmp.Compare(a[1], b[1])) })
	for _, m := range rows {
		ids = append(ids, riverexecutor.ID(m[1]+"-"+m[2]))
	}
	return ids
}

var forever = riverexecutor.WithRetention(100 * 365 * 24 * time.Hour)

// Every later release must pass this, with the files unchanged.
func TestADatabaseOfVersion1OpensWhole(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		ids := r.restore("v1")
		c, byKey := r.open(forever, shortLease), map[string]*riverexecutor.Future[string]{}
		for _, key := range []string{"tea\x00time", "error", "panic", "slow", "cancel", "unfit", "unwanted", "waiting", "later", "claimed", "lost"} {
			id := submit(r, c, echo, "another input", riverexecutor.Key(key)).ID
			assert.Contains(t, ids, id)
			byKey[key] = attach(r, c, echo, id)
		}
		assert.Equal(t, len(ids), r.count("true"))
		assert.Equal(t, "tea\x00time", get(r, byKey["tea\x00time"]))
		assert.Equal(t, &riverexecutor.Error{Message: "no\x00route"}, byKey["error"].Err())
		var crash *executor.PanicError
		require.ErrorAs(t, byKey["panic"].Err(), &crash)
		assert.Equal(t, "boom", crash.Value)
		assert.Contains(t, string(crash.Stack), "goroutine")
		for key, want := range map[string]error{
			"slow": context.DeadlineExceeded, "cancel": context.Canceled, "unwanted": context.Canceled,
			"unfit": executor.ErrInvalid, "lost": riverexecutor.ErrWorkerLost,
		} {
			assert.ErrorIs(t, byKey[key].Err(), want, key)
		}
		stats := r.stats(c)[0]
		stats.OldestWait = 0
		assert.Equal(t, riverexecutor.FuncStats{Name: "echo", Waiting: 2, Running: 1, Succeeded: 1, Failed: 7}, stats)
		assert.Len(t, r.tasks(c, "echo", executor.StatusFailed), 7)
		again, err := c.Resubmit(r.ctx, byKey["error"].ID)
		require.NoError(t, err)

		go func() { _ = c.Serve(r.ctx, r.pool(1), 1, echo) }()
		assert.Equal(t, "error", get(r, attach(r, c, echo, again)))
		for _, key := range []string{"waiting", "later", "claimed"} {
			assert.Equal(t, key, get(r, byKey[key]))
		}
	})
}

// What version 2's database has tasks for.
var (
	storedParent = riverexecutor.Define("parent", func(ctx context.Context, s string) ([]string, error) {
		if err := riverexecutor.Sleep(ctx, "nap", time.Duration(len(s))*time.Second); err != nil {
			return nil, err
		}
		first, errFirst := echo.Call(ctx, "first", "stored")
		rest, err := riverexecutor.Define[string, string]("paused", nil).Map(ctx, "rest", numbers(3))
		return append(rest, first), errors.Join(errFirst, err)
	})
	storedFlaky = riverexecutor.Define("flaky", func(context.Context, string) (string, error) { return "", errors.New("no\x00route") },
		riverexecutor.Retry(func(attempt int, _ error) (time.Duration, bool) { return 2 * time.Second, attempt < 2 }))
	storedPaused = riverexecutor.Define("paused", same[string])
)

// Every later release must pass this, with the files unchanged.
func TestADatabaseOfVersion2OpensWhole(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		ids := r.restore("v2")
		r.options = []riverexecutor.Option{forever}
		c := r.open()
		var standing []string
		for _, s := range r.stats(c) {
			standing = append(standing, fmt.Sprint(s.Name, " ", s.Paused, s.Waiting, s.Suspended, s.Succeeded, s.Failed))
		}
		assert.Equal(t, []string{"echo false 0 0 3 0", "flaky false 1 0 0 1", "parent false 1 1 0 0", "paused true 3 0 0 0", "traced false 1 0 0 0"}, standing)
		keyed := submit(r, c, echo, "another input", riverexecutor.Key("key"))
		assert.Equal(t, "tea\x00time", get(r, keyed))
		assert.Equal(t, &riverexecutor.Error{Message: "no\x00route"}, attach(r, c, storedFlaky, ids[1]).Err())

		require.NoError(t, c.Resume(r.ctx, "paused"))
		r.exec("DELETE FROM river_job WHERE state = 'completed' AND metadata -> 'parent' IS NOT NULL") // the copy must do
		r.serve(storedParent, storedFlaky, storedPaused, traced, echo.On(every(time.Hour), "hourly"))
		for _, key := range []string{"calling", "sleeping"} {
			assert.Equal(t, []string{"0", "1", "2", "stored"}, get(r, submit(r, c, storedParent, "", riverexecutor.Key(key))))
		}
		assert.Equal(t, []string{"07000000000000000000000000000000 "}, get(r, submit(r, c, traced, 9, riverexecutor.Key("traced"))))
		assert.Error(t, errOf(submit(r, c, storedFlaky, "", riverexecutor.Key("retrying")).Get(r.ctx)))
		assert.Equal(t, 2, r.tasks(c, "flaky", executor.StatusFailed)[0].Attempts)
		assert.Equal(t, 1, r.rows("executor_schedule"))
	})
}

func TestATaskOfALaterVersionIsLeftAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		later := submit(r, c, echo, "")
		r.exec("UPDATE river_job SET queue = 'v3' || substr(queue, 3)")
		misplaced := submit(r, c, echo, "")
		r.exec(`UPDATE river_job SET args = '{"version": 3}' WHERE queue LIKE 'v2%'`)
		stop := r.serveOn(r.pool(1), 1, echo)
		get(r, submit(r, c, echo, ""))
		stop()
		assert.Equal(t, 2, r.count("attempt = 0 AND finalized_at IS NULL"))
		assert.NoError(t, misplaced.Err())
		assert.ErrorContains(t, errOf(echo.Attach(r.ctx, c, later.ID)), "stored in format v3")
	})
}

// firstRelease is the commit that first wrote format version 1. Its workers have no lease.
const firstRelease = "e89f970"

// toVersion1 starts a statement that makes tasks due, and as the first release would have submitted them.
func toVersion1(r *rig) string {
	args := map[bool]string{true: `args || '{"version": 1}'`, false: `jsonb_set(args, '$.version', 1)`}[r.isPostgres()]
	return "UPDATE river_job SET queue = 'v1' || substr(queue, 3), args = " + args + ", scheduled_at = created_at, "
}

func TestAWorkerOfTheFirstReleaseRunsBesideANewOne(t *testing.T) {
	t.Parallel()
	const folder = "contrib/riverexecutor/testdata/worker"
	dir := t.TempDir()
	released, err := filepath.Join(dir, "worker"), checkout.Export(firstRelease, dir, folder)
	if errors.Is(err, checkout.ErrMissing) {
		t.Skip(err)
	}
	require.NoError(t, err)
	require.NoError(t, checkout.Build(released, filepath.Join(dir, folder)))
	onBoth(t, func(t *testing.T, r *rig) {
		c, old := r.open(), r.start(released, worker)
		r.options = []riverexecutor.Option{shortLease}
		// asReleased has the old process submit tasks, and returns what it gets for them.
		asReleased := func(function string, inputs ...string) []string {
			f := submit(r, c, riverexecutor.Define[[]string, []string]("relay", nil), append(inputs, function), riverexecutor.At(time.Now().Add(time.Hour)))
			r.exec(toVersion1(r) + "state = 'available' WHERE state = 'scheduled' AND args ->> 'function' = '\"relay\"'")
			return get(r, f)
		}
		moved := riverexecutor.Define("moved", func(ctx context.Context, s string) (string, error) {
			v, err := echo.Call(ctx, "step", s)
			if v == "fail" {
				return "", errors.New("it failed")
			}
			return v, err
		}, riverexecutor.Retry(executor.Backoff(2, 0, 0)))
		fails := riverexecutor.Define("fails", func(context.Context, string) (string, error) { return "", errors.New("no") })
		r.serve(echo, stamp, moved, fails)
		assert.Equal(t, []string{"relayed"}, asReleased("echo", "relayed"))
		assert.Equal(t, []string{"no"}, asReleased("fails", ""))
		assert.Equal(t, []string{"stepped", "it failed"}, asReleased("moved", "stepped", "fail"))
		assert.Equal(t, 2, r.count(`queue LIKE 'v2%' AND args ->> 'function' = '"moved"'`), "an old worker must not get them")

		byRelease := map[bool]int{}
		r.until("each has run tasks", func() bool {
			for i, v := range asReleased("stamp", numbers(100)...) {
				require.True(t, strings.HasPrefix(v, fmt.Sprint(i, "/")), "%d gave %s", i, v)
				byRelease[strings.HasSuffix(v, "released")]++
			}
			return min(byRelease[true], byRelease[false]) >= 50
		})
		assert.Zero(t, r.count("state <> 'completed' OR attempt <> 1"))

		// It dies on what it counts as a third attempt, though the task did not run alone.
		f := submit(r, c, riverexecutor.Define[string, string]("acts", nil, riverexecutor.Timeout(time.Second)), "", riverexecutor.At(time.Now().Add(time.Hour)))
		r.exec(toVersion1(r) + "state = 'available', attempt = 2 WHERE state = 'scheduled'")
		require.ErrorContains(t, old.wait(), "exit status 3")
		r.spawn(worker)
		assert.Equal(t, "the first worker", get(r, f))
		elapsed := map[bool]string{true: "extract(epoch FROM finalized_at - created_at)", false: "unixepoch(finalized_at, 'subsec') - unixepoch(created_at, 'subsec')"}
		assert.Equal(t, 1, r.count("attempt = 3 AND "+elapsed[r.isPostgres()]+" >= 11"), "it waits for the old deadline")
	})
}
