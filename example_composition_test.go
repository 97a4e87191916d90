package executor_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

// A handler looks up a cart's prices on the service's one pool, four at a time.
func ExampleMap() {
	pool := executor.NewFixedPool(8)
	defer pool.Close()

	cents := map[string]int{"tea": 450, "milk": 120, "scone": 275}
	price := func(_ context.Context, sku string) (int, error) {
		if c, ok := cents[sku]; ok {
			return c, nil
		}
		return 0, fmt.Errorf("no price for %q", sku)
	}

	ctx := context.Background()
	fmt.Println(executor.Map(ctx, pool, 4, []string{"tea", "milk", "scone"}, price))
	fmt.Println(executor.Map(ctx, pool, 4, []string{"tea", "cake"}, price))
	// Output:
	// [450 120 275] <nil>
	// [] no price for "cake"
}

// An import of any length is parsed in parallel and stored in order. One bad row
// does not end it.
func ExampleStream() {
	pool := executor.NewFixedPool(8)
	defer pool.Close()

	rows := strings.Lines("12\n7\nseven\n30\n")
	parse := func(_ context.Context, row string) (int, error) { return strconv.Atoi(strings.TrimSpace(row)) }

	for n, err := range executor.Stream(context.Background(), pool, 64, rows, parse) {
		if err != nil {
			fmt.Println("skipped:", err)
			continue
		}
		fmt.Println("stored", n)
	}
	// Output:
	// stored 12
	// stored 7
	// skipped: strconv.Atoi: parsing "seven": invalid syntax
	// stored 30
}

// Deleting a folder deletes what is in it. The functions add more as they find it,
// which finishes even on a pool of one.
func ExampleGroup() {
	pool := executor.NewFixedPool(1)
	defer pool.Close()

	children := map[string][]string{"home": {"docs", "photos"}, "docs": {"tax", "cv"}}
	var deleted atomic.Int32

	g := executor.NewGroup(context.Background(), pool)
	var remove func(folder string)
	remove = func(folder string) {
		g.Go(func(context.Context) error {
			for _, child := range children[folder] {
				remove(child)
			}
			deleted.Add(1)
			return nil
		})
	}
	remove("home")
	fmt.Println(g.Wait(), deleted.Load())
	// Output: <nil> 5
}

// A health page asks every dependency, and shows each answer.
func ExampleInvokeAll() {
	pool := executor.NewFixedPool(8)
	defer pool.Close()

	database := func(context.Context) (string, error) { return "database is up", nil }
	cache := func(context.Context) (string, error) { return "", errors.New("cache is down") }

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, f := range executor.InvokeAll(ctx, pool, database, cache) {
		if report, err := f.Get(ctx); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(report)
		}
	}
	// Output:
	// database is up
	// cache is down
}

// A read goes to every replica, and the first answer cancels the others.
func ExampleInvokeAny() {
	pool := executor.NewFixedPool(8)
	defer pool.Close()

	stuck := func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }
	broken := func(context.Context) (string, error) { return "", errors.New("disk failed") }
	healthy := func(context.Context) (string, error) { return "row 42", nil }

	fmt.Println(executor.InvokeAny(context.Background(), pool, stuck, broken, healthy))
	// Output: row 42 <nil>
}

// A search page shows each source's results as they come.
func ExampleAsCompleted() {
	pool := executor.NewFixedPool(8)
	defer pool.Close()

	ctx, archiveAnswers := context.Background(), make(chan struct{})
	searches := []*executor.Future[string]{
		executor.Submit(ctx, pool, func(context.Context) (string, error) { <-archiveAnswers; return "3 in the archive", nil }),
		executor.Submit(ctx, pool, func(context.Context) (string, error) { return "1 in the inbox", nil }),
	}
	for i, err := range executor.AsCompleted(ctx, searches...) {
		if err != nil { // if ctx has ended, i is -1
			continue
		}
		found, _ := searches[i].Get(ctx)
		fmt.Println(found)
		if i == 1 {
			close(archiveAnswers)
		}
	}
	// Output:
	// 1 in the inbox
	// 3 in the archive
}

