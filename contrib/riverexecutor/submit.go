package riverexecutor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// A SubmitOption configures one task.
type SubmitOption func(*submission) error

type submission struct {
	function string // the hash of its name
	task
	metadata metadata
	opts     river.InsertOpts
}

// Key makes a submission safe to repeat. All submissions of one function with
// the same key return the same task, for as long as that task is kept, even if
// it has failed. The first submission's input applies.
//
// An empty key gives [executor.ErrInvalid].
func Key(key string) SubmitOption {
	return func(s *submission) error {
		if key == "" {
			return invalid("the key is empty, and all callers who have none would share one task; leave out Key")
		}
		s.Key = hash(s.function + key)
		s.opts.UniqueOpts = river.UniqueOpts{ByArgs: true, ByState: rivertype.JobStates()}
		return nil
	}
}

// At keeps a task from starting before t. Workers look for such tasks twice a
// second.
func At(t time.Time) SubmitOption {
	return func(s *submission) error {
		if t.UTC().Year() > 9999 {
			return invalid("At is given the year %d; it must be at most 9999", t.Year())
		}
		s.opts.ScheduledAt = time.Time{}
		if t.After(time.Now()) {
			s.opts.ScheduledAt = t.UTC().Add(time.Millisecond) // SQLite keeps only milliseconds
		}
		return nil
	}
}

// Priority orders the waiting tasks of one function. Tasks with priority 1, the
// default, start first, and those with 4 last. Any other number gives
// [executor.ErrInvalid].
func Priority(p int) SubmitOption {
	return func(s *submission) error {
		if p < 1 || p > 4 {
			return invalid("the priority is %d; it must be from 1 to 4", p)
		}
		s.opts.Priority = p
		return nil
	}
}

// Submit stores a task, and returns its future once the task is committed.
// Canceling ctx afterwards does not cancel the task.
//
// If ctx or the network interrupts Submit, the task may have been committed
// even so. Use [Key] to make Submit safe to repeat. If the input cannot be
// encoded, or is too large, Submit returns [executor.ErrInvalid].
func (f *Func[In, Out]) Submit(ctx context.Context, c *Client, in In, opts ...SubmitOption) (*Future[Out], error) {
	futures, err := f.submit(ctx, c, []In{in}, opts)
	if err != nil {
		return nil, err
	}
	return futures[0], nil
}

// SubmitAll submits a task for each input in one transaction, so that all are
// committed or none. It returns their futures in order. The inputs may total
// 256 MiB.
func (f *Func[In, Out]) SubmitAll(ctx context.Context, c *Client, in []In) ([]*Future[Out], error) {
	return f.submit(ctx, c, in, nil)
}

const maxBatchBytes = 256 << 20

