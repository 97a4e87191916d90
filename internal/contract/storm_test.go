package contract

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

// A storm is clients that make every kind of call on one pool at once, on real
// goroutines, and a ticket for each task, to be audited afterwards. The stress test and
// the soak both use it.
type storm struct {
	t       *testing.T
	pool    *executor.ScheduledPool // only its Pool, unless delayed
	spare   *executor.Pool          // where the user's policy or a wrapper passes tasks; nil with neither
	limit   *executor.Limiter
	keyed   *executor.Keyed[int]
	page    *inspect.Page // may be nil
	delayed bool
	adapts  bool // the pool is adaptive
	elastic bool // clients change the queue's capacity
	wraps   bool // lanes may be behind wrappers
	ceiling int  // max is never above this
	onlyOwn bool // the policy runs nothing beside the workers
	stopAt  int  // the step at which a client shuts the pool down, if not 0

	running, inLimit gauge
	inKey            [4]gauge
	hooksOpen, inits atomic.Int64
	tasks            atomic.Int64 // that have run and been audited
}

const limitWidth = 2

// A ticket is the record of one task, or of one call of a helper.
type ticket struct {
	detached bool
	runs     atomic.Int32
	ends     atomic.Int32 // for a detached task: it ran, was refused, was reported or was returned
	owed     atomic.Int32 // calls of OnDone
	future   *executor.Future[struct{}]
}

func ticketOf(ctx context.Context) *ticket {
	tk, _ := ctx.Value(key{}).(*ticket)
	return tk
}

// reported counts an error that has reached a handler as the end of a task that did not run.
func reported(ctx context.Context) {
	if tk := ticketOf(ctx); tk != nil && tk.detached && tk.runs.Load() == 0 {
		tk.ends.Add(1)
	}
}

// A ticketLog is the log that hears of tasks that have reached no pool.
type ticketLog struct{ slog.Handler }

func (ticketLog) Enabled(context.Context, slog.Level) bool        { return true }
func (ticketLog) Handle(ctx context.Context, _ slog.Record) error { reported(ctx); return nil }

func logToTickets(t *testing.T) {
	was := slog.Default()
	slog.SetDefault(slog.New(ticketLog{slog.DiscardHandler}))
	t.Cleanup(func() { slog.SetDefault(was) })
}

func (s *storm) require(ok bool, format string, args ...any) {
	if !ok {
		s.t.Errorf(format, args...)
	}
}

// newStorm makes a pool with random settings, and a queue of the given kind.
func newStorm(t *testing.T, r *rand.Rand, kind string, capacity int, policy string) *storm {
	s := &storm{t: t, delayed: kind == "delay", ceiling: 1 + r.IntN(6), onlyOwn: policy != "CallerRuns" && policy != "own"}
	s.wraps = r.IntN(3) == 0
	s.onlyOwn = s.onlyOwn && !s.wraps
	queue, reject := executor.NewSynchronousQueue(), policies[policy]
	switch kind {
	case "synchronous":
	case "delay":
		queue = executor.NewDelayQueue(capacity)
	case "fair":
		queue = executor.NewFairQueue(capacity)
	case "adaptive":
		queue = executor.NewLinkedQueue(capacity)
	default:
		queue = queues[kind](capacity)
	}
	fifo := kind == "linked" || kind == "array" || kind == "adaptive"
	s.adapts = kind == "adaptive" || kind == "fair" && r.IntN(2) == 0
	s.elastic = kind == "adaptive" || kind != "array" && kind != "synchronous" && r.IntN(3) == 0
	handler := executor.WithErrorHandler(func(ctx context.Context, _ error) { reported(ctx) })
	if policy == "own" || s.wraps {
		s.spare = executor.NewCachedPool(handler, executor.WithKeepAlive(ms))
	}
	if policy == "own" {
		reject = executor.RejectFunc(s.reject)
	} else if policy == "DiscardOldest" && !fifo && kind != "synchronous" {
		reject = executor.Discard
	}
	opts := []executor.Option{handler, executor.WithQueue(queue), under(reject)}
	for _, opt := range []executor.Option{
		executor.WithEagerGrowth(), executor.WithName("storm"), executor.WithKeepAlive(0),
		executor.WithHooks(executor.Hooks{
			BeforeRun: func(ctx context.Context, _ executor.TaskInfo) context.Context {
				s.hooksOpen.Add(1)
				s.linger()
				return ctx
			},
			AfterRun: func(context.Context, executor.TaskInfo, error) { s.hooksOpen.Add(-1); s.misbehave() },
			NotRun:   func(context.Context, executor.TaskInfo, error) { s.misbehave() },
		}),
		executor.WithWorkerInit(func(context.Context) (any, func(), error) {
			if rand.IntN(8) == 0 {
				return nil, nil, errInit
			}
			s.inits.Add(1)
			return nil, func() { s.inits.Add(-1) }, nil
		}),
	} {
		if r.IntN(4) == 0 {
			opts = append(opts, opt)
		}
	}
	if r.IntN(4) == 0 {
		s.page = inspect.New()
		opts = append(opts, executor.WithName("storm"), executor.WithObserver(s.page))
	}
	if (fifo || kind == "fair") && r.IntN(3) == 0 {
		opts = append(opts, executor.WithMaxWait(time.Duration(1+r.IntN(1e6))))
	}
	switch {
	case s.delayed:
		s.pool = executor.NewScheduledPool(s.ceiling, opts...)
	case s.adapts:
		s.pool = &executor.ScheduledPool{Pool: executor.NewAdaptivePool(1, s.ceiling, opts...)}
	default:
		s.pool = &executor.ScheduledPool{Pool: executor.NewFixedPool(s.ceiling, opts...)}
	}
	s.limit = executor.NewLimiter(s.wrap(r, s.pool), limitWidth, 8)
	s.keyed = executor.NewKeyed[int](s.wrap(r, []executor.Executor{s.pool, s.limit}[r.IntN(2)]), 1, 8)
	return s
}

