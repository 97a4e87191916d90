package executor

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Group is errgroup on a shared executor: it runs functions, cancels the rest at
// the first error, and waits for them all.
type Group struct {
	ctx  context.Context
	exec Executor

	limit atomic.Int64  // zero for none
	freed chan struct{} // notified when there may be room under the limit

	mu       sync.Mutex // held to replace errGroup
	errGroup atomic.Pointer[errGroup]
}

// NewGroup returns a group that runs its functions on e, tied to ctx. If ctx is
// the context of a task in the same pool, Wait lends that task's place.
//
// NewGroup panics with [ErrInvalid] if ctx or e is nil.
func NewGroup(ctx context.Context, e Executor) *Group {
	check(checkCall(ctx, e, true))
	return &Group{ctx: ctx, exec: e, freed: make(chan struct{}, 1)}
}

// SetLimit makes Go block while n functions are unfinished, or until the group fails or its
// context ends. A negative n means no limit. It may be called at any time.
//
// While Go blocks, a group whose context is a task's runs its functions in that task's place. One
// of the group's own functions that calls Go counts toward the limit, and so can deadlock.
//
// SetLimit panics with [ErrInvalid] if n is 0.
func (g *Group) SetLimit(n int) {
	check(g.checkMade())
	if n == 0 {
		panic(invalid("the group's limit is 0, so Go would block for ever; it must be at least 1, or negative for none"))
	}
	g.limit.Store(int64(max(n, 0)))
	notify(g.freed)
}

// Go adds fn to the group. It may be called from any goroutine, including the
// group's own functions while Wait runs, and again after Wait.
//
// If none of the group's functions is unfinished, fn meets the executor's reject
// policy, and a refusal is the group's error. Otherwise it waits in the group for
// as long as the executor has no room. Once the group has failed, fn does not run.
//
// Until Wait is called, Go may call a wrapper itself, and so waits if that does.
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

// add adds a function to the group's errGroup, unless that is full, and returns it. It returns nil
// if the group has failed and been waited for.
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

// renew replaces an errGroup that has finished, or nil, unless somebody else has.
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

// Wait waits until none of the group's functions is running or waiting, and
// returns the first error: a function's, a [*PanicError], a refusal, or the
// context's if that kept a function from starting. Later errors, other than the
// cancellation that the first one caused, go to the error handler.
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
