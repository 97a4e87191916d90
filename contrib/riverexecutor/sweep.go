package riverexecutor

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/riverqueue/river/rivertype"
)

// A sweeper gives back the tasks that nobody is running, and deletes old ones.
// Every worker does this for every function, and touches no job of another
// kind.
type sweeper struct {
	*worker
	limit   patience
	trouble complaint

	connected            time.Time // since when sweeps have not failed
	nextSweep, nextClean time.Time
}

func newSweeper(w *worker) *sweeper {
	return &sweeper{worker: w, connected: time.Now(), trouble: complaint{log: w.log, message: "lost and old tasks cannot be swept; trying again"}}
}

// tidy does what is due. It must not be called while a claim is being made, or
// it would take that for one whose answer was lost.
func (s *sweeper) tidy() {
	now := time.Now()
	if now.Before(s.nextSweep) {
		return
	}
	s.nextSweep = now.Add(500 * time.Millisecond)
	err := s.limit.try(s.serving, s.sweep)
	if err != nil {
		s.connected = time.Now()
	} else if now.After(s.nextClean) {
		err = s.limit.try(s.serving, s.clean)
	}
	s.trouble.note(s.serving, err)
}

// A runningJob is what a sweep needs of a job.
type runningJob struct {
	ticket
	worker   string
	attempts int
	age      float64 // seconds since its claim
	timeout  string  // nanoseconds, if the worker is one that never has a lease
}

func (j *runningJob) columns() []any {
	return []any{&j.Job, &j.Claim, &j.worker, &j.attempts, &j.age, &j.timeout}
}

func (s *sweeper) sweep(ctx context.Context) error {
	jobs, err := query(ctx, s.db, s.db.reads, (*runningJob).columns, s.db.unleasedSQL, s.name)
	if err != nil {
		return err
	}
	var changes []change
	for _, j := range jobs {
		if c, abandoned := s.judge(j); abandoned {
			changes = append(changes, c)
		}
	}
	for some := range slices.Chunk(changes, maxBatch) {
		if _, err := s.db.change(ctx, some...); err != nil {
			return err
		}
	}
	return nil
}

// judge reports whether nobody is running a job, and what is then to become of
// it.
func (s *sweeper) judge(j runningJob) (c change, abandoned bool) {
	c = change{ticket: j.ticket, State: rivertype.JobStateAvailable, Attempts: j.attempts}
	switch {
	case j.worker == s.name: // the claim is held, or has just ended, or its answer was lost
		s.mu.Lock()
		defer s.mu.Unlock()
		return c, s.claims[j.ticket] == nil

	case strings.HasPrefix(j.worker, workerPrefix): // its lease has been revoked
		if j.attempts >= maxAttempts {
			c.State = rivertype.JobStateDiscarded
		}
		return c, true
	}
	// The first release of format version 1 has no leases. Nor does it run a
	// task alone, so this loss must not be the task's last.
	c.Attempts = min(j.attempts, maxAttempts-1)
	timeout, _ := strconv.ParseInt(j.timeout, 10, 64)
	return c, j.age > task{Timeout: time.Duration(timeout)}.deadline().Seconds() && time.Since(s.connected) > s.lease
}

// clean deletes a batch of old rows, and comes back soon if there may be more.
func (s *sweeper) clean(ctx context.Context) error {
	const batch = 2000
	s.nextClean = time.Now().Add(30 * time.Second)
	for _, statement := range s.db.cleanSQL {
		deleted, err := s.db.exec(ctx, s.db.writes, statement, s.retention.Seconds(), batch)
		if err != nil {
			return err
		}
		if deleted == batch {
			s.nextSweep, s.nextClean = time.Time{}, time.Time{}
		}
	}
	return nil
}
