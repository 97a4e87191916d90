package quotes

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// Run parses the program's flags, and serves until SIGTERM or Ctrl-C. A second
// signal ends the program at once.
func (s *Service) Run() error {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	inspectAddr := flag.String("inspect", "127.0.0.1:0", "where to serve the page that shows the pools; it must be on loopback")
	drain := flag.Duration("drain", 10*time.Second, "how long accepted requests have to finish after SIGTERM")
	slowAfter := flag.Duration("slow-after", 0, "make the simulated suppliers ten times slower after this long; 0 is never")
	flag.Parse()
	if *slowAfter > 0 {
		defer time.AfterFunc(*slowAfter, func() { s.backend.slow.Store(true) }).Stop()
	}
	return s.run(*addr, *inspectAddr, *drain)
}

func (s *Service) run(addr, inspectAddr string, drain time.Duration) error {
	if drain <= 0 {
		return fmt.Errorf("-drain is %v; it must be above zero", drain)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop)
	private, _, err := s.servePage(inspectAddr)
	if err != nil {
		return fmt.Errorf("-inspect: %w", err)
	}
	defer private.Close() // last, so that it can show why a drain is slow
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return s.serve(ctx, l, drain)
}

// servePage serves the page apart from the service, since it shows stacks to whoever asks.
func (s *Service) servePage(addr string) (server *http.Server, url string, err error) {
	at, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, "", err
	}
	if !at.IP.IsLoopback() {
		return nil, "", fmt.Errorf("%q is not on loopback; use an address such as 127.0.0.1:8081", addr)
	}
	l, err := net.ListenTCP("tcp", at)
	if err != nil {
		return nil, "", err
	}
	server, url = &http.Server{Handler: s.page, ReadHeaderTimeout: 5 * time.Second}, "http://"+l.Addr().String()
	go func() { _ = server.Serve(l) }() // it returns when the server is closed
	s.log.Info("the pools can be inspected", "url", url)
	return server, url, nil
}

// closeSilent returns a ConnState hook that closes, when ctx ends, each connection that has yet to send a
// request. Shutdown would wait five seconds for one, and browsers and load balancers open them in advance.
func closeSilent(ctx context.Context) func(net.Conn, http.ConnState) {
	var spare sync.Map
	return func(c net.Conn, state http.ConnState) {
		if state == http.StateNew {
			spare.Store(c, context.AfterFunc(ctx, func() { c.Close() }))
		} else if stop, ok := spare.LoadAndDelete(c); ok {
			stop.(func() bool)()
		}
	}
}

// serve answers requests on l until ctx ends, and then gives those it has accepted
// the time drain to finish. When it returns, nothing is running and all is flushed.
func (s *Service) serve(ctx context.Context, l net.Listener, drain time.Duration) error {
	closing, beginClosing := context.WithCancel(context.WithoutCancel(ctx))
	defer beginClosing()
	server := &http.Server{Handler: s.Handler, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute, ConnState: closeSilent(closing)}
	server.RegisterOnShutdown(beginClosing) // from then on, the server starts no request
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	s.Timers.ScheduleAtFixedRate(context.WithoutCancel(ctx), flushEvery, flushEvery, s.flush)
	s.log.Info("listening", "addr", l.Addr().String())

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	ctx = context.WithoutCancel(ctx)
	draining, cancel := context.WithTimeout(ctx, drain)
	defer cancel()

	// The server goes first, since a request that it has accepted still needs the pool.
	if server.Shutdown(draining) != nil {
		err = errors.Join(err, fmt.Errorf("requests were still running after %v, and were cut off", drain), server.Close())
		s.Lookups.ShutdownNow()
	}
	return errors.Join(err, s.Lookups.Close(), s.Timers.Close(), s.flush(ctx))
}
