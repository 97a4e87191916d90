package contract

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor"
)

var errInit, errCrash = errors.New("init failed"), errors.New("crash")

// FuzzModel runs a script on a pool and on the model, and compares them after each step. Half
// of the scripts are about lanes: see lanemodel_test.go.
func FuzzModel(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range scaled(2000) {
		script := make([]byte, 300)
		_, _ = random.Read(script)
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			script = script[:min(len(script), 600)]
			if len(script) > 0 && script[0]%2 == 0 {
				newLaneTwin(t, script[1:]).run()
				return
			}
			tw := newTwin(t, script[min(len(script), 1):])
			for len(tw.script) > 0 {
				tw.step()
			}
			tw.stop(executor.StateShutdown)
			for tw.look(); tw.finish(); {
				tw.look()
			}
			tw.same("termination", true, isClosed(tw.pool.Done()))
		})
	})
}

// A twin is a pool and its model, and the script that drives both.
type twin struct {
	t      *testing.T
	script []byte
	story  []string // the steps so far, for a failure to print

	model *model
	pool  *executor.ScheduledPool // only its Pool, unless model.delayed
	tasks []*twinTask

	prioritized, hooked   bool
	unseen                bool // a queued task's context has ended, and nobody has looked since
	starts                log[int]
	initFails             atomic.Bool
	reports, ran, skipped atomic.Int64
}

type twinTask struct {
	modelTask
	gate       chan error // how the function is to end
	endContext context.CancelFunc
	ctx        atomic.Pointer[context.Context] // the function's
	result     atomic.Pointer[submission]      // nil until the submitter has returned
}

type submission struct {
	future *executor.Future[struct{}] // nil for Execute
	err    error
}

// pick takes a number below n from the script.
func (tw *twin) pick(n int) (v int) {
	if len(tw.script) > 0 {
		v, tw.script = int(tw.script[0])%n, tw.script[1:]
	}
	return v
}

func (tw *twin) say(format string, args ...any) {
	tw.story = append(tw.story, fmt.Sprintf(format, args...))
}

func (tw *twin) same(what string, want, got any) {
	if !assert.ObjectsAreEqual(want, got) {
		tw.t.Fatalf("%s\n%s\nmodel: %+v\npool:  %+v", strings.Join(tw.story, "\n"), what, want, got)
	}
}

