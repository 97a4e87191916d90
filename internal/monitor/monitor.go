// Package monitor is how package inspect sees inside a pool, with no addition
// to the pool's API. The pool writes to a Monitor, and the page reads it.
package monitor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/list"
)

// A Pool is what a pool offers to the page.
type Pool interface {
	// Monitor returns the pool's Monitor, which the first call starts. It
	// returns nil if the pool has no hooks, and so does not time its tasks.
	Monitor() *Monitor
	// Waiting calls visit, under no lock, for each task that has been accepted
	// and has not started. The pool goes on meanwhile, so a task that moves
	// during the call may be missed or visited twice.
	Waiting(visit func(Task))
}

// A Holder is embedded in a pool. It has no exported method for the pool to
// inherit.
type Holder struct{ pool Pool }

// Hold returns a Holder of p.
func Hold(p Pool) Holder { return Holder{p} }

func (h Holder) monitored() Pool { return h.pool }

// Of returns what a pool holds.
func Of(pool interface{ monitored() Pool }) Pool { return pool.monitored() }

// PoolKey is the key under which a task's context has its Pool.
type PoolKey struct{}

// A Task describes a task that is waiting or running.
type Task struct {
	Context context.Context
	Func    uintptr       // the entry point of its function
	Since   clock.Instant // when it was submitted, or is due
	Where   Where
	Tenant  string
	Key     fmt.Stringer // nil unless it was submitted to a key; comparable

	Scheduled bool
	Repeat    Repeat
}

// Where is what a task that has not started waits for.
type Where uint8

// The things that a task can wait for.
const (
	ForWorker       Where = iota // in the pool's queue
	ForRoom                      // outside a queue or a Limiter that is full
	ForLimit                     // in a Limiter, key or helper that has its n tasks
	ForRateOrResume              // in one that has a rate, or is paused
)

// A Repeat is the past of a repeating task.
type Repeat struct {
	Repeats  bool
	LastRun  clock.Instant // zero before the first
	Failures int           // in a row
	LastErr  error
}

// A Monitor records what one pool's goroutines are doing, and how its tasks
// have ended.
type Monitor struct {
	mu           sync.Mutex
	runners      list.List[Runner, *Runner]
	blocked      list.List[blocked, *blocked]
	seconds      [Window/time.Second + 1]second
	lastFinish   clock.Instant
	lastOnWorker clock.Instant
	runTimes     map[uintptr]*runTimes // by function
}

// A blocked is the task of a submitter that waits for room in a Limiter or key.
type blocked struct {
	Task
	links list.Links[blocked]
}

func (b *blocked) Links() *list.Links[blocked] { return &b.links }

// Block records t until unblock is called.
func (m *Monitor) Block(t Task) (unblock func()) {
	b := &blocked{Task: t}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocked.PushBack(b)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.blocked.Remove(b)
	}
}

// Blocked calls visit, under no lock, for each task that Block has recorded.
func (m *Monitor) Blocked(visit func(Task)) {
	for _, b := range collect(&m.mu, &m.blocked) {
		visit(b.Task)
	}
}

func collect[T any, P list.Element[T]](mu *sync.Mutex, l *list.List[T, P]) []*T {
	mu.Lock()
	defer mu.Unlock()
	all := make([]*T, 0, l.Len())
	for e := range l.All {
		all = append(all, e)
	}
	return all
}
