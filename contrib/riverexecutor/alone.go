package riverexecutor

import (
	"context"
	"sync"
)

// process is shared by every call of Serve, on every client, since a crash
// ends them all.
var process = gate{entered: map[*pass]bool{}}

// A gate makes a task that has lost two workers run alone, so that a third loss
// is its own fault: it starts when the rest have ended, and nothing else starts
// until it ends.
//
// There is one exception, without which a function that waits for another task
// would wait until its time-out. Once a function has submitted or attached to a
// task, it no longer keeps tasks from starting. But beside one that was to run
// alone, another such task starts only if somebody here is waiting for it.
type gate struct {
	mu       sync.Mutex
	entered  map[*pass]bool
	busy     int           // entered, and not waiting for any task
	alone    int           // entered, and to run alone
	reserved *pass         // runs alone, or is about to
	vacated  chan struct{} // closed when busy is zero; nil unless reserved waits for that
}

// A pass is a task at the gate.
type pass struct {
	id      ID
	alone   bool
	awaited map[ID]bool // guarded by the gate's mu
}

type passKey struct{}

func withPass(ctx context.Context, p *pass) context.Context {
	return context.WithValue(ctx, passKey{}, p)
}

// isReserved reports whether a task that was claimed now would go back.
func (g *gate) isReserved() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.reserved != nil
}

// enter reports whether a task may start. One that is to run alone first waits
// for the rest, or for ctx to end. mustWait says that the task may not start,
// though others may. The caller must call leave in any case.
func (g *gate) enter(ctx context.Context, p *pass) (entered, mustWait bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.reserved != nil, ctx.Err() != nil:
		return false, false
	case p.alone && g.alone > 0 && !g.isAwaitedLocked(p.id):
		return false, true
	case p.alone:
		g.reserved = p
		if !g.awaitVacancyLocked(ctx) {
			return false, false
		}
		g.alone++
	}
	g.entered[p] = true
	g.busy++
	return true, false
}

func (g *gate) isAwaitedLocked(id ID) bool {
	for p := range g.entered {
		if p.awaited[id] {
			return true
		}
	}
	return false
}

// awaitVacancyLocked unlocks while it waits.
func (g *gate) awaitVacancyLocked(ctx context.Context) bool {
	if g.busy == 0 {
		return true
	}
	vacated := make(chan struct{})
	g.vacated = vacated
	g.mu.Unlock()
	defer g.mu.Lock()
	select {
	case <-vacated:
		return true
	case <-ctx.Done():
		return false
	}
}

// awaits notes that the function whose context ctx is, if any, may be waiting
// for some tasks.
func (g *gate) awaits(ctx context.Context, ids ...ID) {
	p, ok := ctx.Value(passKey{}).(*pass)
	if !ok {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.entered[p] {
		return
	}
	if p.awaited == nil {
		p.awaited = map[ID]bool{}
		g.stepAsideLocked(p)
	}
	for _, id := range ids {
		p.awaited[id] = true
	}
}

func (g *gate) leave(p *pass) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.entered[p] && p.awaited == nil {
		g.stepAsideLocked(p)
	}
	if g.entered[p] && p.alone {
		g.alone--
	}
	if g.reserved == p { // it gave up waiting
		g.reserved, g.vacated = nil, nil
	}
	delete(g.entered, p)
}

// stepAsideLocked has a task that has entered stop keeping others out.
func (g *gate) stepAsideLocked(p *pass) {
	g.busy--
	if g.reserved == p {
		g.reserved = nil
	}
	if g.busy == 0 && g.vacated != nil {
		close(g.vacated)
		g.vacated = nil
	}
}
