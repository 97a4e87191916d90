package riverexecutor

import (
	"context"
	"sync"
	"time"
)

// stalls notices when the process has not run for a while, as when it is
// stopped or its machine is frozen. A function that times out meanwhile is not
// at fault.
type stalls struct {
	mu         sync.Mutex
	awake      time.Time // when the process was last seen to run
	stallEnded time.Time
}

func (s *stalls) watch(ctx context.Context) {
	for s.look(); pause(ctx, 250*time.Millisecond); {
		s.look()
	}
}

// since reports whether a stall has ended since t. It looks for itself, because
// after a stall the caller may run before watch does.
func (s *stalls) since(t time.Time) bool { return s.look().After(t) }

// look returns when the last stall ended.
func (s *stalls) look() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if !s.awake.IsZero() && now.Sub(s.awake) > time.Second {
		s.stallEnded = now
	}
	s.awake = now
	return s.stallEnded
}
