// Package fifo is a first-in, first-out list for when there are many of them
// and most are short: an empty one holds no memory, and a long one is never
// copied.
package fifo

const maxSegment = 128

type segment[T any] struct {
	values []T
	next   *segment[T]
}

// A List holds values in order. The zero List is empty.
type List[T any] struct {
	head, tail *segment[T]
	len        int
}

// Len returns the number of values.
func (l *List[T]) Len() int { return l.len }

// Push adds v at the end.
func (l *List[T]) Push(v T) {
	if last := l.tail; last == nil || len(last.values) == cap(last.values) {
		l.tail = &segment[T]{values: make([]T, 0, min(l.len+2, maxSegment))}
		if last == nil {
			l.head = l.tail
		} else {
			last.next = l.tail
		}
	}
	l.tail.values = append(l.tail.values, v)
	l.len++
}

// First returns the first value. There must be one.
func (l *List[T]) First() T { return l.head.values[0] }

// Pop removes and returns the first value. There must be one.
func (l *List[T]) Pop() (v T) {
	s := l.head
	v, s.values[0] = s.values[0], v
	s.values = s.values[1:]
	if l.len--; l.len == 0 {
		l.head, l.tail = nil, nil
	} else if len(s.values) == 0 {
		l.head = s.next
	}
	return v
}

// Segments yields the values in order, some at a time. yield may change the
// list once it has finished with those, and values that it adds may be missed.
func (l *List[T]) Segments(yield func([]T) bool) {
	for s, last := l.head, l.tail; s != nil && yield(s.values) && s != last; {
		s = s.next
	}
}
