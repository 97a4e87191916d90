// Package list is a doubly linked list whose links live inside its elements,
// so that adding and removing allocate nothing.
package list

// Links is the part of an element that the list uses. An element is in at most
// one list at a time.
type Links[T any] struct{ prev, next *T }

// Element is a pointer to a T that carries its own Links.
type Element[T any] interface {
	*T
	Links() *Links[T]
}

// A List holds elements in order. The zero List is empty, and a List may be
// moved by assignment.
type List[T any, P Element[T]] struct {
	front, back *T
	len         int
}

// Len returns the number of elements.
func (l *List[T, P]) Len() int { return l.len }

// Front returns the first element, or nil.
func (l *List[T, P]) Front() *T { return l.front }

// Back returns the last element, or nil.
func (l *List[T, P]) Back() *T { return l.back }

// PushBack adds e at the end.
func (l *List[T, P]) PushBack(e *T) { l.insert(e, l.back, nil) }

// PushFront adds e at the start.
func (l *List[T, P]) PushFront(e *T) { l.insert(e, nil, l.front) }

func (l *List[T, P]) insert(e, prev, next *T) {
	*P(e).Links() = Links[T]{prev, next}
	l.setNext(prev, e)
	l.setPrev(next, e)
	l.len++
}

// Remove takes out e, which must be in l.
func (l *List[T, P]) Remove(e *T) {
	links := P(e).Links()
	l.setNext(links.prev, links.next)
	l.setPrev(links.next, links.prev)
	*links = Links[T]{}
	l.len--
}

// PopFront removes and returns the first element, or nil.
func (l *List[T, P]) PopFront() *T {
	e := l.front
	if e != nil {
		l.Remove(e)
	}
	return e
}

// All yields the elements in order. If yield removes the element that it is
// given, that is the last.
func (l *List[T, P]) All(yield func(*T) bool) {
	for e := l.front; e != nil && yield(e); {
		e = P(e).Links().next
	}
}

func (l *List[T, P]) setNext(of, to *T) {
	if of == nil {
		l.front = to
	} else {
		P(of).Links().next = to
	}
}

func (l *List[T, P]) setPrev(of, to *T) {
	if of == nil {
		l.back = to
	} else {
		P(of).Links().prev = to
	}
}
