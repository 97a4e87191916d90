//go:build unix

package riverexecutor_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
	"github.com/executor/executor/contrib/riverexecutor/internal/pgtest"
)

var (
	bg    = context.Background()
	quiet = riverexecutor.WithLogger(slog.New(slog.DiscardHandler))

	shared       *pgtest.Server
	sharedServer = sync.OnceValues(func() (_ *pgtest.Server, err error) { shared, err = pgtest.Start(); return shared, err })
)

// TestMain lets the test binary stand in for other processes: see process_test.go.
func TestMain(m *testing.M) {
	if part := os.Getenv("PART"); part != "" {
		play(os.Getenv("DATABASE"), part)
		return
	}
	must(flag.Set("test.parallel", "6")) // they mostly wait; the command line is read later, and wins
	goleak.VerifyTestMain(stopsServer{m})
}

type stopsServer struct{ *testing.M }

func (m stopsServer) Run() int {
	code := m.M.Run()
	if shared != nil && shared.Close() != nil {
		return 1
	}
	return code
}

func server(t *testing.T, start func() (*pgtest.Server, error)) *pgtest.Server {
	s, err := start()
	if errors.Is(err, pgtest.ErrMissing) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
	return s
}

// A rig is an empty database.
type rig struct {
	t        *testing.T
	ctx      context.Context // ends when the test has hung
	database string
	dir      string

	options     []riverexecutor.Option // for the clients that it opens from now on
	supervisors []func()
}

func newRig(t *testing.T, database string) *rig {
	ctx, cancel := context.WithTimeout(bg, 3*time.Minute)
	t.Cleanup(cancel)
	return &rig{t: t, ctx: ctx, database: database, dir: t.TempDir()}
}

func onSQLite(t *testing.T) *rig { return newRig(t, filepath.Join(t.TempDir(), "tasks.db")) }

func onServer(t *testing.T, s *pgtest.Server) *rig {
	url, err := s.NewDatabase(bg)
	require.NoError(t, err)
	return newRig(t, url)
}

func onPostgres(t *testing.T) *rig { return onServer(t, server(t, sharedServer)) }

// onBoth runs f on each engine. They mostly wait, so they do not count against -parallel.
func onBoth(t *testing.T, f func(*testing.T, *rig)) {
	together(t, map[string]func(*testing.T){
		"SQLite":     func(t *testing.T) { f(t, onSQLite(t)) },
		"PostgreSQL": func(t *testing.T) { f(t, onPostgres(t)) },
	})
}

func together(t *testing.T, tests map[string]func(*testing.T)) {
	var wg sync.WaitGroup
	for name, test := range tests {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}

func (r *rig) isPostgres() bool { return strings.HasPrefix(r.database, "postgres") }

func (r *rig) open(opts ...riverexecutor.Option) *riverexecutor.Client {
	c, err := riverexecutor.Open(r.ctx, r.database, slices.Concat([]riverexecutor.Option{quiet}, r.options, opts)...)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, c.Close()) })
	return c
}

func (r *rig) pool(n int, opts ...executor.Option) *executor.Pool {
	p := executor.NewFixedPool(n, append(opts, executor.WithErrorHandler(func(context.Context, error) {}))...)
	r.t.Cleanup(func() { p.ShutdownNow(); <-p.Done() })
	return p
}

// serveOn serves from a client of its own until stop, which waits for the drain.
func (r *rig) serveOn(e executor.Executor, n int, fns ...riverexecutor.Handler) (stop func()) {
	c, result := r.open(), make(chan error, 1)
	ctx, cancel := context.WithCancel(r.ctx)
	go func() { result <- c.Serve(ctx, e, n, fns...) }()
	stop = sync.OnceFunc(func() { cancel(); assert.NoError(r.t, <-result) })
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) serve(fns ...riverexecutor.Handler) (stop func()) {
	return r.serveOn(r.pool(16), 8, fns...)
}

// sql returns a connection on which river_job is the tasks' table.
func (r *rig) sql() *sql.DB { return r.sqlWaiting(time.Minute) }

func (r *rig) sqlWaiting(forLock time.Duration) *sql.DB {
	driver, source := "sqlite", fmt.Sprintf("%s?_pragma=busy_timeout(%d)", r.database, forLock.Milliseconds())
	if r.isPostgres() {
		driver, source = "pgx", r.database+"&search_path=executor"
	}
	db, err := sql.Open(driver, source)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { db.Close() })
	return db
}

func (r *rig) pgx() *pgx.Conn {
	url, _, _ := strings.Cut(r.database, "&pool_")
	conn, err := pgx.Connect(r.ctx, url)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close(bg) })
	return conn
}

func (r *rig) exec(statement string) {
	_, err := r.sql().ExecContext(r.ctx, statement)
	require.NoError(r.t, err)
}

func (r *rig) count(where string) (n int) {
	db := r.sql()
	defer db.Close()
	require.NoError(r.t, db.QueryRowContext(r.ctx, "SELECT count(*) FROM river_job WHERE "+where).Scan(&n))
	return n
}

// until waits for something that is bound to happen.
func (r *rig) until(what string, happened func() bool) {
	for !happened() {
		require.NoError(r.t, r.ctx.Err(), "still waiting until %s", what)
		time.Sleep(20 * time.Millisecond)
	}
}

func submit[In, Out any](r *rig, c *riverexecutor.Client, f *riverexecutor.Func[In, Out], in In, opts ...riverexecutor.SubmitOption) *riverexecutor.Future[Out] {
	future, err := f.Submit(r.ctx, c, in, opts...)
	require.NoError(r.t, err)
	return future
}

func attach[In, Out any](r *rig, c *riverexecutor.Client, f *riverexecutor.Func[In, Out], id riverexecutor.ID) *riverexecutor.Future[Out] {
	future, err := f.Attach(r.ctx, c, id)
	require.NoError(r.t, err)
	return future
}

func get[T any](r *rig, f *riverexecutor.Future[T]) T {
	v, err := f.Get(r.ctx)
	require.NoError(r.t, err)
	return v
}

func errOf[T any](_ T, err error) error { return err }

func same[T any](_ context.Context, v T) (T, error) { return v, nil }

var echo = riverexecutor.Define("echo", same[string])

func numbers(n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprint(i))
	}
	return all
}
