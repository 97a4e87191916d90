package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/benchmarks/simulator"
)

func inProcess(w workload, c contender) stopwatch {
	return stopwatch{func() sample { return sample{wall: c.run(w.ops)} }, nothing}
}

// Each contender checks its own results, and panics on a wrong one.
func TestEveryContenderDoesItsWork(t *testing.T) {
	small := workloads()
	for i := range small {
		small[i].ops = 2000
	}
	results := race(small, 1, 1, inProcess)
	for _, r := range results {
		assert.Equal(t, us, r.contenders[0].name)
		assert.Len(t, r.times, len(r.contenders), r.name)
	}
	chart := filepath.Join(t.TempDir(), "chart.svg")
	require.NoError(t, writeChart(chart, results))
	svg, err := os.ReadFile(chart)
	require.NoError(t, err)
	assert.Contains(t, string(svg), roundTrip.name)
}

func TestLeadIsOverTheFastestRivalThatIsNoBaseline(t *testing.T) {
	taking := func(name string, baseline bool, d time.Duration) contender {
		return contender{name, baseline, func(int) time.Duration { return d }}
	}
	results := race([]workload{{"w", 10, 4, []contender{
		taking(us, false, 100), taking("slow", false, 900), taking("fast", false, 300), taking("bare", true, 10),
	}}}, 3, 3, inProcess)
	assert.Equal(t, []string{"w", "**3.00**", "3.00–3.00", "4.00, missed", "fast"}, leadTable(results).rows[1])
	assert.Equal(t, []string{"w", "10", "90", "30", "1"}, timesTable(results).rows[1])
}

func TestBuildsTakeTurnsAndAreComparedByBothTimes(t *testing.T) {
	var turns string
	taking := func(name string, s sample, workloads ...string) build {
		return build{name, workloads, func(string) stopwatch { return stopwatch{func() sample { turns += name; return s }, nothing} }}
	}
	rows := againstTable([]workload{{name: "w", ops: 10}}, []build{
		taking("a", sample{100, 300}, "w"), taking("b", sample{200, 100}, "w"), taking("c", sample{1, 1}),
	}, 1, 3).rows
	assert.Equal(t, []string{"w", "10", "30", "0.50", "3.00", "", ""}, rows[1])
	assert.Equal(t, "abbaab", turns)
}

func TestTheWorkloadsBuildAndRunByThemselves(t *testing.T) {
	b, err := newBuild("now", ".", filepath.Join(t.TempDir(), "program"))
	require.NoError(t, err)
	for _, w := range workloads() {
		assert.Contains(t, b.workloads, w.name)
	}
	watch := b.start(oneToTwo.name)
	defer watch.close()
	s := watch.time()
	assert.Positive(t, s.wall)
	assert.Positive(t, s.cpu)
}

func TestWriteFiguresKeepsTheProse(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	require.NoError(t, os.WriteFile(path, []byte("a"+figuresBegin+"old"+figuresEnd+"z"), 0o644))
	require.NoError(t, writeFigures(path, "new"))
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "a"+figuresBegin+"new"+figuresEnd+"z", string(page))

	require.NoError(t, os.WriteFile(path, []byte("no marks"), 0o644))
	assert.ErrorContains(t, writeFigures(path, "new"), path)
}

func TestTheOverloadFiguresMarkEachRivalThatWins(t *testing.T) {
	var results []simulator.Result
	for i, share := range []float64{.9, 1, .1, .5, .95} {
		results = append(results, simulator.Result{
			Contender: fmt.Sprint("c", i), Scenario: "s", Share: share, Lost: .02, InTime: []float64{1, 2}, Possible: []float64{2, 2},
		})
	}
	assert.Equal(t, []string{"s", "90 (2.0)", "100 (2.0)", "10 (2.0)", "50 (2.0)", "**95** (2.0)"}, overloadTable(results).rows[1])
	chart := filepath.Join(t.TempDir(), "chart.svg")
	require.NoError(t, writeOverloadChart(chart, results))
	svg, err := os.ReadFile(chart)
	require.NoError(t, err)
	assert.Contains(t, string(svg), "c4 (best rival)")
	assert.Contains(t, string(svg), "a simulation")
}
