// Service is an HTTP server whose handlers fan out on one adaptive pool, which its
// tenants share fairly. It answers 503 to what it could not finish in time, and drains on SIGTERM or Ctrl-C.
// It logs the address of a page that shows its pools.
// The code is in internal/quotes, which contrib/service runs with metrics and traces.
//
//	go run ./examples/service [-addr 127.0.0.1:8080] [-inspect 127.0.0.1:8081] [-drain 10s] [-slow-after 30s]
//	curl 127.0.0.1:8080/tenants/acme/quote
package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/executor/executor/examples/service/internal/quotes"
)

func main() {
	if err := quotes.New(slog.Default()).Run(); err != nil {
		fmt.Fprintln(os.Stderr, "service:", err)
		os.Exit(1)
	}
}
