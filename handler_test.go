package executor_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// captureLog has slog.Default write one JSON object a line until the test ends.
func captureLog(t *testing.T) (lines func() []string) {
	var out logWriter
	old := slog.Default()
	t.Cleanup(func() { slog.SetDefault(old) })
	slog.SetDefault(slog.New(slog.NewJSONHandler(&out, nil)))
	return out.all
}

type logWriter struct{ log[string] }

func (w *logWriter) Write(b []byte) (int, error) { w.add(string(b)); return len(b), nil }

func TestTheDefaultHandlerLogsAllButDiscards(t *testing.T) {
	lines := captureLog(t)
	synctest.Test(t, func(t *testing.T) {
		p := executor.NewFixedPool(1, room(0), under(executor.Discard), executor.WithName("a\nb"))
		release := occupy(t, p, 1)
		require.NoError(t, p.Execute(bg, nothing))
		release()
		assert.Empty(t, lines())

		require.NoError(t, p.Execute(bg, func(context.Context) { panic(executor.ErrDiscarded) }))
		require.NoError(t, p.Close())
		require.Len(t, lines(), 1)
		for _, want := range []string{`"level":"ERROR"`, `"pool":"a\nb"`, "executor: panic", "handler_test.go"} {
			assert.Contains(t, lines()[0], want)
		}

		<-executor.Go(bg, spawn, crashing).Done()
		assert.Len(t, lines(), 2, "a panic off a pool is logged too")
	})
}