// linger is a hook or callback that is sometimes slow, and sometimes submits a task and waits for it.
// The wait has a limit, since the pool's only worker may be the one that waits.
func (s *storm) linger() {
	switch rand.IntN(48) {
	case 0:
		time.Sleep(20 * time.Microsecond)
	case 1:
		ctx, cancel := context.WithTimeout(context.WithValue(bg, key{}, new(ticket)), 100*time.Microsecond)
		defer cancel()
		_, _ = executor.Submit(ctx, s.pool, one).Get(ctx)
	}
}

var clientFrame = regexp.MustCompile(`contract\.(\(\*client\)|\(\*storm\)\.(blow|linger)|Test)`)

// misbehave is linger that sometimes calls Goexit, unless a client or BeforeRun is under it, whose records that would spoil.
func (s *storm) misbehave() {
	if s.linger(); rand.IntN(48) == 0 && !clientFrame.Match(debug.Stack()) {
		runtime.Goexit()
	}
}

// callback returns what settles one of the calls of OnDone that tk is owed.
func (s *storm) callback(tk *ticket) func(struct{}, error) {
	return func(struct{}, error) {
		tk.owed.Add(-1)
		s.misbehave()
	}
}

// wrap may put e behind a wrapper that routes, waits, refuses and runs tasks inline.
func (s *storm) wrap(r *rand.Rand, e executor.Executor) executor.Executor {
	if !s.wraps || r.IntN(2) == 0 {
		return e
	}
	return executor.ExecutorFunc(func(t executor.Task) error {
		switch rand.IntN(32) {
		case 0:
			time.Sleep(10 * time.Microsecond)
		case 1:
			return executor.ErrSaturated
		case 2:
			return errBoom
		case 3, 4:
			t.Run()
			return nil
		case 5, 6:
			return s.spare.ExecuteTask(t)
		case 7:
			return e.ExecuteTask(t.OnDone(func(error) {}))
		}
		return e.ExecuteTask(t)
	})
}

// reject does one of the things that a user's policy can.
func (s *storm) reject(p *executor.Pool, t executor.Task) error {
	switch rand.IntN(7) {
	case 0:
		t.Run()
	case 1:
		go t.Run()
	case 2:
		t.Drop(nil)
	case 3:
		go t.Drop(nil)
	case 4:
		return s.spare.ExecuteTask(t)
	case 5:
		return executor.Block.Reject(p, t)
	default:
		return errBoom
	}
	return nil
}

