// Package riverexecutor runs typed functions durably, in any process, and gives
// their callers futures. It stores tasks as [River] jobs, in SQLite or
// PostgreSQL.
//
//	var resize = riverexecutor.Define("resize", func(ctx context.Context, photo string) (int, error) { ... })
//
//	client, err := riverexecutor.Open(ctx, "tasks.db")
//	defer client.Close() // before the pool is closed
//
//	err = client.Serve(ctx, pool, 8, resize) // in each worker, until ctx is done
//
//	f, err := resize.Submit(ctx, client, photo) // in any process
//	size, err := f.Get(ctx)
//
// Once Submit has returned, the task runs at least once, whichever process
// dies. If a deploy or a crash interrupts it, it runs again, so a function must
// be safe to repeat. Once a task has a result, that result never changes.
//
//   - To wait for other tasks, or for a time, without holding a worker:
//     [Func.Call], [Func.Map] and [Sleep]
//   - To run a task again after an error: [Retry]
//   - To submit a task on a schedule: [Func.On]
//   - To find a task again after a restart: [Key] or [Func.Attach]
//   - To see and control the backlog: [Client.Stats], [Client.Tasks],
//     [Client.Pause] and [Client.Resubmit]
//
// A task carries its submitter's trace, through OpenTelemetry's global
// propagator. If that propagates baggage, the baggage is stored with the task.
//
// [River]: https://riverqueue.com
package riverexecutor

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A Client is a connection to a database of tasks. It is safe for concurrent
// use.
type Client struct {
	config
	db      *database
	watcher *watcher
	closeDB func() error

	serves    *scope // the calls of Serve, which Close ends first
	calls     *scope // everything else that needs db
	hasServed atomic.Bool
}

// Open opens a database, and creates or migrates its tables. Any number of
// processes may do so at once. ctx applies only to the call of Open.
//
// database is a postgres:// or postgresql:// URL, or the path of a SQLite file.
// Only processes on one machine can share such a file. If Open creates the
// file, only its owner can read and write it.
func Open(ctx context.Context, database string, opts ...Option) (*Client, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	c := &Client{config: config, serves: newScope(), calls: newScope()}
	switch {
	case strings.HasPrefix(database, "postgres://"), strings.HasPrefix(database, "postgresql://"):
		c.db, err = openPostgres(ctx, database, c.config)
	case database == "", notAPath.MatchString(database): // it is not repeated, since it may have a password
		err = invalid("the database must be a file's path, or a URL that starts with postgres:// or postgresql://")
	default:
		c.db, err = openSQLite(ctx, database, c.config)
	}
	if err != nil {
		return nil, err
	}
	c.closeDB = sync.OnceValue(c.db.close)
	c.watcher = newWatcher(c)
	return c, nil
}

var notAPath = regexp.MustCompile(`(?i)://|:[^/\\]*@|^\W*postgres(ql)?:|\b(password|host|dbname)\s*=`)

// Close stops each call of [Client.Serve] gracefully, waits for those calls to
// return, and closes the database. Running functions can use the client until
// then.
//
// Afterwards, calls return [ErrClosed], and futures that are still waiting fail
// with it. Their tasks are not canceled.
//
// Close takes at most ten seconds longer than the time set by [WithDrain], even
// if the database does not answer. It may be called more than once.
func (c *Client) Close() error {
	if c == nil || c.db == nil {
		return errNoClient
	}
	c.serves.end()
	if c.hasServed.Swap(false) {
		c.watcher.lookUntil(whenDone(&c.serves.users))
	}
	c.serves.users.Wait()
	c.calls.end()
	c.watcher.close()
	c.calls.users.Wait()
	return c.closeDB()
}

func (c *Client) check(ctx context.Context) error {
	switch {
	case ctx == nil:
		return errNilContext
	case c == nil || c.db == nil:
		return errNoClient
	}
	return nil
}

// use keeps the database open until done is called.
func (c *Client) use(ctx context.Context) (_ context.Context, done func(), err error) {
	if err := c.check(ctx); err != nil {
		return nil, nil, err
	}
	return c.calls.enter(ctx)
}

// A scope is a set of calls that Close interrupts and then waits for.
type scope struct {
	life   context.Context
	cancel context.CancelFunc

	mu    sync.Mutex // held to end life, and to add to users
	users sync.WaitGroup
}

func newScope() *scope {
	s := new(scope)
	s.life, s.cancel = context.WithCancel(context.Background())
	return s
}

// enter adds a call, which lasts until done is called. The context that it
// returns ends with ctx, or with the cause ErrClosed when the scope does.
func (s *scope) enter(ctx context.Context) (_ context.Context, done func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, nil, ErrClosed
	}
	s.users.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.life, func() { cancel(ErrClosed) })
	return ctx, func() { stop(); cancel(nil); s.users.Done() }, nil
}

func (s *scope) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
}

// retryTime is the pause before anything that has failed is tried again.
const retryTime = 250 * time.Millisecond

// pause waits for d, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// A signal wakes one goroutine. Sends that come before it wakes count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
