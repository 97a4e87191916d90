package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alitto/pond/v2"
	"github.com/gammazero/workerpool"
	"github.com/panjf2000/ants/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/executor/executor"
)

// These check the Go tables of docs/migrating.md. Each runs both sides of a row, in virtual time, and says
// what happened in words. Where the page says that they differ, so does the test.

var errFailed = errors.New("failed")

// A side is a pool of either library, as far as a row needs it.
type side struct {
	submit  func(task func()) error
	stop    func() // nil for a story that has no stop,
	cleanup func() // and then this, if not nil, follows it
	resize  func(n int)
	counts  func() string
}

// refusal names the errors that the page pairs.
func refusal(err error) string {
	for word, errs := range map[string][]error{
		"full":    {executor.ErrSaturated, ants.ErrPoolOverload, pond.ErrQueueFull},
		"stopped": {executor.ErrShutdown, ants.ErrPoolClosed, pond.ErrPoolStopped, workerpool.ErrStopped},
	} {
		for _, target := range errs {
			if errors.Is(err, target) {
				return word
			}
		}
	}
	return fmt.Sprint(err)
}

// story submits four tasks of a second, one after another. Half a second later it may resize the pool, and at 1.5 s it
// stops it and submits once more. It tells of each task: when it started, or why not, and whether its submitter waited.
func story(s side, resizeTo ...int) string {
	var mu sync.Mutex
	start, fates, waited := time.Now(), []string{"lost", "lost", "lost", "lost", "lost"}, make([]string, 5)
	set := func(to *string, text string) { mu.Lock(); defer mu.Unlock(); *to = text }
	submit := func(i int) {
		began := time.Now()
		if err := s.submit(func() {
			set(&fates[i], time.Since(start).String())
			time.Sleep(time.Second + time.Duration(i)*time.Millisecond)
		}); err != nil {
			set(&fates[i], refusal(err))
		}
		if time.Since(began) > 0 {
			set(&waited[i], "*")
		}
	}
	for i := range 4 {
		go submit(i)
		synctest.Wait()
	}
	counts := ""
	if s.counts != nil {
		counts = s.counts() + ":"
	}
	time.Sleep(500 * time.Millisecond)
	for _, n := range resizeTo {
		s.resize(n)
	}
	time.Sleep(time.Second)
	end := ""
	if s.stop != nil {
		s.stop()
		end = fmt.Sprint("; stopped at ", time.Since(start).Truncate(100*time.Millisecond))
		submit(4)
	}
	time.Sleep(time.Minute)
	if s.cleanup != nil {
		s.cleanup()
	}
	mu.Lock()
	defer mu.Unlock()
	for i := range fates {
		if i < 4 || s.stop != nil {
			counts += " " + fates[i] + waited[i]
		}
	}
	return counts + end
}

func ours(p *executor.Pool, e executor.Executor) side {
	return side{
		submit: func(task func()) error { return e.Execute(bg, func(context.Context) { task() }) },
		stop:   func() { must(p.Close()) },
		resize: func(n int) { must(p.Resize(n, n)) },
	}
}

func fixed(n int, opts ...executor.Option) side {
	p := executor.NewFixedPool(n, opts...)
	return ours(p, p)
}

func cached() side {
	p := executor.NewCachedPool()
	return ours(p, p)
}

// withStats gives s the counts that format makes of its pool's.
func withStats(p *executor.Pool, format func(executor.Stats) string) side {
	s := ours(p, p)
	s.counts = func() string { return format(p.Stats()) }
	return s
}

var block = executor.WithRejectPolicy(executor.Block)

func noQueue() executor.Option      { return executor.WithQueue(executor.NewSynchronousQueue()) }
func queueOf(k int) executor.Option { return executor.WithQueue(executor.NewLinkedQueue(k)) }

func ended() context.Context {
	ctx, cancel := context.WithCancel(bg)
	cancel()
	return ctx
}

