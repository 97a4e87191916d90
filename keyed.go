package executor

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	"github.com/executor/executor/internal/shrink"
)

// A Keyed is a [Limiter] for each key: a share of a pool for each tenant or, with
// n = 1, strict order for each key. It keeps nothing for a key that has no tasks,
// once that key's token bucket, if it has one, is full again.
type Keyed[K comparable] struct {
	limits laneLimits

	// Guarded by the lanes' lock.
	lanes shrink.Map[K, *lane]
}

// NewKeyed returns a Keyed that runs at most n tasks of each key at once on e, and
// lets capacity more of each key wait. It panics as [NewLimiter] does.
func NewKeyed[K comparable](e Executor, n, capacity int) *Keyed[K] {
	k := new(Keyed[K])
	k.limits.init(e, n, capacity, k.lanes.Values)
	return k
}

// For returns the executor for key. It is cheap, and may be kept or asked for each
// time. A key that does not equal itself, such as NaN, gives [ErrInvalid] when used.
func (k *Keyed[K]) For(key K) Executor { return keyExecutor[K]{k, key} }

// Resize is [Limiter.Resize] for each key.
func (k *Keyed[K]) Resize(n, capacity int) error { return k.made().resize(n, capacity) }

// SetBlocking is [Limiter.SetBlocking] for each key, and for the total. A submitter who
// waits for a full key does not hold up those of another.
func (k *Keyed[K]) SetBlocking(on bool) { k.made().setBlocking(on) }

// SetRate is [Limiter.SetRate], with a bucket for each key.
func (k *Keyed[K]) SetRate(perSecond float64, burst int) error {
	return k.made().setRate(perSecond, burst)
}

// SetTotal refuses a task, or blocks its submitter, while n are unfinished over all keys. It is
// [Unbounded] at first, and n < 1 gives [ErrInvalid]. Lowering it drops nothing.
//
// A helper or Limiter that has begun on a key is never refused. It sends a task only
// while the total has room, and takes turns with blocked submitters. Behind a wrapper,
// or while a task waits for it, it may have a task past the total.
func (k *Keyed[K]) SetTotal(n int) error {
	m := k.made()
	if err := cmp.Or(m.check(), atLeast("the total", n, 1)); err != nil {
		return err
	}
	m.mu.Lock()
	m.total = n
	m.callFirstLocked()
	m.unlock()
	return nil
}

// Pause is [Limiter.Pause] for all keys.
func (k *Keyed[K]) Pause() { k.made().pauseLanes() }

// Resume is [Limiter.Resume] for all keys.
func (k *Keyed[K]) Resume() { k.made().resume() }

// Shutdown is [Limiter.Shutdown] for all keys.
func (k *Keyed[K]) Shutdown(ctx context.Context) error { return k.made().shutdown(ctx) }

// Close is [Keyed.Shutdown] with no deadline.
func (k *Keyed[K]) Close() error { return k.Shutdown(context.Background()) }

// Stats returns the sums over all keys, all from the same moment.
func (k *Keyed[K]) Stats() LimitStats { return k.made().stats() }

// made returns the Keyed's limits, or nil unless it came from NewKeyed.
func (k *Keyed[K]) made() *laneLimits {
	if k == nil {
		return nil
	}
	return k.limits.limits
}

type keyExecutor[K comparable] struct {
	keyed *Keyed[K]
	key   K
}

func (e keyExecutor[K]) Execute(ctx context.Context, fn func(context.Context)) error {
	if err := e.check(); err != nil {
		return err
	}
	return execInLane(ctx, e, fn)
}

func (e keyExecutor[K]) ExecuteTask(t Task) error {
	if err := e.check(); err != nil {
		return err
	}
	return submitToLane(t, e)
}

func (e keyExecutor[K]) check() error { return cmp.Or(checkKey(e.key), e.keyed.made().check()) }

// checkKey panics on an interface that holds an unhashable key, so call it
// before any lock is taken.
func checkKey[K comparable](key K) error {
	if same := key; same != key {
		return invalid("the key %v does not equal itself", key)
	}
	return nil
}

func (keyExecutor[K]) isKey() {}

func (e keyExecutor[K]) spec() *laneSpec { return &e.keyed.limits.laneSpec }

func (e keyExecutor[K]) laneLocked() *lane {
	k := e.keyed
	l := k.lanes.Get(e.key)
	if l == nil {
		l = &lane{key: e, isKnown: true}
		l.init(&k.limits.laneSpec)
		k.lanes.Set(e.key, l)
	}
	return l
}

func (e keyExecutor[K]) forgetLocked() { e.keyed.lanes.Delete(e.key) }

// String returns the key as text. What a pointer points to may be changing, so
// it gives only the address.
func (e keyExecutor[K]) String() string {
	if key := reflect.ValueOf(e.key); key.Kind() == reflect.Pointer {
		return fmt.Sprintf("%s(%#x)", key.Type(), key.Pointer())
	}
	return fmt.Sprint(e.key)
}
