package adaptive_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor/internal/adaptive"
	"github.com/executor/executor/internal/clock"
)

// A bench feeds a controller the finishes of a backend with no noise.
type bench struct {
	*adaptive.Controller
	runs adaptive.RunTimes
	now  clock.Instant
}

func newBench(least, most int) *bench {
	b := &bench{now: 1}
	b.Controller = adaptive.New(least, most, &b.runs)
	return b
}

// run has n tasks finish, with at most demand in flight at a backend that does capacity at once,
// each in a millisecond. It returns the least and greatest size in the second half.
func (b *bench) run(n, demand, capacity int) (least, most int) {
	least = math.MaxInt
	for i := range n {
		inFlight := min(b.Size(), demand)
		gap := time.Millisecond / time.Duration(min(inFlight, capacity))
		f := adaptive.Finish{At: b.now.Add(gap), Ran: gap * time.Duration(inFlight), Succeeded: true, Saturated: demand > inFlight, Running: inFlight - 1}
		b.now = f.At
		b.runs.Add(f.Ran)
		b.Observe(f)
		if i > n/2 {
			least, most = min(least, b.Size()), max(most, b.Size())
		}
	}
	return least, most
}

func TestItFollowsTheCapacity(t *testing.T) {
	b := newBench(1, 5000)
	for _, capacity := range []int{300, 20, 1000, 5} {
		least, most := b.run(200_000, math.MaxInt, capacity)
		assert.InEpsilon(t, capacity, least, 0.3)
		assert.InEpsilon(t, capacity, most, 0.45)
	}
}

func TestWithWorkersToSpareItKeepsTwiceThoseInUse(t *testing.T) {
	b := newBench(1, 5000)
	b.run(50_000, math.MaxInt, 100)
	least, most := b.run(10_000, 20, 100)
	assert.Equal(t, []int{42, 42}, []int{least, most})
	least, most = b.run(10_000, 3, 100)
	assert.Equal(t, []int{16, 16}, []int{least, most})
	least, _ = b.run(50_000, math.MaxInt, 100)
	assert.Greater(t, least, 70)
}

func TestAPauseIsNotASlowBackend(t *testing.T) {
	b := newBench(1, 5000)
	b.run(50_000, math.MaxInt, 100)
	for range 100 {
		b.now = b.now.Add(time.Hour)
		least, _ := b.run(1000, math.MaxInt, 100)
		assert.Greater(t, least, 70)
	}
}

func TestItKeepsToItsBounds(t *testing.T) {
	b := newBench(30, 40)
	_, most := b.run(10_000, math.MaxInt, 100)
	least, _ := b.run(10_000, math.MaxInt, 2)
	assert.Equal(t, []int{30, 40}, []int{least, most})
	b.SetBounds(1, 2)
	b.Grow()
	assert.Equal(t, 2, b.Size())
}

func TestTheMeanIsExactAtFirstAndThenMoves(t *testing.T) {
	var r adaptive.RunTimes
	assert.Equal(t, time.Second, r.LongWhile())
	r.Add(time.Second)
	r.Add(3 * time.Second)
	assert.Equal(t, 2*time.Second, r.Mean())
	assert.Equal(t, 20*time.Second, r.LongWhile())
	for range 1000 {
		r.Add(time.Millisecond)
	}
	assert.InEpsilon(t, time.Millisecond, r.Mean(), 0.001)
}