// alike runs both sides of a row, which must tell the story want.
func alike(t *testing.T, row, want string, theirs, here func() side, resizeTo ...int) {
	t.Run(row, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { assert.Equal(t, want, story(theirs(), resizeTo...), "there") })
		synctest.Test(t, func(t *testing.T) { assert.Equal(t, want, story(here(), resizeTo...), "here") })
	})
}

func bubble(t *testing.T, row string, f func(*testing.T)) {
	t.Run(row, func(t *testing.T) { synctest.Test(t, f) })
}

func antsPool(n int, opts ...ants.Option) (*ants.Pool, side) {
	p, err := ants.NewPool(n, opts...)
	must(err)
	return p, side{submit: p.Submit, stop: func() { must(p.ReleaseTimeout(time.Hour)) }, resize: p.Tune}
}

func second[A, B any](_ A, b B) B { return b }

const allAtOnce = " 0s 0s 0s 0s stopped; stopped at 1.5s"

func TestFromAnts(t *testing.T) {
	alike(t, "NewPool, Submit, the counts, ReleaseTimeout", "1 1 3: 0s 1s* stopped* stopped* stopped; stopped at 2s",
		func() side {
			p, s := antsPool(1)
			s.counts = func() string { return fmt.Sprint(p.Running(), p.Cap(), p.Waiting()) }
			return s
		},
		func() side {
			return withStats(executor.NewFixedPool(1, noQueue(), block), func(s executor.Stats) string { return fmt.Sprint(s.Workers, s.Max, s.Blocked) })
		})
	for _, n := range []int{0, -1} {
		alike(t, fmt.Sprint("a size of ", n), allAtOnce, func() side { return second(antsPool(n)) }, cached)
	}
	alike(t, "WithNonblocking", " 0s 0s full full stopped; stopped at 1.5s",
		func() side { return second(antsPool(2, ants.WithNonblocking(true))) }, func() side { return fixed(2, noQueue()) })
	alike(t, "Tune", " 0s 500ms* 500ms* 500ms* stopped; stopped at 1.5s",
		func() side { return second(antsPool(1)) }, func() side { return fixed(1, noQueue(), block) }, 4)
	alike(t, "Release", " 0s 1s* stopped* stopped* stopped; stopped at 1.5s",
		func() side { p, s := antsPool(1); s.stop = p.Release; return s },
		func() side {
			p := executor.NewFixedPool(1, noQueue(), block)
			s := ours(p, p)
			s.stop = func() { _ = p.Shutdown(ended()) }
			return s
		})
	bubble(t, "WithMaxBlockingTasks", func(t *testing.T) {
		assert.Equal(t, " 0s 1s* stopped* full stopped; stopped at 2s", story(second(antsPool(1, ants.WithMaxBlockingTasks(2)))))
		assert.Equal(t, " 0s 1s 2.001s full stopped; stopped at 3s", story(fixed(1, queueOf(2))), "tasks wait, and a stop runs them")
	})
	bubble(t, "expiry and panics", func(t *testing.T) {
		var panics atomic.Int32
		theirs, _ := antsPool(2, ants.WithExpiryDuration(time.Second), ants.WithPanicHandler(func(any) { panics.Add(1) }))
		defer theirs.Release()
		here, err := executor.New(0, 2, noQueue(), block, executor.WithKeepAlive(time.Second), executor.WithErrorHandler(func(context.Context, error) { panics.Add(1) }))
		require.NoError(t, err)
		for _, task := range []func(){func() { panic(errFailed) }, sleep} {
			require.NoError(t, errors.Join(theirs.Submit(task), ours(here, here).submit(task)))
		}
		time.Sleep(3 * time.Second)
		assert.Equal(t, []int{2, 0, 0}, []int{int(panics.Load()), theirs.Running(), here.Stats().Workers})
	})
	bubble(t, "a WaitGroup", func(t *testing.T) {
		p := executor.NewSinglePool()
		defer p.Close()
		var inside, after atomic.Int32
		executor.Go(ended(), p, func(context.Context) error { inside.Add(1); return nil }).OnDone(func(struct{}, error) { after.Add(1) })
		require.NoError(t, p.Execute(ended(), func(context.Context) { after.Add(1) }))
		synctest.Wait()
		assert.Equal(t, []int32{0, 2}, []int32{inside.Load(), after.Load()})
	})
}

