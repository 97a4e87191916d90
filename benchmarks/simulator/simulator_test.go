package simulator

import (
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	seeds = flag.Int("seeds", 0, "run every scenario with this many seeds")
	who   = flag.String("who", "", "only the contenders that match this `regexp`")
	where = flag.String("where", "", "only the scenarios that match this `regexp`")
	out   = flag.String("out", "", "write the results to this `file`, as JSON")
)

// measure returns the medians of Share, Lost and Quiet over n seeds, with the first seed's seconds.
func measure(t *testing.T, who string, sc scenario, n int) (result Result) {
	var shares, losses, quiets []float64
	for seed := n; seed > 0; seed-- {
		result = simulate(t, sc, contenders[who], uint64(seed))
		shares, losses = append(shares, result.Share), append(losses, result.Lost)
		quiets = append(quiets, result.Quiet)
	}
	slices.Sort(shares)
	slices.Sort(losses)
	slices.Sort(quiets)
	result.Quiet = quiets[n/2]
	result.Contender, result.Scenario, result.Share, result.Lost = who, sc.name, shares[n/2], losses[n/2]
	return result
}

func checkGoals(t *testing.T, sc scenario, r Result) {
	t.Helper()
	backendChanges := slices.ContainsFunc(sc.phases, func(p phase) bool { return p.capacity != 1 || p.service != 1 })
	switch {
	case r.Contender == adaptive:
		assert.GreaterOrEqual(t, r.Share, 0.80, "%s in %s", r.Contender, sc.name)
	case r.Contender != bounded:
		return
	case !backendChanges && sc.name != "2x/50soft":
		assert.GreaterOrEqual(t, r.Share, 0.95, "%s in %s", r.Contender, sc.name)
	}
	if sc.quirk.hasTenants() {
		assert.GreaterOrEqual(t, r.Quiet, 0.95, "%s in %s", r.Contender, sc.name)
	}
	if strings.HasPrefix(sc.name, "2x/") {
		assert.LessOrEqual(t, r.Lost, 0.01, "%s in %s", r.Contender, sc.name)
	}
}

func TestThePoolsSurviveOverloadThatAFixedOneDoesNot(t *testing.T) {
	for _, sc := range withGoals {
		if !slices.Contains([]string{"calm/4", "2x/4", "2x/50const", "dip/thrash", "tenants/5x", "outage/refuses"}, sc.name) {
			continue
		}
		seeds := 1
		if sc.capacity < 10 { // one probe is a large part of such a run, and five runs are cheap
			seeds = 5
		}
		checkGoals(t, sc, measure(t, adaptive, sc, seeds))
		if sc.name == "2x/4" {
			checkGoals(t, sc, measure(t, bounded, sc, 1))
			assert.Less(t, measure(t, fixed, sc, 1).Share, 0.5)
		}
	}
}

func TestEveryScenario(t *testing.T) {
	if *seeds < 1 {
		t.Skip("it runs only with -seeds")
	}
	whom, err := regexp.Compile(*who)
	require.NoError(t, err)
	places, err := regexp.Compile(*where)
	require.NoError(t, err)
	var results []Result
	for i, sc := range slices.Concat(withGoals, withoutGoals) {
		for _, name := range contenderNames {
			if !whom.MatchString(name) || !places.MatchString(sc.name) {
				continue
			}
			r := measure(t, name, sc, *seeds)
			t.Logf("%-14s %-16s share %5.1f%%  lost %4.1f%%  quiet %4.0f%%", sc.name, name, 100*r.Share, 100*r.Lost, 100*r.Quiet)
			if i < len(withGoals) {
				checkGoals(t, sc, r)
			}
			results = append(results, r)
		}
	}
	if *out != "" {
		text, err := json.Marshal(results)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(*out, text, 0o600))
	}
}
