package executor_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/executor/executor"
)

func Example() {
	pool := executor.NewFixedPool(16)
	defer pool.Close()

	ctx := context.Background()
	answer := executor.Submit(ctx, pool, func(context.Context) (int, error) { return 6 * 7, nil })
	fmt.Println(answer.Get(ctx))
	// Output: 42 <nil>
}

// A pool in front of 32 database connections lets 64 more queries wait, and rejects the rest.
func ExampleNew() {
	pool, err := executor.New(32, 32, executor.WithName("queries"), executor.WithQueue(executor.NewLinkedQueue(64)))
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	slow := make(chan struct{})
	defer close(slow)
	for err == nil {
		err = pool.Execute(context.Background(), func(context.Context) { <-slow })
	}
	fmt.Println(pool.Stats().Active, "running,", pool.Stats().Queued, "queued:", err)
	// Output: 32 running, 64 queued: executor: no room for the task (pool "queries")
}

// Calls that wait 45 ms for each 5 ms of computing need ten workers for each core.
func ExampleSizeFor() {
	fmt.Println(executor.SizeFor(1, 45*time.Millisecond, 5*time.Millisecond) / runtime.GOMAXPROCS(0))
	// Output: 10
}

// An audit record is written even though its request has ended.
func ExamplePool_Execute() {
	pool := executor.NewSinglePool()
	defer pool.Close()

	type user struct{}
	request, end := context.WithCancel(context.WithValue(context.Background(), user{}, "u17"))
	end()
	err := pool.Execute(request, func(ctx context.Context) { fmt.Println("audit", ctx.Value(user{}), ctx.Err()) })
	if err != nil {
		fmt.Println(err)
	}
	// Output: audit u17 <nil>
}

// A graceful stop gets a deadline, after which the rest is canceled.
func ExamplePool_Shutdown() {
	pool := executor.NewFixedPool(1)
	stuck := func(ctx context.Context) { <-ctx.Done() }
	for range 3 {
		if err := pool.Execute(context.Background(), stuck); err != nil {
			fmt.Println(err)
		}
	}

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	if err := pool.Shutdown(ctx); err != nil {
		fmt.Println(len(pool.ShutdownNow()), "never ran")
		<-pool.Done()
	}
	// Output: 2 never ran
}

func ExamplePool_Resize() {
	pool := executor.NewFixedPool(2)
	defer pool.Close()

	fmt.Println(pool.Resize(8, 8), pool.Prestart(8), pool.Stats().Workers)
	fmt.Println(pool.Resize(8, 4))
	// Output:
	// <nil> 8 8
	// executor: invalid argument: core is 8; it must be at most max, which is 4
}

// Requests are rejected when the pool is full, while a batch job waits for room in it.
func ExamplePool_WithPolicy() {
	pool := executor.NewFixedPool(16, executor.WithQueue(executor.NewLinkedQueue(64)))
	batch := pool.WithPolicy(executor.Block)

	for range 1000 {
		if err := batch.Execute(context.Background(), func(context.Context) {}); err != nil {
			fmt.Println(err)
		}
	}
	pool.Close()
	fmt.Println(pool.Stats().Succeeded)
	// Output: 1000
}

// What one pool has no room for spills over into another.
func ExampleRejectFunc() {
	spare := executor.NewFixedPool(1)
	defer spare.Close()
	pool := executor.NewFixedPool(1, executor.WithQueue(executor.NewSynchronousQueue()),
		executor.WithRejectPolicy(executor.RejectFunc(func(_ *executor.Pool, t executor.Task) error {
			return spare.ExecuteTask(t)
		})))
	defer pool.Close()

	ctx := context.Background()
	busy := executor.Go(ctx, pool, func(ctx context.Context) error { <-ctx.Done(); return nil })
	defer busy.Cancel()
	fmt.Println(executor.Submit(ctx, pool, func(context.Context) (string, error) { return "spilled", nil }).Get(ctx))
	// Output: spilled <nil>
}

// Divide and conquer finishes on a pool of one, because Join runs a subtask that has not started.
func ExampleFuture_Join() {
	pool := executor.NewFixedPool(1)
	defer pool.Close()

	var sum func(ctx context.Context, v []int) (int, error)
	sum = func(ctx context.Context, v []int) (int, error) {
		if len(v) == 1 {
			return v[0], nil
		}
		left := executor.Submit(ctx, pool, func(ctx context.Context) (int, error) { return sum(ctx, v[:len(v)/2]) })
		right, err := sum(ctx, v[len(v)/2:])
		if err != nil {
			return 0, err
		}
		n, err := left.Join(ctx)
		return n + right, err
	}
	fmt.Println(sum(context.Background(), []int{1, 2, 3, 4, 5, 6, 7, 8}))
	// Output: 36 <nil>
}