func pondSide(p pond.Pool) side { return side{submit: p.Go, resize: p.Resize} }

// pondSettings is a choice of the rows that make a pool.
type pondSettings struct {
	size, queue int
	nonBlocking bool
}

func (c pondSettings) theirs() pond.Pool {
	return pond.NewPool(c.size, pond.WithQueueSize(c.queue), pond.WithNonBlocking(c.nonBlocking))
}

func (c pondSettings) bounded() bool { return c.queue != pond.Unbounded }

// here makes the pool that the page gives for c.
func (c pondSettings) here() *executor.Pool {
	queue := queueOf(executor.Unbounded)
	if c.queue == 0 {
		queue = noQueue()
	} else if c.bounded() {
		queue = queueOf(c.queue)
	}
	opts := []executor.Option{executor.WithEagerGrowth(), queue}
	if c.bounded() && !c.nonBlocking {
		opts = append(opts, block)
	}
	p, err := executor.New(0, cmp.Or(c.size, executor.Unbounded), opts...)
	must(err)
	return p
}

// A pondUse is a way to submit to a pool, in each library.
type pondUse struct {
	theirs func(pond.Pool) side
	here   func(pondSettings, *executor.Pool) side
}

// fromPond is ours, with the row for pond's Resize.
func fromPond(p *executor.Pool, e executor.Executor) side {
	s := ours(p, e)
	s.resize = func(n int) { must(p.Resize(0, cmp.Or(n, executor.Unbounded))) }
	return s
}

func pondTrySubmit(p pond.Pool) side {
	s := pondSide(p)
	s.submit = func(task func()) error {
		if f, ok := p.TrySubmit(task); !ok {
			return f.Wait()
		}
		return nil
	}
	return s
}

func pondTrySubmitHere(c pondSettings, p *executor.Pool) side {
	if !c.bounded() {
		return fromPond(p, p)
	}
	return fromPond(p, p.WithPolicy(executor.Abort))
}

func pondSubpool(n int) pondUse {
	return pondUse{
		func(p pond.Pool) side { return pondSide(p.NewSubpool(n)) },
		func(c pondSettings, p *executor.Pool) side {
			l := executor.NewLimiter(p, cmp.Or(n, p.Stats().Max), c.queue)
			l.SetBlocking(!c.nonBlocking)
			s := ours(p, l)
			s.resize = func(n int) { must(l.Resize(cmp.Or(n, executor.Unbounded), c.queue)) }
			return s
		},
	}
}

// pondStory is story with no stop. It gives whole seconds in sorted order, since
// pond wakes blocked submitters in any order.
func pondStory(s side, resizeTo ...int) []string {
	s.stop, s.cleanup = nil, s.stop
	return slices.Sorted(strings.FieldsSeq(roughly(story(s, resizeTo...))))
}

