package simulator

import (
	"math"
	"math/rand/v2"
)

// A curve gives the work that a backend of capacity c does per second with n calls
// in flight. They share it equally.
type curve func(n, c float64) float64

func sharing(n, c float64) float64 { return min(n, c) }
func soft(n, c float64) float64    { return n / math.Hypot(1, n/c) }  // 71% at c, 89% at 2c
func thrash(n, c float64) float64  { return min(n, c/(0.5+0.5*n/c)) } // 67% at 2c, 18% at 10c

// A noise draws a service time with a mean of 1.
type noise func(*rand.Rand) float64

func constant(*rand.Rand) float64      { return 1 }
func exponential(r *rand.Rand) float64 { return r.ExpFloat64() }
func lognormal(r *rand.Rand) float64   { return math.Exp(r.NormFloat64() - 0.5) }

// bimodal is for a mean of 10.9 ms: 90% take 1 ms, and 10% take 100 ms.
func bimodal(r *rand.Rand) float64 {
	if r.IntN(10) == 0 {
		return 100 / 10.9
	}
	return 1 / 10.9
}

// A phase multiplies the scenario's capacity and service time. Its load is a
// multiple of what the unchanged backend can do; 0 is a closed loop with no deadline.
type phase struct {
	seconds                 int
	load, capacity, service float64
}

func (p phase) closedLoop() bool { return p.load == 0 }
func (p phase) overloaded() bool { return p.closedLoop() || p.load*p.service > p.capacity }

type scenario struct {
	name              string
	capacity          int
	service, deadline float64 // seconds
	curve             curve
	noise             noise
	quirk             quirk
	phases            []phase
}

type quirk int

const (
	none      quirk = iota
	bursts          // every 5 s, 100 ms at eight times the load
	failsFast       // the backend refuses a call, at once, while it has as many as its capacity
	tenants         // three quiet tenants each send 5% of the capacity, and one other the rest
	turncoats       // likewise, but the flooder has a new name every 5 s
	refuses         // while it is down, the backend refuses every call at once
)

func (q quirk) hasTenants() bool { return q == tenants || q == turncoats }

// down is the capacity of a backend that hangs, or refuses.
const down = 1e-9

func outage(seconds int) []phase {
	return []phase{{20, .7, 1, 1}, {seconds, .7, down, 1}, {20, .7, 1, 1}}
}

func steady(load float64) []phase { return []phase{{60, load, 1, 1}} }

var (
	spike   = []phase{{20, .7, 1, 1}, {20, 10, 1, 1}, {20, .7, 1, 1}}
	dip     = []phase{{20, .7, 1, 1}, {30, .7, .25, 1}, {20, .7, 1, 1}}
	slower  = []phase{{20, .7, 1, 1}, {60, .7, 1, 5}}   // and so overloaded
	slowFit = []phase{{20, .14, 1, 1}, {60, .14, 1, 5}} // fits, with five times the workers
)

// withGoals are the scenarios for which the pools have goals.
var withGoals = []scenario{
	{"calm/4", 4, .02, 1, thrash, lognormal, none, steady(.7)},
	{"calm/50", 50, .05, 1, sharing, exponential, none, steady(.7)},
	{"calm/500", 500, .25, 5, sharing, lognormal, none, steady(.7)},
	{"calm/bimodal", 16, .0109, 1, thrash, bimodal, none, steady(.7)},
	{"bursts/50", 50, .05, 1, thrash, exponential, bursts, steady(.5)},
	{"2x/4", 4, .02, 1, thrash, exponential, none, steady(2)},
	{"2x/50", 50, .05, 1, sharing, exponential, none, steady(2)},
	{"2x/50const", 50, .05, 1, thrash, constant, none, steady(2)},
	{"2x/50soft", 50, .05, 1, soft, exponential, none, steady(2)},
	{"2x/500", 500, .25, 5, thrash, lognormal, none, steady(2)},
	{"2x/bimodal", 16, .0109, 1, thrash, bimodal, none, steady(2)},
	{"10x/50", 50, .05, 1, thrash, lognormal, none, spike},
	{"dip/sharing", 50, .05, 1, sharing, lognormal, none, dip},
	{"dip/thrash", 50, .05, 1, thrash, exponential, none, dip},
	{"slow/over", 50, .05, 3, thrash, exponential, none, slower},
	{"slow/fits", 50, .05, 3, sharing, exponential, none, slowFit},
	{"batch/50", 50, .05, 0, thrash, lognormal, none, steady(0)},
	{"tenants/5x", 20, .05, 1, thrash, exponential, tenants, steady(5)},
	{"tenants/new", 20, .05, 1, sharing, lognormal, turncoats, steady(5)},
	{"outage/refuses", 50, .2, 2, sharing, exponential, refuses, outage(5)},
	{"outage/hangs", 50, .2, 2, sharing, exponential, none, outage(20)},
}

// withoutGoals look for weak spots.
var withoutGoals = []scenario{
	{"2x/1", 1, .02, 1, thrash, exponential, none, steady(2)},
	{"2x/failing", 20, .05, 1, sharing, exponential, failsFast, steady(2)},
	{"2x/tight", 20, .05, .15, thrash, exponential, none, steady(2)},
	{"2x/seconds", 20, 2, 30, thrash, lognormal, none, []phase{{300, 2, 1, 1}}},
	{"grows/8x", 10, .05, 1, thrash, exponential, none, []phase{{20, 2, 1, 1}, {40, 10, 8, 1}}},
	// The chart's: a spike, and later a backend that is ten times slower.
	{"story", 20, .02, 1, thrash, exponential, none, []phase{{15, .7, 1, 1}, {15, 4, 1, 1}, {15, .7, 1, 1}, {20, .7, 1, 10}, {15, .7, 1, 1}}},
}
