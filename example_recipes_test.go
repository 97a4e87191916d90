package executor_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

// These are the recipes in docs/recipes.md.

// A deadline on the submitter's context counts the wait in the queue. This one counts only the run.
func Example_timeoutFromStart() {
	pool := executor.NewFixedPool(4)
	defer pool.Close()

	query := executor.Go(context.Background(), pool, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		<-ctx.Done() // a backend that hangs
		return ctx.Err()
	})
	<-query.Done()
	fmt.Println(query.Err())
	// Output: context deadline exceeded
}

// A second replica is asked if the first has not answered in 10 ms.
func Example_hedge() {
	pool := executor.NewScheduledPool(4)
	defer pool.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel() // ends the loser, or keeps it from starting

	slow := func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }
	quick := func(context.Context) (string, error) { return "from the replica", nil }
	tries := []*executor.Future[string]{
		executor.Submit(ctx, pool, slow),
		executor.Schedule(ctx, pool, 10*time.Millisecond, quick).Future,
	}
	for i, err := range executor.AsCompleted(ctx, tries...) {
		if err == nil {
			fmt.Println(tries[i].Get(ctx))
			break
		}
	}
	// Output: from the replica <nil>
}

// A draft is saved once the typing has paused for a second.
func Example_debounce() {
	pool := executor.NewSingleScheduled()
	defer pool.Close()

	var save *executor.ScheduledFuture[int]
	for _, draft := range []string{"t", "te", "tea"} {
		if save != nil {
			save.Stop() // a save that has begun is left to finish
		}
		save = executor.Schedule(context.Background(), pool, time.Second, func(context.Context) (int, error) {
			return fmt.Println("saved", draft)
		})
	}
	<-save.Done()
	// Output: saved tea
}

// Callers who ask for a key that is being fetched share that fetch.
func Example_shareARun() {
	pool := executor.NewFixedPool(4)
	defer pool.Close()
	ctx, answer := context.Background(), make(chan string)

	var inFlight sync.Map
	fetch := func(ctx context.Context, key string) *executor.Future[string] {
		p := executor.NewPromise[string](func() bool { return false }) // no caller may cancel it for the others
		if f, shared := inFlight.LoadOrStore(key, p.Future()); shared {
			return f.(*executor.Future[string])
		}
		run := executor.Submit(context.WithoutCancel(ctx), pool, func(context.Context) (string, error) { return <-answer, nil })
		run.OnDone(func(v string, err error) { inFlight.Delete(key); p.Complete(v, err) })
		return p.Future()
	}

	first, second := fetch(ctx, "tea"), fetch(ctx, "tea")
	answer <- "450"
	fmt.Println(first == second)
	fmt.Println(second.Get(ctx))
	// Output:
	// true
	// 450 <nil>
}

// The second task is submitted when the first has succeeded, and no worker waits meanwhile.
func Example_follow() {
	pool := executor.NewFixedPool(4)
	defer pool.Close()
	ctx := context.Background()

	user := executor.Submit(ctx, pool, func(context.Context) (string, error) { return "ada", nil })
	greeting := executor.NewPromise[string](nil)
	user.OnDone(func(name string, err error) {
		if err != nil {
			greeting.Drop(err)
			return
		}
		next := executor.Submit(ctx, pool, func(context.Context) (string, error) { return "hello, " + name, nil })
		next.OnDone(func(v string, err error) { greeting.Complete(v, err) })
	})
	fmt.Println(greeting.Future().Get(ctx))
	// Output: hello, ada <nil>
}

// After two failures in a row, tasks are rejected for a minute.
func Example_circuitBreaker() {
	pool := executor.NewFixedPool(4)
	defer pool.Close()
	var failures, openUntil atomic.Int64
	breaker := executor.ExecutorFunc(func(t executor.Task) error {
		if time.Now().Unix() < openUntil.Load() {
			return errors.New("the circuit is open")
		}
		return pool.ExecuteTask(t.OnDone(func(err error) {
			if err == nil {
				failures.Store(0)
			} else if !errors.Is(err, context.Canceled) && failures.Add(1) >= 2 {
				openUntil.Store(time.Now().Add(time.Minute).Unix())
			}
		}))
	})

	for range 3 {
		call := executor.Go(context.Background(), breaker, func(context.Context) error { return errors.New("502") })
		<-call.Done()
		fmt.Print(call.Err(), "; ")
	}
	// Output: 502; 502; the circuit is open;
}
