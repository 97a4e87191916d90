//go:build unix

package riverexecutor_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
	"github.com/executor/executor/internal/checkout"
)

// restore loads the database that format version 1 wrote, and returns the ID of each of its tasks in order.
func (r *rig) restore() (ids []riverexecutor.ID) {
	text, err := os.ReadFile(map[bool]string{false: "testdata/v1.sqlite.sql", true: "testdata/v1.postgres.sql"}[r.isPostgres()])
	require.NoError(r.t, err)
	r.exec(string(text))
	for _, m := range regexp.MustCompile(`river_job VALUES \((\d+),.*"nonce": ?"(\w+)"`).FindAllStringSubmatch(string(text), -1) {
		ids = append(ids, riverexecutor.ID(m[1]+"-"+m[2]))
	}
	return ids
}

// Every later release must pass this, with the files unchanged.
func TestADatabaseOfVersion1OpensWhole(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		ids := r.restore()
		c, byKey := r.open(riverexecutor.WithRetention(100*365*24*time.Hour), shortLease), map[string]*riverexecutor.Future[string]{}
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
		go func() { _ = c.Serve(r.ctx, r.pool(1), 1, echo) }()
		for _, key := range []string{"waiting", "later", "claimed"} {
			assert.Equal(t, key, get(r, byKey[key]))
		}
	})
}

func TestATaskOfALaterVersionIsLeftAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		later := submit(r, c, echo, "")
		r.exec("UPDATE river_job SET queue = 'v2' || substr(queue, 3)")
		misplaced := submit(r, c, echo, "")
		r.exec(`UPDATE river_job SET args = '{"version": 2}' WHERE queue LIKE 'v1%'`)
		stop := r.serveOn(r.pool(1), 1, echo)
		get(r, submit(r, c, echo, ""))
		stop()
		assert.Equal(t, 2, r.count("attempt = 0 AND finalized_at IS NULL"))
		assert.NoError(t, misplaced.Err())
		assert.ErrorContains(t, errOf(echo.Attach(r.ctx, c, later.ID)), "stored in format v2")
	})
}

// firstRelease is the commit that first wrote format version 1. Its workers have no lease.
const firstRelease = "e89f970"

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
		r.serve(echo, stamp)
		assert.Equal(t, "relayed", get(r, submit(r, c, riverexecutor.Define[string, string]("relay", nil), "relayed")))

		byRelease, total := map[bool]int{}, 2
		r.until("each has run tasks", func() bool {
			futures, err := stamp.SubmitAll(r.ctx, c, numbers(100))
			require.NoError(t, err)
			for i, input := range numbers(100) {
				v := get(r, futures[i])
				require.True(t, strings.HasPrefix(v, input+"/"), "%s gave %s", input, v)
				byRelease[strings.HasSuffix(v, "released")]++
			}
			total += 100
			return min(byRelease[true], byRelease[false]) >= 50
		})
		assert.Equal(t, total, r.count("state = 'completed' AND attempt = 1"))

		// It dies on what it counts as a third attempt, though the task did not run alone.
		f := submit(r, c, riverexecutor.Define[string, string]("acts", nil, riverexecutor.Timeout(time.Second)), "", riverexecutor.At(time.Now().Add(time.Hour)))
		r.exec("UPDATE river_job SET state = 'available', attempt = 2, scheduled_at = created_at WHERE state = 'scheduled'")
		require.ErrorContains(t, old.wait(), "exit status 3")
		r.spawn(worker)
		assert.Equal(t, "the first worker", get(r, f))
		elapsed := map[bool]string{true: "extract(epoch FROM finalized_at - created_at)", false: "unixepoch(finalized_at, 'subsec') - unixepoch(created_at, 'subsec')"}
		assert.Equal(t, 1, r.count("attempt = 3 AND "+elapsed[r.isPostgres()]+" >= 11"), "it waits for the old deadline")
	})
}
