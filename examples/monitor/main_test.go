package main

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// watchFor monitors one URL every 20 s for d, and returns the log.
func watchFor(t *testing.T, d time.Duration, serve transport) string {
	var out strings.Builder
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(d, cancel)
	m := &monitor{every: 20 * time.Second, client: &http.Client{Transport: serve}, log: slog.New(slog.NewTextHandler(&out, nil))}
	require.NoError(t, m.watch(ctx, []string{"http://example.test/"}))
	return out.String()
}

func TestRetriesWithBackOffAndPollsOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, times := time.Now(), make(chan time.Duration, 10)
		out := watchFor(t, 39*time.Second, func(*http.Request) (*http.Response, error) {
			if times <- time.Since(start); len(times) <= 1+retries {
				return &http.Response{StatusCode: 503, Status: "503 busy", Body: http.NoBody}, nil
			}
			return &http.Response{StatusCode: 200, Body: http.NoBody}, nil
		})
		require.Len(t, times, 5)
		first := <-times
		assert.Less(t, first, 2*time.Second)
		for _, after := range []time.Duration{1, 3, 7} {
			assert.Equal(t, first+after*time.Second, <-times)
		}
		assert.InDelta(t, 21, (<-times).Seconds(), 1)
		assert.Regexp(t, `^(.*msg=retrying.*\n){3}.*msg=down.*503 busy.*\n.*msg=up.*\n$`, out)
	})
}

func TestStopsAtOnceInTheMiddleOfARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		assert.Empty(t, watchFor(t, 5*time.Second, func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		}))
		assert.Equal(t, 5*time.Second, time.Since(start))
	})
}

func TestNamesBadArguments(t *testing.T) {
	assert.ErrorContains(t, run(time.Second, []string{"example.test"}), `"example.test" is not`)
	assert.ErrorContains(t, run(0, nil), "-every is 0s")
}
