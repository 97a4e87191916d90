package riverexecutor

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"strconv"
)

// Pause keeps the named function's tasks from starting, in every process, until
// [Client.Resume]. It takes effect within a second, lasts over restarts, and
// works before the function has ever been served. Running tasks go on, and new
// ones can be submitted. Pausing a paused function does nothing.
func (c *Client) Pause(ctx context.Context, name string) error {
	return c.execFor(ctx, "pausing a function", func() string { return c.db.pauseSQL }, hash(name), strconv.Quote(name))
}

// Resume undoes [Client.Pause]. It does nothing if the function is not paused.
func (c *Client) Resume(ctx context.Context, name string) error {
	return c.execFor(ctx, "resuming a function", func() string { return c.db.resumeSQL }, hash(name))
}

// execFor runs a statement for a caller. c may be nil, so statement is called
// only after the check.
func (c *Client) execFor(ctx context.Context, doing string, statement func() string, args ...any) error {
	ctx, done, err := c.use(ctx)
	if err != nil {
		return err
	}
	defer done()
	if _, err := c.db.exec(ctx, c.db.writes, statement(), args...); err != nil {
		return failure(ctx, doing, err)
	}
	return nil
}

// Resubmit runs a failed or canceled task again, as a new task, and returns the
// new task's ID. The new task has the same input, time-out and priority, but no
// key, parent or steps. The old task's result does not change.
//
// Resubmit returns [ErrNotFound] if there is no such task, and
// [executor.ErrInvalid] if the task has succeeded or has not ended.
func (c *Client) Resubmit(ctx context.Context, id ID) (ID, error) {
	ctx, done, err := c.use(ctx)
	if err != nil {
		return "", err
	}
	defer done()
	r, err := c.db.find(ctx, "", id)
	if err != nil {
		return "", err
	}
	if !r.isFinal() || r.err() == nil {
		return "", invalid("task %s has not failed, so it cannot be resubmitted", id)
	}
	type original struct {
		args     []byte
		priority int
	}
	found, err := query(ctx, c.db, c.db.reads, func(o *original) []any { return []any{&o.args, &o.priority} }, c.db.argsSQL, r.job)
	if len(found) == 0 {
		return "", failure(ctx, "looking for a task", cmp.Or(err, ErrNotFound))
	}
	var t task
	if err := json.Unmarshal(found[0].args, &t); err != nil {
		return "", invalid("the arguments of task %s cannot be read: %v", id, err)
	}
	s := newSubmission(ctx, functionOf(r.queue), t)
	s.Key, s.metadata.Nonce, s.opts.Priority = "", rand.Text(), found[0].priority
	ids, _, err := c.db.insert(ctx, []submission{s})
	if err != nil {
		return "", failure(ctx, "storing a task", err)
	}
	return ids[0], nil
}
