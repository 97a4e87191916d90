package contract

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor"
	"github.com/executor/executor/batch"
)

func (c *client) ticket(ctx context.Context, detached bool) (context.Context, *ticket) {
	tk := &ticket{detached: detached}
	c.tickets = append(c.tickets, tk)
	return context.WithValue(ctx, key{}, tk), tk
}

// route picks an executor, and the gauges that its tasks must keep within bounds.
func (c *client) route() (e executor.Executor, gauges []*gauge) {
	switch k := c.IntN(len(c.inKey)); c.IntN(10) {
	case 0, 1:
		return c.limit, []*gauge{&c.running, &c.inLimit}
	case 2, 3:
		return c.keyed.For(k), []*gauge{&c.running, &c.inKey[k]}
	case 4:
		return c.pool.WithPolicy([]executor.RejectPolicy{executor.Block, executor.CallerRuns}[k%2]), nil
	}
	return c.pool, []*gauge{&c.running}
}

func (c *client) step() {
	ctx, cancel := context.WithCancel(executor.ContextWithTenant(executor.ContextWithPriority(bg, c.IntN(3)), strconv.Itoa(c.IntN(5)), 1+c.IntN(3)))
	defer cancel()
	if c.IntN(8) == 0 {
		defer time.AfterFunc(c.moment(), cancel).Stop()
	}
	switch op := c.IntN(28); {
	case op > 25:
		c.batches(ctx)
	case op > 23:
		c.nestInLane(ctx)
	case op == 20:
		c.retry(ctx)
	case op == 21:
		c.promise(ctx)
	case op > 21:
		c.tune()
	case op < 5:
		e, gauges := c.route()
		for range 1 + c.IntN(40) {
			c.execute(ctx, e, gauges)
		}
	case op < 11:
		c.futures(ctx)
	case op < 14:
		e, gauges := c.route()
		c.fanOut(ctx, e, gauges...)
	case op < 16:
		c.nest(ctx)
	case op < 18 && c.delayed:
		c.schedule(ctx)
	default:
		c.manage()
	}
}

func (c *client) moment() time.Duration { return time.Duration(c.IntN(100_000)) }

// ending picks how a function ends. Goexit is only for one that a worker will run.
func (c *client) ending(gauges []*gauge) int {
	if c.onlyOwn && gauges != nil && c.IntN(4*endings) == 0 {
		return exitGoroutine
	}
	return c.IntN(endings)
}

// sometimesWrap may put e behind a wrapper that asks for OnDone.
func (c *client) sometimesWrap(e executor.Executor, tk *ticket) executor.Executor {
	if c.IntN(16) > 0 {
		return e
	}
	return executor.ExecutorFunc(func(t executor.Task) error {
		err := e.ExecuteTask(t.OnDone(func(error) { tk.owed.Add(-1) }))
		if err == nil {
			tk.owed.Add(1)
		}
		return err
	})
}

func (c *client) execute(ctx context.Context, e executor.Executor, gauges []*gauge) {
	ctx, tk := c.ticket(ctx, true)
	how := c.ending(gauges)
	if c.sometimesWrap(e, tk).Execute(ctx, func(context.Context) { _ = c.leaf(tk, how, gauges...) }) != nil {
		tk.ends.Add(1)
	}
}

func (c *client) submit(ctx context.Context, e executor.Executor, how int, gauges ...*gauge) *executor.Future[struct{}] {
	ctx, tk := c.ticket(ctx, false)
	tk.future = executor.Go(ctx, c.sometimesWrap(e, tk), func(context.Context) error { return c.leaf(tk, how, gauges...) })
	if c.IntN(4) == 0 {
		tk.owed.Add(1)
		tk.future.OnDone(c.callback(tk))
	}
	return tk.future
}

func (c *client) futures(ctx context.Context) {
	futures := make([]*executor.Future[struct{}], 1+c.IntN(12))
	for i := range futures {
		e, gauges := c.route()
		futures[i] = c.submit(ctx, e, c.ending(gauges), gauges...)
	}
	if c.IntN(4) == 0 {
		collect(executor.AsCompleted(ctx, futures...))
	}
	for _, f := range futures {
		switch c.IntN(9) {
		case 8:
			c.require(!f.Stop() || f.Status() == executor.StatusNotRun, "Stop was true, and the future is %v", f.Status())
		case 0, 1:
			c.require(!f.Cancel() || f.Status() == executor.StatusNotRun, "Cancel was true, and the future is %v", f.Status())
		case 2:
			<-f.Done()
		case 3: // left to the end of ctx
		default:
			_, _ = f.Get(ctx)
		}
	}
}