func ExampleFuture_Cancel() {
	pool := executor.NewSinglePool()
	defer pool.Close()

	ctx, started := context.Background(), make(chan struct{})
	running := executor.Go(ctx, pool, func(ctx context.Context) error { close(started); <-ctx.Done(); return ctx.Err() })
	queued := executor.Go(ctx, pool, func(context.Context) error { return nil })
	<-started

	fmt.Println(queued.Cancel(), queued.Status())
	kept := running.Cancel()
	<-running.Done()
	fmt.Println(kept, running.Status())
	// Output:
	// true not run
	// false failed
}

func ExampleNewPriorityQueue() {
	pool := executor.NewFixedPool(1, executor.WithQueue(executor.NewPriorityQueue(100)))
	defer pool.Close()

	ctx, busy := context.Background(), make(chan struct{})
	defer close(busy)
	executor.Go(ctx, pool, func(context.Context) error { <-busy; return nil })
	for priority, mail := range []string{"newsletter", "receipt", "password reset"} {
		urgency := executor.ContextWithPriority(ctx, priority)
		executor.Go(urgency, pool, func(context.Context) error { fmt.Println(mail); return nil })
	}
	// Output:
	// password reset
	// receipt
	// newsletter
}

// A stack is a Store that gives out the newest task first.
type stack []executor.Task

func (s *stack) Push(t executor.Task)                    { *s = append(*s, t) }
func (s *stack) DeleteFunc(del func(executor.Task) bool) { *s = slices.DeleteFunc(*s, del) }

func (s *stack) Pop() (executor.Task, bool) {
	n := len(*s) - 1
	if n < 0 {
		return executor.Task{}, false
	}
	t := (*s)[n]
	*s = slices.Delete(*s, n, n+1)
	return t, true
}

// Under overload the newest request is the likeliest still to have somebody waiting.
func ExampleNewQueue() {
	pool := executor.NewFixedPool(1, executor.WithQueue(executor.NewQueue(100, new(stack))))
	defer pool.Close()

	ctx, busy := context.Background(), make(chan struct{})
	defer close(busy)
	executor.Go(ctx, pool, func(context.Context) error { <-busy; return nil })
	for i := range 3 {
		executor.Go(ctx, pool, func(context.Context) error { fmt.Println("request", i); return nil })
	}
	// Output:
	// request 2
	// request 1
	// request 0
}

// A wrapper learns how each of its tasks ends.
func ExampleExecutorFunc() {
	pool := executor.NewFixedPool(4)
	defer pool.Close()
	logged := executor.ExecutorFunc(func(t executor.Task) error {
		return pool.ExecuteTask(t.OnDone(func(err error) { fmt.Println("ended with:", err) }))
	})

	<-executor.Go(context.Background(), logged, func(context.Context) error { return io.EOF }).Done()
	// Output: ended with: EOF
}

func ExampleWithHooks() {
	pool := executor.NewFixedPool(4, executor.WithName("mail"), executor.WithHooks(executor.Hooks{
		AfterRun: func(_ context.Context, t executor.TaskInfo, err error) { fmt.Println(t.Pool, "ran a task:", err) },
		NotRun:   func(_ context.Context, t executor.TaskInfo, reason error) { fmt.Println(t.Pool, "did not:", reason) },
	}))

	send := func(context.Context) error { return nil }
	executor.Go(context.Background(), pool, send)
	pool.Close()
	executor.Go(context.Background(), pool, send)
	// Output:
	// mail ran a task: <nil>
	// mail did not: executor: the pool is shut down (pool "mail")
}

func ExampleWithErrorHandler() {
	pool := executor.NewFixedPool(4, executor.WithErrorHandler(func(_ context.Context, err error) {
		var crash *executor.PanicError
		if errors.As(err, &crash) {
			fmt.Println("a task panicked with:", crash.Value) // and crash.Stack says where
		}
	}))
	defer pool.Close()

	if err := pool.Execute(context.Background(), func(context.Context) { panic("no such row") }); err != nil {
		fmt.Println(err)
	}
	// Output: a task panicked with: no such row
}

// Each worker has a connection of its own, for as long as it lives.
func ExampleWithWorkerInit() {
	pool := executor.NewFixedPool(1, executor.WithWorkerInit(func(context.Context) (any, func(), error) {
		conn := new(strings.Builder)
		return conn, func() { fmt.Println("closed after:", conn) }, nil
	}))
	defer pool.Close()

	for _, command := range []string{"PING;", "QUIT;"} {
		executor.Go(context.Background(), pool, func(ctx context.Context) error {
			_, err := executor.WorkerState(ctx).(*strings.Builder).WriteString(command)
			return err
		})
	}
	// Output: closed after: PING;QUIT;
}

