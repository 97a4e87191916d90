package riverexecutor

import (
	"context"
	"sync"
	"time"
)

// process is shared by every call of Serve, on every client, since a crash
// ends them all.
var process = gate{entered: map[*pass]bool{}}

// A gate makes a task that has lost two workers run alone, so that a third loss
// is its own fault: it starts when the rest have ended, and nothing else starts
// until it ends. The gate is closed from its arrival to its end.
//
// There is one exception, without which a function that waits for another task
// would wait until its time-out. A task that a running function has submitted
// or attached to is awaited, and may start beside functions that are waiting.
type gate struct {
	mu      sync.Mutex
	entered map[*pass]bool
	alone   int           // tasks that are to run alone, entered or waiting to
	opened  time.Time     // when alone last fell
	changed chan struct{} // closed to have those who wait look again; nil while nobody does
}

// A pass is a task at the gate.
type pass struct {
	id      ID
	alone   bool
	awaited map[ID]bool // guarded by the gate's mu; nil unless its function may be waiting
}

// enter reports whether a task may start, after which the caller must call
// leave. It waits, until ctx ends, only for the task that closes the gate or
// one that is awaited. Any other can run elsewhere.
func (g *gate) enter(ctx context.Context, p *pass) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.alone > 0 && !g.isAwaitedLocked(p.id) {
		return false
	}
	if p.alone {
		g.alone++
	}
	for ctx.Err() == nil {
		if g.mayStartLocked(p) {
			g.entered[p] = true
			return true
		}
		if g.changed == nil {
			g.changed = make(chan struct{})
		}
		changed := g.changed
		g.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
	g.leaveLocked(p)
	return false
}

func (g *gate) mayStartLocked(p *pass) bool {
	if g.alone == 0 || len(g.entered) == 0 {
		return true
	}
	for other := range g.entered {
		if (p.alone || other.alone) && other.awaited == nil {
			return false
		}
	}
	return !p.alone || g.isAwaitedLocked(p.id)
}

func (g *gate) isAwaitedLocked(id ID) bool {
	for p := range g.entered {
		if p.awaited[id] {
			return true
		}
	}
	return false
}

func (g *gate) leave(p *pass) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.entered[p] {
		g.leaveLocked(p)
	}
}

func (g *gate) leaveLocked(p *pass) {
	delete(g.entered, p)
	if p.alone {
		g.alone--
		g.opened = time.Now()
	}
	g.wakeLocked()
}

func (g *gate) wakeLocked() {
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

// awaits notes that the function whose context ctx is, if any, may be waiting
// for some tasks.
func (g *gate) awaits(ctx context.Context, ids ...ID) {
	a := attemptOf(ctx)
	if a == nil {
		return
	}
	p := a.pass
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.entered[p] {
		return
	}
	if p.awaited == nil {
		p.awaited = map[ID]bool{}
	}
	for _, id := range ids {
		p.awaited[id] = true
	}
	g.wakeLocked()
}

// admits reports whether the gate is open. If it is not, admits returns the
// jobs of the awaited tasks, which are the only ones worth claiming.
func (g *gate) admits() (all bool, jobs []int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.alone == 0 {
		return true, nil
	}
	for p := range g.entered {
		for id := range p.awaited {
			jobs = append(jobs, id.job())
		}
	}
	return false, jobs
}

// mayHaveWaited reports whether p's function may have waited for another task,
// and whether a third task has kept the gate closed at any time since began.
func (g *gate) mayHaveWaited(p *pass, began time.Time) (waited, closed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return p.awaited != nil, !p.alone && (g.alone > 0 || g.opened.After(began))
}
