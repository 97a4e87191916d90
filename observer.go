package executor

import "github.com/executor/executor/internal/life"

// An Observer reports on pools. The page in package inspect is an Observer, as
// are the adapters for Prometheus and OpenTelemetry.
type Observer interface {
	// Hooks returns the hooks that the Observer needs on each pool.
	Hooks() Hooks
	// Add starts reporting on a pool, and goes on until that pool terminates.
	Add(*Pool) error
}

// WithObserver gives the pool o's hooks, and adds the pool to o. It may be
// passed once for each of several observers.
//
// If an observer's Add fails, the constructor fails with that error. The pool
// is then terminated, which removes it from the other observers.
func WithObserver(o Observer) Option {
	return setNotNil("the observer", o != nil, func(c *config) {
		c.addHooks(o.Hooks())
		c.observers = append(c.observers, o)
	})
}

// addTo adds a new pool to observers, or terminates it.
func (p *Pool) addTo(observers []Observer) error {
	added := false
	defer func() {
		if !added {
			p.endLife(life.ErrNotMade)
			p.ShutdownNow()
		}
	}()
	for _, o := range observers {
		if err := o.Add(p); err != nil {
			return err
		}
	}
	added = true
	return nil
}
