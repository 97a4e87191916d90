package riverexecutor

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

func openSQLite(ctx context.Context, path string, c config) (*database, error) {
	connector, err := sqliteConnector(path)
	if err != nil {
		return nil, fmt.Errorf("riverexecutor: opening %q: %w", path, err)
	}
	// There is one writer at a time in any case. Reads have a connection of
	// their own, so as not to wait for it.
	reads, writes := newSQLiteConn(connector), newSQLiteConn(connector)
	db := &database{
		statements: sqliteStatements, sharedStatements: sqliteDialect.sharedStatements(), reads: reads, writes: writes,
		close: func() error { return errors.Join(reads.close(), writes.close()) },
		engine: engine{
			connect:   func() (conns, error) { return newSQLiteConn(connector), nil },
			listen:    func(context.Context, map[string]func([]byte)) {},
			faultOf:   sqliteFault,
			pollEvery: 10 * time.Millisecond, pollEach: 60 * time.Microsecond, fetchEvery: 25 * time.Millisecond,
		},
	}
	driver := riversqlite.New(writes.db)
	db.river, err = river.NewClient(driver, c.riverConfig())
	if err == nil {
		err = db.untilFree(ctx, func() error { return migrateSQLite(ctx, writes.db, driver, c) })
	}
	if err != nil {
		return nil, errors.Join(failure(ctx, fmt.Sprintf("opening %q", path), err), db.close())
	}
	return db, nil
}

func sqliteConnector(path string) (driver.Connector, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = createPrivate(path)
	}
	if err != nil {
		return nil, err
	}
	// A deferred transaction that turns to writing fails at once if another has
	// written, whatever the busy time-out. That time-out is short, and
	// untilFree does the waiting: SQLite's own wait ignores the context, and
	// tries so seldom that busy writers could keep a heartbeat out.
	uri := url.URL{
		Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "_txlock=immediate&_pragma=busy_timeout(8)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)",
	}
	return sqlite.NewConnector(uri.String())
}

// creating is held by createPrivate. Closing a file releases every lock that
// the process has on it, so SQLite must not open one that is still being
// created.
var creating sync.Mutex

// createPrivate creates a missing file for its owner alone. SQLite gives the
// -wal and -shm files the same mode. Its own error would not say why it cannot
// open a file.
func createPrivate(path string) error {
	creating.Lock()
	defer creating.Unlock()
	switch info, err := os.Stat(path); {
	case errors.Is(err, os.ErrNotExist):
	case err == nil && !info.Mode().IsRegular():
		return errors.New("it is a directory or a device; name a file")
	default:
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// migrateSQLite uses one transaction as the lock that River's migrations lack.
func migrateSQLite(ctx context.Context, db *sql.DB, driver *riversqlite.Driver, c config) error {
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: c.log})
	if err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // which fails after the commit
	//nolint:staticcheck // it is deprecated for what PostgreSQL cannot do in one transaction
	if _, err := migrator.MigrateTx(ctx, tx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, sqliteDialect.fill(tables+sqliteTriggers)); err != nil {
		return err
	}
	return tx.Commit()
}

func sqliteFault(err error) fault {
	answer, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return noAnswer
	}
	switch answer.Code() & 0xff {
	case sqlite3.SQLITE_BUSY:
		return busy
	case sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_ERROR:
		return refused
	}
	return unable
}