// pondRowsTogether combines the rows for the size, the queue, the policy, the
// way to submit and Resize, and expects the story that pond tells.
func pondRowsTogether(t *testing.T) {
	var settings []pondSettings
	for _, size := range []int{0, 1, 2} {
		for _, queue := range []int{pond.Unbounded, 0, 1} {
			settings = append(settings, pondSettings{size, queue, false}, pondSettings{size, queue, true})
		}
	}
	for name, use := range map[string]pondUse{
		"Go":            {pondSide, func(_ pondSettings, p *executor.Pool) side { return fromPond(p, p) }},
		"TrySubmit":     {pondTrySubmit, pondTrySubmitHere},
		"NewSubpool(0)": pondSubpool(0),
		"NewSubpool(1)": pondSubpool(1),
	} {
		for _, c := range settings {
			compare := func(resize string, tell func(side) []string) {
				bubble(t, fmt.Sprintf("%s %+v %s", name, c, resize), func(t *testing.T) {
					want := tell(use.theirs(c.theirs()))
					assert.NotPanics(t, func() { assert.Equal(t, want, tell(use.here(c, c.here()))) })
				})
			}
			compare("no Resize", func(s side) []string { return pondStory(s) })
			for _, n := range []int{0, 1, 4} {
				if strings.HasPrefix(name, "NewSubpool") && c.size != 0 && n != 1 {
					continue // pond can lose the tasks of a subpool that outgrows its parent
				}
				compare(fmt.Sprintf("Resize(%d) first", n), func(s side) []string { s.resize(n); return pondStory(s) })
				if blocks := c.bounded() && !c.nonBlocking && name != "TrySubmit"; !blocks || n == 1 {
					compare(fmt.Sprintf("Resize(%d) while busy", n), func(s side) []string { return pondStory(s, n) })
				}
			}
		}
	}
	bubble(t, "growing while submitters are blocked", func(t *testing.T) {
		c := pondSettings{size: 1, queue: 0}
		p := c.here()
		assert.Equal(t, []string{"0s", "1s*", "1s*", "1s*"}, pondStory(pondSide(c.theirs()), 4))
		assert.Equal(t, []string{"0s", "500ms*", "500ms*", "500ms*"}, pondStory(fromPond(p, p), 4))
	})
	bubble(t, "a group on a blocking pool", func(t *testing.T) {
		c := pondSettings{size: 1, queue: 1}
		p := c.here()
		theirs, here := c.theirs().NewGroup(), executor.NewGroup(bg, p)
		s := side{submit: func(task func()) error { theirs.Submit(task); return nil }}
		assert.Equal(t, " 0s 1s 2s* 3s*", roughly(story(s)))
		s.submit = func(task func()) error { here.Go(func(context.Context) error { task(); return nil }); return nil }
		s.counts = func() string { return fmt.Sprint(p.Stats().Queued < 3) }
		assert.Equal(t, "true: 0s 1s 2s 3s", roughly(story(s)), "no submitter blocks, and Queued omits some of the three that wait")
		assert.NoError(t, errors.Join(theirs.Wait(), here.Wait(), p.Close()))
	})
	bubble(t, "WithContext and a blocked submitter", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(bg, time.Millisecond)
		defer cancel()
		theirs, here := pond.NewPool(1, pond.WithQueueSize(0), pond.WithContext(ctx)), pondSettings{size: 1, queue: 0}.here()
		context.AfterFunc(ctx, func() { here.ShutdownNow() })
		require.NoError(t, errors.Join(theirs.Go(sleep), ours(here, here).submit(sleep)))
		var blocked sync.WaitGroup
		blocked.Go(func() { assert.ErrorIs(t, theirs.Go(sleep), context.DeadlineExceeded) })
		assert.ErrorIs(t, here.Execute(bg, noop), executor.ErrShutdown)
		blocked.Wait()
		time.Sleep(time.Second)
	})
}

