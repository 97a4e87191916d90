package riverexecutor

import (
	"context"
	"database/sql"
	"database/sql/driver"
)

// sqliteConn is one connection to SQLite, which is opened when it is first
// used.
type sqliteConn struct{ db *sql.DB }

func newSQLiteConn(c driver.Connector) sqliteConn {
	db := sql.OpenDB(c)
	db.SetMaxOpenConns(1)
	return sqliteConn{db}
}

func (c sqliteConn) query(ctx context.Context, each func(scanner) error, statement string, args ...any) error {
	rows, err := c.db.QueryContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (c sqliteConn) transact(ctx context.Context, statements []string, args ...any) error {
	return c.inTransaction(ctx, (*sql.Tx).Commit, statements, args)
}

func (c sqliteConn) rehearse(ctx context.Context, statement string, args ...any) error {
	return c.inTransaction(ctx, (*sql.Tx).Rollback, []string{statement}, args)
}

func (c sqliteConn) inTransaction(ctx context.Context, end func(*sql.Tx) error, statements []string, args []any) error {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it fails only if the transaction has already ended
	for _, statement := range statements {
		if _, err := tx.ExecContext(ctx, statement, args...); err != nil {
			return err
		}
	}
	return end(tx)
}

func (c sqliteConn) close() error { return c.db.Close() }
