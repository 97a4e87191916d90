package executor_test

import (
	"context"
	"fmt"
	"strconv"

	"github.com/executor/executor"
)

// Files are uploaded eight at a time, until one fails.
func ExampleForEach() {
	pool := executor.NewFixedPool(32)
	defer pool.Close()

	files := executor.FromSlice([]string{"a.png", "b.png", "notes.txt"})
	err := executor.ForEach(context.Background(), pool, 8, files, func(_ context.Context, name string) error {
		if name == "notes.txt" {
			return fmt.Errorf("%s is not an image", name)
		}
		return nil
	})
	fmt.Println(err)
	// Output: notes.txt is not an image
}

func ExampleFromSlice() {
	pool := executor.NewFixedPool(32)
	defer pool.Close()

	parse := func(_ context.Context, row string) (int, error) { return strconv.Atoi(row) }
	for n, err := range executor.Pipe(context.Background(), pool, 8, executor.FromSlice([]string{"12", "7"}), parse) {
		fmt.Println(n, err)
	}
	// Output:
	// 12 <nil>
	// 7 <nil>
}

// Workers take jobs from a channel until it is closed.
func ExampleFromChan() {
	pool := executor.NewFixedPool(32)
	defer pool.Close()

	ctx, jobs := context.Background(), make(chan string)
	go func() {
		defer close(jobs)
		jobs <- "resize a.png"
	}()
	err := executor.ForEach(ctx, pool, 32, executor.FromChan(ctx, jobs), func(_ context.Context, job string) error {
		fmt.Println(job)
		return nil
	})
	fmt.Println(err)
	// Output:
	// resize a.png
	// <nil>
}

// A consumer applies each account's events in order, and commits offsets in the order of the log.
func ExamplePipeKeyed() {
	type event struct {
		offset  int
		account string
	}
	events := make(chan event, 3)
	events <- event{0, "checking"}
	events <- event{1, "savings"}
	events <- event{2, "checking"}
	close(events)
	apply := func(_ context.Context, e event) (event, error) { return e, nil }
	commit := func(offset int) { fmt.Println("committed", offset) }

	pool := executor.NewFixedPool(64)
	defer pool.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel() // stops the reading of events

	account := func(e event) string { return e.account }
	for e, err := range executor.PipeKeyed(ctx, pool, 1000, executor.FromChan(ctx, events), account, apply) {
		if err != nil {
			fmt.Println("stopped:", err)
			break
		}
		commit(e.offset)
	}
	// Output:
	// committed 0
	// committed 1
	// committed 2
}

// Mail waits while its server is down.
func ExampleLimiter_Pause() {
	pool := executor.NewFixedPool(32)
	defer pool.Close()
	mail := executor.NewLimiter(pool, 4, 10_000)

	mail.Pause()
	sent := executor.Go(context.Background(), mail, func(context.Context) error { return nil })
	fmt.Println(mail.Stats().Paused, sent.Status())
	mail.Resume()
	<-sent.Done()
	fmt.Println(mail.Stats().Paused, sent.Status())
	// Output:
	// true pending
	// false succeeded
}

// A job runs its stages on a Limiter of its own, so that it can wait for them all and leave the pool open.
func ExampleLimiter_Close() {
	pool := executor.NewFixedPool(32)
	defer pool.Close()
	rows := executor.FromSlice([]string{"12", "seven", "30"})
	parse := func(_ context.Context, row string) (int, error) { return strconv.Atoi(row) }
	store := func(context.Context, int) error { return nil }

	ctx, cancel := context.WithCancel(context.Background())
	job := executor.NewLimiter(pool, 20, executor.Unbounded)
	numbers := executor.Pipe(ctx, job, 4, rows, parse)
	err := executor.ForEach(ctx, job, 16, numbers, store)
	cancel()    // stops the earlier stages
	job.Close() // waits for them
	fmt.Println(err)
	// Output: strconv.Atoi: parsing "seven": invalid syntax
}
