// Monitor polls URLs at a fixed rate, and retries a failure with back-off, until
// Ctrl-C. With no URL it polls a flaky server of its own.
//
//	go run ./examples/monitor [-every 2s] [URL...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/signal"
	"time"

	"github.com/executor/executor"
)

const retries = 3

func main() {
	every := flag.Duration("every", 2*time.Second, "how often to poll each URL")
	flag.Parse()
	if err := run(*every, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "monitor:", err)
		os.Exit(2)
	}
}

func run(every time.Duration, urls []string) error {
	if len(urls) == 0 {
		server := httptest.NewServer(http.HandlerFunc(flaky))
		defer server.Close()
		urls = []string{server.URL + "/steady", server.URL + "/flaky"}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	m := &monitor{every: every, client: http.DefaultClient, log: slog.Default()}
	return m.watch(ctx, urls)
}

func flaky(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/flaky" && rand.N(2) == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

type monitor struct {
	every  time.Duration
	client *http.Client
	log    *slog.Logger
	pool   *executor.ScheduledPool
}

// watch polls urls until ctx ends, and returns when no request is under way.
func (m *monitor) watch(ctx context.Context, urls []string) error {
	if m.every <= 0 {
		return fmt.Errorf("-every is %v; it must be above zero", m.every)
	}
	for _, s := range urls {
		if u, err := url.Parse(s); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("%q is not an http or https URL", s)
		}
	}
	m.pool = executor.NewScheduledPool(min(2*len(urls), 32), executor.WithName("monitor"))
	for _, u := range urls {
		m.pool.ScheduleAtFixedRate(ctx, 0, m.every, func(context.Context) error {
			m.check(ctx, u, 0) // a run's own context ends with the run, and would take the retry with it
			return nil
		}, executor.Jitter(m.every/10))
	}
	<-ctx.Done()
	return m.pool.Close()
}

// check requests u, and if that fails schedules a retry. No worker waits out the back-off.
func (m *monitor) check(ctx context.Context, u string, attempt int) {
	switch err := m.get(ctx, u); {
	case ctx.Err() != nil:
	case err == nil:
		m.log.Info("up", "url", u)
	case attempt == retries:
		m.log.Error("down", "url", u, "error", err)
	default:
		backOff := m.every / 20 << attempt
		m.log.Warn("retrying", "url", u, "in", backOff, "error", err)
		executor.Schedule(ctx, m.pool, backOff, func(context.Context) (struct{}, error) {
			m.check(ctx, u, attempt+1)
			return struct{}{}, nil
		})
	}
}

func (m *monitor) get(ctx context.Context, u string) error {
	ctx, cancel := context.WithTimeout(ctx, m.every)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u, nil)
	if err != nil {
		return err
	}
	resp, err := m.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return errors.New(resp.Status)
	}
	return nil
}
