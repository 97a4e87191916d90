package quotes

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	*Service
	mu     sync.Mutex
	logged bytes.Buffer
}

func newRig(t *testing.T) *rig {
	r := new(rig)
	r.Service = New(slog.New(slog.NewTextHandler(r, nil)))
	t.Cleanup(func() { assert.NoError(t, errors.Join(r.Lookups.Close(), r.Timers.Close())) })
	return r
}

func (r *rig) Write(b []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(b)
}

func (r *rig) text() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.String()
}

func (r *rig) get(ctx context.Context, tenant string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.Handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, "GET", "/tenants/"+url.PathEscape(tenant)+"/quote", nil))
	return w
}

// flood starts a request for each tenant, one after another, and returns a
// function that waits for them and counts their statuses.
func (r *rig) flood(ctx context.Context, n int, tenant func(int) string) func() map[int]int {
	statuses := make(chan int, n)
	for i := range n {
		go func() { statuses <- r.get(ctx, tenant(i)).Code }()
		synctest.Wait()
	}
	return func() map[int]int {
		count := map[int]int{}
		for range n {
			count[<-statuses]++
		}
		return count
	}
}

func each(i int) string { return fmt.Sprint(i) }

func TestAQuoteIsTheLowestPriceAndTakesOneLookupsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newRig(t), time.Now()
		r.lookup = func(ctx context.Context, supplier string) (int, error) {
			_, err := r.backend.lookup(ctx, supplier)
			return int(supplier[0]), err
		}
		const tenant = "<b>\"\n"
		w := r.get(t.Context(), tenant)
		var got quote
		require.NoError(t, json.Unmarshal(w.Body.Bytes(), &got))
		assert.Equal(t, quote{tenant, "east", 'e'}, got)
		assert.Equal(t, "application/json", w.Header().Get("Content-Type"))
		assert.Equal(t, 10*time.Millisecond, time.Since(began))
	})
}

func TestFailuresHaveTheirStatus(t *testing.T) {
	r := newRig(t)
	r.lookup = func(context.Context, string) (int, error) { return 0, errors.New("no route") }
	assert.Equal(t, http.StatusBadRequest, r.get(t.Context(), strings.Repeat("x", maxTenantName+1)).Code)
	assert.Equal(t, http.StatusBadGateway, r.get(t.Context(), "a\nb").Code)
	assert.Contains(t, r.text(), `tenant="a\nb" error="no route"`)
}

func TestAFullPoolShedsNewRequestsAndFinishesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		const workers, queued = 32, 64
		require.NoError(t, errors.Join(r.Lookups.Resize(workers, workers), r.Lookups.SetQueueCapacity(queued)))
		// The last requests hold back some of their four lookups, to leave room for others.
		const fit = (workers+queued)/4 + 2
		wait := r.flood(t.Context(), fit, each)
		w := r.get(t.Context(), "late")
		assert.Equal(t, http.StatusServiceUnavailable, w.Code)
		assert.Equal(t, "1", w.Header().Get("Retry-After"))
		assert.Equal(t, map[int]int{http.StatusOK: fit}, wait())
	})
}

func TestOneTenantCannotCrowdOutAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.backend.slow.Store(true)
		var wg sync.WaitGroup
		var served, shed atomic.Int32
		for i := range 4000 { // five times what the suppliers can do, for ten seconds
			wg.Go(func() {
				if w := r.get(t.Context(), "greedy"); w.Code == http.StatusServiceUnavailable && w.Header().Get("Retry-After") == "1" {
					shed.Add(1)
				}
			})
			if i%40 == 0 {
				wg.Go(func() {
					if r.get(t.Context(), "modest").Code == http.StatusOK {
						served.Add(1)
					}
				})
			}
			time.Sleep(time.Second / 400)
		}
		wg.Wait()
		assert.GreaterOrEqual(t, served.Load(), int32(95), "of 100")
		assert.Greater(t, shed.Load(), int32(3200))
	})
}

func TestRetryAfterIsTheExpectedWaitRoundedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		require.NoError(t, r.Lookups.Resize(1, 1))
		for range 3 {
			require.NoError(t, r.Lookups.Execute(t.Context(), func(context.Context) { time.Sleep(2500 * time.Millisecond) }))
		}
		time.Sleep(3 * time.Second)
		w := httptest.NewRecorder()
		request := httptest.NewRequest("GET", "/", nil) // of the tenant "", as those tasks are
		r.quote(w, request)
		assert.Equal(t, "3", w.Header().Get("Retry-After"))
	})
}

func TestQueuedWorkGoesWithItsClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		const workers = 16 // as the pool starts
		var started atomic.Int32
		r.lookup = func(ctx context.Context, supplier string) (int, error) {
			started.Add(1)
			return r.backend.lookup(ctx, supplier)
		}
		staying := r.flood(t.Context(), workers/4, each)
		ctx, leave := context.WithCancel(t.Context())
		leaving := r.flood(ctx, 3, func(i int) string { return each(-1 - i) })
		require.Equal(t, 12, r.Lookups.Stats().Queued)
		leave()
		leaving()
		assert.Zero(t, r.Lookups.Stats().Queued)
		staying()
		assert.EqualValues(t, workers, started.Load())
		assert.Empty(t, r.text())
	})
}

func TestItKeepsAnsweringInTimeWhenTheSuppliersSlow(t *testing.T) {
	// Forty are the hardest: each looks as if it asks for about its share.
	for tenants, mayExpire := range map[int]int64{1: 8, 40: 16, 1000: 8, math.MaxInt: 8} {
		t.Run(fmt.Sprint(tenants, " tenants"), func(t *testing.T) { testSlowSuppliers(t, tenants, mayExpire) })
	}
}

func testSlowSuppliers(t *testing.T, tenants int, mayExpire int64) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		// offer sends 320 requests a second, and returns how many a second were answered, and how
		// many of the rest were kept until their deadline.
		offer := func(seconds int64) (answered, expired int64) {
			var ok, late atomic.Int64
			var wg sync.WaitGroup
			for i := range 320 * int(seconds) {
				wg.Go(func() {
					began := time.Now()
					if r.get(t.Context(), each(i%tenants)).Code == http.StatusOK {
						ok.Add(1)
					} else if time.Since(began) >= deadline {
						late.Add(1)
					}
				})
				time.Sleep(time.Second / 320)
			}
			wg.Wait()
			return ok.Load() / seconds, late.Load() / seconds
		}
		answered, _ := offer(5)
		assert.EqualValues(t, 320, answered)
		r.backend.slow.Store(true)
		answered, expired := offer(20)
		assert.GreaterOrEqual(t, answered, int64(60), "the suppliers can do 80")
		assert.Less(t, expired, mayExpire)
	})
}
