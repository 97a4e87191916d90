// Package roster keeps pools by name for whatever reports on them, and carries
// a name's totals from one pool to the next.
//
// The adapters in contrib use it from modules of their own. A user may build an
// older adapter with a newer root, so what is exported here has to stay, as if
// it were public.
package roster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/fifo"
	"github.com/executor/executor/internal/life"
	"github.com/executor/executor/internal/shrink"
)

// Forever keeps the totals of terminated pools for good.
const Forever time.Duration = math.MaxInt64

// A Roster holds pools, with a T for each name. It has no goroutine while they
// run.
type Roster[T any] struct {
	owner   string
	keep    time.Duration
	newData func(name string) T

	mu      sync.RWMutex
	entries shrink.Map[string, *entry[T]]
	names   int                  // how many have ever been added
	ended   fifo.List[*entry[T]] // in order of expiry; a timer is set while there are any
}

// An entry is a name. It never changes, but is replaced.
type entry[T any] struct {
	name    string
	number  int
	data    T
	pool    *executor.Pool // nil once that has terminated
	past    executor.Stats // only the totals, of the pools that have
	expires time.Time
	before  *entry[T] // the one that it replaced, or nil; kept only while it has a pool
}

// New returns a Roster that keeps a name for so long after its pool has
// terminated. owner goes into errors.
func New[T any](owner string, keep time.Duration, newData func(name string) T) *Roster[T] {
	return &Roster[T]{owner: owner, keep: keep, newData: newData}
}

// Text returns s as valid UTF-8. Quoting, unlike replacing, keeps two invalid
// strings apart.
func Text(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return strconv.Quote(s)
}

// Add adds p, unless it is nil, has no name, or has the name of a pool that has
// yet to terminate.
func (r *Roster[T]) Add(p *executor.Pool) error {
	if p == nil {
		return fmt.Errorf("%w: %s: the pool is nil", executor.ErrInvalid, r.owner)
	}
	given := p.Stats().Name
	if given == "" {
		return fmt.Errorf("%w: %s: the pool has no name; give it one with executor.WithName", executor.ErrInvalid, r.owner)
	}
	name := Text(given)
	r.mu.Lock()
	defer r.mu.Unlock()
	next := &entry[T]{name: name, pool: p}
	switch e := r.currentLocked(name); {
	case e == nil:
		r.names++
		next.number, next.data = r.names, r.newData(name)
	case e.pool == nil:
		next.number, next.data, next.past, next.before = e.number, e.data, e.past, e
	default:
		return fmt.Errorf("%w: %s: there is a pool named %q already; use another name, or wait for its Done", executor.ErrInvalid, r.owner, given)
	}
	r.entries.Set(name, next)
	context.AfterFunc(life.Of(p), func() {
		<-p.Done()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.currentLocked(name)
	})
	return nil
}

// currentLocked brings a name's entry up to date, and returns it or nil.
func (r *Roster[T]) currentLocked(name string) *entry[T] {
	e := r.entries.Get(name)
	switch {
	case e == nil || e.pool == nil:
	case errors.Is(context.Cause(life.Of(e.pool)), life.ErrNotMade): // it is as if it had never been added
		if e = e.before; e == nil {
			r.entries.Delete(name)
		} else {
			r.entries.Set(name, e)
		}
	case isDone(e.pool):
		ended := *e
		ended.pool, ended.before, ended.expires = nil, nil, time.Now().Add(r.keep)
		ended.past = withTotals(executor.Stats{}, withTotals(e.pool.Stats(), e.past)) // a terminated pool calls no hook
		e = &ended
		r.entries.Set(name, e)
		r.expireLaterLocked(e)
	}
	if e != nil && e.pool == nil && !time.Now().Before(e.expires) {
		r.entries.Delete(name)
		return nil
	}
	return e
}

func isDone(p *executor.Pool) bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

func (r *Roster[T]) expireLaterLocked(e *entry[T]) {
	if r.keep == 0 || r.keep == Forever {
		return
	}
	r.ended.Push(e)
	if r.ended.Len() == 1 {
		time.AfterFunc(r.keep, r.expire)
	}
}

func (r *Roster[T]) expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.ended.Len() > 0 {
		e := r.ended.First()
		if wait := time.Until(e.expires); wait > 0 {
			time.AfterFunc(wait, r.expire)
			return
		}
		r.currentLocked(e.name)
		r.ended.Pop()
	}
}

// withTotals returns s with the totals of more added.
func withTotals(s, more executor.Stats) executor.Stats {
	s.Submitted += more.Submitted
	s.Rejected += more.Rejected
	s.Dropped += more.Dropped
	s.Canceled += more.Canceled
	s.Succeeded += more.Succeeded
	s.Failed += more.Failed
	s.Panicked += more.Panicked
	s.CallerRan += more.CallerRan
	s.Limited += more.Limited
	return s
}

// Lookup returns the data of the pool called name, if the roster has that name.
func (r *Roster[T]) Lookup(name string) (data T, ok bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if e := r.entries.Get(Text(name)); e != nil {
		return e.data, true
	}
	return data, false
}

// A Reading is a name at one moment.
type Reading[T any] struct {
	executor.Stats      // Name is valid text, and the totals include those of earlier pools
	Live           bool // the pool has yet to terminate; otherwise there are only totals
	Data           T
	Pool           *executor.Pool // nil unless Live
}

// Read returns every name, first added first. A reader that takes only so many
// series, as OpenTelemetry's SDK does, then takes the same ones each time.
func (r *Roster[T]) Read() []Reading[T] {
	r.mu.Lock()
	entries := slices.Collect(r.entries.Values)
	for i, e := range entries {
		entries[i] = r.currentLocked(e.name)
	}
	r.mu.Unlock()
	entries = slices.DeleteFunc(entries, func(e *entry[T]) bool { return e == nil })
	slices.SortFunc(entries, func(a, b *entry[T]) int { return cmp.Compare(a.number, b.number) })

	readings := make([]Reading[T], len(entries))
	for i, e := range entries {
		stats := e.past
		if e.pool != nil {
			stats = withTotals(e.pool.Stats(), e.past) // under no lock, since Stats may call hooks
		}
		stats.Name = e.name
		readings[i] = Reading[T]{stats, e.pool != nil, e.data, e.pool}
	}
	return readings
}
