//go:build unix

package riverexecutor_test

import (
	"context"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

// refuse has the database refuse to end the jobs whose output meets a
// condition, with a PostgreSQL error code, until allow is called.
func (r *rig) refuse(condition, code string) (allow func()) {
	when := ` BEFORE UPDATE ON river_job FOR EACH ROW WHEN (NEW.finalized_at IS NOT NULL AND NEW.metadata -> 'output' ->> ` + condition + `) `
	if !r.isPostgres() {
		r.exec(`CREATE TRIGGER refuse` + when + `BEGIN SELECT RAISE(ABORT, 'not here'); END`)
		return func() { r.exec("DROP TRIGGER refuse") }
	}
	r.exec(`CREATE FUNCTION refuse() RETURNS trigger AS $$ BEGIN RAISE 'not here' USING ERRCODE = '` + code + `'; END $$ LANGUAGE plpgsql;
		CREATE TRIGGER refuse` + when + `EXECUTE FUNCTION refuse()`)
	return func() { r.exec("DROP FUNCTION refuse CASCADE") }
}

const isSeven = `'value' = 'Ijci'`

// endTogether returns the futures of tasks "0" to "15", whose functions have returned at one moment.
func (r *rig) endTogether(c *riverexecutor.Client) []*riverexecutor.Future[string] {
	f, starts, release := gated("f")
	futures, err := f.SubmitAll(r.ctx, c, numbers(16))
	require.NoError(r.t, err)
	r.serveOn(r.pool(16), 16, f)
	r.until("they run", func() bool { return starts.Load() == 16 })
	release()
	return futures
}

func TestAResultThatTheDatabaseRefusesFailsAlone(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		r.refuse(isSeven, "check_violation")
		for i, f := range r.endTogether(c) {
			if i != 7 {
				assert.Equal(t, numbers(16)[i], get(r, f))
				continue
			}
			assert.ErrorIs(t, errOf(f.Get(r.ctx)), executor.ErrInvalid)
			assert.ErrorContains(t, f.Err(), "not here")
		}
	})
}

func TestADatabaseThatCanStoreNothingForAWhileFailsNoTask(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open()
		allow := r.refuse(`'kind' <> ''`, "check_violation")
		futures := r.endTogether(c)
		time.Sleep(time.Second)
		allow()
		for i, want := range numbers(16) {
			assert.Equal(t, want, get(r, futures[i]))
		}
	})
}

func TestAResultThatTheDiskHasNoRoomForWaitsAlone(t *testing.T) {
	t.Parallel()
	r := onPostgres(t)
	c := r.open()
	allow := r.refuse(isSeven, "disk_full")
	futures := r.endTogether(c)
	r.until("the rest are stored", func() bool { return r.count("state = 'completed'") >= 15 })
	allow()
	assert.Equal(t, "7", get(r, futures[7]))
}

func TestAFunctionsContextHasServesValuesAndNotRivers(t *testing.T) {
	type key struct{}
	onBoth(t, func(t *testing.T, r *rig) {
		f := riverexecutor.Define("f", func(ctx context.Context, _ int) (any, error) {
			assert.Error(t, river.RecordOutput(ctx, "River's"))
			return ctx.Value(key{}), nil
		})
		c, served := r.open(), make(chan error)
		go func() { served <- c.Serve(context.WithValue(r.ctx, key{}, "ours"), r.pool(1), 1, f) }()
		future := submit(r, c, f, 0)
		assert.Equal(t, "ours", get(r, future))
		require.NoError(t, c.Close())
		assert.ErrorIs(t, <-served, riverexecutor.ErrClosed)
		assert.Equal(t, "ours", get(r, attach(r, r.open(), f, future.ID)))
	})
}

func TestThePoolCountsATimeOutAsAFailure(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		f, p := riverexecutor.Define("f", func(ctx context.Context, _ int) (int, error) { <-ctx.Done(); return 0, nil }, riverexecutor.Timeout(50*time.Millisecond)), r.pool(1)
		r.serveOn(p, 1, f)
		assert.ErrorIs(t, errOf(submit(r, r.open(), f, 0).Get(r.ctx)), context.DeadlineExceeded)
		r.until("it returns", func() bool { return p.Stats().Active == 0 })
		assert.Zero(t, p.Stats().Succeeded)
		assert.NotZero(t, p.Stats().Failed)
	})
}

func TestAJobOfAnotherKindIsNeverTouched(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		c := r.open(riverexecutor.WithRetention(time.Hour), shortLease)
		const old = `'2020-01-01 00:00:00.000'`
		r.exec(`INSERT INTO river_job (kind, args, state, scheduled_at, attempted_at, finalized_at) VALUES
			('email', '{}', 'running', ` + old + `, ` + old + `, NULL), ('executor', '{}', 'running', ` + old + `, ` + old + `, NULL),
			('email', '{}', 'completed', ` + old + `, ` + old + `, ` + old + `), ('executor', '{}', 'completed', ` + old + `, ` + old + `, ` + old + `),
			('email', '{}', 'scheduled', ` + old + `, NULL, NULL)`)
		go func() { _ = c.Serve(r.ctx, r.pool(1), 1, echo) }()
		r.until("ours are swept and cleaned", func() bool { return r.count("kind = 'executor' AND state IN ('running', 'completed')") == 0 })
		for _, state := range []string{"running", "completed", "scheduled"} {
			assert.Equal(t, 1, r.count("kind = 'email' AND state = '"+state+"'"), state)
		}
	})
}

func TestSQLitesOldNotificationsAreDeleted(t *testing.T) {
	r := onSQLite(t)
	submit(r, r.open(), echo, "")
	r.exec(`INSERT INTO river_notification (created_at, payload, topic) VALUES ('2020-01-01 00:00:00.000', '', 'old')`)
	r.serve(echo)
	r.until("only the new one is left", func() bool {
		return r.count("(SELECT group_concat(topic) FROM river_notification) = 'river_insert'") == 1
	})
}
