// Package adaptive finds the number of workers past which more of them finish
// little more work. It is arithmetic on the tasks that finish: it has no clock,
// lock or goroutine.
//
// A Controller holds a home size with the rate of successes measured there, and
// probes a size some factor above or below. The larger of the two sizes wins if
// the rate grows at least as the size to the power 0.3. It measures for as long
// as the noise in run times requires, and no longer. Latency plays no part: a
// baseline for it drifts under load.
package adaptive

import (
	"math"
	"time"

	"github.com/executor/executor/internal/clock"
)

const (
	startSize  = 16  // and the least that a calm pool shrinks to
	lateLead   = 6   // of late finishes over the others, at which a pool with no home halves
	elasticity = 0.3 // the least growth in ln(rate) that is worth one in ln(size)
	slowdown   = 0.3 // a fall in ln(rate) that the size does not explain, and so the backend must
	sigmas     = 2.5 // how far beyond the noise a difference must be

	// A probe multiplies the size by e to the power of a step between these.
	minStep, maxStep = 0.18, math.Ln2

	up, down = 1.0, -1.0
)

// RunTimes is a moving mean of run times, and a measure of their noise.
type RunTimes struct {
	count              float64
	mean, previous     float64 // nanoseconds
	successes, success float64 // the same count and mean, for the runs that succeeded
	variation          float64 // the moving variance over the squared mean, less 1, so that zero means "as if exponential"
}

// Add takes in one run.
func (r *RunTimes) Add(d time.Duration) {
	run := float64(d)
	r.count++
	r.mean += (run - r.mean) / min(r.count, 64)
	if r.count > 1 && r.mean > 0 {
		// Differences between neighbours do not mistake a change of the mean
		// for noise.
		change := (run - r.previous) / r.mean
		r.variation += (change*change/2 - 1 - r.variation) / min(r.count+7, 1024)
	}
	r.previous = run
}

// Mean returns the mean of about the last 64 runs, or zero if there has been
// none.
func (r *RunTimes) Mean() time.Duration { return time.Duration(r.mean) }

// AddSuccess notes that a run, which has been added, succeeded.
func (r *RunTimes) AddSuccess(d time.Duration) {
	r.successes++
	r.success += (float64(d) - r.success) / min(r.successes, 64)
}

// Success returns the mean of about the last 64 runs that succeeded, or zero if
// none has.
func (r *RunTimes) Success() time.Duration { return time.Duration(r.success) }

// LongWhile returns how long without a finish is more than chance.
func (r *RunTimes) LongWhile() time.Duration {
	return time.Duration(max(min(10*r.mean, math.MaxInt64/2), float64(time.Second)))
}

func (r *RunTimes) noise() float64 { return max(1+r.variation, 0.25) }

// A Finish is the end of one task.
type Finish struct {
	At        clock.Instant
	Ran       time.Duration
	Succeeded bool
	Late      bool // it failed by running out of time
	Saturated bool // another task was waiting for its worker
	Running   int  // tasks other than this one
}

// A window is the finishes at one size.
type window struct {
	draining bool // more than size may still be running
	skip     int  // finishes that belong to the change of size
	began    clock.Instant

	finishes, successes int
	strained            int     // finishes that were late, or that another task was waiting for
	late                int     // how far the late finishes lead the others, which counts those that the rest do not
	erred               int     // the other finishes that failed
	atSuccess, atError  moments // of how many were running
	ran                 float64 // seconds: the sum of their run times
	busy                float64 // seconds: the running tasks, summed over the time between finishes
}

// moments sums a sample.
type moments struct{ n, sum, squares float64 }

func (m *moments) add(x float64) { m.n, m.sum, m.squares = m.n+1, m.sum+x, m.squares+x*x }
func (m moments) mean() float64  { return m.sum / m.n }

// doubt returns the variance of the mean.
func (m moments) doubt() float64 { return max(m.squares/m.n-m.mean()*m.mean(), 0) / m.n }