// fanOut calls a helper. Its items are audited at once, since it waits for them.
func (c *client) fanOut(ctx context.Context, e executor.Executor, gauges ...*gauge) {
	ctx = context.WithValue(ctx, key{}, new(ticket))
	if len(gauges) < 2 { // or the wrapper would take items round the Limit or key that is gauged
		e = c.wrap(c.Rand, e)
	}
	items, shift := make([]ticket, 1+c.IntN(24)), c.IntN(4*endings)
	var returned atomic.Bool
	item := func(_ context.Context, i int) (int, error) {
		defer func() { c.require(!returned.Load(), "an item was running after its helper had returned") }()
		return i, c.leaf(&items[i], i+shift, gauges...)
	}
	fns := make([]func(context.Context) (int, error), len(items))
	for i := range fns {
		fns[i] = func(ctx context.Context) (int, error) { return item(ctx, i) }
	}
	var err error
	switch window := 1 + c.IntN(6); c.IntN(9) {
	case 7:
		err = executor.ForEach(ctx, e, window, executor.FromSlice(indexes(len(items))), func(ctx context.Context, i int) error { return errOf(item(ctx, i)) })
	case 8:
		var keys [3]gauge
		for _, itemErr := range executor.PipeKeyed(ctx, e, 2*window, countTo(len(items), nil), func(i int) int { return i % 3 }, func(ctx context.Context, i int) (int, error) {
			defer keys[i%3].enter()()
			c.require(keys[i%3].peak() == 1, "two items with one key ran at once")
			return item(ctx, i)
		}) {
			err = cmp.Or(err, itemErr)
			if err != nil && window%2 == 0 {
				break
			}
		}
	case 5, 6:
		stage := pipes[[]string{"Pipe", "PipeUnordered"}[c.IntN(2)]]
		input := countTo(len(items), nil)
		for range c.IntN(3) {
			input = stage(ctx, e, 1+c.IntN(3), input, func(_ context.Context, i int) (int, error) { return i, nil })
		}
		for _, itemErr := range stage(ctx, e, window, input, item) {
			err = cmp.Or(err, itemErr)
			if err != nil && window%2 == 0 {
				break
			}
		}
	case 0:
		_, err = executor.Map(ctx, e, window, indexes(len(items)), item)
	case 1:
		_, errs := collect(executor.Stream(ctx, e, window, slices.Values(indexes(len(items))), item))
		err = errors.Join(errs...)
	case 2:
		g := executor.NewGroup(ctx, e)
		g.SetLimit([]int{-1, window}[c.IntN(2)])
		for _, fn := range fns {
			g.Go(func(ctx context.Context) error { return errOf(fn(ctx)) })
		}
		err = g.Wait()
	case 3:
		for _, f := range executor.InvokeAll(ctx, e, fns...) {
			err = cmp.Or(err, f.Err())
		}
	default: // it does not wait for its losers
		v, err := executor.InvokeAny(ctx, e, one, func(ctx context.Context) (int, error) { return 0, errBoom }, one)
		c.require((v == 1) != (err != nil), "InvokeAny gave %d, %v", v, err)
		return
	}
	returned.Store(true)
	for i := range items {
		runs := items[i].runs.Load()
		c.tasks.Add(int64(runs))
		c.require(runs == 1 || runs == 0 && err != nil, "an item ran %d times, and its helper gave %v", runs, err)
	}
}

// nest has a task wait for work of its own, on two goroutines. The client waits for it.
func (c *client) nest(ctx context.Context) {
	ctx, tk := c.ticket(ctx, false)
	other := &client{storm: c.storm, Rand: rand.New(rand.NewPCG(c.Uint64(), 0))}
	tk.future = executor.Go(ctx, c.pool.WithPolicy(executor.Block), func(ctx context.Context) error {
		tk.runs.Add(1)
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { other.fanOut(ctx, c.pool, &c.running) })
		return errOf(other.join(ctx))
	})
	<-tk.future.Done()
}

