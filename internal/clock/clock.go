// Package clock reads the monotonic clock as one integer, whose arithmetic
// saturates.
package clock

import (
	"math"
	"time"
)

// An Instant is a reading of the monotonic clock. Inside a synctest bubble it
// is negative, and it is never exactly zero.
type Instant int64

// Never is after every other instant.
const Never Instant = math.MaxInt64

var epoch = time.Now()

// Now reads the clock.
func Now() Instant { return Instant(time.Since(epoch)) }

// Add returns the instant d later, saturating. A negative d counts as zero.
func (t Instant) Add(d time.Duration) Instant {
	if sum := t + Instant(max(d, 0)); sum >= t {
		return sum
	}
	return Never
}

// Since returns how long after u t is, saturating, or zero if it is not after.
func (t Instant) Since(u Instant) time.Duration {
	if t <= u {
		return 0
	}
	return time.Duration(min(uint64(t-u), math.MaxInt64))
}