func TestFromPond(t *testing.T) {
	// Pond stops a pool by way of a global one, which a bubble cannot use. So no story here has a stop.
	alike := func(t *testing.T, row, want string, theirs, here func() side, resizeTo ...int) {
		alike(t, row, want, theirs, func() side { s := here(); s.stop, s.cleanup = nil, s.stop; return s }, resizeTo...)
	}
	t.Run("rows together", pondRowsTogether)
	plain := func(n int) *executor.Pool { return pondSettings{size: n, queue: pond.Unbounded}.here() }
	mapped := func(c pondSettings) func() side {
		return func() side { p := c.here(); return fromPond(p, p) }
	}
	t.Run("StopAndWait", func(t *testing.T) {
		theirs := pond.NewPool(1)
		sub, p := theirs.NewSubpool(1), plain(1)
		l := executor.NewLimiter(p, 1, executor.Unbounded)
		for _, s := range []side{ // the subpools first, which leave their pools running
			{submit: sub.Go, stop: sub.StopAndWait}, {submit: ours(p, l).submit, stop: func() { must(l.Close()) }},
			{submit: theirs.Go, stop: theirs.StopAndWait}, fromPond(p, p),
		} {
			var ran atomic.Int32
			for range 3 {
				require.NoError(t, s.submit(func() { sleep(); ran.Add(1) }))
			}
			s.stop()
			assert.EqualValues(t, 3, ran.Load())
			assert.Equal(t, "stopped", refusal(s.submit(sleep)))
		}
	})
	pool := func(n int, opts ...pond.Option) func() side {
		return func() side { return pondSide(pond.NewPool(n, opts...)) }
	}
	alike(t, "NewPool, Go, the counts", "1 3: 0s 1s 2.001s 3.003s",
		func() side {
			p := pond.NewPool(1)
			s := pondSide(p)
			s.counts = func() string { return fmt.Sprint(p.RunningWorkers(), p.WaitingTasks()) }
			return s
		},
		func() side {
			return withStats(plain(1), func(s executor.Stats) string { return fmt.Sprint(s.Active, s.Queued) })
		})
	alike(t, "a size of 0", " 0s 0s 0s 0s", pool(0), mapped(pondSettings{size: 0, queue: pond.Unbounded}))
	alike(t, "WithQueueSize", " 0s 0s 1s 1.001s*", pool(2, pond.WithQueueSize(1)), mapped(pondSettings{size: 2, queue: 1}))
	alike(t, "a queue of 0", " 0s 0s 0s 1s*", pool(3, pond.WithQueueSize(0)), mapped(pondSettings{size: 3, queue: 0}))
	const refuses = " 0s 1s full full"
	alike(t, "WithNonBlocking", refuses, pool(1, pond.WithQueueSize(1), pond.WithNonBlocking(true)), mapped(pondSettings{size: 1, queue: 1, nonBlocking: true}))
	alike(t, "TrySubmit", refuses,
		func() side { return pondTrySubmit(pond.NewPool(1, pond.WithQueueSize(1))) },
		func() side { c := pondSettings{size: 1, queue: 1}; return pondTrySubmitHere(c, c.here()) })
	alike(t, "Resize", " 0s 500ms 500ms 500ms", pool(1), mapped(pondSettings{size: 1, queue: pond.Unbounded}), 4)
	alike(t, "NewSubpool takes its parent's queue", " 0s 0s 1s 1.001s*",
		func() side {
			return pondSide(pond.NewPool(8, pond.WithQueueSize(1)).NewSubpool(2))
		},
		func() side {
			p := pondSettings{size: 8, queue: 1}.here()
			l := executor.NewLimiter(p, 2, 1)
			l.SetBlocking(true)
			return ours(p, l)
		})
	alike(t, "Resize(0)", " 0s 500ms 500ms 500ms", pool(1), mapped(pondSettings{size: 1, queue: pond.Unbounded}), 0)
	bubble(t, "a failure and a panic", func(t *testing.T) {
		theirs, here := pond.NewPool(1), executor.NewFixedPool(1, executor.WithErrorHandler(func(context.Context, error) {}))
		defer here.Close()
		assert.Equal(t, errFailed, theirs.SubmitErr(func() error { return errFailed }).Wait())
		assert.Equal(t, errFailed, second(executor.Go(bg, here, func(context.Context) error { return errFailed }).Get(bg)))
		assert.ErrorIs(t, theirs.Submit(func() { panic(1) }).Wait(), pond.ErrPanic)
		assert.ErrorAs(t, second(executor.Go(bg, here, func(context.Context) error { panic(1) }).Get(bg)), new(*executor.PanicError))
	})
	bubble(t, "WithContext", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		theirs, here, start := pond.NewPool(1, pond.WithContext(ctx)), plain(1), time.Now()
		context.AfterFunc(ctx, func() { here.ShutdownNow() })
		var ranThere, ranHere atomic.Bool
		theirTask := theirs.Submit(func() { time.Sleep(time.Minute) })
		ourTask := executor.Go(bg, here, func(context.Context) error { time.Sleep(time.Minute); return nil })
		require.NoError(t, errors.Join(theirs.Go(func() { ranThere.Store(true) }), here.Execute(bg, func(context.Context) { ranHere.Store(true) })))
		assert.ErrorIs(t, theirTask.Wait(), context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(start), "there Wait returns while the task runs")
		<-ourTask.Done()
		assert.Equal(t, time.Minute, time.Since(start))
		synctest.Wait()
		assert.Equal(t, []bool{true, false}, []bool{ranThere.Load(), ranHere.Load()})
	})
	bubble(t, "a group on a full queue", func(t *testing.T) {
		theirs := pond.NewPool(1, pond.WithQueueSize(1), pond.WithNonBlocking(true)).NewGroup()
		p := pondSettings{size: 1, queue: 1, nonBlocking: true}.here()
		defer p.Close()
		here := executor.NewGroup(bg, p)
		for range 4 {
			theirs.Submit(sleep)
			here.Go(func(context.Context) error { sleep(); return nil })
		}
		assert.ErrorIs(t, theirs.Wait(), pond.ErrQueueFull)
		assert.NoError(t, here.Wait())
	})
}

