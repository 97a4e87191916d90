package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/executor/executor/internal/monitor"
)

// maxTimers is how many scheduled tasks the page lists for each pool.
const maxTimers = 100

// A schedule is a pool's scheduled tasks.
type schedule struct {
	Scheduled        []timer `json:"scheduled"` // soonest first
	ScheduledLeftOut int     `json:"scheduled_left_out"`
}

type timer struct {
	Function  string            `json:"function"`
	Labels    map[string]string `json:"labels"`
	Repeats   bool              `json:"repeats"`
	Running   bool              `json:"running"`
	NextRun   *time.Time        `json:"next_run"` // null while it is running
	LastRun   *time.Time        `json:"last_run"` // when that began, or null
	Failures  int               `json:"failures_in_a_row"`
	LastError string            `json:"last_error"`
}

// timers keeps the scheduled tasks that most deserve to be listed: those that
// are failing, then those that repeat, then those that are due first. So a
// million time-outs hide no periodic task.
type timers struct {
	kept  []keptTimer
	cut   bool // kept[maxTimers-1] is better than any that has been left out
	total int
}

type keptTimer struct {
	monitor.Task
	running bool
}

func (t *keptTimer) rank() int {
	switch {
	case t.Repeat.Failures > 0:
		return 0
	case t.Repeat.Repeats:
		return 1
	}
	return 2
}

func byMerit(a, b keptTimer) int { return cmp.Or(a.rank()-b.rank(), cmp.Compare(a.Since, b.Since)) }

func (ts *timers) add(task monitor.Task, running bool) {
	ts.total++
	t := keptTimer{task, running}
	if ts.cut && byMerit(t, ts.kept[maxTimers-1]) >= 0 {
		return
	}
	if ts.kept = append(ts.kept, t); len(ts.kept) == 2*maxTimers {
		ts.trim()
	}
}

func (ts *timers) trim() {
	slices.SortFunc(ts.kept, byMerit)
	if len(ts.kept) > maxTimers {
		ts.kept, ts.cut = ts.kept[:maxTimers], true
	}
}

func (ts *timers) schedule(pool string, now moment) schedule {
	ts.trim()
	slices.SortStableFunc(ts.kept, func(a, b keptTimer) int { return cmp.Compare(a.Since, b.Since) })
	s := schedule{Scheduled: []timer{}, ScheduledLeftOut: ts.total - len(ts.kept)}
	for _, k := range ts.kept {
		past := k.Repeat
		t := timer{Function: functionAt(k.Func), Labels: labelsOf(k.Context, pool), Repeats: past.Repeats, Running: k.running, Failures: past.Failures}
		if !k.running {
			t.NextRun = now.timeOf(k.Since)
		}
		if past.LastRun != 0 {
			t.LastRun = now.timeOf(past.LastRun)
		}
		if past.LastErr != nil {
			t.LastError = clip(fmt.Sprint(past.LastErr)) // which survives a nil pointer's Error method
		}
		s.Scheduled = append(s.Scheduled, t)
	}
	return s
}
