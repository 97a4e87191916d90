package riverexecutor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/riverqueue/river/rivertype"
)

// A row is what a future needs of a job. One that is gone has only its number.
// River's JobList would read every input again at each poll.
type row struct {
	job   int64
	queue string
	state rivertype.JobState
	metadata
}

func (r *row) columns() []any { return []any{&r.job, &r.queue, &r.state, &r.metadata} }

// Scan implements sql.Scanner. Metadata that cannot be read fails this job's
// future, and no other.
func (m *metadata) Scan(column any) error {
	data, _ := column.([]byte)
	if json.Unmarshal(data, m) != nil {
		m.Output = nil
	}
	return nil
}

func (r *row) id() ID { return newID(r.job, r.Nonce) }

func (r *row) isFinal() bool { return r.state == "" || isFinal(r.state) }

// err returns why a final job did not succeed, or nil.
func (r *row) err() error {
	switch {
	case r.state == rivertype.JobStateCancelled:
		return context.Canceled
	case r.Output != nil:
		return r.Output.err()
	case r.state == rivertype.JobStateDiscarded:
		return ErrWorkerLost
	}
	return invalid("task %s was completed with no result that this program can read", r.id())
}

// resultOf returns the result of a final job.
func resultOf[T any](r *row) (zero T, err error) {
	if err := r.err(); err != nil {
		return zero, err
	}
	value, err := decode[T](r.Output.Value)
	if err != nil {
		return zero, invalid("the stored result does not fit the type %T: %v", zero, err)
	}
	return value, nil
}

func isFinal(state rivertype.JobState) bool {
	return state == rivertype.JobStateCompleted || state == rivertype.JobStateCancelled || state == rivertype.JobStateDiscarded
}

func (db *database) get(ctx context.Context, job int64) (row, error) {
	rows, err := query(ctx, db, db.reads, (*row).columns, db.getSQL, job)
	if len(rows) == 0 {
		return row{job: job}, err
	}
	return rows[0], err
}

func (db *database) changed(ctx context.Context, jobs []int64) ([]row, error) {
	return query(ctx, db, db.reads, (*row).columns, db.changedSQL, asJSON(jobs))
}

// find returns the row of a task, or ErrNotFound. function is the hash of its
// name, or empty for any.
func (db *database) find(ctx context.Context, function string, id ID) (row, error) {
	r, err := db.get(ctx, id.job())
	switch stored := functionOf(r.queue); {
	case err != nil:
		return r, failure(ctx, "looking for a task", err)
	case r.state == "", r.id() != id, function != "" && stored != function:
		return r, fmt.Errorf("%w: %.60q", ErrNotFound, id)
	case !slices.Contains(queuesOf(stored), r.queue):
		format, _, _ := strings.Cut(r.queue, "_")
		return r, invalid("the task is stored in format %s, and this program knows only up to v%d; upgrade it", format, version)
	}
	return r, nil
}