// Reports get two of the pool's workers, and one more report may wait, so that they
// cannot crowd out other work.
func ExampleNewLimiter() {
	pool := executor.NewFixedPool(8)
	defer pool.Close()
	reports := executor.NewLimiter(pool, 2, 1)

	rendered := make(chan struct{})
	defer close(rendered)
	for i := range 4 {
		err := reports.Execute(context.Background(), func(context.Context) { <-rendered })
		fmt.Println("report", i, "rejected:", errors.Is(err, executor.ErrSaturated))
	}
	// Output:
	// report 0 rejected: false
	// report 1 rejected: false
	// report 2 rejected: false
	// report 3 rejected: true
}

// Each account's events are applied in order, with no lock, while different accounts
// go in parallel.
func ExampleKeyed() {
	pool := executor.NewFixedPool(8)
	accounts := executor.NewKeyed[string](pool, 1, 1000)

	ledger := map[string]*[]int{"checking": {}, "savings": {}}
	for i, account := range []string{"checking", "savings", "checking", "checking", "savings"} {
		err := accounts.For(account).Execute(context.Background(), func(context.Context) {
			*ledger[account] = append(*ledger[account], i)
		})
		if err != nil {
			fmt.Println(err)
		}
	}
	pool.Close() // waits for the keys' tasks too
	fmt.Println(*ledger["checking"], *ledger["savings"])
	// Output: [0 2 3] [1 4]
}

// Three stages of different widths work on a feed that stays open. The first error stops them all.
func ExamplePipe() {
	pool := executor.NewFixedPool(16)
	defer pool.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel() // ends the feed, and the stages that wait for it

	feed := func(yield func(string, error) bool) {
		if yield("12", nil) && yield("7", nil) && yield("seven", nil) {
			<-ctx.Done() // it goes quiet
		}
	}
	parse := func(_ context.Context, row string) (int, error) { return strconv.Atoi(row) }
	price := func(_ context.Context, n int) (int, error) { return 450 * n, nil }
	format := func(_ context.Context, cents int) (string, error) {
		return fmt.Sprintf("%d.%02d", cents/100, cents%100), nil
	}

	counts := executor.Pipe(ctx, pool, 2, feed, parse)
	prices := executor.Pipe(ctx, pool, 12, counts, price)
	for line, err := range executor.Pipe(ctx, pool, 4, prices, format) {
		if err != nil {
			fmt.Println("stopped:", err)
			break
		}
		fmt.Println(line)
	}
	// Output:
	// 54.00
	// 31.50
	// stopped: strconv.Atoi: parsing "seven": invalid syntax
}

// A client calls a flaky server at 50 a second. Each retry obeys the rate too.
func ExampleRetry() {
	const perSecond, burst = 50, 5
	var calls, early atomic.Int32
	var failed sync.Map
	start := time.Now()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if float64(calls.Add(1)) > burst+perSecond*time.Since(start).Seconds() {
			early.Add(1)
		}
		if _, before := failed.LoadOrStore(r.URL.Path, true); !before {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	get := func(ctx context.Context, id int) (int, error) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(server.URL, "/", id), nil)
		response, err := server.Client().Do(request)
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return 0, errors.New(response.Status)
		}
		return id, nil
	}

	pool := executor.NewFixedPool(8)
	defer pool.Close()
	api := executor.NewLimiter(pool, 8, executor.Unbounded)
	if err := api.SetRate(perSecond, burst); err != nil {
		panic(err)
	}
	ctx, again := context.Background(), executor.Backoff(4, 10*time.Millisecond, time.Second)
	var futures []*executor.Future[int]
	for id := range 12 {
		futures = append(futures, executor.Retry(ctx, api, again, func(ctx context.Context) (int, error) { return get(ctx, id) }))
	}
	var errs error
	for _, err := range executor.AsCompleted(ctx, futures...) {
		errs = errors.Join(errs, err)
	}
	fmt.Println(calls.Load(), "calls,", early.Load(), "too early, errors:", errs)
	// Output: 24 calls, 0 too early, errors: <nil>
}
