package riverexecutor

import (
	"context"
	"encoding/json"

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
	return query(ctx, db, db.reads, (*row).columns, db.changedSQL, list(jobs))
}
