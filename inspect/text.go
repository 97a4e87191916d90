package inspect

import (
	"context"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"

	"github.com/executor/executor/internal/roster"
)

const (
	maxLabels = 16
	maxText   = 200 // characters of a name, a label, a key, a tenant or an error
)

// clip returns the start of s, as valid text.
func clip(s string) string {
	if len(s) <= maxText {
		return roster.Text(s)
	}
	characters := 0
	for i := range s {
		if characters == maxText {
			return roster.Text(s[:i]) + "…"
		}
		characters++
	}
	return roster.Text(s)
}

// forLabels calls f for the profiler labels that the page shows of ctx, which
// may be nil. It leaves out the one that only repeats the pool's name.
func forLabels(ctx context.Context, pool string, f func(key, value string)) {
	if ctx == nil {
		return
	}
	shown := 0
	pprof.ForLabels(ctx, func(key, value string) bool {
		if shown == maxLabels {
			f("…", "more are left out")
			return false
		}
		if value = clip(value); key != "pool" || value != pool {
			f(clip(key), value)
			shown++
		}
		return true
	})
}

func labelsOf(ctx context.Context, pool string) map[string]string {
	labels := map[string]string{}
	forLabels(ctx, pool, func(key, value string) { labels[key] = value })
	return labels
}

// functionAt returns the name of the function that starts at pc.
func functionAt(pc uintptr) string {
	return strings.TrimSuffix(runtime.FuncForPC(pc).Name(), "-fm") // the compiler's mark on a method value
}

// brief writes d to about three figures.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for unit < time.Second && d >= 1000*unit {
		unit *= 10
	}
	if d >= time.Minute {
		unit = time.Second
	}
	return d.Round(unit).String()
}

// number writes n with commas.
func number[N int | uint64](n N) string {
	s := strconv.FormatUint(uint64(n), 10)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// count writes "1 worker" or "2 workers".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}
