package riverexecutor

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"

	"github.com/riverqueue/river/rivertype"
)

// A change moves a claimed job to a state. It is made only if the job is still
// running under the same claim, so it is safe to repeat.
//
// If the job has been asked to cancel, it ends instead, as canceled.
type change struct {
	ticket
	State    rivertype.JobState `json:"new_state"`
	Attempts int                `json:"attempts"`
	Starts   bool               `json:"starts,omitempty"`  // the function is about to start, so the change is not made if that is paused
	Delay    float64            `json:"delay_s,omitempty"` // until a job that is scheduled or retryable is due
	Queue    string             `json:"new_queue,omitempty"`
	Patch    patch              `json:"patch,omitzero"`

	// InVersion1 says that a job with an output is completed, even if it is
	// canceled.
	InVersion1 bool `json:"in_version_1,omitempty"`
}

// A patch is added to a job's metadata.
type patch struct {
	metadata
	undecodedKey string
}

// MarshalJSON implements json.Marshaler.
func (p patch) MarshalJSON() ([]byte, error) {
	if p.undecodedKey != "" {
		return json.Marshal(map[string]any{p.undecodedKey: outcome{Kind: unfit}, "waits_for": forDecoder})
	}
	return json.Marshal(p.metadata)
}

// end makes c end the job with o. A submitter of version 1 would take any job
// that is discarded for one whose worker was lost.
func (c *change) end(o outcome) {
	c.Patch.Output = &o
	switch {
	case c.InVersion1, o.Kind == succeeded:
		c.State = rivertype.JobStateCompleted
	case o.Kind == canceled:
		c.State = rivertype.JobStateCancelled
	default:
		c.State = rivertype.JobStateDiscarded
	}
}

// size is how large c's result is.
func (c *change) size() int {
	if c.Patch.Output == nil {
		return 0
	}
	return len(c.Patch.Output.Value)
}

// stateLocked stands for the state of a job that another transaction has
// locked.
const stateLocked rivertype.JobState = "locked"

// change makes changes, and returns the new state for each claim that is
// current.
func (db *database) change(ctx context.Context, changes ...change) (map[ticket]rivertype.JobState, error) {
	made, err := query(ctx, db, db.writes, func(c *change) []any { return []any{&c.Job, &c.Claim, &c.State} }, db.changeSQL, asJSON(changes))
	states := make(map[ticket]rivertype.JobState, len(made))
	for _, c := range made {
		states[c.ticket] = c.State
	}
	return states, err
}

// A write is a change on its way to the database.
type write struct {
	change
	newState rivertype.JobState
	done     chan error
}

// write tries once to make a change. It returns the job's new state, which is
// empty if the claim is no longer current.
func (w *worker) write(c change) (rivertype.JobState, error) {
	pending := &write{change: c, done: make(chan error, 1)}
	select {
	case w.writes <- pending:
	case <-w.storing.Done():
		return "", w.storing.Err()
	}
	if err := <-pending.done; err != nil {
		return "", err
	}
	if pending.newState == stateLocked {
		return "", fmt.Errorf("another transaction has locked job %d", c.Job)
	}
	return pending.newState, nil
}

// writeAll makes the changes. Those that arrive during one statement go
// together in the next.
func (w *worker) writeAll() {
	var limit patience
	trouble := complaint{log: w.log, message: "results cannot be stored; trying again"}
	for {
		select {
		case first := <-w.writes:
			runtime.Gosched() // the last batch has woken several goroutines, whose writes are about to follow
			batch := w.gather(first)
			trouble.note(w.storing, limit.try(w.storing, func(ctx context.Context) error { return w.writeBatch(ctx, batch) }))
		case <-w.storing.Done():
			return
		}
	}
}

func (w *worker) gather(first *write) []*write {
	batch, size := []*write{first}, first.size()
	for len(batch) < maxBatch && size < maxPayload {
		select {
		case next := <-w.writes:
			batch, size = append(batch, next), size+next.size()
		default:
			return batch
		}
	}
	return batch
}

// writeBatch answers each write, and returns the last error that any got.
func (w *worker) writeBatch(ctx context.Context, batch []*write) error {
	changes := make([]change, len(batch))
	for i, pending := range batch {
		changes[i] = pending.change
	}
	states, err := w.db.change(ctx, changes...)
	switch fault := w.db.faultOf(err); {
	case fault < unable:
	case len(batch) > 1: // one result may be the cause, and must not hold up the rest
		half := len(batch) / 2
		first, second := w.writeBatch(ctx, batch[:half]), w.writeBatch(ctx, batch[half:])
		if second == nil {
			return first
		}
		return second
	case fault == refused && changes[0].Patch.Output != nil:
		states, err = w.db.completeOrFail(ctx, changes[0], err)
	}
	for _, pending := range batch {
		pending.newState = states[pending.ticket]
		if isFinal(pending.newState) {
			w.watcher.hint(pending.Job)
		}
		pending.done <- err
	}
	return err
}

// completeOrFail is for an outcome that the database has refused. If the
// outcome itself is the cause, it stores that refusal instead. It knows so when
// the database takes the refusal both before and after it refuses the outcome
// again. A database that refuses everything for a while must fail no task.
func (db *database) completeOrFail(ctx context.Context, c change, refusal error) (map[ticket]rivertype.JobState, error) {
	failure := c
	failure.end(withMessage(unfit, fmt.Sprint("the database refused to store the result: ", refusal)))

	rehearse := func() error { return db.writes.rehearse(ctx, db.changeSQL, asJSON([]change{failure})) }
	if err := db.untilFree(ctx, rehearse); err != nil {
		return nil, err
	}
	if states, err := db.change(ctx, c); db.faultOf(err) != refused {
		return states, err
	}
	return db.change(ctx, failure)
}
