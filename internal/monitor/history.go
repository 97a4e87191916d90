package monitor

import (
	"time"

	"github.com/executor/executor/internal/clock"
)

// Window is how far back Counts go, to within a second.
const Window = time.Minute

// Counts are the tasks that ended in some period.
type Counts struct {
	Finished int `json:"finished"` // which includes Failed
	Failed   int `json:"failed"`
	Rejected int `json:"rejected"`
}

type second struct {
	Counts
	number int64
}

func numberOf(t clock.Instant) int64 {
	const offset = 1 << 40 // an instant in a synctest bubble is negative
	return int64(t)/int64(time.Second) + offset
}

func (m *Monitor) countsLocked(now clock.Instant) *Counts {
	number := numberOf(now)
	s := &m.seconds[number%int64(len(m.seconds))]
	if s.number != number {
		*s = second{number: number}
	}
	return &s.Counts
}

// runTimes has the longest of a function's runs in the current period and in
// the one before. A period ends once it has both periodRuns runs and
// periodTime, so one run that hung is forgotten in time, and a rare task's runs
// are not.
type runTimes struct {
	longest   [2]time.Duration
	succeeded bool // until then, its runs may have failed before they did their work
	runs      int
	began     clock.Instant
}

const periodRuns, periodTime = 100, time.Hour

func (m *Monitor) finish(a *Activity, now clock.Instant, failed bool) {
	function := a.Task.Func
	m.mu.Lock()
	counts := m.countsLocked(now)
	counts.Finished++
	if failed {
		counts.Failed++
	}
	m.lastFinish = now
	if !a.Beside {
		m.lastOnWorker = now
	}
	t := m.runTimes[function]
	switch {
	case t == nil:
		if m.runTimes == nil {
			m.runTimes = map[uintptr]*runTimes{}
		}
		t = &runTimes{began: now}
		m.runTimes[function] = t
	case t.runs >= periodRuns && now.Since(t.began) >= periodTime:
		*t = runTimes{longest: [2]time.Duration{0, t.longest[0]}, began: now, succeeded: t.succeeded}
	}
	t.runs++
	t.longest[0] = max(t.longest[0], now.Since(a.Began))
	t.succeeded = t.succeeded || !failed
	m.mu.Unlock()
}

// Add counts tasks that have ended without running. m may be nil.
func (m *Monitor) Add(more Counts) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countsLocked(clock.Now()).add(more)
}

func (c *Counts) add(more Counts) {
	c.Finished += more.Finished
	c.Failed += more.Failed
	c.Rejected += more.Rejected
}

// A History is how a pool's tasks have ended.
type History struct {
	Counts                                 // in the last Window
	LastFinish   clock.Instant             // zero if no task has finished
	LastOnWorker clock.Instant             // likewise, but for those that ran Beside
	Longest      map[uintptr]time.Duration // the longest recent run of each function that has ever succeeded
}

// History returns the pool's history.
func (m *Monitor) History() History {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := History{LastFinish: m.lastFinish, LastOnWorker: m.lastOnWorker, Longest: map[uintptr]time.Duration{}}
	for _, s := range m.seconds {
		if numberOf(clock.Now())-s.number < int64(len(m.seconds)) {
			h.add(s.Counts)
		}
	}
	for function, t := range m.runTimes {
		if t.succeeded {
			h.Longest[function] = max(t.longest[0], t.longest[1])
		}
	}
	return h
}
