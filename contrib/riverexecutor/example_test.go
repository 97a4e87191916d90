package riverexecutor_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

// Here one process both serves and submits. They may as well be several.
func Example() {
	dir, err := os.MkdirTemp("", "tasks")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	ctx, database := context.Background(), filepath.Join(dir, "tasks.db")
	pool := executor.NewFixedPool(8)
	defer pool.Close()

	countWords := riverexecutor.Define("count words", func(_ context.Context, text string) (int, error) {
		return len(strings.Fields(text)), nil
	})
	client, err := riverexecutor.Open(ctx, database) // a file's path, or a postgres:// URL
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	go func() { log.Print(client.Serve(ctx, pool, 8, countWords)) }() // in each worker

	f, err := countWords.Submit(ctx, client, "tea and scones") // in any process
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(f.Get(ctx))
	// Output: 3 <nil>
}

// A task with steps runs again from its top after each of them, and holds no worker in between.
func ExampleFunc_Map() {
	dir, err := os.MkdirTemp("", "tasks")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	ctx := context.Background()
	pool := executor.NewFixedPool(8)
	defer pool.Close()
	client, err := riverexecutor.Open(ctx, filepath.Join(dir, "tasks.db"))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	customersToBill := func(context.Context, string) ([]string, error) { return []string{"c-17", "c-204"}, nil }
	chargeCard := func(context.Context, string) (cents int, _ error) { return 1250, nil }

	list := riverexecutor.Define("list customers", customersToBill)
	charge := riverexecutor.Define("charge", chargeCard, riverexecutor.Retry(executor.Backoff(5, time.Second, time.Minute)))
	bill := riverexecutor.Define("bill", func(ctx context.Context, month string) (total int, _ error) {
		customers, err := list.Call(ctx, "list", month)
		if err != nil {
			return 0, err // in the first run, ErrSuspended
		}
		amounts, err := charge.Map(ctx, "charge", customers)
		if err != nil {
			return 0, err // in the second run, ErrSuspended
		}
		for _, cents := range amounts {
			total += cents
		}
		return total, nil
	})
	go func() { log.Print(client.Serve(ctx, pool, 8, bill, list, charge)) }()

	f, err := bill.Submit(ctx, client, "2026-11", riverexecutor.Key("2026-11"))
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(f.Get(ctx))
	// Output: 2500 <nil>
}
