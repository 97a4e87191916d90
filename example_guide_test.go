package executor_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

// These are the recipes in docs/guide.md. The consumer's is ExamplePipeKeyed.

// A gateway shares a backend among tenants, and rejects what it cannot answer in time.
func Example_server() {
	search := func(_ context.Context, query string) (string, error) { return "3 results for " + query, nil }

	pool := executor.NewAdaptivePool(4, 500, executor.WithName("search"), executor.WithQueue(executor.NewFairQueue(1024)))
	defer pool.Close()

	handler := func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		ctx = executor.ContextWithTenant(ctx, r.Header.Get("X-Tenant"), 1)

		query := r.FormValue("q")
		answer, err := executor.Submit(ctx, pool, func(ctx context.Context) (string, error) {
			return search(ctx, query)
		}).Get(ctx)

		switch {
		case err == nil:
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			fmt.Fprint(w, answer)
		case errors.Is(err, executor.ErrRejected), errors.Is(err, executor.ErrStopped):
			wait, _ := executor.RetryAfter(err)
			w.Header().Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(wait.Seconds())))))
			http.Error(w, "too busy", http.StatusServiceUnavailable)
		case errors.Is(err, context.DeadlineExceeded):
			http.Error(w, "timed out", http.StatusGatewayTimeout)
		default:
			http.Error(w, "the search failed", http.StatusBadGateway)
		}
	}

	for range 2 {
		response := httptest.NewRecorder()
		handler(response, httptest.NewRequest(http.MethodGet, "/?q=tea", nil))
		fmt.Println(response.Code, strings.TrimSpace(response.Body.String()))
		pool.Close()
	}
	// Output:
	// 200 3 results for tea
	// 503 too busy
}

// A batch job downloads 32 photos at a time, and resizes 8.
func Example_batchJob() {
	urls := []string{"a.png", "b.png", "c.png"}
	download := func(_ context.Context, url string) ([]byte, error) { return []byte(url), nil }
	var resized atomic.Int32
	resize := func(context.Context, []byte) error { resized.Add(1); return nil }

	pool := executor.NewFixedPool(40)
	defer pool.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel() // stops the downloads if a resize fails

	photos := executor.PipeUnordered(ctx, pool, 32, executor.FromSlice(urls), download)
	err := executor.ForEach(ctx, pool, 8, photos, resize)

	fmt.Println(resized.Load(), err)
	// Output: 3 <nil>
}

// A client stays under an API's limits, with its retries too.
func Example_client() {
	var tried sync.Map
	getOrder := func(_ context.Context, id int) (string, error) {
		if _, before := tried.LoadOrStore(id, true); !before {
			return "", errors.New("503 Service Unavailable")
		}
		return fmt.Sprint("order ", id), nil
	}
	ctx := context.Background()

	pool := executor.NewFixedPool(32)
	defer pool.Close()

	api := executor.NewLimiter(pool, 8, 1000)   // 8 calls at once, and 1,000 waiting
	if err := api.SetRate(50, 10); err != nil { // 50 a second, in bursts of up to 10
		panic(err)
	}
	again := executor.Backoff(5, 100*time.Millisecond, 10*time.Second)

	order, err := executor.Retry(ctx, api, again, func(ctx context.Context) (string, error) {
		return getOrder(ctx, 1042)
	}).Get(ctx)

	fmt.Println(order, err)
	// Output: order 1042 <nil>
}

// A service refreshes a cache every minute, and sends a reminder unless an order comes first.
func Example_timers() {
	refreshed := make(chan struct{})
	refreshRates := func(context.Context) error { close(refreshed); return nil }
	sendReminder := func(context.Context) (string, error) { return "sent", nil }
	ctx, request := context.Background(), context.Background()

	timers := executor.NewScheduledPool(4, executor.WithName("timers"))
	defer timers.Close()

	timers.ScheduleAtFixedRate(ctx, 0, time.Minute, refreshRates)

	reminder := executor.Schedule(context.WithoutCancel(request), timers, 24*time.Hour, sendReminder)
	reminder.Stop() // when the customer orders

	<-refreshed
	fmt.Println(reminder.Status())
	// Output: not run
}
