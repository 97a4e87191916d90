package executor

import (
	"context"
	"runtime/pprof"
	"time"

	"github.com/executor/executor/internal/adaptive"
	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/life"
	"github.com/executor/executor/internal/monitor"
)

// An Option configures a new pool.
type Option func(*config) error

// setup is the settings that last as long as the pool.
type setup struct {
	queue       *Queue
	policy      RejectPolicy
	eager       bool
	chosePolicy bool // policy is not just the default
	adaptive    bool
	maxWait     time.Duration // 0 for no bound
	single      bool          // one worker for good, and tasks in order
	init        func(context.Context) (state any, cleanup func(), err error)
}

// limits is the settings that can change.
type limits struct {
	core, max   int
	keepAlive   time.Duration
	coreTimeout bool
}

type config struct {
	reporting
	setup
	limits
	scheduled bool
	ceiling   int // an adaptive pool's max; core is its min
	observers []Observer
}

func set(apply func(*config)) Option {
	return func(c *config) error { apply(c); return nil }
}

// setNotNil is set for a setting that may not be nil.
func setNotNil(what string, present bool, apply func(*config)) Option {
	if !present {
		return func(*config) error { return invalid("%s is nil", what) }
	}
	return set(apply)
}

// WithName names the pool. The name appears in errors, logs, [Stats] and
// [TaskInfo], and in the workers' profiler label "pool".
func WithName(name string) Option { return set(func(c *config) { c.name = name }) }

// WithQueue sets the pool's queue. Each pool needs a queue of its own.
func WithQueue(q *Queue) Option {
	return setNotNil("the queue", q != nil, func(c *config) { c.queue = q })
}

// WithRejectPolicy sets what the pool does with a task when it is full. The
// default is [Abort]. The pool must have a bounded queue or [WithMaxWait],
// since otherwise it is never full.
func WithRejectPolicy(policy RejectPolicy) Option {
	return setNotNil("the reject policy", policy != nil, func(c *config) { c.policy, c.chosePolicy = policy, true })
}

// WithKeepAlive sets how long a worker above core waits for a task before it
// exits. The default is 60 seconds. d must not be negative.
func WithKeepAlive(d time.Duration) Option { return set(func(c *config) { c.keepAlive = d }) }

// WithCoreTimeout makes core workers exit after the keep-alive too, so that an
// idle pool has no goroutines.
func WithCoreTimeout() Option { return set(func(c *config) { c.coreTimeout = true }) }

// WithEagerGrowth makes the pool grow to max workers before it queues any task.
// By default it grows past core only once its queue is full.
func WithEagerGrowth() Option { return set(func(c *config) { c.eager = true }) }

// WithErrorHandler sets the function that the pool calls for errors that could
// otherwise go unnoticed. These are every panic and [runtime.Goexit], and every
// error that no future or return value carries. The handler gets the context
// that the task was submitted with.
//
// The default handler logs to [log/slog.Default], and ignores [ErrDiscarded].
// If a fan-out call had already canceled the function that failed, it logs at
// debug level, unless the function panicked.
//
// The rules for [Hooks] apply to the handler too.
func WithErrorHandler(handler func(context.Context, error)) Option {
	return setNotNil("the error handler", handler != nil, func(c *config) { c.handler = handler })
}

// WithHooks adds hooks to the pool. It may be passed more than once.
func WithHooks(h Hooks) Option { return set(func(c *config) { c.addHooks(h) }) }

func (c *config) addHooks(h Hooks) {
	if h.BeforeRun != nil || h.AfterRun != nil || h.NotRun != nil {
		c.hooks = append(c.hooks, h)
	}
}

