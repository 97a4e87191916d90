package inspect

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/executor/executor/internal/monitor"
)

const (
	maxGroups  = 20     // of waiting tasks that the page lists for each pool
	maxCounted = 10_000 // groups that are counted at once
)

// A backlog is a pool's tasks that are due and have not started.
type backlog struct {
	OldestWait     *float64        `json:"oldest_wait_seconds"` // null if none waits
	WaitingTasks   int             `json:"waiting_tasks"`
	WaitingGroups  []*waitingGroup `json:"waiting_groups"`   // the largest first
	WaitingLeftOut int             `json:"waiting_left_out"` // tasks that are in none of those

	forWorkers int           // tasks in the pool's queue
	heldUp     time.Duration // the longest that a task has waited for others to finish
}

type waitingGroup struct {
	Function string            `json:"function"`
	WaitsFor string            `json:"waits_for"`
	Tenant   string            `json:"tenant"`
	Key      *string           `json:"key"` // null if its tasks have none
	Labels   map[string]string `json:"labels"`
	Count    int               `json:"count"`
	Oldest   float64           `json:"oldest_age_seconds"`
}

var waitsFor = [...]string{
	monitor.ForWorker:       "a worker",
	monitor.ForRoom:         "room",
	monitor.ForLimit:        "its limit",
	monitor.ForRateOrResume: "its rate, or Resume",
}

// A tally counts waiting tasks by group, in bounded memory.
type tally struct {
	pool   string
	now    moment
	total  backlog
	oldest time.Duration
	groups map[string]*counted
	id     []byte // of the last task's group

	last    monitor.Task
	lastKey string // as text
}

type counted struct {
	sample monitor.Task
	count  int
	oldest time.Duration
}

func newTally(pool string, now moment) *tally {
	return &tally{pool: pool, now: now, groups: map[string]*counted{}}
}

func (t *tally) add(task monitor.Task) {
	age := t.now.instant.Since(task.Since)
	t.total.WaitingTasks++
	t.oldest = max(t.oldest, age)
	if task.Where == monitor.ForWorker {
		t.total.forWorkers++
	}
	if task.Where == monitor.ForWorker || task.Where == monitor.ForLimit {
		t.total.heldUp = max(t.total.heldUp, age)
	}

	t.identify(task)
	g := t.groups[string(t.id)]
	if g == nil {
		t.makeRoom()
		g = &counted{sample: task}
		t.groups[string(t.id)] = g
	}
	g.count++
	g.oldest = max(g.oldest, age)
}

// identify sets t.id to what tells the task's group from others.
func (t *tally) identify(task monitor.Task) {
	if task.Key != nil && task.Key != t.last.Key {
		t.lastKey = clip(task.Key.String())
	}
	t.last = task
	t.id = binary.AppendUvarint(append(t.id[:0], byte(task.Where)), uint64(task.Func))
	t.addText(clip(task.Tenant))
	if task.Key != nil {
		t.addText(t.lastKey) // labels come in pairs, so none can be taken for a key
	}
	forLabels(task.Context, t.pool, func(key, value string) { t.addText(key); t.addText(value) })
}

func (t *tally) addText(s string) {
	t.id = append(binary.AppendUvarint(t.id, uint64(len(s))), s...)
}

// makeRoom forgets the smaller half of the groups, if there are too many. A
// label that differs for each task would otherwise make a million of them.
func (t *tally) makeRoom() {
	if len(t.groups) < maxCounted {
		return
	}
	for most := 1; len(t.groups) > maxCounted/2; most *= 2 {
		maps.DeleteFunc(t.groups, func(_ string, g *counted) bool { return g.count <= most && len(t.groups) > maxCounted/2 })
	}
}

func (t *tally) backlog() backlog {
	b := t.total
	if b.WaitingTasks > 0 {
		b.OldestWait = seconds(t.oldest)
	}
	ids := slices.SortedFunc(maps.Keys(t.groups), func(x, y string) int {
		a, b := t.groups[x], t.groups[y]
		return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(b.oldest, a.oldest), cmp.Compare(x, y))
	})
	b.WaitingGroups, b.WaitingLeftOut = []*waitingGroup{}, b.WaitingTasks
	for _, id := range ids[:min(len(ids), maxGroups)] {
		c := t.groups[id]
		g := &waitingGroup{
			Function: functionAt(c.sample.Func), WaitsFor: waitsFor[c.sample.Where], Tenant: clip(c.sample.Tenant),
			Labels: labelsOf(c.sample.Context, t.pool), Count: c.count, Oldest: c.oldest.Seconds(),
		}
		if c.sample.Key != nil {
			key := clip(c.sample.Key.String())
			g.Key = &key
		}
		b.WaitingGroups = append(b.WaitingGroups, g)
		b.WaitingLeftOut -= c.count
	}
	return b
}
