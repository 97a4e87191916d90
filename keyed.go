package executor

import (
	"context"
	"maps"
	"sync"
)

// A Keyed is a [Limit] for each key: a share of a pool for each tenant or, with
// n = 1, strict order for each key. It keeps nothing for a key that has no tasks.
//
// A key's slots are never lent, so a task that waits for a subtask of its own key
// deadlocks when they run out.
type Keyed[K comparable] struct {
	spec laneSpec

	mu    sync.Mutex // guards the lanes too
	lanes map[K]*keyLane[K]
	peak  int // the most that lanes has held
}

// NewKeyed returns a Keyed that runs at most n tasks of each key at once on e, and
// lets capacity more of each key wait. It panics as [Limit] does.
func NewKeyed[K comparable](e Executor, n, capacity int) *Keyed[K] {
	check(checkLimit(e, n, capacity))
	k := &Keyed[K]{lanes: map[K]*keyLane[K]{}}
	k.spec.init(e, n, capacity)
	return k
}

// For returns the executor for key. It is cheap, and may be kept or asked for each
// time. A key that does not equal itself, such as NaN, gives [ErrInvalid] when used.
func (k *Keyed[K]) For(key K) Executor { return keyExecutor[K]{k, key} }

type keyExecutor[K comparable] struct {
	keyed *Keyed[K]
	key   K
}

func (e keyExecutor[K]) Execute(ctx context.Context, fn func(context.Context)) error {
	if err := checkCall(ctx, e.keyed.spec.exec, fn != nil); err != nil {
		return err
	}
	if e.sow(seed{ctx, fn}) {
		return nil
	}
	return e.ExecuteTask(Task{job: newDetached(ctx, fn)})
}

func (e keyExecutor[K]) sow(s seed) bool {
	e.keyed.mu.Lock()
	defer e.keyed.mu.Unlock()
	l := e.keyed.lanes[e.key]
	return l != nil && l.sowLocked(s)
}

func (e keyExecutor[K]) ExecuteTask(t Task) error {
	// An interface that holds an unhashable key panics here, before the lock is taken.
	if key := e.key; key != e.key {
		return invalid("the key %v does not equal itself", key)
	}
	return submitToLane(t, e)
}

func (e keyExecutor[K]) lock() *lane {
	e.keyed.mu.Lock()
	return e.keyed.laneLocked(e.key)
}

func (k *Keyed[K]) laneLocked(key K) *lane {
	l := k.lanes[key]
	if l == nil {
		l = &keyLane[K]{keyed: k, key: key}
		l.init(&k.spec, &k.mu)
		l.keeper = l
		k.lanes[key] = l
		k.peak = max(k.peak, len(k.lanes))
	}
	return &l.lane
}

type keyLane[K comparable] struct {
	lane
	keyed     *Keyed[K]
	key       K
	forgotten bool
}

func (l *keyLane[K]) current() *lane { return l.keyed.laneLocked(l.key) }

func (l *keyLane[K]) forget() {
	if l.forgotten {
		return
	}
	k := l.keyed
	l.forgotten = true
	delete(k.lanes, l.key)
	if k.peak > 1024 && len(k.lanes) < k.peak/8 { // a map never shrinks by itself
		lanes := make(map[K]*keyLane[K], len(k.lanes))
		maps.Copy(lanes, k.lanes)
		k.lanes, k.peak = lanes, len(lanes)
	}
}
