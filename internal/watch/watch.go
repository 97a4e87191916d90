// Package watch tells many targets of the end of their contexts, with one
// context.AfterFunc for all whose contexts share a Done channel.
//
// With an AfterFunc for each target, that end would start a goroutine for each,
// and a context of a type that package context does not know would have them
// all the time.
package watch

import (
	"context"
	"sync"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/serial"
)

// A Target is told when its context has ended. The targets of one Done channel
// are told one after another, in the order in which they started to watch. So
// each must return promptly, and leave the rest of its work to later, which
// they share.
type Target interface{ ContextEnded(later *serial.Queues) }

// A Watch is one target's interest in one context. The zero Watch is stopped.
// Calls of its methods must not overlap.
type Watch struct {
	group *group // nil while stopped

	// Guarded by group.mu.
	target Target
	ctx    context.Context // nil once it has left the group's list
	list   list.Links[Watch]
}

// Links implements list.Element.
func (w *Watch) Links() *list.Links[Watch] { return &w.list }

// Start has t told when ctx ends, which must be possible. It does nothing if it
// has been called since the last Stop.
func (w *Watch) Start(ctx context.Context, t Target) {
	for w.group == nil {
		done := ctx.Done()
		g, ok := groups.Load(done)
		if !ok {
			g, _ = groups.LoadOrStore(done, &group{done: done})
		}
		w.group = g.(*group).add(ctx, w, t)
	}
}

// Stop lets go of the context. The target is still told if that is under way.
func (w *Watch) Stop() {
	if w.group != nil {
		w.group.remove(w)
		w.group = nil
	}
}

// groups maps a context's Done channel to its *group, while that has members.
var groups sync.Map

// A group is the watches whose contexts end with one channel.
type group struct {
	done <-chan struct{}

	mu      sync.Mutex
	members list.List[Watch, *Watch]
	owner   *Watch // whose context the AfterFunc is on
	stop    func() bool
	retired bool // it has left groups
}

// add returns g with w in its list, or nil if it is too late for that.
func (g *group) add(ctx context.Context, w *Watch, t Target) *group {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.retired {
		return nil
	}
	w.ctx, w.target = ctx, t
	g.members.PushBack(w)
	if g.owner == nil {
		g.owner, g.stop = w, context.AfterFunc(ctx, g.fire)
	}
	return g
}

func (g *group) remove(w *Watch) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w.ctx == nil {
		return // fire has taken it out
	}
	g.members.Remove(w)
	w.ctx = nil
	if w != g.owner || !g.stop() {
		return
	}
	// The AfterFunc would keep the values in w's context. The latest member
	// will stay longest.
	if heir := g.members.Back(); heir != nil {
		g.owner, g.stop = heir, context.AfterFunc(heir.ctx, g.fire)
	} else {
		g.retireLocked()
	}
}

func (g *group) retireLocked() {
	g.retired, g.owner, g.stop = true, nil, nil
	groups.CompareAndDelete(g.done, g)
}

func (g *group) fire() {
	later := new(serial.Queues)
	for t := g.next(); t != nil; t = g.next() {
		t.ContextEnded(later)
	}
}

// next takes out the first member, and returns its target or nil.
func (g *group) next() Target {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.retired {
		g.retireLocked()
	}
	w := g.members.PopFront()
	if w == nil {
		return nil
	}
	w.ctx = nil
	return w.target
}
