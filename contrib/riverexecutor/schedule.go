package riverexecutor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/executor/executor"
)

// On returns a handler that serves f, and submits one task with the input in at
// each time of c, however many processes serve it. [Client.Serve] takes it
// beside f or without it.
//
// A time that passes while the last task is unfinished is skipped. Times that
// passed while nobody served the schedule are made up by one task. A new
// schedule counts from when it was first served, and after that c is asked for
// the time that follows the last one due. c gets local time, by the database's
// clock.
//
// A schedule is known by its function and its input, and c is not stored. So a
// changed calendar counts at once, and a schedule that nobody serves submits
// nothing. If c runs out, f is still served.
//
// Serve returns [executor.ErrInvalid] if c is nil, if in cannot be encoded, or
// if f has two schedules with one input. If c does not advance, or panics,
// Serve drains and returns why.
func (f *Func[In, Out]) On(c executor.Calendar, in In) Handler {
	s := &schedule{Handler: f, calendar: c}
	jobs, err := f.jobs(context.Background(), []In{in})
	switch {
	case err != nil:
		s.err = err
	case c == nil:
		s.err = invalid("the calendar of %.60q is nil", f.name)
	default:
		s.job, s.key = jobs[0], hash(f.hash+string(jobs[0].Input))
	}
	return s
}

// A schedule is what On returns.
type schedule struct {
	Handler
	calendar executor.Calendar
	key      string
	job      submission
	err      error
}

func (s *schedule) servable() (definition, error) {
	if s.err != nil {
		return definition{}, s.err
	}
	return s.Handler.servable()
}

// A firing is the first argument of fireSQL.
type firing struct {
	Key  string `json:"key"`
	Last int64  `json:"last_ns"`
	Due  int64  `json:"due_ns"`
}

// follow submits a schedule's tasks until the drain starts.
func (w *worker) follow(s *schedule) {
	fault := executor.ErrGoexit
	defer func() {
		if v := recover(); v != nil {
			fault = &executor.PanicError{Value: v, Stack: debug.Stack()}
		}
		if fault != nil {
			w.startDrain(fmt.Errorf("riverexecutor: the calendar of %s: %w", s.job.Function, fault))
		}
	}()
	var limit patience
	trouble := complaint{log: w.log, message: "a periodic task cannot be submitted; trying again"}
	for wait := time.Duration(0); pause(w.serving, wait); {
		err := limit.try(w.serving, func(ctx context.Context) (err error) {
			wait, err = w.fireIfDue(ctx, s)
			return err
		})
		if errors.Is(err, executor.ErrInvalid) {
			fault = err
			return
		}
		if trouble.note(w.serving, err); err != nil {
			wait = retryTime
		}
	}
	fault = nil
}

// fireIfDue submits a task if a time has come, and returns how long to wait
// before the next look. That is a minute at most, in case a clock is set or a
// process with another calendar moves the schedule on.
func (w *worker) fireIfDue(ctx context.Context, s *schedule) (time.Duration, error) {
	type times struct{ last, now int64 }
	stored, err := query(ctx, w.db, w.db.reads, func(t *times) []any { return []any{&t.last, &t.now} }, w.db.scheduleSQL, s.key)
	if err == nil && len(stored) == 0 {
		_, err = w.db.exec(ctx, w.db.writes, w.db.addScheduleSQL, s.key)
	}
	if len(stored) == 0 {
		return 0, err
	}
	last, now := time.Unix(0, stored[0].last), time.Unix(0, stored[0].now)
	due, next, err := latestTime(s.calendar, last, now)
	switch {
	case err != nil:
		return 0, err
	case due.After(last):
		job := s.job
		job.metadata.Nonce = rand.Text()
		defer w.pollNow.send()
		return 0, w.db.transact(ctx, w.db.fireSQL, asJSON(firing{s.key, last.UnixNano(), due.UnixNano()}), asRows(job))
	case next.IsZero():
		return time.Minute, nil
	}
	return min(next.Sub(now)+time.Millisecond, time.Minute), nil
}

// maxSkipped is how many past times a calendar is asked for, before the count
// starts afresh from now.
const maxSkipped = 10_000

// latestTime returns the latest of c's times after last that is not after now,
// or else last. It also returns the time that follows, if it has asked for
// that.
func latestTime(c executor.Calendar, last, now time.Time) (due, next time.Time, err error) {
	due = last
	for range maxSkipped {
		switch next = c.Next(due); {
		case next.IsZero():
			return due, next, nil
		case !next.After(due):
			return due, next, invalid("it does not advance: Next(%v) is %v", due, next)
		case next.After(now):
			return due, next, nil
		}
		due = next
	}
	return now, time.Time{}, nil
}
