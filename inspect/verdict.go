package inspect

import (
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/monitor"
)

// A verdict is a pool's health in one word. A greater verdict is worse.
type verdict int

const (
	idle verdict = iota
	working
	full
	stopping
	rejecting
	failing
	hung
)

var verdicts = []string{"idle", "working", "full", "stopping", "rejecting", "failing", "hung"}

func (v verdict) String() string               { return verdicts[v] }
func (v verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// A task is overdue once it has run for overdueFactor times as long as the
// longest recent run of its function, and for at least leastPatience.
const (
	overdueFactor = 4
	leastPatience = 10 * time.Second
	asidePatience = 30 * time.Second // for a hook, a handler, a callback or worker init
	firstPatience = 30 * time.Minute // in a pool in which no task has succeeded

	leastFailures = 3 // fewer in a minute say nothing of a pool
)

// evidence is what a verdict is based on.
type evidence struct {
	*pool
	stats   executor.Stats
	history monitor.History
	busy    []monitor.Activity
	now     clock.Instant
}

// judge returns the pool's verdict, and the reason for it.
func (e evidence) judge() (verdict, string) {
	if stuck := e.stuck(); stuck != "" {
		return hung, sentences(stuck, e.sinceFinish(), e.waits())
	}
	if e.stats.State != executor.StateRunning {
		return stopping, sentences("It takes no new tasks", e.runs(), e.waits(), e.progress())
	}
	for _, t := range e.Scheduled {
		if t.Failures > 0 {
			return failing, sentences(fmt.Sprintf("%s has failed %s in a row: %s", path.Base(t.Function), count(t.Failures, "time"), t.LastError))
		}
	}
	switch last := e.history.Counts; {
	case last.Failed >= leastFailures && 2*last.Failed >= last.Finished:
		return failing, sentences(fmt.Sprintf("%s of %s failed in the last minute", number(last.Failed), count(last.Finished, "task")), e.waits())
	case last.Rejected > 0:
		return rejecting, sentences(fmt.Sprintf("It rejected %s in the last minute, and finished %s", count(last.Rejected, "task"), number(last.Finished)), e.waits())
	case e.isFull():
		return full, sentences("No worker is free", e.waits(), e.progress(), e.runs())
	case e.Active+e.OnCaller+e.Waiting+e.WaitingTasks+len(e.busy) > 0:
		return working, sentences(e.runs(), e.waits(), e.progress())
	}
	return idle, sentences("No task is running", e.progress())
}

func (e evidence) isFull() bool {
	workers := 0
	for _, a := range e.busy {
		if !a.OnCaller {
			workers++
		}
	}
	workers = max(workers, e.Active)
	return workers >= e.stats.Max || workers >= e.Workers && e.forWorkers > 0
}

// stuck says why the pool is hung, or returns "". It is hung if a task is
// overdue and no worker has finished another for as long.
//
// A function that has never succeeded can only be compared with the pool's
// others, and may be a loop that is meant to last. So it counts only if all
// running tasks are overdue, and they fill the pool or keep others waiting.
func (e evidence) stuck() string {
	var longest time.Duration
	for _, ran := range e.history.Longest {
		longest = max(longest, ran)
	}
	var oldest time.Duration
	var reason string
	sure, all := false, true
	for _, a := range e.busy {
		usual, known := e.history.Longest[a.Task.Func]
		if !known {
			usual = longest
		}
		patience := max(overdueFactor*usual, leastPatience)
		switch {
		case !a.InFunction:
			patience, known = asidePatience, true
		case len(e.history.Longest) == 0:
			patience = firstPatience
		}
		age := e.now.Since(a.Began)
		if age < patience || e.history.LastOnWorker != 0 && e.now.Since(e.history.LastOnWorker) < patience {
			all = all && a.Beside
			continue
		}
		if sure = sure || known; age > oldest {
			oldest, reason = age, e.overdue(a, usual)
		}
	}
	if sure || all && (e.isFull() || e.heldUp >= leastPatience) {
		return reason
	}
	return ""
}

func (e evidence) overdue(a monitor.Activity, usual time.Duration) string {
	age := brief(e.now.Since(a.Began))
	switch {
	case !a.InFunction:
		return "A worker has been in a hook, a handler, a callback or its init for " + age
	case len(e.history.Longest) == 0:
		return "A task has run for " + age
	}
	return fmt.Sprintf("A task has run for %s, where others took at most %s", age, brief(usual))
}

func (e evidence) sinceFinish() string {
	if e.history.LastFinish == 0 {
		return "No task has ever finished"
	}
	return "The last task finished " + brief(e.now.Since(e.history.LastFinish)) + " ago"
}

func (e evidence) progress() string {
	switch {
	case e.history.Finished > 0:
		return number(e.history.Finished) + " finished in the last minute"
	case e.history.LastFinish != 0:
		return e.sinceFinish()
	}
	return ""
}

func (e evidence) runs() string {
	var oldest time.Duration
	for _, a := range e.busy {
		oldest = max(oldest, e.now.Since(a.Began))
	}
	runs := "It is running " + count(e.Active+e.OnCaller, "task")
	if e.Active+e.OnCaller > 0 && oldest >= time.Second {
		runs += ", the oldest for " + brief(oldest)
	}
	return runs
}

func (e evidence) waits() string {
	if e.OldestWait == nil {
		return ""
	}
	wait := briefSeconds(*e.OldestWait)
	if e.WaitingTasks == 1 {
		return "1 task has waited for " + wait
	}
	return fmt.Sprintf("%s tasks are waiting, the oldest for %s", number(e.WaitingTasks), wait)
}

// sentences joins those of all that are not empty.
func sentences(all ...string) string {
	var text strings.Builder
	for _, s := range all {
		if s != "" {
			text.WriteString(s + ". ")
		}
	}
	return strings.TrimSpace(text.String())
}
