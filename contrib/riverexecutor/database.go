package riverexecutor

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// A database is River's tables and ours, in either engine.
//
// River migrates its tables, inserts jobs and cancels them. The rest is our own
// SQL, because River's workers cannot keep this package's rules: they count an
// attempt at the claim, write a late attempt's end to whoever has the row by
// then, and poll each queue by itself; and River's leader rescues and deletes
// jobs of every kind, by their age alone.
type database struct {
	engine
	statements
	sharedStatements
	river riverClient

	reads, writes conns
	close         func() error
}

// An engine is what differs between SQLite and PostgreSQL, apart from the SQL.
type engine struct {
	// connect returns connections that nobody else uses.
	connect func() (conns, error)
	// insertTx is nil for SQLite.
	insertTx func(context.Context, pgx.Tx, river.InsertManyParams) ([]*rivertype.JobInsertResult, error)
	// listen calls the topics' functions with the notifications that it hears,
	// until ctx ends. They are hints: some are missed, and SQLite has none.
	listen func(ctx context.Context, topics map[string]func(payload []byte))
	// faultOf tells what a statement's error means.
	faultOf func(error) fault

	pollEvery, fetchEvery time.Duration // for results, and for tasks
	pollEach              time.Duration // is added to pollEvery for each job, so that polls take a fixed share of a core
}

// The topics of notifications.
const (
	topicEnded    = "executor"      // a JSON array of jobs
	topicInserted = "river_insert"  // an object with a queue
	topicCanceled = "river_control" // likewise
)

// A fault is a kind of error.
type fault int

const (
	noAnswer fault = iota // the statement may or may not have run
	busy                  // it did not get SQLite's lock
	unable                // the database cannot run it now, as when the disk is full
	locked                // it has waited too long for a row that another transaction has locked
	refused               // the database does not accept its data
)

// statements is an engine's SQL. A list is passed as one JSON array. A "claim"
// is the text of a job's attempted_by, which differs each time that it is
// claimed.
type statements struct {
	// getSQL takes a job, and changedSQL a list of them. Both give the columns
	// of a row. The second gives it for each job that is running, suspended,
	// final or gone, with metadata only for those that are final. A suspended
	// job counts as pending.
	getSQL, changedSQL string

	// versionSQL, if the engine has one, gives a number that changes with each
	// commit.
	versionSQL string
	// readySQL takes a list of queues, undecodedKey and a list of states. It
	// gives the sources that have a job to claim. Like the claims, it passes
	// over a paused function.
	readySQL string
	// claimSQL takes a list of wants, undecodedKey, the new attempted_by and
	// the worker's name. It claims nothing unless the worker has a lease.
	claimSQL string
	// claimAmongSQL also takes a list of jobs, and claims only from those, in
	// any state in which they wait.
	claimAmongSQL string
	// heldSQL takes a list of jobs. For each that is running, it gives the job,
	// the claim, and whether the job has been asked to cancel.
	heldSQL string
	// changeSQL takes a list of changes. It gives the job, the claim and the
	// new state for each that it made, or stateLocked for one that it had to
	// skip.
	changeSQL string

	// startSQL takes a newStep and its children's rows. It stores both and
	// marks the parent, if the claim is current and the step is new.
	startSQL []string
	// fireSQL takes a firing and a row. It moves the schedule on, unless
	// somebody else has, and then inserts the row, unless the last task was
	// unfinished at that time.
	fireSQL []string

	// renewSQL takes a worker's name and its lease in nanoseconds.
	renewSQL string
	// leasesSQL gives the columns of each lease.
	leasesSQL string
	// revokeSQL takes a worker's name and a time in milliseconds. It deletes
	// the lease, unless that has been renewed since.
	revokeSQL string
	// unleasedSQL takes a worker's name. It gives the columns of a runningJob
	// for each task that is with that worker, or with one that has no lease.
	unleasedSQL string

	// cleanSQL takes the retention in seconds and a limit. Each statement
	// deletes up to that many old rows, and gives a column for each.
	cleanSQL []string
}

// riverClient is the part of a river.Client that does not depend on its engine.
type riverClient interface {
	InsertMany(context.Context, []river.InsertManyParams) ([]*rivertype.JobInsertResult, error)
	JobCancel(context.Context, int64) (*rivertype.JobRow, error)
}

// riverConfig has the least cooldown, since that also suppresses the
// notification of an insert.
func (c config) riverConfig() *river.Config {
	return &river.Config{Logger: c.log, FetchCooldown: river.FetchCooldownMin}
}

// untilFree calls f until that does not find the database busy, or ctx ends.
func (db *database) untilFree(ctx context.Context, f func() error) error {
	for {
		err := f()
		if db.faultOf(err) != busy || !pause(ctx, time.Millisecond) {
			return err
		}
	}
}

// conns is a set of connections. Each statement is a transaction of its own.
type conns interface {
	// query runs a statement, and calls each for each of its rows.
	query(ctx context.Context, each func(scanner) error, statement string, args ...any) error
	// transact runs statements in one transaction, which a paused process does
	// not hold open on PostgreSQL. Each gets all of args.
	transact(ctx context.Context, statements []string, args ...any) error
	// rehearse runs a statement, and rolls it back.
	rehearse(ctx context.Context, statement string, args ...any) error
	close() error
}

type scanner interface{ Scan(columns ...any) error }

// query runs a statement, and scans each of its rows into the columns of a T.
func query[T any](ctx context.Context, db *database, on conns, columns func(*T) []any, statement string, args ...any) (all []T, err error) {
	err = db.untilFree(ctx, func() error {
		all = nil
		return on.query(ctx, func(row scanner) error {
			all = append(all, *new(T))
			return row.Scan(columns(&all[len(all)-1])...)
		}, statement, args...)
	})
	if err != nil { // the commit, which comes after the rows, may have failed
		return nil, err
	}
	return all, nil
}

// exec runs a statement that gives no rows, or rows of one number, and counts
// those.
func (db *database) exec(ctx context.Context, on conns, statement string, args ...any) (int, error) {
	rows, err := query(ctx, db, on, number, statement, args...)
	return len(rows), err
}

// transact is conns.transact, for the connections that write.
func (db *database) transact(ctx context.Context, statements []string, args ...any) error {
	return db.untilFree(ctx, func() error { return db.writes.transact(ctx, statements, args...) })
}

func number(n *int64) []any { return []any{n} }

// asJSON returns a statement's argument for v, whose type always encodes.
func asJSON[T any](v T) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// A patience is the time-out of statements that are run again and again. It is
// short, so that a dead connection is soon given up. After a slow statement it
// is longer for a minute, so that a large one gets through between small ones.
type patience struct {
	raised time.Duration
	until  time.Time
}

const maxPatience = 3 * time.Minute

func (p *patience) try(ctx context.Context, f func(context.Context) error) error {
	began, limit := time.Now(), 5*time.Second
	if began.Before(p.until) {
		limit = p.raised
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := f(ctx)
	if wanted := 3 * time.Since(began); wanted > limit {
		p.raised, p.until = min(wanted, maxPatience), time.Now().Add(time.Minute)
	}
	return err
}