// errorsFollowLoad reports whether nothing succeeded, or errors came when more
// tasks were running.
func (w *window) errorsFollowLoad() bool {
	good, bad := w.atSuccess, w.atError
	return good.n == 0 || bad.n > 0 && bad.mean()-good.mean() > max(0.5, 4*math.Sqrt(good.doubt()+bad.doubt()))
}

// A point is what a window has shown. The zero point is none.
type point struct {
	size, rate float64
	finishes   float64
	calm       bool // the pool had workers to spare, and size is how many were busy
}

// A Controller keeps a size between two bounds. Make one with [New].
type Controller struct {
	least, most, size int

	runs       *RunTimes
	lastFinish clock.Instant
	window     window
	home       point

	worked float64 // the latest size at which most tasks succeeded
	outage bool    // the size has been halved for a window with no success, and none has come since

	step, direction float64
	wins, losses    int // in a row
}

// New returns a controller for a size between least and most. The caller adds
// each run to runs before it calls Observe.
func New(least, most int, runs *RunTimes) *Controller {
	c := &Controller{size: startSize, runs: runs, step: maxStep / 2, direction: up}
	c.SetBounds(least, most)
	return c
}

// Size returns how many workers there should be.
func (c *Controller) Size() int { return c.size }

// AtMax reports whether the size is at its upper bound.
func (c *Controller) AtMax() bool { return c.size == c.most }

// SetBounds changes the bounds, and brings the size within them.
func (c *Controller) SetBounds(least, most int) {
	if least != c.least || most != c.most {
		c.least, c.most = least, most
		c.startOver(float64(c.size))
	}
}

// Grow adds one worker, for a pool in which nothing finishes.
func (c *Controller) Grow() { c.startOver(float64(c.size) + 1) }

// Observe takes in a finish, and may change the size.
func (c *Controller) Observe(f Finish) {
	w := &c.window
	gap := f.At.Since(c.lastFinish)
	wasIdle := gap-f.Ran > c.runs.LongWhile()
	c.lastFinish = f.At
	w.late = max(w.late-1, 0)
	if f.Late {
		w.late += 2
	}
	switch {
	case c.outage && f.Succeeded:
		c.recover()
		return
	case c.home == point{} && w.late > lateLead && c.size > c.least:
		c.outage = c.outage || 8*float64(c.size) < c.worked // so the size is hardly the cause
		c.halve()
		return
	case w.draining:
		w.draining, w.began = f.Running >= c.size, f.At
		return
	case w.skip > 0:
		w.skip--
		w.began = f.At
		return
	case wasIdle: // the pause says nothing about the rate
		*w = window{began: f.At}
		return
	}
	w.finishes++
	w.ran += f.Ran.Seconds()
	w.busy += gap.Seconds() * float64(f.Running+1)
	if f.Succeeded {
		w.successes++
		w.atSuccess.add(float64(f.Running))
	} else {
		w.atError.add(float64(f.Running))
	}
	if f.Saturated || f.Late {
		w.strained++
	} else if !f.Succeeded {
		w.erred++
	}
	elapsed := f.At.Since(w.began)
	// Fast failures could fill a window between two waves of successes.
	tooShort := elapsed <= 0 || w.successes < w.finishes && elapsed < 2*c.runs.Success()
	if w.finishes%c.size == 0 && float64(w.finishes) >= max(32, 24*c.runs.noise()) && !tooShort {
		c.look(elapsed)
	}
}

// halve is for a backend at which little or nothing succeeds.
func (c *Controller) halve() {
	c.turnDown()
	c.startOver(float64(c.size) / 2)
}

// recover goes back to the size that worked before an outage. In case that size
// was the cause, it would go back to half of it the next time.
func (c *Controller) recover() {
	c.outage = false
	if c.worked > float64(c.size) {
		c.step, c.direction = maxStep/2, up
		c.startOver(c.worked)
	}
	c.worked /= 2
}