func (f *Func[In, Out]) submit(ctx context.Context, c *Client, in []In, opts []SubmitOption) ([]*Future[Out], error) {
	ctx, done, err := c.use(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	jobs, err := f.jobs(ctx, in, opts...)
	if err != nil {
		return nil, err
	}
	futures := make([]*Future[Out], len(jobs))
	if len(jobs) == 0 {
		return futures, nil
	}
	ids, existed, err := c.db.insert(ctx, jobs)
	if err != nil {
		return nil, failure(ctx, "storing a task", err)
	}
	for i, id := range ids {
		p := newPromise[Out](c, id)
		futures[i] = p.future(id)
		watch(c.watcher, id, p)
	}
	process.awaits(ctx, ids...)
	if existed { // it may have ended long ago
		c.watcher.hint(ids[0].job())
	}
	return futures, nil
}

// SubmitTx stores a task in tx, a transaction on the client's PostgreSQL
// database, so that the task exists only if tx commits. After the commit,
// [Func.Attach] returns its future. With SQLite, SubmitTx returns
// [executor.ErrInvalid].
func (f *Func[In, Out]) SubmitTx(ctx context.Context, c *Client, tx pgx.Tx, in In, opts ...SubmitOption) (ID, error) {
	ctx, done, err := c.use(ctx)
	if err != nil {
		return "", err
	}
	defer done()
	switch {
	case c.db.insertTx == nil:
		return "", invalid("SubmitTx needs PostgreSQL, and this client is on SQLite")
	case tx == nil:
		return "", invalid("the transaction is nil")
	}
	jobs, err := f.jobs(ctx, []In{in}, opts...)
	if err != nil {
		return "", err
	}
	results, err := c.db.insertTx(ctx, tx, jobs[0].params())
	if err != nil {
		return "", failure(ctx, "storing a task", err)
	}
	ids, err := idsOf(jobs, results)
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

// jobs returns a job for each input.
func (f *Func[In, Out]) jobs(ctx context.Context, in []In, opts ...SubmitOption) (jobs []submission, err error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	common := newSubmission(ctx, f.hash, task{Timeout: f.timeout, Function: strconv.Quote(f.name)})
	for i, opt := range opts {
		if opt == nil {
			return nil, invalid("option %d is nil", i)
		}
		if err := opt(&common); err != nil {
			return nil, err
		}
	}
	size := 0
	for i, v := range in {
		s, what := common, "the input"
		if len(in) > 1 {
			what = fmt.Sprint("input ", i)
		}
		s.Input, err = encode(what, v)
		if err != nil {
			return nil, invalid("%v", err)
		}
		size += len(s.Input)
		if size > maxBatchBytes {
			return nil, invalid("the first %d inputs are over the limit of 256 MiB together; submit fewer at a time", i+1)
		}
		s.metadata.Nonce = rand.Text()
		jobs = append(jobs, s)
	}
	return jobs, nil
}

// newSubmission returns a submission of t in today's format, with the trace of
// ctx. It has no nonce yet.
func newSubmission(ctx context.Context, function string, t task) submission {
	t.Version, t.Trace = version, traceOf(ctx)
	return submission{function: function, task: t, opts: river.InsertOpts{Queue: queueOf(version, function), MaxAttempts: maxAttempts}}
}

func (s submission) params() river.InsertManyParams {
	s.opts.Metadata = []byte(asJSON(s.metadata))
	return river.InsertManyParams{Args: s.task, InsertOpts: &s.opts}
}

// asRows returns jobs that have no options, for a statement of ours that
// inserts them.
func asRows(jobs ...submission) string {
	type row struct {
		Queue    string   `json:"queue"`
		Args     task     `json:"args"`
		Metadata metadata `json:"metadata"`
	}
	rows := make([]row, len(jobs))
	for i, s := range jobs {
		rows[i] = row{s.opts.Queue, s.task, s.metadata}
	}
	return asJSON(rows)
}

// insert stores jobs, and reports whether the first has a key whose task
// existed.
func (db *database) insert(ctx context.Context, jobs []submission) (ids []ID, existed bool, err error) {
	params := make([]river.InsertManyParams, len(jobs))
	for i, s := range jobs {
		params[i] = s.params()
	}
	var results []*rivertype.JobInsertResult
	err = db.untilFree(ctx, func() error {
		results, err = db.river.InsertMany(ctx, params)
		return err
	})
	if err != nil {
		return nil, false, err
	}
	ids, err = idsOf(jobs, results)
	return ids, results[0].UniqueSkippedAsDuplicate, err
}

// idsOf returns the ID of each job. SQLite promises no order for inserted rows,
// so several are told apart by nonce.
func idsOf(jobs []submission, results []*rivertype.JobInsertResult) ([]ID, error) {
	places := map[string]int{}
	for i, s := range jobs {
		places[s.metadata.Nonce] = i
	}
	ids := make([]ID, len(jobs))
	for _, r := range results {
		var m struct{ Nonce string }
		if err := json.Unmarshal(r.Job.Metadata, &m); err != nil {
			return nil, fmt.Errorf("riverexecutor: the metadata of job %d: %w", r.Job.ID, err)
		}
		ids[places[m.Nonce]] = newID(r.Job.ID, m.Nonce) // a key's earlier task has another nonce, and is alone
	}
	return ids, nil
}
