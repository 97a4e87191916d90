// Package chunks is a first-in, first-out list kept in fixed-size chunks that
// are used again.
package chunks

import (
	"iter"
	"sync"
	"sync/atomic"
)

const (
	// size lets a chunk of four-word values, with its own fields and the
	// allocator's header, fit in 4 KiB.
	size = 127
	// spares is how many empty chunks a list keeps unless told to keep more.
	spares = 4
)

// A Chunk is a part of a List.
type Chunk[T any] struct {
	values [size]T
	next   *Chunk[T]
	list   *List[T]
	// lent is the values that have been skipped, less those released. The list
	// adds the skipped ones only when it moves on to the next chunk, so zero
	// then means that none is in use.
	lent atomic.Int32
}

type cursor[T any] struct {
	chunk *Chunk[T]
	index int
}

// A List holds values in order. The zero List is empty.
//
// It does not know its own length, which lets one goroutine Push while another
// calls Pop: the caller counts, and makes each Push happen before the Pop that
// returns its value.
type List[T any] struct {
	head    cursor[T]
	skipped int       // in the head's chunk
	spent   int64     // how many chunks the head has left behind
	_       [128]byte // the two ends are written by different cores

	tail     cursor[T]
	first    *Chunk[T] // the first chunk ever, until the head arrives at it
	mu       sync.Mutex
	free     *Chunk[T]
	idle     int // the length of free
	reserved int
}

// Reserve allocates room for n values now, and keeps it for good.
func (l *List[T]) Reserve(n int) {
	// Either end may be part-way through a chunk, and the head leaves a spent
	// chunk only at the next Pop.
	block := make([]Chunk[T], n/size+3)
	l.reserved = len(block)
	for i := range block {
		l.recycle(&block[i])
	}
}

// Push adds a zero value at the end, and returns it for the caller to fill.
func (l *List[T]) Push() *T {
	if l.tail.chunk == nil || l.tail.index == size {
		l.grow()
	}
	l.tail.index++
	return &l.tail.chunk.values[l.tail.index-1]
}

// Pop removes the first value, and returns it for the caller to read and then
// set to zero, before its next call. There must be one.
func (l *List[T]) Pop() *T {
	if l.head.chunk == nil || l.head.index == size {
		l.advance()
	}
	l.head.index++
	return &l.head.chunk.values[l.head.index-1]
}

// First returns the first value. There must be one.
func (l *List[T]) First() *T {
	first := l.Pop()
	l.head.index--
	return first
}

// Front returns as many of the first n values as lie together, and their chunk.
// There must be n > 0.
func (l *List[T]) Front(n int) ([]T, *Chunk[T]) {
	l.First()
	values := l.head.chunk.values[l.head.index:]
	return values[:min(n, len(values))], l.head.chunk
}

// Skip removes the first n of the values that Front has just returned. The
// caller may go on using them until it releases them.
func (l *List[T]) Skip(n int) {
	l.head.index += n
	l.skipped += n
}

// Release says that n values, which have been or will be skipped, are zero and
// no longer in use. It may be called by any goroutine at any time, with n > 0.
func (c *Chunk[T]) Release(n int) {
	if c.lent.Add(int32(-n)) == 0 {
		c.list.recycle(c)
	}
}

// Scan yields the first n values. There must be n. Values may be removed
// between one and the next, and are then not yielded.
func (l *List[T]) Scan(n int) iter.Seq[T] {
	return func(yield func(T) bool) {
		var at cursor[T]
		for i, end := l.removed(), l.removed()+int64(n); max(i, l.removed()) < end; i++ {
			switch {
			case i <= l.removed():
				l.First()
				i, at = l.removed(), l.head
			case at.index == size:
				at = cursor[T]{chunk: at.chunk.next}
			}
			at.index++
			if !yield(at.chunk.values[at.index-1]) {
				return
			}
		}
	}
}

// removed returns how many values have ever been removed.
func (l *List[T]) removed() int64 { return l.spent*size + int64(l.head.index) }

func (l *List[T]) grow() {
	l.mu.Lock()
	c := l.free
	if c != nil {
		l.free, c.next = c.next, nil
		l.idle--
	}
	l.mu.Unlock()
	if c == nil {
		c = new(Chunk[T])
	}
	c.list = l
	if l.tail.chunk == nil {
		l.first = c
	} else {
		l.tail.chunk.next = c
	}
	l.tail = cursor[T]{chunk: c}
}

func (l *List[T]) advance() {
	spent := l.head.chunk
	if spent == nil {
		l.head.chunk, l.first = l.first, nil
		return
	}
	l.head, spent.next = cursor[T]{chunk: spent.next}, nil // or whoever uses it would keep all later chunks
	if spent.lent.Add(int32(l.skipped)) == 0 {
		l.recycle(spent)
	}
	l.skipped = 0
	l.spent++
}

func (l *List[T]) recycle(c *Chunk[T]) {
	l.mu.Lock()
	if l.idle < max(spares, l.reserved) {
		l.free, c.next = c, l.free
		l.idle++
	}
	l.mu.Unlock()
}