func newTwin(t *testing.T, script []byte) *twin {
	m := new(model)
	tw := &twin{t: t, script: script, model: m}
	m.Capacity, m.keepAlive = []int{1, 2, 3, 16}[tw.pick(4)], tw.pick(4)
	m.policy = []executor.RejectPolicy{
		executor.Block, executor.Block, executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest,
	}[tw.pick(6)]
	kind := []string{"linked", "linked", "array", "synchronous", "priority", "store", "delay", "delay"}[tw.pick(8)]
	queue := queues[kind]
	switch kind {
	case "synchronous":
		m.Capacity, queue = 0, func(int) *executor.Queue { return executor.NewSynchronousQueue() }
	case "delay":
		m.delayed, queue = true, executor.NewDelayQueue
		fallthrough
	case "priority", "store":
		if tw.prioritized = kind == "priority"; m.policy == executor.DiscardOldest {
			m.policy = executor.Block
		}
	}
	opts := []executor.Option{
		executor.WithQueue(queue(m.Capacity)), under(m.policy),
		executor.WithErrorHandler(func(_ context.Context, err error) {
			if !errors.Is(err, errInit) {
				tw.reports.Add(1)
			}
		}),
	}
	maybe := func(on *bool, opt executor.Option) {
		if *on = tw.pick(4) == 3; *on {
			opts = append(opts, opt)
		}
	}
	maybe(&m.eager, executor.WithEagerGrowth())
	maybe(&m.coreTimeout, executor.WithCoreTimeout())
	maybe(&m.hasInit, executor.WithWorkerInit(func(context.Context) (any, func(), error) {
		if tw.initFails.Load() {
			return nil, nil, errInit
		}
		return nil, nil, nil
	}))
	maybe(&tw.hooked, executor.WithHooks(executor.Hooks{
		AfterRun: func(context.Context, executor.TaskInfo, error) { tw.ran.Add(1) },
		NotRun:   func(context.Context, executor.TaskInfo, error) { tw.skipped.Add(1) },
	}))
	m.keepAlive = tw.raceless(m.keepAlive)
	opts = append(opts, executor.WithKeepAlive(seconds(m.keepAlive)))
	tw.say("%s queue of %d, %v, keep-alive %d, eager %t, core time-out %t, init %t, hooks %t",
		kind, m.Capacity, m.policy, m.keepAlive, m.eager, m.coreTimeout, m.hasInit, tw.hooked)

	if m.delayed {
		tw.pool = executor.NewScheduledPool(1, opts...)
	} else {
		tw.pool = &executor.ScheduledPool{Pool: executor.NewFixedPool(1, opts...)}
	}
	tw.resize()
	t.Cleanup(func() {
		tw.pool.ShutdownNow()
		for _, task := range tw.tasks {
			close(task.gate)
		}
	})
	return tw
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// raceless returns keepAlive, or for timers with a worker init one that outlasts any
// script. There a worker can time out just as its successor's init fails, and either
// may be the one that stays.
func (tw *twin) raceless(keepAlive int) int {
	if tw.model.delayed && tw.model.hasInit {
		return 1000
	}
	return keepAlive
}

func (tw *twin) step() {
	m, p := tw.model, tw.pool
	switch op := tw.pick(64); {
	case op < 22:
		tw.submit(tw.pick(8))
	case op < 24: // enough of a backlog for the fast paths
		for range 12 {
			tw.submit(0)
			tw.settle()
		}
	case op < 38:
		tw.finish()
	case op < 46:
		tw.cancel(op%2 == 0)
	case op < 52:
		tw.say("a second passes")
		m.now++
		time.Sleep(time.Second)
	case op < 57:
		tw.look()
		tw.resize()
	case op == 57:
		n := tw.raceless(tw.pick(4))
		tw.say("SetKeepAlive(%d)", n)
		m.set(func() { m.keepAlive = n })
		tw.same("SetKeepAlive", nil, p.SetKeepAlive(seconds(n)))
	case op == 58:
		m.set(func() { m.coreTimeout = !m.coreTimeout })
		tw.say("SetCoreTimeout(%t)", m.coreTimeout)
		tw.same("SetCoreTimeout", nil, p.SetCoreTimeout(m.coreTimeout))
	case op == 59:
		n := tw.pick(4)
		tw.say("Prestart(%d)", n)
		tw.same("Prestart", m.prestart(n), p.Prestart(n))
	case op < 63:
		// A blocked timer starts a worker and then waits for any, so which one it gets
		// would be a race with that worker's init. The stress test covers this, and
		// workerinit_test.go an init that fails beside a healthy worker.
		m.initFails = m.hasInit && !m.initFails && m.workers() == 0 && (!m.delayed || m.policy != executor.Block)
		tw.say("init fails: %t", m.initFails)
		tw.initFails.Store(m.initFails)
	default:
		if how := tw.pick(4); how > 1 {
			tw.stop(executor.State(how - 1))
		}
	}
	// Looking closes the fast paths and finds dead tasks, so some steps go unwatched.
	// But a dead task that nobody has seen may cause a worker to start, which is allowed.
	if tw.settle(); tw.pick(3) == 0 || tw.unseen && (m.hasInit || m.workers() != m.Max) {
		tw.look()
	}
}

func (tw *twin) resize() {
	m, core, above := tw.model, tw.pick(5), tw.pick(3)
	if m.delayed && m.hasInit {
		above = 0 // how far a full delay queue grows the pool depends on which of its inits fails first
	}
	m.set(func() { m.Core, m.Max = core, max(core+above, 1) })
	tw.say("Resize(%d, %d)", m.Core, m.Max)
	tw.same("Resize", nil, tw.pool.Resize(m.Core, m.Max))
}

func (tw *twin) submit(kind int) {
	m, p := tw.model, tw.pool
	task := &twinTask{gate: make(chan error), modelTask: modelTask{id: len(tw.tasks), tied: kind > 2, due: m.now}}
	tw.tasks = append(tw.tasks, task)
	ctx, cancel := context.WithCancel(context.WithValue(bg, key{}, task.id))
	if task.endContext = cancel; kind > 0 && tw.pick(16) == 15 {
		task.ctxEnded = true
		cancel()
	}
	if tw.prioritized {
		task.priority = tw.pick(3) - 1
		ctx = executor.ContextWithPriority(ctx, task.priority)
	}
	fn := func(ctx context.Context) error {
		task.ctx.Store(&ctx)
		tw.starts.add(task.id)
		err := <-task.gate
		if errors.Is(err, errCrash) {
			panic(err)
		} else if errors.Is(err, executor.ErrGoexit) {
			runtime.Goexit()
		}
		return err
	}
	if m.delayed && kind > 3 {
		task.due += tw.pick(4)
	}
	if m.delayed && kind > 5 {
		task.period, task.fixedRate = 1+tw.pick(3), kind == 7
	}
	tw.say("submit %+v", task.modelTask)
	delay, period := seconds(task.due-m.now), seconds(task.period)
	m.submit(&task.modelTask)
	go func() {
		var s submission
		switch {
		case kind <= 2:
			s.err = p.Execute(ctx, func(ctx context.Context) { _ = fn(ctx) })
		case kind == 3 || !m.delayed:
			s.future = executor.Go(ctx, p, fn)
		case kind <= 5:
			s.future = executor.Schedule(ctx, p, delay, func(ctx context.Context) (v struct{}, _ error) { return v, fn(ctx) }).Future
		case kind == 6:
			s.future = p.ScheduleWithFixedDelay(ctx, delay, period, fn).Future
		default:
			s.future = p.ScheduleAtFixedRate(ctx, delay, period, fn).Future
		}
		task.result.Store(&s)
	}()
}

// choose picks a task for which want is true, or returns nil.
func (tw *twin) choose(want func(*twinTask) bool) *twinTask {
	tasks := slices.DeleteFunc(slices.Clone(tw.tasks), func(t *twinTask) bool { return !want(t) })
	if len(tasks) == 0 {
		return nil
	}
	return tasks[tw.pick(len(tasks))]
}

// finish ends a running function, and reports whether there was one.
func (tw *twin) finish() bool {
	task := tw.choose(func(t *twinTask) bool { return t.status == executor.StatusRunning })
	if task == nil {
		return false
	}
	var err error
	switch how := tw.pick(8); {
	case how == 5 && task.tied:
		err = errBoom
	case how == 6:
		err = errCrash
	case how == 7 && !task.onCaller:
		err = executor.ErrGoexit
	}
	tw.say("finish %d with %v", task.id, err)
	tw.model.finish(&task.modelTask, err)
	task.gate <- err
	return true
}

func (tw *twin) cancel(byContext bool) {
	task := tw.choose(func(t *twinTask) bool { return t.status <= executor.StatusRunning })
	if task == nil {
		return
	}
	if s := task.result.Load(); byContext || s == nil || s.future == nil {
		tw.say("end the context of %d", task.id)
		tw.model.endContext(&task.modelTask)
		task.endContext()
		tw.unseen = true
	} else {
		tw.say("cancel %d", task.id)
		tw.same("Cancel", tw.model.cancel(&task.modelTask), s.future.Cancel())
	}
}

func (tw *twin) stop(to executor.State) {
	tw.say("go to the state %v", to)
	want := tw.model.stop(to)
	if to == executor.StateShutdown {
		_ = tw.pool.Shutdown(endedCtx())
		return
	}
	var got []int
	for _, task := range tw.pool.ShutdownNow() {
		got = append(got, task.Context().Value(key{}).(int))
	}
	tw.same("ShutdownNow", want, got)
}

// settle lets both come to rest, and compares what has started. Tasks that start in
// the same step have workers of their own, and so no order.
func (tw *twin) settle() {
	m := tw.model
	m.settle()
	synctest.Wait()
	tw.same("starts", slices.Sorted(slices.Values(m.starts)), slices.Sorted(slices.Values(tw.starts.take())))
	m.starts = nil
}

// look compares all that a user can see.
func (tw *twin) look() {
	tw.settle()
	m := tw.model
	tw.say("look")
	tw.unseen = false
	statsFirst := tw.pick(2) == 0 // either one finds a dead task
	if statsFirst {
		tw.same("Stats", m.stats(), tw.pool.Stats())
	}
	for _, task := range tw.tasks {
		tw.lookAt(task)
	}
	synctest.Wait()
	tw.same("Stats", m.stats(), tw.pool.Stats())
	tw.same("reports", int64(m.reports), tw.reports.Load())
	if tw.hooked {
		tw.same("calls of AfterRun", int64(m.Succeeded+m.Failed), tw.ran.Load())
		tw.same("calls of NotRun", int64(m.Rejected+m.Dropped+m.Canceled), tw.skipped.Load())
	}
}

func (tw *twin) lookAt(task *twinTask) {
	type view struct {
		id                  int
		submitted, ctxEnded bool
		status              executor.Status
		err                 error
	}
	m, s := tw.model, task.result.Load()
	running := task.status == executor.StatusRunning
	want := view{id: task.id, submitted: !slices.Contains(m.blocked, &task.modelTask) && (!running || !task.onCaller)}
	got := view{id: task.id, submitted: s != nil}
	if running {
		want.ctxEnded = task.tied && task.ctxEnded || m.State == executor.StateStopped
		got.ctxEnded = (*task.ctx.Load()).Err() != nil
	}
	switch {
	case s != nil && s.future != nil:
		want.status, want.err = task.status, task.err
		got.status, got.err = s.future.Status(), s.future.Err()
	case s != nil:
		if got.err = s.err; task.refused {
			want.err = task.err
		}
	}
	if errors.Is(got.err, want.err) {
		got.err = want.err
	}
	if want != got {
		tw.same("task", want, got)
	}
}
