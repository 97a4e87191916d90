package inspect_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime/pprof"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

func Example() {
	private := http.NewServeMux() // served on loopback only

	page := inspect.New()
	pool := executor.NewFixedPool(8, executor.WithName("mail"), executor.WithObserver(page))
	private.Handle("/debug/executor", page)
	defer pool.Close()

	stuck := make(chan struct{})
	ctx := pprof.WithLabels(context.Background(), pprof.Labels("tenant", "acme"))
	defer executor.Go(ctx, pool, func(ctx context.Context) error { close(stuck); <-ctx.Done(); return nil }).Cancel()
	<-stuck

	response := httptest.NewRecorder()
	private.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/debug/executor?format=json", nil))
	var report struct {
		Pools []struct {
			Name   string
			Groups []struct {
				Tasks []struct{ Labels map[string]string }
			}
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&report); err != nil {
		log.Panic(err)
	}
	fmt.Println(report.Pools[0].Name, report.Pools[0].Groups[0].Tasks[0].Labels)
	// Output: mail map[tenant:acme]
}
