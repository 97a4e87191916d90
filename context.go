package executor

import (
	"context"
	"fmt"
	"reflect"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/monitor"
)

// An env is where a function runs. Each runner has its own.
type env struct {
	pool  *Pool // nil on an executor that is not a Pool
	state any   // what the worker's init returned
	loans       // of the task that is running
}

// A taskContext is the context of one run of a task, and that run's place in
// its pool. A detached task gets it as it is, and a tied one inside a
// tiedContext.
//
// Each run has its own: a function may keep its context after it returns, and
// must not then be able to lend the place of a later task.
type taskContext struct {
	*origin
	flags atomic.Uint32
}

// An origin is the part of a taskContext that the contexts in one block share.
type origin struct {
	parent context.Context
	env    *env // set before the function starts
}

// A singleContext is a context that shares nothing, in one allocation.
type singleContext struct {
	tiedContext
	own origin
}

// init sets up the context. at is nil if it is made before its function starts.
func (s *singleContext) init(parent context.Context, at *env) *tiedContext {
	s.origin, s.own = &s.own, origin{parent, at}
	if at == nil {
		s.flags.Store(unstarted)
	}
	return &s.tiedContext
}

// The flags of a taskContext.
const (
	placeClosed = 1 << iota // the function has returned, so there is nothing to lend
	unstarted               // it was made in advance, and has no env yet
	visited                 // somebody has looked at its loans
	piped                   // it has started a pipe, whose input is on another goroutine
	hasSlots                // its task has a slot of a Limiter or key
	labelsRead              // off a worker, the function has asked for its profiler labels, as pprof.Do does
	offWorker               // it is on a caller's goroutine, or in place
	endedByReturn
	endedByCancel
	endedByStop

	ended = endedByReturn | endedByCancel | endedByStop
)

type taskKey struct{}

// taskContextOf returns the innermost task's context that ctx derives from, or
// nil.
func taskContextOf(ctx context.Context) *taskContext {
	r, _ := ctx.Value(taskKey{}).(*taskContext)
	return r
}

// tiedKey finds the tiedContext of the innermost task that has one.
type tiedKey struct{}

var withoutCancelType = reflect.TypeOf(context.WithoutCancel(context.Background()))

// valuesOf returns a context with the values of ctx, for a detached task. It
// steps over other tasks' contexts, or a task that submits itself again would
// build an endless chain.
func valuesOf(ctx context.Context) context.Context {
	for {
		switch outer := ctx.(type) {
		case *taskContext:
			ctx = outer.parent
		case *tiedContext:
			ctx = outer.parent
		case placeless:
			ctx = outer.Context
		default:
			task := uncanceledTask(ctx)
			if task == nil {
				return ctx
			}
			ctx = task.parent
		}
	}
}

// uncanceledTask returns the task's context of which ctx is
// context.WithoutCancel, or nil.
func uncanceledTask(ctx context.Context) *taskContext {
	if reflect.TypeOf(ctx) != withoutCancelType {
		return nil
	}
	if r, ok := ctx.Value(tiedKey{}).(*tiedContext); ok && ctx == context.WithoutCancel(r) {
		return &r.taskContext
	}
	if r := taskContextOf(ctx); r != nil && ctx == context.WithoutCancel(r) {
		return r
	}
	return nil
}

// parentFor is valuesOf for a tied task, whose parent must also end as ctx
// does.
func parentFor(ctx context.Context) context.Context {
	if attempt, ok := ctx.(placeless); ok {
		ctx = attempt.Context
	}
	if uncanceledTask(ctx) == nil {
		return ctx
	}
	values := valuesOf(ctx)
	if reflect.TypeOf(values) == withoutCancelType {
		return values
	}
	return context.WithoutCancel(values)
}

func (r *taskContext) pool() *Pool { return r.env.pool }

// life returns the context that ends when the run's pool stops or terminates.
func (r *taskContext) life() context.Context {
	if p := r.pool(); p != nil {
		return p.life
	}
	return context.Background()
}

