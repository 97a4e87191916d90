package batch_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/batch"
)

// loadUsers stands for one query that finds many users.
func loadUsers(_ context.Context, ids []int) (names []string, _ error) {
	for _, id := range ids {
		names = append(names, fmt.Sprint("user ", id))
	}
	return names, nil
}

// Resolvers that each need one user share a query.
func ExampleNew() {
	pool := executor.NewFixedPool(16)
	defer pool.Close()
	users := batch.New(pool, 100, 5*time.Millisecond, loadUsers)
	defer users.Close()

	resolve := func(ctx context.Context, id int) (string, error) {
		return users.Submit(ctx, id).Join(ctx)
	}
	fmt.Println(executor.Map(context.Background(), pool, 16, []int{7, 8, 9}, resolve))
	// Output: [user 7 user 8 user 9] <nil>
}

// A caller that has no more inputs need not wait for the batch to fill.
func ExampleBatcher_Flush() {
	pool := executor.NewFixedPool(16)
	defer pool.Close()
	users := batch.New(pool, 100, time.Minute, loadUsers)
	defer users.Close()

	ctx := context.Background()
	user := users.Submit(ctx, 7)
	users.Flush()
	fmt.Println(user.Get(ctx))
	// Output: user 7 <nil>
}

// One bad row does not fail the rest of its batch.
func ExampleErrors() {
	pool := executor.NewFixedPool(16)
	defer pool.Close()
	inserts := batch.New(pool, 500, time.Second, func(_ context.Context, emails []string) ([]int, error) {
		ids, errs := make([]int, len(emails)), make(batch.Errors, len(emails))
		for i, email := range emails {
			if ids[i] = 100 + i; !strings.Contains(email, "@") {
				errs[i] = errors.New("not an address")
			}
		}
		return ids, errs
	})

	ctx := context.Background()
	good, bad := inserts.Submit(ctx, "sales@example.com"), inserts.Submit(ctx, "sales")
	inserts.Close()
	fmt.Println(good.Get(ctx))
	fmt.Println(bad.Get(ctx))
	// Output:
	// 100 <nil>
	// 0 not an address
}
