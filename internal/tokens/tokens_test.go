package tokens

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor/internal/clock"
)

const ms = clock.Instant(time.Millisecond)

func TestABucketFillsInWholeTokensUpToItsBurst(t *testing.T) {
	r, b := PerSecond(10, 3), Bucket{}
	assert.Equal(t, 300*ms, r.When(b, 3))
	r.Fill(&b, 250*ms)
	assert.Equal(t, Bucket{2, 200 * ms}, b)
	r.Fill(&b, 950*ms)
	assert.Equal(t, Bucket{3, 950 * ms}, b, "a full bucket forms no part of a token")
}

func TestARateIsNeverRoundedUp(t *testing.T) {
	assert.Equal(t, 333333334*time.Nanosecond, PerSecond(3, 1).Interval)
	assert.Zero(t, PerSecond(math.Inf(1), 1).Interval)
	assert.Greater(t, PerSecond(1e-300, 1).Interval, 100*365*24*time.Hour)
}

func TestANewRateKeepsThePartOfATokenThatHasFormed(t *testing.T) {
	b, slow := Bucket{}, PerSecond(1, 5)
	PerSecond(10, 1).Convert(&b, 50*ms, slow)
	assert.Equal(t, 550*ms, slow.When(b, 1))
	Rate{}.Convert(&b, 0, slow)
	assert.Equal(t, 5, b.Tokens)
}