func TestFromWorkerpool(t *testing.T) {
	pool := func(n int, stop func(*workerpool.WorkerPool)) func() side {
		return func() side {
			p := workerpool.New(n)
			return side{submit: p.Do, stop: func() { stop(p) }, counts: func() string { return fmt.Sprint(p.Size(), p.WaitingQueueSize()) }}
		}
	}
	counts := func(s executor.Stats) string { return fmt.Sprint(s.Max, s.Queued) }
	for _, n := range []int{1, 0} {
		alike(t, fmt.Sprint("New, Do, the counts, StopWait; a size of ", n), "1 3: 0s 1s 2.001s 3.003s stopped; stopped at 4s",
			pool(n, (*workerpool.WorkerPool).StopWait), func() side { return withStats(executor.NewFixedPool(max(n, 1)), counts) })
	}
	alike(t, "Stop", "1 3: 0s 1s lost lost stopped; stopped at 2s", pool(1, (*workerpool.WorkerPool).Stop), func() side {
		p := executor.NewFixedPool(1)
		s := withStats(p, counts)
		s.stop = func() { p.ShutdownNow(); <-p.Done() }
		return s
	})
	for pause, want := range map[time.Duration]string{
		time.Second: " 1s 1s 2s 2.001s stopped; stopped at 3s", time.Hour: " 1.5s 1.5s 2.5s 2.501s stopped; stopped at 3.5s",
	} {
		alike(t, fmt.Sprint("Pause for ", pause), want, func() side {
			p := workerpool.New(2)
			ctx, cancel := context.WithTimeout(bg, pause)
			p.Pause(ctx)
			return side{submit: p.Do, stop: p.StopWait, cleanup: cancel}
		}, func() side {
			p := executor.NewFixedPool(2)
			l := executor.NewLimiter(p, 2, executor.Unbounded)
			l.Pause()
			time.AfterFunc(pause, l.Resume)
			return ours(p, l)
		})
	}
	bubble(t, "SubmitWait, and Submit after a stop", func(t *testing.T) {
		theirs, here, start := workerpool.New(1), executor.NewFixedPool(1), time.Now()
		theirs.SubmitWait(sleep)
		require.NoError(t, second(executor.Go(bg, here, func(context.Context) error { sleep(); return nil }).Get(bg)))
		assert.Equal(t, 20*time.Millisecond, time.Since(start))
		theirs.StopWait()
		require.NoError(t, here.Close())
		assert.Panics(t, func() { theirs.Submit(sleep) })
		assert.ErrorIs(t, here.Execute(bg, noop), executor.ErrShutdown)
	})
}