func newPool(c config, queue *Queue, opts []Option) (*Pool, error) {
	c.queue, c.keepAlive = queue, time.Minute
	if err := c.apply(opts); err != nil {
		return nil, err
	}
	q := c.queue
	p := &Pool{
		reporting: c.reporting,
		setup:     c.setup,
		limits:    c.limits,
		isFIFO:    q.order == nil,
		timed:     q.delayed || len(c.hooks) > 0,
		cascades:  q.order == nil && !c.eager,
		labels:    context.Background(),
		done:      make(chan struct{}),
	}
	p.tenants, _ = q.order.(*tenants)
	if c.maxWait > 0 || c.adaptive || p.tenants != nil {
		p.load = new(load)
	}
	if p.tenants != nil {
		p.tenants.load = p.load
	}
	p.life, p.endLife = context.WithCancelCause(context.Background())
	p.open, p.endOpen = context.WithCancel(context.Background())
	p.lifeHolder = life.Hold(p.life)
	if p.name != "" {
		p.labels = pprof.WithLabels(p.labels, pprof.Labels("pool", p.name))
	}
	p.errSaturated, p.errShutdown = p.named(ErrSaturated), p.named(ErrShutdown)
	p.errDiscarded, p.errStopped = p.named(ErrDiscarded), p.named(ErrStopped)
	for _, s := range []*location{&p.inQueue, &p.inNext, &p.inLine, &p.forToken, &p.withPolicy, &p.moving} {
		s.pool, s.waitChans = p, &p.waitChans
	}
	p.running = location{claimed: true, waitChans: &p.waitChans}
	p.withPolicy.rejected = true
	p.alarm = clock.Never
	p.monitorHolder = monitor.Hold(monitored{p})
	q.pool = p
	if c.adaptive {
		p.load.sizer = adaptive.New(c.core, c.ceiling, &p.load.runs)
		p.followSizerLocked()
	}
	if err := p.addTo(c.observers); err != nil {
		return nil, err
	}
	return p, nil
}

// apply applies opts, checks the result, and if all is well takes the queue.
func (c *config) apply(opts []Option) error {
	for i, opt := range opts {
		if opt == nil {
			return invalid("option %d is nil", i)
		}
		if err := opt(c); err != nil {
			return err
		}
	}
	if c.adaptive && c.maxWait == 0 && c.queue.canForecast() {
		c.maxWait = time.Minute
	}
	if !c.chosePolicy {
		c.policy = Abort
	}
	if c.maxWait > 0 && !c.queue.canForecast() {
		return invalid("max wait is %v, which needs a queue whose waits can be foreseen; use NewLinkedQueue or NewArrayQueue, or NewFairQueue", c.maxWait)
	}
	if err := c.check(c.limits, c.queue.capacity); err != nil {
		return err
	}
	switch q := c.queue; {
	case q.delayed && !c.scheduled:
		return invalid("a delay queue needs a scheduled pool; use NewScheduledPool")
	case !q.delayed && c.scheduled:
		return invalid("a scheduled pool needs a delay queue; use NewDelayQueue")
	case c.single && q.order != nil && !q.delayed:
		return invalid("a single pool runs tasks in order, and this queue reorders them; use NewFixedPool(1)")
	case !q.owned.CompareAndSwap(false, true):
		return invalid("the queue belongs to another pool; make one for each")
	}
	return nil
}

// check checks the settings that can change against each other and the rest.
func (s *setup) check(l limits, capacity int) error {
	for _, err := range []error{
		atLeast("core", l.core, 0),
		atLeast("max", l.max, 1),
		atLeast("keep-alive", l.keepAlive, 0),
	} {
		if err != nil {
			return err
		}
	}
	switch {
	case l.core > l.max:
		return invalid("core is %d; it must be at most max, which is %d", l.core, l.max)
	case s.neverFills(capacity) && l.max > max(l.core, 1) && !s.eager:
		return invalid("max is %d, but an unbounded queue never fills, so the pool would not grow past core, which is %d; "+
			"bound the queue, make core equal to max, or use WithEagerGrowth or WithMaxWait", l.max, l.core)
	case s.chosePolicy:
		return s.checkPolicy(s.policy, capacity)
	}
	return nil
}

func (s *setup) neverFills(capacity int) bool { return capacity == Unbounded && s.maxWait == 0 }

func (s *setup) checkPolicy(policy RejectPolicy, capacity int) error {
	f, isFunc := policy.(RejectFunc)
	switch {
	case policy == nil, isFunc && f == nil:
		return invalid("the reject policy is nil")
	case s.neverFills(capacity):
		return invalid("a reject policy has no effect with an unbounded queue; give WithQueue a bounded one, or use WithMaxWait")
	case policy == discardOldest && s.queue.order != nil:
		return invalid("DiscardOldest needs a first-in, first-out queue; use a linked or array queue, or Discard")
	case policy == callerRuns && s.single:
		return invalid("CallerRuns would run a single pool's tasks at once and out of order; use Block")
	}
	return nil
}
