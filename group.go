package executor

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Group runs functions on a shared executor and waits for them, like
// errgroup.Group. The first error cancels the other functions.
//
// Unlike in errgroup, each function gets its own context, which is canceled
// when that function returns. Functions that have not started when the group
// fails never start.
type Group struct {
	ctx  context.Context
	exec Executor

	limit atomic.Int64  // zero for none
	freed chan struct{} // notified when there may be room under the limit

	mu       sync.Mutex // held to replace errGroup
	errGroup atomic.Pointer[errGroup]
}

// NewGroup returns a group that runs its functions on e, and is canceled with
// ctx. If ctx is the context of a task on the same pool, Wait cannot deadlock:
// see [Future.Join].
//
// NewGroup panics with [ErrInvalid] if ctx or e is nil.
func NewGroup(ctx context.Context, e Executor) *Group {
	check(checkCall(ctx, e, true))
	return &Group{ctx: ctx, exec: e, freed: make(chan struct{}, 1)}
}

// SetLimit makes Go block while n of the group's functions are unfinished. Go
// stops blocking if the group fails or its context is done. A negative n means
// no limit, which is the default. SetLimit may be called at any time, and
// panics with [ErrInvalid] if n is 0.
//
// If the group's context is a task's, a blocked Go runs the group's functions
// itself, as [Future.Join] does. But a function of the group that calls Go
// counts toward the limit, and so can deadlock.
func (g *Group) SetLimit(n int) {
	check(g.checkMade())
	if n == 0 {
		panic(invalid("the group's limit is 0, so Go would block forever; it must be at least 1, or negative for none"))
	}
	g.limit.Store(int64(max(n, 0)))
	notify(g.freed)
}

// Go adds fn to the group. It may be called from any goroutine, including from
// the group's own functions, and again after Wait has returned. If the group
// has failed, fn does not run.
//
// A full executor can reject fn only if the group has no unfinished functions,
// and the rejection is then the group's error. Otherwise fn waits in the group
// until the executor has room.
//
// If the executor is a wrapper that blocks, Go may block too, until Wait has
// been called.
func (g *Group) Go(fn func(context.Context) error) {
	if g.checkMade() != nil {
		return // Wait says why
	}
	t, full := g.add()
	if full {
		t = g.addWhenFree(t)
	}
	if t == nil {
		return
	}
	m := &member{errGroup: t, fn: fn}
	m.job.tie(t.ctx, m)
	t.submit(&m.job, 0, checkCall(t.ctx, g.exec, fn != nil))
}

// add adds a function to the group's errGroup, unless that is full, and returns
// it. It returns nil if the group has failed and been waited for.
func (g *Group) add() (t *errGroup, full bool) {
	for {
		t = g.errGroup.Load()
		if t != nil {
			if added, full := t.add(g.limit.Load()); added || full {
				return t, full
			}
			if t.err() != nil {
				return nil, false
			}
		}
		g.renew(t)
	}
}

// renew replaces an errGroup that has finished, or nil, unless somebody else
// has.
func (g *Group) renew(old *errGroup) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.errGroup.Load() == old {
		t := &errGroup{freed: g.freed}
		t.init(g.ctx, g.exec, Unbounded)
		g.errGroup.Store(t)
	}
}

// addWhenFree is add for a caller that has found t full.
func (g *Group) addWhenFree(t *errGroup) *errGroup {
	defer notify(g.freed) // one notice may stand for several ends, and others may wait
	for full := true; full; {
		await(t.waiter, g.freed, t.ctx.Done())
		if t.waiter != nil {
			notify(t.waiter.signal) // in case this caller took a signal that Wait needs
		}
		t, full = g.add()
	}
	return t
}

// Wait waits until all of the group's functions have returned or been canceled,
// and returns the first error. That may be a function's error, a [*PanicError],
// a rejection, or the context's error if the context kept a function from
// starting.
//
// Later errors go to the pool's error handler, unless they only repeat the
// cancellation.
func (g *Group) Wait() error {
	if err := g.checkMade(); err != nil {
		return err
	}
	if t := g.errGroup.Load(); t != nil {
		return t.wait(func() {})
	}
	return nil
}

func (g *Group) checkMade() error {
	if g == nil || g.exec == nil {
		return invalid("the Group is nil or zero; make one with NewGroup")
	}
	return nil
}

// A member is one of a group's functions.
type member struct {
	*errGroup
	job job
	fn  func(context.Context) error
}

func (m *member) call(ctx context.Context) error { return m.fn(ctx) }

func (m *member) function() uintptr { return entryOf(m.fn) }

func (m *member) done() {
	m.fn = nil
	m.errGroup.done()
}