// nestInLane has a task of the Limiter or a key wait for work on the same one. The client waits for it.
func (c *client) nestInLane(ctx context.Context) {
	e, gauge := executor.Executor(c.limit), &c.inLimit
	if k := c.IntN(2 * len(c.inKey)); k < len(c.inKey) {
		e, gauge = c.keyed.For(k), &c.inKey[k]
	}
	ctx, tk := c.ticket(ctx, false)
	tk.future = executor.Go(ctx, e, func(ctx context.Context) error {
		tk.runs.Add(1)
		if c.IntN(2) == 0 {
			c.fanOut(ctx, e, &c.running, gauge)
			return nil
		}
		// A submission lends no slot, so it could be blocked for ever by its own full lane.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		blocked := time.AfterFunc(ms, cancel)
		f := c.submit(ctx, e, c.IntN(endings), &c.running, gauge)
		blocked.Stop()
		return errOf(f.Join(ctx))
	})
	<-tk.future.Done()
}

// join may run beside the client's own goroutine, so it keeps its ticket to itself.
func (c *client) join(ctx context.Context) (struct{}, error) {
	tk := new(ticket)
	return executor.Go(context.WithValue(ctx, key{}, tk), c.pool, func(context.Context) error {
		c.require(tk.runs.Load() == 0, "a joined task ran twice")
		return c.leaf(tk, 2, &c.running)
	}).Join(ctx)
}

func (c *client) schedule(ctx context.Context) {
	if c.IntN(4) > 0 {
		ctx, tk := c.ticket(ctx, false)
		delay, how := c.moment(), c.IntN(endings)
		due := time.Now().Add(delay)
		tk.future = executor.Schedule(ctx, c.pool, delay, func(context.Context) (v struct{}, _ error) {
			c.require(!time.Now().Before(due), "a task started early")
			return v, c.leaf(tk, how, &c.running)
		}).Future
		if c.IntN(2) == 0 {
			_, _ = tk.future.Get(ctx)
		}
		return
	}
	var runs gauge
	tk, third := new(ticket), make(chan struct{})
	f := c.pool.ScheduleAtFixedRate(context.WithValue(ctx, key{}, tk), 0, 1+c.moment()/8, func(context.Context) error {
		if tk.runs.Load() == 2 {
			close(third)
		}
		return c.leaf(tk, int(tk.runs.Load()), &c.running, &runs)
	})
	select {
	case <-third:
	case <-f.Done():
	}
	[]func() bool{f.Cancel, f.Stop}[c.IntN(2)]()
	<-f.Done()
	c.tasks.Add(int64(tk.runs.Load()))
	c.require(runs.peak() <= 1 && f.Err() != nil, "%d runs overlapped, and the repetition ended with %v", runs.peak(), f.Err())
}

// retry has a function fail twice, and may give up on it at any moment.
func (c *client) retry(ctx context.Context) {
	e, gauges := c.route()
	var attempts gauge
	tk, wait := new(ticket), c.moment()/8
	f := executor.Retry(context.WithValue(ctx, key{}, tk), e, executor.Backoff(4, wait, wait), func(context.Context) (int, error) {
		return 0, c.leaf(tk, max(1, int(tk.runs.Load())), append(gauges, &attempts)...)
	})
	if c.IntN(2) == 0 {
		time.Sleep(c.moment())
		[]func() bool{f.Cancel, f.Stop}[c.IntN(2)]()
	}
	<-f.Done()
	running, most := attempts.read()
	runs := tk.runs.Load()
	c.tasks.Add(int64(runs))
	c.require(running == 0 && most <= 1 && runs <= 3 && (runs == 3) == (f.Err() == nil) && (runs == 0) == (f.Status() == executor.StatusNotRun),
		"a retry is %v with %v after %d runs, of which %d overlapped and %d go on", f.Status(), f.Err(), runs, most, running)
}

