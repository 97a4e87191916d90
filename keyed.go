package executor

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	"github.com/executor/executor/internal/shrink"
)

// A Keyed is a separate [Limiter] for each key. With n = 1, each key's tasks
// run one at a time, in order, while different keys run in parallel. With a
// larger n, it caps each customer or host. A Keyed is safe for concurrent use.
//
// It uses no memory for a key that has no tasks, once that key's token bucket,
// if it has one, is full again.
//
// To share a busy pool fairly, use [NewFairQueue] instead. To consume a log and
// commit its offsets, use [PipeKeyed].
type Keyed[K comparable] struct {
	limits laneLimits

	// Guarded by the lanes' lock.
	lanes shrink.Map[K, *lane]
}

// NewKeyed returns a Keyed that runs at most n tasks of each key at once on e,
// and lets capacity more tasks of each key wait. It panics as [NewLimiter]
// does.
func NewKeyed[K comparable](e Executor, n, capacity int) *Keyed[K] {
	k := new(Keyed[K])
	k.limits.init(e, n, capacity, k.lanes.Values)
	return k
}

// For returns the executor for key. It is cheap, so call it for each task or
// keep the result. Submitting with a key that does not equal itself, such as
// NaN, gives [ErrInvalid].
func (k *Keyed[K]) For(key K) Executor { return keyExecutor[K]{k, key} }

// Resize is like [Limiter.Resize], for every key.
func (k *Keyed[K]) Resize(n, capacity int) error { return k.made().resize(n, capacity) }

// SetBlocking is like [Limiter.SetBlocking], for every key and for the total. A
// submitter that waits for one key does not delay the submitters of another.
func (k *Keyed[K]) SetBlocking(on bool) { k.made().setBlocking(on) }

// SetRate is like [Limiter.SetRate], with a separate token bucket for each key.
func (k *Keyed[K]) SetRate(perSecond float64, burst int) error {
	return k.made().setRate(perSecond, burst)
}

// SetTotal limits the unfinished tasks of all keys together to n. Beyond that,
// new tasks are rejected, or their submitters block. The default is
// [Unbounded]. Lowering the total drops no task. SetTotal returns [ErrInvalid]
// if n < 1.
//
// A fan-out call or Limiter that already has tasks on a key is not rejected. It
// waits until the total has room, and takes turns with blocked submitters. It
// may exceed the total if it is behind a wrapper, or while a task is waiting
// for it.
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

// Pause is like [Limiter.Pause], for all keys.
func (k *Keyed[K]) Pause() { k.made().pauseLanes() }

// Resume is like [Limiter.Resume], for all keys.
func (k *Keyed[K]) Resume() { k.made().resume() }

// Shutdown is like [Limiter.Shutdown], for all keys.
func (k *Keyed[K]) Shutdown(ctx context.Context) error { return k.made().shutdown(ctx) }

// Close calls [Keyed.Shutdown] with no deadline.
func (k *Keyed[K]) Close() error { return k.Shutdown(context.Background()) }

// Stats returns a consistent snapshot of the counts, summed over all keys.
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
		l = &lane{key: e, inKeyed: true}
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
