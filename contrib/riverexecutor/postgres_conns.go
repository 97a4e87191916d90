package riverexecutor

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// planning goes before each statement, in its transaction, and so changes no
// session that a pooler shares.
//
// To plan a statement costs as much as to run it, so each is planned once. But
// a plan made while the table was small would read all of it, for as long as
// the plan was kept. So the planner is left no choice but to look rows up by
// index.
const planning = `SELECT
	set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true)`

// postgresConns is a pool of connections to PostgreSQL.
type postgresConns struct{ pool *pgxpool.Pool }

func (c postgresConns) query(ctx context.Context, each func(scanner) error, statement string, args ...any) error {
	var batch pgx.Batch // which is one round trip, and one transaction
	batch.Queue(planning)
	batch.Queue(statement, args...).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			if err := each(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
	return c.pool.SendBatch(ctx, &batch).Close()
}

func (c postgresConns) transact(ctx context.Context, statements []string, args ...any) error {
	var batch pgx.Batch
	batch.Queue(planning)
	for _, statement := range statements {
		batch.Queue(statement, args...)
	}
	return c.pool.SendBatch(ctx, &batch).Close()
}

func (c postgresConns) rehearse(ctx context.Context, statement string, args ...any) error {
	tx, err := c.pool.Begin(ctx)
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, statement, args...)
	return errors.Join(err, tx.Rollback(ctx))
}

// close waits only half a second for the pool, which spends 15 seconds on each
// connection whose server has gone silent.
func (c postgresConns) close() error {
	closed, done := context.WithCancel(context.Background())
	go func() { defer done(); c.pool.Close() }()
	pause(closed, 500*time.Millisecond)
	return nil
}