// A reminder is set for later, and called off when it is no longer needed.
func ExampleSchedule() {
	pool := executor.NewSingleScheduled()
	defer pool.Close()

	ctx := context.Background()
	remind := func(context.Context) (string, error) { return "your cart is waiting", nil }
	soon, tomorrow := executor.Schedule(ctx, pool, time.Millisecond, remind), executor.Schedule(ctx, pool, 24*time.Hour, remind)

	fmt.Println(soon.Get(ctx))
	fmt.Println(tomorrow.Delay().Round(time.Hour), tomorrow.Cancel())
	// Output:
	// your cart is waiting <nil>
	// 24h0m0s true
}

// A lease is renewed until that fails.
func ExampleScheduledPool_ScheduleAtFixedRate() {
	pool := executor.NewSingleScheduled(executor.WithErrorHandler(func(_ context.Context, err error) { fmt.Println(err) }))
	defer pool.Close()

	renewals := 0
	lease := pool.ScheduleAtFixedRate(context.Background(), 0, 5*time.Millisecond, func(context.Context) error {
		renewals++
		if renewals == 3 {
			return errors.New("the lease is lost")
		}
		fmt.Println("renewed")
		return nil
	}, executor.Jitter(time.Millisecond), executor.StopOnError())
	<-lease.Done()
	// Output:
	// renewed
	// renewed
	// the lease is lost
}

// midnight is a Calendar.
type midnight struct{}

func (midnight) Next(t time.Time) time.Time {
	year, month, day := t.UTC().Date()
	return time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC)
}

func ExampleScheduledPool_ScheduleOn() {
	pool := executor.NewSingleScheduled()
	nightly := pool.ScheduleOn(context.Background(), midnight{}, func(context.Context) error { return nil })

	pool.Close()
	fmt.Println(nightly.Err())
	// Output: executor: the pool stopped
}

func ExampleNewAdaptivePool() {
	pool := executor.NewAdaptivePool(1, 500, executor.WithName("search"))
	defer pool.Close()

	// The deadline tells the pool how long the task is worth queueing.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	hits, err := executor.Submit(ctx, pool, func(context.Context) (int, error) { return 3, nil }).Get(ctx)
	if errors.Is(err, executor.ErrSaturated) {
		fmt.Println("503")
	}
	fmt.Println(hits, "hits, with a size of", pool.Stats().Max)
	// Output: 3 hits, with a size of 16
}

func ExampleNewFairQueue() {
	pool := executor.NewFixedPool(1, executor.WithQueue(executor.NewFairQueue(100)))
	defer pool.Close()

	ctx, gate := context.Background(), make(chan struct{})
	_ = pool.Execute(ctx, func(context.Context) { <-gate })
	for _, tenant := range []string{"flood", "flood", "flood", "quiet"} {
		_ = pool.Execute(executor.ContextWithTenant(ctx, tenant, 1), func(context.Context) { fmt.Println(tenant) })
	}
	close(gate)
	// Output:
	// flood
	// quiet
	// flood
	// flood
}

// Workers start as they are needed, up to n, and any further tasks wait.
func ExampleWithEagerGrowth_unbounded() {
	const n = 2
	p, err := executor.New(0, n,
		executor.WithEagerGrowth(),
		executor.WithQueue(executor.NewLinkedQueue(executor.Unbounded)))
	if err != nil {
		panic(err)
	}
	defer p.Close()

	gate := make(chan struct{})
	defer close(gate)
	for range 5 {
		executor.Go(context.Background(), p, func(context.Context) error { <-gate; return nil })
	}
	fmt.Println(p.Stats().Workers, "workers,", p.Stats().Queued, "queued")
	// Output: 2 workers, 3 queued
}

func ExampleRetryAfter() {
	pool := executor.NewFixedPool(1)
	defer pool.Close()
	api := executor.NewLimiter(pool, 1, 0)
	if err := api.SetRate(1.0/60, 1); err != nil {
		panic(err)
	}

	ctx, gate := context.Background(), make(chan struct{})
	defer close(gate)
	started := make(chan struct{})
	_ = api.Execute(ctx, func(context.Context) { close(started); <-gate })
	<-started
	wait, ok := executor.RetryAfter(api.Execute(ctx, func(context.Context) {}))
	fmt.Println(wait.Round(time.Minute), ok)
	// Output: 1m0s true
}
