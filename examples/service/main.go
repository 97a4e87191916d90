// Service is an HTTP server whose handlers fan out on one bounded pool, with a
// limit for each tenant. It sheds load with 503, and drains on SIGTERM or Ctrl-C.
// The code is in internal/quotes, which contrib/service runs with metrics and traces.
//
//	go run ./examples/service [-addr 127.0.0.1:8080] [-drain 10s]
//	curl 127.0.0.1:8080/tenants/acme/quote
package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/executor/executor/examples/service/internal/quotes"
)

func main() {
	s, err := quotes.New(slog.Default())
	if err == nil {
		err = s.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "service:", err)
		os.Exit(1)
	}
}
