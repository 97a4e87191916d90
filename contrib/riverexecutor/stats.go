package riverexecutor

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/executor/executor"
)

// FuncStats counts one function's tasks, in all processes.
type FuncStats struct {
	Name   string
	Paused bool

	Waiting   int // due, and not claimed by a worker
	Delayed   int // waiting for [At], for a retry, or for a worker that can decode the input
	Suspended int // waiting for their steps
	Running   int // claimed by a worker

	// These count the tasks that are still kept: see [WithRetention].
	Succeeded int
	Failed    int // ended in any other way, as by a cancel

	OldestWait time.Duration // the longest that any of Waiting has been due
}

// TaskInfo describes a task, for [Client.Tasks].
type TaskInfo struct {
	ID     ID
	Parent ID // empty unless a step made it
	Status executor.Status

	// Attempts counts the runs that have ended with a result or an error. A
	// suspended run does not count, nor does one whose worker was lost or
	// stopped.
	Attempts int

	Submitted, Finished time.Time // Finished is zero until it has ended
	Error               string    // why it failed or, until it has ended, the last attempt's error
}

// The standings of a job, one for each count in FuncStats.
const (
	isWaiting    = "waiting"
	isDelayed    = "delayed"
	isSuspended  = "suspended"
	isRunning    = "running"
	hasSucceeded = "succeeded"
	hasFailed    = "failed"
)

// A count is the jobs of one queue that have one standing.
type count struct {
	queue, quotedName, standing string
	n                           int
	oldestMS                    int64
}

func (c *count) columns() []any {
	return []any{&c.queue, &c.quotedName, &c.standing, &c.n, &c.oldestMS}
}

// Stats returns the counts of each function that has tasks or is paused, sorted
// by name. It reads every stored task, so call it at most every few seconds.
func (c *Client) Stats(ctx context.Context) ([]FuncStats, error) {
	ctx, done, err := c.use(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	counts, errCounts := query(ctx, c.db, c.db.reads, (*count).columns, c.db.countSQL)
	pauses, errPauses := query(ctx, c.db, c.db.reads, func(p *[2]string) []any { return []any{&p[0], &p[1]} }, c.db.pausesSQL)
	if err := cmp.Or(errCounts, errPauses); err != nil {
		return nil, failure(ctx, "counting tasks", err)
	}
	byHash := map[string]*FuncStats{}
	statsOf := func(hash, quotedName string) *FuncStats {
		s := cmp.Or(byHash[hash], new(FuncStats))
		if name, _ := strconv.Unquote(quotedName); len(name) > len(s.Name) { // version 1 kept only 200 characters
			s.Name = name
		}
		byHash[hash] = s
		return s
	}
	for _, p := range pauses {
		statsOf(p[0], p[1]).Paused = true
	}
	for _, n := range counts {
		if function := functionOf(n.queue); slices.Contains(queuesOf(function), n.queue) {
			statsOf(function, n.quotedName).add(n)
		}
	}
	all := make([]FuncStats, 0, len(byHash))
	for _, s := range byHash {
		all = append(all, *s)
	}
	slices.SortFunc(all, func(a, b FuncStats) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

func (s *FuncStats) add(c count) {
	*map[string]*int{
		isWaiting: &s.Waiting, isDelayed: &s.Delayed, isSuspended: &s.Suspended,
		isRunning: &s.Running, hasSucceeded: &s.Succeeded, hasFailed: &s.Failed,
	}[c.standing] += c.n
	if c.standing == isWaiting {
		s.OldestWait = max(s.OldestWait, time.Duration(c.oldestMS)*time.Millisecond)
	}
}

var standingsOf = map[executor.Status][2]string{
	executor.StatusPending:   {isWaiting, isDelayed},
	executor.StatusRunning:   {isRunning, isSuspended},
	executor.StatusSucceeded: {hasSucceeded},
	executor.StatusFailed:    {hasFailed},
}

// A listedJob is a job's row, without the value of its result, and its times in
// milliseconds.
type listedJob struct {
	row
	created, finalized int64
}

func (j *listedJob) columns() []any {
	return []any{&j.job, &j.state, &j.metadata, &j.created, &j.finalized}
}

// Tasks yields the tasks of the function with that name that have a status,
// newest first. It reads them in pages, so a task whose status changes
// meanwhile may be left out. After an error it yields nothing more.
//
// In the terms of [FuncStats], [executor.StatusPending] is Waiting and Delayed,
// and [executor.StatusRunning] is Running and Suspended.
// [executor.StatusFailed] is any end but success, so [executor.StatusNotRun]
// gives [executor.ErrInvalid].
func (c *Client) Tasks(ctx context.Context, name string, status executor.Status) iter.Seq2[TaskInfo, error] {
	return func(yield func(TaskInfo, error) bool) {
		for before, more := int64(math.MaxInt64), true; more; {
			page, err := c.page(ctx, name, status, before)
			if err != nil {
				yield(TaskInfo{}, err)
				return
			}
			for _, j := range page {
				if !yield(j.info(status), nil) {
					return
				}
				before = j.job
			}
			more = len(page) == pageSize
		}
	}
}

const pageSize = 200

// page does not keep the client in use while the caller's loop runs, which may
// call Close.
func (c *Client) page(ctx context.Context, name string, status executor.Status, before int64) ([]listedJob, error) {
	ctx, done, err := c.use(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	standings, ok := standingsOf[status]
	if !ok {
		return nil, invalid("the status is %q; it must be pending, running, succeeded or failed", status)
	}
	queues := queuesOf(hash(name))
	page, err := query(ctx, c.db, c.db.reads, (*listedJob).columns, c.db.listSQL, queues[0], queues[1], standings[0], standings[1], before, pageSize)
	if err != nil {
		return nil, failure(ctx, "listing tasks", err)
	}
	return page, nil
}

func (j *listedJob) info(status executor.Status) TaskInfo {
	info := TaskInfo{ID: j.id(), Parent: j.Parent, Status: status, Attempts: j.Retries, Submitted: time.UnixMilli(j.created)}
	if j.Output != nil && j.Output.Kind != canceled {
		info.Attempts++
	}
	var err error
	switch {
	case j.isFinal():
		info.Finished, err = time.UnixMilli(j.finalized), j.err()
	case j.Error != nil:
		err = j.Error.err()
	}
	if err != nil {
		info.Error = err.Error()
	}
	return info
}