// promise has a promise follow a task, and may cancel that through it.
func (c *client) promise(ctx context.Context) {
	e, gauges := c.route()
	f := c.submit(ctx, e, c.ending(gauges), gauges...)
	p := executor.NewPromise[struct{}](f.Cancel)
	f.OnDone(func(v struct{}, err error) { p.Complete(v, err) })
	if c.IntN(2) == 0 {
		p.Future().Cancel()
	}
	err := errOf(p.Future().Get(bg))
	c.require(errors.Is(err, f.Err()), "a promise has %v, and its task %v", err, f.Err())
}

// batches submits to a batcher from two goroutines, cancels some inputs, and audits them all.
func (c *client) batches(ctx context.Context) {
	e, gauges := c.route()
	tickets, how := make([]ticket, 1+c.IntN(12)), c.IntN(endings)
	b := batch.New(e, 1+c.IntN(4), c.moment(), func(_ context.Context, in []int) ([]int, error) {
		for _, i := range in {
			tickets[i].runs.Add(1)
		}
		return in, c.leaf(new(ticket), how, gauges...)
	})
	futures := make([]*executor.Future[int], len(tickets))
	var wg sync.WaitGroup
	for first := range 2 {
		wg.Go(func() {
			for i := first; i < len(futures); i += 2 {
				futures[i] = b.Submit(ctx, i)
				[]func(){b.Flush, func() { futures[i].Cancel() }, func() {}, func() {}}[rand.IntN(4)]()
			}
		})
	}
	wg.Wait()
	assert.NoError(c.t, b.Close())
	for i, f := range futures {
		v, err := f.Get(endedCtx())
		runs, status := tickets[i].runs.Load(), f.Status()
		c.require(status >= executor.StatusSucceeded && runs <= 1 && (runs == 0) == (status == executor.StatusNotRun) && (err != nil || v == i),
			"input %d ran %d times, and its future is %v with %d, %v", i, runs, status, v, err)
	}
}

// tune changes a setting of the Limiter or the keys.
func (c *client) tune() {
	l, width := settable(c.limit), limitWidth
	if c.IntN(2) == 0 {
		l, width = c.keyed, 1
	}
	switch c.IntN(6) {
	case 5:
		l.Pause()
		time.Sleep(c.moment())
		l.Resume()
	case 0:
		assert.NoError(c.t, l.Resize(1+c.IntN(width), c.IntN(12)))
	case 1:
		l.SetBlocking(c.IntN(3) > 0)
	case 2:
		assert.NoError(c.t, l.SetRate([]float64{math.Inf(1), 1e5, 2e4}[c.IntN(3)], 1+c.IntN(8)))
	case 3:
		assert.NoError(c.t, c.keyed.SetTotal(1+c.IntN(40)))
	default:
		s := l.Stats()
		c.require(min(s.Active, s.Waiting, s.Blocked, s.Keys) >= 0 && s.Keys <= min(len(c.inKey), s.Active+s.Waiting), "the limit's stats are %+v", s)
	}
}

func (c *client) manage() {
	switch limit := 1 + c.IntN(c.ceiling); c.IntN(8) {
	case 0, 1:
		core := c.IntN(limit + 1)
		if c.adapts {
			core = max(core, 1)
		}
		assert.NoError(c.t, c.pool.Resize(core, limit))
	case 2:
		assert.NoError(c.t, c.pool.SetKeepAlive(c.moment()))
	case 3:
		assert.NoError(c.t, c.pool.SetCoreTimeout(c.IntN(2) == 0))
	case 4:
		c.pool.Prestart(limit)
	case 5:
		if c.elastic {
			assert.NoError(c.t, c.pool.SetQueueCapacity(1<<c.IntN(8)))
		}
	case 6:
		if c.page != nil && c.IntN(4) == 0 {
			response := httptest.NewRecorder()
			c.page.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/?format=json", nil))
			c.require(json.Valid(response.Body.Bytes()), "the page gave %s", response.Body)
		}
	default:
		s, was := c.pool.Stats(), c.last
		if c.elastic {
			assert.NoError(c.t, checkTotals(s))
		} else {
			assert.NoError(c.t, checkStats(s))
		}
		c.require(s.State >= was.State && s.Submitted >= was.Submitted && s.Succeeded >= was.Succeeded &&
			s.Rejected >= was.Rejected, "the stats went back from %+v to %+v", was, s)
		c.last = s
	}
}