func TestFromErrgroup(t *testing.T) {
	groups := func(t *testing.T, ctx context.Context, limit int) (*errgroup.Group, context.Context, *executor.Group) {
		p := executor.NewCachedPool()
		t.Cleanup(func() { must(p.Close()) })
		theirs, theirCtx := errgroup.WithContext(ctx)
		here := executor.NewGroup(ctx, p)
		theirs.SetLimit(limit)
		here.SetLimit(limit)
		return theirs, theirCtx, here
	}
	for limit, want := range map[int]string{2: " 0s 0s 1s* 1.001s* 2s; stopped at 2s", -1: " 0s 0s 0s 0s 1.5s; stopped at 1.5s"} {
		bubble(t, fmt.Sprint("SetLimit ", limit), func(t *testing.T) {
			theirs, _, here := groups(t, bg, limit)
			for _, s := range []side{
				{submit: func(task func()) error { theirs.Go(func() error { task(); return nil }); return nil }, stop: func() { must(theirs.Wait()) }},
				{submit: func(task func()) error { here.Go(func(context.Context) error { task(); return nil }); return nil }, stop: func() { must(here.Wait()) }},
			} {
				// Which blocked caller goes first is up to neither, so the story is told in whole seconds.
				assert.Equal(t, roughly(want), roughly(story(s)))
			}
			assert.NoError(t, here.Wait())
		})
	}
	bubble(t, "a limit of 0", func(t *testing.T) {
		theirs, _, here := groups(t, bg, 1)
		theirs.SetLimit(0)
		assert.False(t, theirs.TryGo(func() error { return nil }))
		assert.Panics(t, func() { here.SetLimit(0) })
	})
	bubble(t, "a function's context", func(t *testing.T) {
		theirs, theirCtx, here := groups(t, bg, -1)
		kept := make(chan context.Context, 1)
		theirs.Go(func() error { return nil })
		here.Go(func(ctx context.Context) error { kept <- ctx; return nil })
		synctest.Wait()
		assert.NoError(t, theirCtx.Err())
		assert.Error(t, (<-kept).Err())
		assert.NoError(t, errors.Join(theirs.Wait(), here.Wait()))
		assert.Error(t, theirCtx.Err(), "there it ends when Wait returns")
	})
	bubble(t, "a failure, and a cancel", func(t *testing.T) {
		for ctx, want := range map[context.Context][2]error{bg: {errFailed, errFailed}, ended(): {errFailed, context.Canceled}} {
			theirs, _, here := groups(t, ctx, 1)
			var ranThere, ranHere atomic.Bool
			theirs.Go(func() error { return errFailed })
			theirs.Go(func() error { ranThere.Store(true); return nil })
			here.Go(func(context.Context) error { return errFailed })
			here.Go(func(context.Context) error { ranHere.Store(true); return nil })
			assert.Equal(t, want, [2]error{theirs.Wait(), here.Wait()})
			assert.Equal(t, []bool{true, false}, []bool{ranThere.Load(), ranHere.Load()})
		}
	})
	bubble(t, "TryGo", func(t *testing.T) {
		theirs, _, here := groups(t, bg, -1)
		theirs.SetLimit(1)
		slots := make(chan struct{}, 1)
		tryGo := func(fn func(context.Context) error) bool {
			select {
			case slots <- struct{}{}:
				here.Go(func(ctx context.Context) error { defer func() { <-slots }(); return fn(ctx) })
				return true
			default:
				return false
			}
		}
		for _, want := range []bool{true, false} {
			assert.Equal(t, want, theirs.TryGo(func() error { sleep(); return errFailed }))
			assert.Equal(t, want, tryGo(func(context.Context) error { sleep(); return errFailed }))
		}
		assert.Equal(t, [2]error{errFailed, errFailed}, [2]error{theirs.Wait(), here.Wait()})
	})
}

func roughly(story string) string { return regexp.MustCompile(`\.00\d`).ReplaceAllString(story, "") }
