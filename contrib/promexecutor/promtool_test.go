package promexecutor_test

import (
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func promtool(t *testing.T, stdin io.Reader, args ...string) {
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") == "" {
		t.Skip("promtool is not installed")
	}
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = stdin
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// page returns what a scrape of several pools reads.
func page(t *testing.T) *httptest.ResponseRecorder {
	r := newRig(t)
	require.NoError(t, r.Add(executor.NewCachedPool(executor.WithName("cached"))))
	for name := range oddNames {
		require.NoError(t, r.Add(r.pool(name, 1, 1)))
	}
	w := httptest.NewRecorder()
	promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest("GET", "/metrics", nil))
	require.Contains(t, w.Body.String(), `executor_max_workers{pool="cached"} +Inf`)
	return w
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) { promtool(t, page(t).Body, "check", "metrics") }

func TestPromtoolAcceptsTheRules(t *testing.T) { promtool(t, nil, "check", "rules", "alerts.yml") }

func TestEachRuleFires(t *testing.T) { promtool(t, nil, "test", "rules", "testdata/alerts_test.yml") }

func TestTheRulesUseMetricsThatExist(t *testing.T) {
	rules, err := os.ReadFile("alerts.yml")
	require.NoError(t, err)
	names := regexp.MustCompile(`\bexecutor_\w+`).FindAllString(string(rules), -1)
	require.NotEmpty(t, names)
	scraped := page(t).Body.String()
	for _, name := range names {
		assert.Contains(t, scraped, "\n"+name+"{")
	}
}
