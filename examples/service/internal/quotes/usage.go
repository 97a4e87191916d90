package quotes

import (
	"context"
	"sync"
	"time"
)

const flushEvery = 5 * time.Second

// usage is what has been served since the last flush.
type usage struct {
	mu      sync.Mutex
	served  int
	slowest time.Duration
}

func (u *usage) add(took time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.served++
	u.slowest = max(u.slowest, took)
}

func (u *usage) take() (served int, slowest time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	served, slowest, u.served, u.slowest = u.served, u.slowest, 0, 0
	return served, slowest
}

// flush writes the usage to the log, where a real service would bill for it.
func (s *Service) flush(ctx context.Context) error {
	if served, slowest := s.usage.take(); served > 0 {
		s.log.InfoContext(ctx, "usage", "served", served, "slowest", slowest)
	}
	return nil
}
