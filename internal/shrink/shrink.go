// Package shrink is a map that gives its memory back as it empties, which Go's
// own never does.
package shrink

import "maps"

// A Map is empty when it is zero.
type Map[K comparable, V any] struct {
	items map[K]V
	peak  int // the most that items has held
}

// Len returns the number of keys.
func (m *Map[K, V]) Len() int { return len(m.items) }

// Get returns the value for key, or the zero value.
func (m *Map[K, V]) Get(key K) V { return m.items[key] }

// Values yields the values in no particular order. The map must not change
// meanwhile.
func (m *Map[K, V]) Values(yield func(V) bool) { maps.Values(m.items)(yield) }

// Set sets the value for key.
func (m *Map[K, V]) Set(key K, value V) {
	if m.items == nil {
		m.items = map[K]V{}
	}
	m.items[key] = value
	m.peak = max(m.peak, len(m.items))
}

// Delete removes key, in amortized constant time.
func (m *Map[K, V]) Delete(key K) {
	delete(m.items, key)
	if m.peak > 1024 && len(m.items) < m.peak/8 {
		items := make(map[K]V, len(m.items))
		maps.Copy(items, m.items)
		m.items, m.peak = items, len(items)
	}
}
