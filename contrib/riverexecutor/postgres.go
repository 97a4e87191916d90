package riverexecutor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
)

func openPostgres(ctx context.Context, address string, c config) (*database, error) {
	config, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		if hasParameterAfterPassword(address) {
			err = withoutSettings(err)
		}
		return nil, failure(ctx, "opening the database", err)
	}
	defer conn.Close(ctx)
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, failure(ctx, "opening the database", err)
	}
	driver, queries := riverpgxv5.New(pool), postgresConns{pool}
	d := postgresDialect(c.schema)
	db := &database{statements: postgresStatements(d), sharedStatements: d.sharedStatements(), reads: queries, writes: queries, close: queries.close}

	riverConfig := c.riverConfig()
	riverConfig.Schema = c.schema
	client, err := river.NewClient(driver, riverConfig)
	if err == nil {
		err = migratePostgres(ctx, conn, driver, c)
	}
	if err != nil {
		return nil, errors.Join(failure(ctx, "opening the database", err), db.close())
	}
	db.river = client
	db.engine = engine{
		connect: func() (conns, error) {
			own := config.Copy()
			// One is enough, but each that has gone silent counts for 15
			// seconds more.
			own.MinConns, own.MinIdleConns, own.MaxConns = 0, 0, 16
			own.MaxConnIdleTime, own.HealthCheckPeriod = 5*time.Second, 5*time.Second
			pool, err := pgxpool.NewWithConfig(context.Background(), own)
			return postgresConns{pool}, err
		},
		insertTx: func(ctx context.Context, tx pgx.Tx, job river.InsertManyParams) ([]*rivertype.JobInsertResult, error) {
			return insertTx(ctx, client, tx, job)
		},
		listen: func(ctx context.Context, topics map[string]func([]byte)) {
			for listen(ctx, config.ConnConfig, c.schema, topics); pause(ctx, time.Second); {
				listen(ctx, config.ConnConfig, c.schema, topics)
			}
		},
		faultOf:   postgresFault,
		pollEvery: 200 * time.Millisecond, pollEach: 200 * time.Microsecond, fetchEvery: 200 * time.Millisecond,
	}
	return db, nil
}

// migratePostgres holds the lock that River's migrations lack, on a connection
// whose end releases it.
func migratePostgres(ctx context.Context, conn *pgx.Conn, driver *riverpgxv5.Driver, c config) error {
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(hashtextextended($1, 0))`, "riverexecutor "+c.schema); err != nil {
		return err
	}
	// IF NOT EXISTS would need the right to create, even to do nothing.
	var hasSchema, hasTables bool
	schema := pgx.Identifier{c.schema}.Sanitize()
	err := conn.QueryRow(ctx, `SELECT to_regnamespace($1) IS NOT NULL, to_regclass($1 || '.executor_event') IS NOT NULL`, schema).Scan(&hasSchema, &hasTables)
	if err == nil && !hasSchema {
		_, err = conn.Exec(ctx, `CREATE SCHEMA `+schema)
	}
	if err != nil {
		return fmt.Errorf("the schema %s: %w", c.schema, err)
	}
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: c.log, Schema: c.schema})
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	if err == nil && !hasTables {
		_, err = conn.Exec(ctx, postgresDialect(c.schema).fill(tables+postgresTriggers)) // which is one transaction
	}
	return err
}

// insertTx stores a job in a user's transaction. River locks the row of a key's
// earlier task, which nobody could then claim or end until the transaction did.
// Rolling back to a savepoint releases that lock.
func insertTx(ctx context.Context, client *river.Client[pgx.Tx], tx pgx.Tx, job river.InsertManyParams) ([]*rivertype.JobInsertResult, error) {
	jobs := []river.InsertManyParams{job}
	if !job.InsertOpts.UniqueOpts.ByArgs {
		return client.InsertManyTx(ctx, tx, jobs)
	}
	savepoint, err := tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	results, err := client.InsertManyTx(ctx, savepoint, jobs)
	if err != nil || results[0].UniqueSkippedAsDuplicate {
		return results, errors.Join(err, savepoint.Rollback(ctx))
	}
	return results, savepoint.Commit(ctx)
}

// listen passes on notifications until ctx ends or the connection fails. It
// reports no error, since polls cover for it.
func listen(ctx context.Context, config *pgx.ConnConfig, schema string, topics map[string]func([]byte)) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return
	}
	defer conn.Close(ctx)
	for topic := range topics {
		if _, err := conn.Exec(ctx, `LISTEN `+pgx.Identifier{schema + "." + topic}.Sanitize()); err != nil {
			return
		}
	}
	for {
		n, err := conn.WaitForNotification(ctx)
		if err != nil {
			return
		}
		if hear := topics[strings.TrimPrefix(n.Channel, schema+".")]; hear != nil {
			hear([]byte(n.Payload))
		}
	}
}

func postgresFault(err error) fault {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || answer.SeverityUnlocalized != "ERROR" { // anything worse ends the connection
		return noAnswer
	}
	if answer.Code == "55P03" {
		return locked
	}
	switch class := answer.Code[:min(2, len(answer.Code))]; class {
	case "08", "25", "40", "53", "55", "57", "58": // connection, read-only, deadlock, resources, locks, canceled, I/O
		return unable
	}
	return refused
}
