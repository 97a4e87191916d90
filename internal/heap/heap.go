// Package heap is a stable min-heap from which any value can be removed in
// O(log n), and which gives its memory back as it empties.
package heap

const (
	arity  = 4 // half the depth of a binary heap, and siblings share cache lines
	minCap = 64
)

type item[T any] struct {
	key   int64
	seq   uint64
	value T
	index *int32
}

func (a *item[T]) before(b *item[T]) bool {
	return a.key < b.key || a.key == b.key && a.seq < b.seq
}

// A Heap orders values by key, and equal keys by arrival. The zero Heap is
// empty.
type Heap[T any] struct {
	items []item[T]
	seq   uint64
}

// Push adds v. For as long as v is in the heap, *index is what to pass to
// Remove.
func (h *Heap[T]) Push(key int64, v T, index *int32) {
	h.seq++
	h.items = append(h.items, item[T]{})
	h.up(len(h.items)-1, item[T]{key, h.seq, v, index})
}

// First returns the least key and its value, whose index is 0. There must be
// one.
func (h *Heap[T]) First() (int64, T) { return h.items[0].key, h.items[0].value }

// Postpone gives the first value a greater key. Among equal keys it keeps its
// place.
func (h *Heap[T]) Postpone(key int64) {
	first := h.items[0]
	first.key = key
	h.set(h.down(0, &first), first)
}

// Shift adds delta to every key.
func (h *Heap[T]) Shift(delta int64) {
	for i := range h.items {
		h.items[i].key += delta
	}
}

// Len returns the number of values.
func (h *Heap[T]) Len() int { return len(h.items) }

// Remove takes out the value at index.
func (h *Heap[T]) Remove(index int32) {
	i := int(index)
	n := len(h.items) - 1
	last := h.items[n]
	h.items[n] = item[T]{}
	h.items = h.items[:n]
	if i < n {
		h.up(h.down(i, &last), last)
	}
	if c := cap(h.items); c > minCap && n < c/4 {
		h.items = append(make([]item[T], 0, c/2), h.items...)
	}
}

// All yields the values in no particular order. If the heap changes meanwhile,
// some may be missed or repeated.
func (h *Heap[T]) All(yield func(T) bool) {
	for i := 0; i < len(h.items); i++ { //nolint:intrange // the heap may shrink
		if !yield(h.items[i].value) {
			return
		}
	}
}

// up puts it at the hole i, or as far above as it belongs.
func (h *Heap[T]) up(i int, it item[T]) {
	for i > 0 {
		parent := (i - 1) / arity
		if !it.before(&h.items[parent]) {
			break
		}
		h.set(i, h.items[parent])
		i = parent
	}
	h.set(i, it)
}

// down sinks the hole i past everything that comes before it, and returns where
// the hole is.
func (h *Heap[T]) down(i int, it *item[T]) int {
	for {
		least, next := it, i
		for c := i*arity + 1; c <= i*arity+arity && c < len(h.items); c++ {
			if h.items[c].before(least) {
				least, next = &h.items[c], c
			}
		}
		if next == i {
			return i
		}
		h.set(i, *least)
		i = next
	}
}

func (h *Heap[T]) set(i int, it item[T]) {
	h.items[i] = it
	*it.index = int32(i)
}
