// Package quotes is a service that asks several suppliers for a price, and
// answers with the lowest.
package quotes

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

const (
	deadline      = 500 * time.Millisecond // for each request
	maxWorkers    = 1000                   // lookups at once; the pool finds the right number below this
	maxQueued     = 1024                   // lookups
	maxTenantName = 64                     // bytes
)

var suppliers = []string{"north", "east", "south", "west"}

// A Service answers GET /tenants/{tenant}/quote.
type Service struct {
	Handler http.Handler
	Lookups *executor.Pool
	Timers  *executor.ScheduledPool

	log     *slog.Logger
	page    *inspect.Page
	lookup  func(ctx context.Context, supplier string) (cents int, err error)
	backend *backend
	usage   usage
}

// New returns a Service whose pools both have opts.
func New(log *slog.Logger, opts ...executor.Option) *Service {
	page := inspect.New()
	named := func(name string) []executor.Option {
		return slices.Concat(opts, []executor.Option{executor.WithName(name), executor.WithObserver(page)})
	}
	fair := executor.WithQueue(executor.NewFairQueue(maxQueued))
	lookups := executor.NewAdaptivePool(1, maxWorkers, append(named("lookups"), fair)...)
	mux := http.NewServeMux()
	s := &Service{
		Handler: mux,
		Lookups: lookups,
		Timers:  executor.NewSingleScheduled(named("timers")...),
		log:     log,
		page:    page,
		backend: newBackend(),
	}
	s.lookup = s.backend.lookup
	mux.HandleFunc("GET /tenants/{tenant}/quote", s.quote)
	return s
}

func (s *Service) quote(w http.ResponseWriter, r *http.Request) {
	tenant, began := r.PathValue("tenant"), time.Now()
	if len(tenant) > maxTenantName {
		http.Error(w, "the tenant's name is longer than 64 bytes", http.StatusBadRequest)
		return
	}

	// The deadline tells the pool what is worth queueing. Only the first lookup can be refused,
	// so a request is shed whole. If the client leaves, the queued lookups go with it.
	ctx, cancel := context.WithTimeout(executor.ContextWithTenant(r.Context(), tenant, 1), deadline)
	defer cancel()
	prices, err := executor.Map(ctx, s.Lookups, len(suppliers), suppliers, s.lookup)

	switch {
	case err == nil:
		s.usage.add(time.Since(began))
		w.Header().Set("Content-Type", "application/json")
		best := slices.Min(prices)
		_ = json.NewEncoder(w).Encode(quote{tenant, suppliers[slices.Index(prices, best)], best}) // fails only if the client has left
	case errors.Is(err, executor.ErrRejected), errors.Is(err, executor.ErrStopped), ctx.Err() != nil:
		wait, _ := executor.RetryAfter(err)
		w.Header().Set("Retry-After", strconv.Itoa(max(int(math.Ceil(wait.Seconds())), 1)))
		http.Error(w, "too busy; try again", http.StatusServiceUnavailable)
	default:
		s.log.ErrorContext(r.Context(), "lookup failed", "tenant", tenant, "error", err)
		http.Error(w, "a supplier failed", http.StatusBadGateway)
	}
}

type quote struct {
	Tenant   string `json:"tenant"`
	Supplier string `json:"supplier"`
	Cents    int    `json:"cents"`
}
