package riverexecutor

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestALeaseRunsOutOnlyWhileItsObserverIsOnTime(t *testing.T) {
	const second = 1000
	for name, c := range map[string]struct {
		length    time.Duration
		renewed   int64 // for the last time
		from, to  int64 // the observer's beats in this span are missed
		fail      bool  // or fail
		expiresAt int64
	}{
		"by its own length":           {length: 10 * time.Second, renewed: 20 * second, expiresAt: 31 * second},
		"a short one":                 {length: time.Second, renewed: 20 * second, expiresAt: 22 * second},
		"one older than the observer": {length: 10 * time.Second, renewed: -500 * second, expiresAt: 11 * second},
		"after a lock":                {length: 10 * time.Second, renewed: 20 * second, from: 21 * second, to: 40 * second, expiresAt: 51 * second},
		"after an outage":             {length: 10 * time.Second, renewed: 20 * second, from: 29 * second, to: 30 * second, fail: true, expiresAt: 41 * second},
		"after a beat that is late":   {length: 10 * time.Second, renewed: 20 * second, from: 25 * second, to: 26 * second, expiresAt: 31 * second},
	} {
		var s silences
		now := int64(0)
		for ; now < 100*second; now += second {
			leases := []lease{{"other", c.length, min(c.renewed, now), now}}
			if c.from <= now && now < c.to {
				if !c.fail {
					continue
				}
				leases = nil
			}
			if len(s.expired(leases, time.Second)) > 0 {
				break
			}
		}
		assert.Equal(t, c.expiresAt, now, name)
	}
}

// taking returns a statement that takes d.
func taking(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { pause(ctx, d); return ctx.Err() }
}

func TestASlowStatementGetsThroughBetweenQuickOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p patience
		tries := 1
		for ; p.try(t.Context(), taking(40*time.Second)) != nil && tries < 10; tries++ {
			assert.NoError(t, p.try(t.Context(), taking(time.Millisecond)))
		}
		assert.Equal(t, 3, tries)
		time.Sleep(time.Minute)
		assert.Error(t, p.try(t.Context(), taking(6*time.Second)), "a dead connection is soon given up again")
	})
}

func TestAHeartbeatOnADeadConnectionIsMadeAgainWithinTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lease = time.Second
		began := time.Now()
		_, err := hedge(t.Context(), lease/4, func(ctx context.Context) (int, error) {
			if time.Since(began) <= lease/4 { // the first two
				return 0, taking(time.Hour)(ctx)
			}
			return 0, nil
		})
		assert.NoError(t, err)
		assert.Less(t, time.Since(began), lease-lease/4)
	})
}