// A client is one goroutine of a storm.
type client struct {
	*storm
	*rand.Rand
	tickets []*ticket
	last    executor.Stats
}

// blow has clients take steps, and audits every task once they have finished.
func (s *storm) blow(r *rand.Rand, clients, steps int) {
	all := make([]*client, clients)
	var wg sync.WaitGroup
	for i := range all {
		c := &client{storm: s, Rand: rand.New(rand.NewPCG(r.Uint64(), 0))}
		all[i] = c
		wg.Go(func() {
			for step := 1; step <= steps; step++ {
				if c.step(); step == s.stopAt && i < 2 {
					c.stop(c.IntN(2) == 0)
				}
			}
		})
	}
	if wg.Wait(); s.stopAt > 0 {
		s.close()
	}
	for _, c := range all {
		for _, tk := range c.tickets {
			s.audit(tk)
		}
	}
	s.require(s.running.peak() <= s.ceiling, "%d ran at once, with a max of %d", s.running.peak(), s.ceiling)
	s.require(s.inLimit.peak() <= limitWidth, "%d ran at once in the Limit", s.inLimit.peak())
	for i := range s.inKey {
		s.require(s.inKey[i].peak() <= 1, "%d ran at once for one key", s.inKey[i].peak())
	}
}

func (s *storm) stop(now bool) {
	if rand.IntN(2) == 0 {
		l := []settable{s.limit, s.keyed}[rand.IntN(2)]
		assert.NoError(s.t, l.Close())
		s.require(!l.Stats().Paused, "a limiter is paused after Close")
	}
	if !now {
		_ = s.pool.Shutdown(endedCtx())
		return
	}
	for _, task := range s.pool.ShutdownNow() {
		if tk := ticketOf(task.Context()); tk != nil && tk.detached {
			tk.ends.Add(1)
		}
	}
}

func (s *storm) close() {
	assert.NoError(s.t, s.pool.Close())
	assert.NoError(s.t, errors.Join(s.keyed.Close(), s.limit.Close()))
	st := s.pool.Stats()
	assert.NoError(s.t, checkStats(st))
	s.require(st.Workers+st.Queued+st.Blocked+st.OnCaller+st.Waiting == 0 && st.Largest <= s.ceiling, "at termination: %+v", st)
	s.require(s.hooksOpen.Load() == 0 && s.inits.Load() == 0, "an AfterRun or a cleanup was not called")
	if s.spare != nil {
		assert.NoError(s.t, s.spare.Close())
	}
}

// audit checks that a task ended once. If the pool is to go on, it waits for that end.
func (s *storm) audit(tk *ticket) {
	over := func() bool {
		return tk.owed.Load() <= 0 && (tk.detached && tk.ends.Load() > 0 || tk.future != nil && isClosed(tk.future.Done()))
	}
	for (s.stopAt == 0 || s.spare != nil) && !over() {
		time.Sleep(50 * time.Microsecond)
	}
	runs := tk.runs.Load()
	s.tasks.Add(int64(runs))
	switch {
	case !over() || runs > 1 || tk.ends.Load() > 1 || tk.owed.Load() != 0:
		s.t.Errorf("a task ran %d times, ended %d times and is owed %d calls of OnDone; over: %t",
			runs, tk.ends.Load(), tk.owed.Load(), over())
	case tk.future != nil && (runs == 0) != (tk.future.Status() == executor.StatusNotRun):
		s.t.Errorf("a task ran %d times, and its future is %v", runs, tk.future.Status())
	}
}

// leaf is the body of a task that waits for no other.
func (s *storm) leaf(tk *ticket, how int, gauges ...*gauge) error {
	if tk.runs.Add(1); tk.detached {
		defer tk.ends.Add(1)
	}
	s.require(s.spare != nil || !isClosed(s.pool.Done()), "a task started after termination")
	for _, g := range gauges {
		if g != &s.running || s.onlyOwn {
			defer g.enter()()
		}
	}
	switch how {
	case 0:
		panic(errCrash)
	case 1:
		return errBoom
	case 2, 3, 4, 5:
		runtime.Gosched()
	case exitGoroutine:
		runtime.Goexit()
	}
	return nil
}

const endings, exitGoroutine = 64, -1
