// Package tokens is the arithmetic of a token bucket, in whole tokens and
// nanoseconds, so that no rounding adds up.
package tokens

import (
	"math"
	"time"

	"github.com/executor/executor/internal/clock"
)

// A Rate is how buckets fill. The zero Rate stands for no limit.
type Rate struct {
	Interval time.Duration // between tokens
	Burst    int
}

// PerSecond returns the highest rate that is not above n tokens a second.
func PerSecond(n float64, burst int) Rate {
	return Rate{saturate(math.Ceil(float64(time.Second) / n)), burst}
}

// saturate converts nanoseconds, and stops at more than a century.
func saturate(ns float64) time.Duration { return time.Duration(min(ns, 1<<62)) }

// A Bucket holds tokens.
type Bucket struct {
	Tokens int           // may be negative
	Since  clock.Instant // when the next began to form
}

// Fill adds the tokens that have formed by now.
func (r Rate) Fill(b *Bucket, now clock.Instant) {
	formed := now.Since(b.Since) / r.Interval
	if int64(b.Tokens) >= int64(r.Burst)-int64(formed) {
		*b = Bucket{r.Burst, now}
		return
	}
	b.Tokens, b.Since = b.Tokens+int(formed), b.Since.Add(formed*r.Interval)
}

// Convert prepares b, which has been filling at r, to fill at another rate. It
// keeps the part of a token that has formed. With no limit, b has been full.
func (r Rate) Convert(b *Bucket, now clock.Instant, to Rate) {
	if r.Interval == 0 {
		*b = Bucket{to.Burst, now}
		return
	}
	r.Fill(b, now)
	formed := float64(now.Since(b.Since)) * float64(to.Interval) / float64(r.Interval)
	b.Tokens, b.Since = min(b.Tokens, to.Burst), now-clock.Instant(formed)
}

// When returns the moment at which b will have n tokens, if none is spent.
func (r Rate) When(b Bucket, n int) clock.Instant {
	return b.Since.Add(saturate((float64(n) - float64(b.Tokens)) * float64(r.Interval)))
}
