// Package browser_test looks at the page in Chromium.
package browser_test

import (
	"context"
	"flag"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

var screenshots = flag.String("screenshots", "", "write a screenshot of each view into this `folder`")

// A tab is a browser, and a server on loopback for it to open.
type tab struct {
	t      *testing.T
	ctx    context.Context
	server *httptest.Server
}

func newTab(t *testing.T, page http.Handler) tab {
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("chromium is not installed")
	}
	require.NoError(t, err)
	opts := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.WSURLReadTimeout(2 * time.Minute),
	}
	for _, name := range []string{"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync"} {
		opts = append(opts, chromedp.Flag(name, true))
	}
	if os.Geteuid() == 0 { // it does not start as root otherwise
		opts = append(opts, chromedp.NoSandbox)
	}
	server := httptest.NewServer(page)
	t.Cleanup(server.Close)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, opts...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return tab{t, ctx, server}
}

func run[T any](b tab, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, action)
	require.NoError(b.t, err)
	return result
}

func eval[T any](b tab, script string) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](script))
}

// visibleText returns what a reader sees, which leaves out what is folded.
func (b tab) visibleText() string { return eval[string](b, "document.body.innerText") }

// await waits until script is true, through any reloads.
func (b tab) await(script string) {
	b.t.Helper()
	require.Eventually(b.t, func() bool {
		ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("document.readyState == 'complete' && "+script))
		return ok && err == nil
	}, time.Minute, 20*time.Millisecond, script)
}

// A scene is some pools on a page.
type scene struct {
	*inspect.Page
	t *testing.T
}

func (s scene) options(name string, more ...executor.Option) []executor.Option {
	return append([]executor.Option{executor.WithName(name), executor.WithObserver(s), executor.WithErrorHandler(func(context.Context, error) {})}, more...)
}

func (s scene) pool(name string, n int, opts ...executor.Option) *executor.Pool {
	return s.ending(executor.NewFixedPool(n, s.options(name, opts...)...))
}

func (s scene) ending(p *executor.Pool) *executor.Pool {
	s.t.Cleanup(func() { p.ShutdownNow(); <-p.Done() })
	return p
}

// stage plays a scene in virtual time, and returns a handler that serves the page as it then was.
func stage(t *testing.T, play func(scene)) http.Handler {
	response := httptest.NewRecorder()
	synctest.Test(t, func(t *testing.T) {
		s := scene{inspect.New(), t}
		play(s)
		synctest.Wait()
		s.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	})
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), response.Header())
		_, _ = w.Write(response.Body.Bytes())
	})
}

// views opens the page in light, in dark and on a phone, and checks that each fits and has its colours.
func (b tab) views(name string, then func(phone bool)) {
	backgrounds := map[string]string{}
	for _, view := range []struct {
		name, scheme  string
		width, height int64
	}{{"light", "light", 1000, 900}, {"dark", "dark", 1000, 2400}, {"phone", "light", 375, 667}, {"phone-dark", "dark", 375, 2400}} {
		run(b, chromedp.EmulateViewport(view.width, view.height))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}},
		})
		require.NoError(b.t, err)
		run(b, chromedp.Navigate(b.server.URL))
		then(view.width < 400)
		assert.LessOrEqual(b.t, run(b, chromedp.Evaluate[int64]("document.documentElement.scrollWidth")), view.width, view.name)
		assert.Zero(b.t, run(b, chromedp.Evaluate[int]("document.scripts.length + performance.getEntriesByType('resource').length")))
		backgrounds[view.name] = run(b, chromedp.Evaluate[string]("getComputedStyle(document.body).backgroundColor"))
		if *screenshots != "" {
			require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+view.name+".png"), run(b, chromedp.CaptureScreenshot()), 0o644))
		}
	}
	assert.NotEqual(b.t, backgrounds["light"], backgrounds["dark"])
}
