package inspect

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/monitor"
	"github.com/executor/executor/internal/roster"
)

// A report is what the page shows. Its JSON is part of the package's API.
type report struct {
	Time    time.Time `json:"time"`
	Host    string    `json:"host"`
	Verdict verdict   `json:"verdict"`  // the worst
	Running int       `json:"running"`  // in all groups
	LeftOut int       `json:"left_out"` // those of them that are not listed
	Pools   []*pool   `json:"pools"`
}

type pool struct {
	Name    string  `json:"name"`
	Verdict verdict `json:"verdict"`
	Reason  string  `json:"reason"`

	State    string `json:"state"`
	Core     *int   `json:"core"` // these three are null if unbounded
	Max      *int   `json:"max"`
	Capacity *int   `json:"capacity"`
	Workers  int    `json:"workers"`
	Active   int    `json:"active"`
	Largest  int    `json:"largest"`
	Queued   int    `json:"queued"`
	Blocked  int    `json:"blocked"`
	OnCaller int    `json:"on_caller"`
	Waiting  int    `json:"waiting"`

	Submitted uint64 `json:"submitted"`
	Succeeded uint64 `json:"succeeded"`
	Failed    uint64 `json:"failed"`
	Panicked  uint64 `json:"panicked"`
	Rejected  uint64 `json:"rejected"`
	Limited   uint64 `json:"limited"`
	Dropped   uint64 `json:"dropped"`
	Canceled  uint64 `json:"canceled"`
	CallerRan uint64 `json:"caller_ran"`

	LastMinute  *monitor.Counts `json:"last_minute"`               // null if the pool has no hooks
	SinceFinish *float64        `json:"since_last_finish_seconds"` // null if no task has finished

	Running int      `json:"running"`
	LeftOut int      `json:"left_out"`
	Groups  []*group `json:"groups"` // by their oldest tasks

	backlog
	schedule
}

// A moment is when a report was made, on both clocks.
type moment struct {
	wall    time.Time
	instant clock.Instant
}

func (m moment) timeOf(t clock.Instant) *time.Time {
	wall := m.wall.Add(t.Since(m.instant) - m.instant.Since(t))
	return &wall
}

func newReport(readings []roster.Reading[struct{}], d dump) report {
	now := moment{time.Now(), clock.Now()}
	r := report{Time: now.wall, Pools: []*pool{}}
	r.Host, _ = os.Hostname() // the page does without it
	var members []member
	for _, reading := range readings {
		p, source := newPool(reading.Stats), monitor.Of(reading.Pool)
		e := evidence{pool: p, stats: reading.Stats, now: now.instant}
		if m := source.Monitor(); m != nil {
			e.busy, e.history = m.Busy(), m.History()
			p.addHistory(e.history, now)
			p.addWaiting(source, e.busy, now)
		}
		for _, a := range e.busy {
			if d.covers(a) {
				members = append(members, member{Activity: a, pool: p})
			}
		}
		p.Verdict, p.Reason = e.judge()
		r.Verdict = max(r.Verdict, p.Verdict)
		r.Pools = append(r.Pools, p)
	}
	r.addRunning(members, d.stacks, now)
	slices.SortStableFunc(r.Pools, func(a, b *pool) int { return cmp.Compare(b.Verdict, a.Verdict) })
	return r
}

func newPool(s executor.Stats) *pool {
	bound := func(n int) *int {
		if n == executor.Unbounded {
			return nil
		}
		return &n
	}
	return &pool{
		Name: clip(s.Name), State: s.State.String(), Core: bound(s.Core), Max: bound(s.Max), Capacity: bound(s.Capacity),
		Workers: s.Workers, Active: s.Active, Largest: s.Largest,
		Queued: s.Queued, Blocked: s.Blocked, OnCaller: s.OnCaller, Waiting: s.Waiting,
		Submitted: s.Submitted, Succeeded: s.Succeeded, Failed: s.Failed, Panicked: s.Panicked, Rejected: s.Rejected,
		Limited: s.Limited, Dropped: s.Dropped, Canceled: s.Canceled, CallerRan: s.CallerRan,
		Groups: []*group{}, backlog: backlog{WaitingGroups: []*waitingGroup{}}, schedule: schedule{Scheduled: []timer{}},
	}
}

func (p *pool) addHistory(h monitor.History, now moment) {
	p.LastMinute = &h.Counts
	if h.LastFinish != 0 {
		p.SinceFinish = seconds(now.instant.Since(h.LastFinish))
	}
}

// addWaiting lists the tasks that have not started, and the repeating ones that
// are running.
func (p *pool) addWaiting(source monitor.Pool, busy []monitor.Activity, now moment) {
	waiting, timers := newTally(p.Name, now), new(timers)
	source.Waiting(func(t monitor.Task) {
		if t.Scheduled {
			timers.add(t, false)
		}
		if !t.Scheduled || t.Since <= now.instant {
			waiting.add(t)
		}
	})
	for _, a := range busy {
		if a.Task.Repeat.Repeats && a.InFunction {
			a.Task.Repeat.LastRun = a.Began
			timers.add(a.Task, true)
		}
	}
	p.backlog, p.schedule = waiting.backlog(), timers.schedule(p.Name, now)
}

func seconds(d time.Duration) *float64 {
	s := d.Seconds()
	return &s
}