// look decides what a window that has lasted for elapsed has shown, if anything
// yet.
func (c *Controller) look(elapsed time.Duration) {
	w := c.window
	here := point{size: float64(c.size), rate: float64(w.successes) / elapsed.Seconds(), finishes: float64(w.finishes)}
	if w.errorsFollowLoad() {
		w.strained += w.erred
	}
	calm := 2*w.strained < w.finishes
	if calm || 2*w.successes > w.finishes {
		c.worked = here.size
	}
	here.rate *= math.Pow(float64(w.successes)/here.finishes, 0.1) // of two sizes that do as much, the one that fails less
	if !calm && w.ran > 0 && c.runs.noise() < 0.5 {
		// Tasks of nearly one length finish in waves, and a count of those over
		// a short window can be out by half. Little's law corrects that, but
		// adds noise to other tasks.
		here.rate *= w.busy / w.ran
	}
	switch {
	case calm:
		if here.finishes >= 64*c.runs.noise() {
			here.size, here.calm = w.ran/elapsed.Seconds(), true
			c.rest(here, w.busy/elapsed.Seconds())
		}
	case w.successes == 0:
		c.outage = true
		c.halve()
	case c.home == point{}:
		if 2*w.successes < w.finishes {
			c.direction = down
		}
		c.probeFrom(here)
	default:
		c.compare(here)
	}
}

// rest makes a calm point the home, and gives up the workers that it is far
// from needing. held is how many had a task, which counts those whose tasks
// have yet to finish.
func (c *Controller) rest(calm point, held float64) {
	c.home, c.step, c.direction, c.wins, c.losses = calm, maxStep/2, up, 0, 0
	if enough := max(math.Round(2*max(calm.size, held)+2), startSize); enough < float64(c.size) {
		c.resize(enough)
	} else {
		c.window = window{began: c.lastFinish}
	}
}

// compare sets a saturated window beside the home.
func (c *Controller) compare(here point) {
	home, noise := c.home, c.runs.noise()
	moved, gained := math.Log(here.size/home.size), math.Log(here.rate/home.rate)
	excess := gained - elasticity*moved
	doubt := sigmas * math.Sqrt(noise/here.finishes+noise/home.finishes)
	enough := here.finishes >= 12*noise/(c.step*c.step)

	notToBlame := moved <= 0 || home.calm // a probe upward may itself have slowed the backend
	// Too few workers cost more than too many, so a pool that is climbing does
	// not wait to be sure.
	climbing := !home.calm && c.losses == 0 && excess*moved > 0
	switch {
	case notToBlame && gained < min(moved, 0)-slowdown-doubt:
		c.turnDown()
		c.startOver(here.size) // this window may straddle the change
	case moved == 0:
		if enough {
			c.probeFrom(here)
		}
	case !enough && math.Abs(excess) < doubt && !climbing:
	case excess > 0:
		c.wins, c.losses = c.wins+1, 0
		if c.wins > 1 {
			c.step = min(2*c.step, maxStep)
		}
		c.probeFrom(here)
	case home.calm:
		c.direction = down
		c.startOver(math.Sqrt(here.size * home.size))
	default:
		c.wins, c.losses, c.direction = 0, c.losses+1, -c.direction
		if c.losses > 1 {
			c.step = max(c.step/2, minStep)
		}
		c.resize(home.size)
	}
}

// turnDown is for a backend that has become slower, or fails.
func (c *Controller) turnDown() { c.step, c.direction, c.wins, c.losses = maxStep, down, 0, 0 }

// probeFrom makes here the home, and tries the next size from it.
func (c *Controller) probeFrom(here point) {
	c.home = here
	switch c.size {
	case c.most:
		c.direction = down
	case c.least:
		c.direction = up
	}
	change := here.size * math.Abs(math.Exp(c.direction*c.step)-1)
	c.resize(here.size + c.direction*max(change, 1))
}

// startOver forgets the home, and goes to size.
func (c *Controller) startOver(size float64) {
	c.home = point{}
	c.resize(size)
}

func (c *Controller) resize(size float64) {
	c.size = c.most
	if size < float64(c.most) {
		c.size = max(int(math.Round(size)), c.least)
	}
	skip := float64(c.size) * max(1, (1+c.runs.noise())/2)
	c.window = window{draining: true, skip: int(min(skip, math.MaxInt32))}
}
