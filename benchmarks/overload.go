package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"image/color"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"

	"github.com/executor/executor/benchmarks/simulator"
)

// overload runs the simulator, which has to be a test, and reports what it found.
func overload() error {
	dir, err := os.MkdirTemp("", "simulator")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "results.json")
	cmd := exec.Command("go", "test", "./simulator", "-cpu", "1", "-timeout", "0", "-v", "-run", "EveryScenario",
		"-seeds", strconv.Itoa(*runs), "-where", *only, "-out", file)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	missedGoal := cmd.Run()
	var results []simulator.Result
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &results)
	}
	if err != nil {
		return errors.Join(missedGoal, err)
	}
	figures := overloadTable(results).String()
	fmt.Print(figures)
	if !*write {
		return missedGoal
	}
	return errors.Join(missedGoal, writeFigures("../docs/overload.md", figures), writeOverloadChart("../docs/overload.svg", results))
}

// A scenario's results are our adaptive pool's, two fixed pools' and then the rivals'.
const adaptivePool, fixedPool, firstRival = 0, 2, 3

func byScenario(results []simulator.Result) (scenarios [][]simulator.Result) {
	for i, r := range results {
		if i == 0 || r.Scenario != results[i-1].Scenario {
			scenarios = append(scenarios, nil)
		}
		scenarios[len(scenarios)-1] = append(scenarios[len(scenarios)-1], r)
	}
	return scenarios
}

func bestRival(scenario []simulator.Result) simulator.Result {
	return slices.MaxFunc(scenario[firstRival:], func(a, b simulator.Result) int { return cmp.Compare(a.Share, b.Share) })
}

func overloadTable(results []simulator.Result) table {
	rows := [][]string{{"scenario"}}
	for i, scenario := range byScenario(results) {
		row := []string{scenario[0].Scenario}
		for column, r := range scenario {
			if i == 0 {
				rows[0] = append(rows[0], r.Contender)
			}
			share := whole(100 * r.Share)
			if column >= firstRival && r.Share > scenario[adaptivePool].Share {
				share = "**" + share + "**"
			}
			cell := fmt.Sprintf("%s (%.1f)", share, 100*r.Lost)
			if r.HasTenants {
				cell += ", quiet " + whole(100*r.Quiet)
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	return table{"Share (and lost), in percent", rows}
}

// writeOverloadChart draws the last scenario, second by second.
func writeOverloadChart(path string, results []simulator.Result) error {
	scenarios := byScenario(results)
	story := scenarios[len(scenarios)-1]
	p := newPlot("Work finished in time (a simulation)")
	p.X.Label.Text, p.Y.Label.Text = "seconds", "% of what the healthy backend can do"
	peak, rival := slices.Max(story[adaptivePool].Possible), bestRival(story)
	for _, series := range []struct {
		name    string
		seconds []float64
		color   color.Color
		width   vg.Length
		dashes  []vg.Length
	}{
		{"the most possible", story[adaptivePool].Possible, color.Gray{0xd0}, 5, nil},
		{"fixed pool of the right size", story[fixedPool].InTime, ink, 1, []vg.Length{3, 2}},
		{rival.Contender + " (best rival)", rival.InTime, behind, 1.5, nil},
		{"NewAdaptivePool", story[adaptivePool].InTime, ahead, 2, nil},
	} {
		points := make(plotter.XYs, len(series.seconds))
		for second, work := range series.seconds {
			points[second] = plotter.XY{X: float64(second) + 0.5, Y: 100 * work / peak}
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return err
		}
		line.Color, line.Width, line.Dashes = series.color, series.width, series.dashes
		p.Add(line)
		p.Legend.Add(series.name, line)
	}
	phases, err := plotter.NewLabels(plotter.XYLabels{
		XYs:    plotter.XYs{{X: 22.5, Y: 110}, {X: 55, Y: 110}},
		Labels: []string{"15–30 s: four times too much load", "45–65 s: backend ten times slower"},
	})
	if err != nil {
		return err
	}
	for i := range phases.TextStyle {
		phases.TextStyle[i].XAlign = text.XCenter
	}
	p.Add(phases)
	// On the left, each name starts after its line, however wide the reader's font is.
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs, p.Legend.Padding = true, true, 12, 2
	p.Legend.TextStyle.Font.Size = 10
	p.X.Min, p.Y.Min, p.Y.Max = 0, 0, 150
	var ticks plot.ConstantTicks
	for second := 0; second < len(rival.InTime); second += 15 {
		ticks = append(ticks, plot.Tick{Value: float64(second), Label: strconv.Itoa(second)})
	}
	p.X.Tick.Marker = ticks
	return writeSVG(path, p, 340)
}
