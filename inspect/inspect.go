// Package inspect serves a page that says what is wrong with a program's
// executor pools. It gives each pool a verdict, such as working, full or hung,
// and lists the tasks that are running, waiting and scheduled.
//
//	page := inspect.New()
//	pool := executor.NewFixedPool(8, executor.WithName("mail"), executor.WithObserver(page))
//	mux.Handle("/debug/executor", page)
//
// The page is read-only. It shows stacks, labels, keys and errors to whoever
// asks, and briefly stops the world to get the stacks, so keep it as private
// as the handlers of net/http/pprof.
package inspect

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/monitor"
	"github.com/executor/executor/internal/roster"
)

// A Page is an [http.Handler] that shows any number of named pools. Pass it to
// [executor.WithObserver]. It is safe for concurrent use.
type Page struct {
	pools  *roster.Roster[struct{}]
	stacks func() string // of all goroutines

	mu     sync.Mutex
	next   *reading  // the one that a request which arrives now shares, or nil
	rested time.Time // when the world may be stopped again
}

type reading struct {
	done   chan struct{}
	report report
}

// New returns a Page with no pools.
func New() *Page {
	return &Page{pools: roster.New("inspect", 0, func(string) (none struct{}) { return none }), stacks: allStacks}
}

// Add shows a pool, under its name, until it terminates. A name that is not
// valid UTF-8 is shown as [strconv.Quote] writes it.
//
// [executor.WithObserver] calls Add for you. Add returns [executor.ErrInvalid]
// if the pool is nil, has no name, or has the name of a pool that was added and
// has not terminated.
func (p *Page) Add(pool *executor.Pool) error {
	err := p.pools.Add(pool)
	if err == nil {
		monitor.Of(pool).Monitor()
	}
	return err
}

// Hooks returns the hooks that make a pool record its tasks for the page. For a
// pool with no hooks, the page shows only sizes and totals.
func (p *Page) Hooks() executor.Hooks { return executor.Hooks{BeforeRun: startMonitor} }

// startMonitor is for a task that starts before its pool has been added.
func startMonitor(ctx context.Context, _ executor.TaskInfo) context.Context {
	if pool, ok := ctx.Value(monitor.PoolKey{}).(monitor.Pool); ok {
		pool.Monitor()
	}
	return ctx
}

// ServeHTTP shows the pools, the one with the worst verdict first.
//
// With ?format=json, or Accept: application/json, it gives the same as data.
// With ?refresh=5 the page reloads itself every five seconds.
//
// Requests that come together share one dump of the stacks. After each dump,
// the next waits four times as long as that dump took, so no number of
// requests keeps the world stopped.
func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "inspect: the page is read-only; use GET", http.StatusMethodNotAllowed)
		return
	}
	v, err := parseView(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	v.report = p.read()

	h := w.Header()
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	h.Set("X-Content-Type-Options", "nosniff")
	if v.asJSON {
		h.Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(v.report) // fails only if the client has left
		return
	}
	h.Set("Content-Type", "text/html; charset=utf-8")
	_ = layout.Execute(w, v) // likewise
}

// read returns a report that was finished after the call.
func (p *Page) read() report {
	p.mu.Lock()
	next, rested := p.next, p.rested
	if next != nil {
		p.mu.Unlock()
		<-next.done
		return next.report
	}
	next = &reading{done: make(chan struct{})}
	p.next = next
	p.mu.Unlock()

	var d dump
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.next, p.rested = nil, time.Now().Add(4*d.took)
		close(next.done)
	}()
	time.Sleep(time.Until(rested))
	d = p.dump()
	next.report = newReport(p.pools.Read(), d)
	return next.report
}

// A dump is all stacks, and what the pools' goroutines were doing just before.
type dump struct {
	stacks string
	steps  map[uint64]uint64 // by the Number of each Activity
	took   time.Duration
}

func (p *Page) dump() dump {
	d := dump{steps: map[uint64]uint64{}}
	for _, reading := range p.pools.Read() {
		if m := monitor.Of(reading.Pool).Monitor(); m != nil {
			for _, a := range m.Busy() {
				d.steps[a.Number] = a.Step
			}
		}
	}
	if len(d.steps) > 0 {
		start := time.Now()
		d.stacks = p.stacks()
		d.took = time.Since(start)
	}
	return d
}

// covers reports whether a, which was read after the dump, lasted throughout
// it. Otherwise the stack of its goroutine may be that of another task.
func (d dump) covers(a monitor.Activity) bool { return d.steps[a.Number] == a.Step }
