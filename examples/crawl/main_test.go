package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A site answers a client's requests with no network.
type site http.HandlerFunc

func (s site) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	s(w, r)
	resp := w.Result()
	resp.Request = r
	return resp, nil
}

func crawl(ctx context.Context, s site, depth int, urls ...string) (lines []string, err error) {
	var out strings.Builder
	c := &crawler{depth: depth, perHost: 2, client: &http.Client{Transport: s}, out: log.New(&out, "", 0)}
	err = c.crawl(ctx, urls)
	return slices.Sorted(strings.Lines(out.String())), err
}

func TestReadsEachPageOnceWithinTheLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		now, most := map[string]int{}, map[string]int{}
		count := func(host string, by int) {
			mu.Lock()
			defer mu.Unlock()
			now[host] += by
			most[host] = max(most[host], now[host])
		}
		lines, err := crawl(t.Context(), func(w http.ResponseWriter, r *http.Request) {
			count(r.Host, 1)
			defer count(r.Host, -1)
			endlessSite(w, r)
			fmt.Fprint(w, `<a href="http://elsewhere.test/">`)
		}, 4, "http://one.test", "http://two.test/")
		require.NoError(t, err)
		assert.Len(t, lines, 2*(1+3+9+27+81))
		assert.Len(t, slices.Compact(lines), len(lines))
		assert.Equal(t, map[string]int{"one.test": 2, "two.test": 2}, most)
	})
}

func TestDepthIsByTheShortestWayAndABadPageEndsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		links := map[string][]string{"/": {"slow", "a", "gone"}, "/a": {"b"}, "/b": {"c"}, "/slow": {"c"}, "/c": {"d"}, "/d": {"e"}}
		lines, err := crawl(t.Context(), func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/slow":
				time.Sleep(time.Second)
			case "/gone":
				w.WriteHeader(http.StatusNotFound)
			}
			for _, link := range links[r.URL.Path] {
				fmt.Fprintf(w, "<a href=%q>", link)
			}
		}, 3, "http://one.test/")
		assert.EqualError(t, err, "1 of 7 pages could not be read")
		assert.Contains(t, lines, "ok    \"http://one.test/d\"\n")
		assert.Contains(t, lines[0], `/gone": "404`)
	})
}

func TestStopsWhenInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := crawl(ctx, endlessSite, 1000, "http://one.test/")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestNamesBadArguments(t *testing.T) {
	assert.ErrorContains(t, run(1, 1, []string{"one.test"}), `"one.test" is not`)
	assert.ErrorContains(t, run(1, 0, nil), "-per-host is 0")
}