func (r *taskContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (r *taskContext) Done() <-chan struct{}       { return r.life().Done() }
func (r *taskContext) Err() error                  { return r.life().Err() }
func (r *taskContext) String() string              { return fmt.Sprintf("executor.Task(%T)", r.parent) }

func (r *taskContext) Value(key any) any {
	p := r.pool()
	if p == nil {
		return r.value(context.WithoutCancel(r.parent), key)
	}
	// The one key that life answers is the one by which package context finds a
	// cause and links children without a goroutine. The parent must not answer
	// it.
	if v := p.life.Value(key); v != nil {
		return v
	}
	return r.value(r.parent, key)
}

// labelled answers only the key under which package pprof keeps its labels.
var labelled = pprof.WithLabels(context.Background(), pprof.Labels())

// value looks key up in values, to whose profiler labels it adds the pool's.
func (r *taskContext) value(values context.Context, key any) any {
	if key == (taskKey{}) {
		return r
	}
	if key == (monitor.PoolKey{}) && r.pool() != nil {
		return monitored{r.pool()}
	}
	if labelled.Value(key) == nil {
		return values.Value(key)
	}
	if r.flags.Load()&offWorker != 0 {
		r.flags.Or(labelsRead)
	}
	if p := r.pool(); p != nil && p.name != "" {
		values = pprof.WithLabels(values, pprof.Labels("pool", p.name))
	}
	return values.Value(key)
}

// A tiedContext is a taskContext that ends with its caller's, or when told.
// Most functions never wait on their context, so the real one is built only
// when Done is called or there is an end to tell of; until then an end is just
// a flag.
type tiedContext struct {
	taskContext
	built atomic.Pointer[builtContext]
}

type builtContext struct {
	context.Context
	cancel context.CancelCauseFunc
}

var errReturned error = &kindError{context.Canceled,
	"executor: the task's function returned, which ends its context; finish using it inside the task"}

func (r *tiedContext) Deadline() (time.Time, bool) { return r.parent.Deadline() }
func (r *tiedContext) Done() <-chan struct{}       { return r.build().Done() }

func (r *tiedContext) Err() error {
	if r.flags.Load()&ended == 0 && r.parent.Err() == nil {
		return nil
	}
	return r.build().Err()
}

func (r *tiedContext) Value(key any) any {
	if key == (tiedKey{}) {
		return r
	}
	if r.flags.Load()&ended == 0 && r.built.Load() == nil {
		return r.value(r.parent, key)
	}
	return r.value(r.build().Context, key)
}

// end ends the context for the reason why, unless it has ended already.
//
// end sets the flag and then looks for a built context; build publishes the
// context and then looks at the flag. One of them sees the other.
func (r *tiedContext) end(why uint32) {
	if r.parent.Err() == nil {
		for {
			flags := r.flags.Load()
			if flags&ended != 0 || r.flags.CompareAndSwap(flags, flags|why) {
				break
			}
		}
	}
	if r.built.Load() != nil {
		r.build()
	}
}

// build returns the real context, up to date with the flags.
func (r *tiedContext) build() *builtContext {
	b := r.built.Load()
	if b == nil {
		parent := r.parent
		if r.flags.Load()&ended != 0 {
			parent = context.WithoutCancel(parent) // if it has ended too, that was later
		}
		ctx, cancel := context.WithCancelCause(parent)
		b = &builtContext{ctx, cancel}
		if !r.built.CompareAndSwap(nil, b) {
			cancel(nil)
			b = r.built.Load()
		}
	}
	switch r.flags.Load() & ended {
	case endedByReturn:
		b.cancel(errReturned)
	case endedByCancel:
		b.cancel(context.Canceled)
	case endedByStop:
		b.cancel(ErrStopped)
	}
	return b
}

// isEndOf reports whether err only repeats that ctx has ended.
func isEndOf(ctx context.Context, err error) bool {
	if ctx.Err() == nil {
		return false
	}
	return is(err, ctx.Err()) || is(err, context.Cause(ctx))
}
