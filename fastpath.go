package executor

import (
	"context"
	"reflect"
)

// The fast paths. Each does what the code in pool.go or worker.go would, so the
// pool is right without them. Three keep off the pool's lock:
//
//	tail      submitters append to the queue   tail.go, opened by openLocked
//	head      workers take tasks from it       head.go, opened by openHead
//	shortcut  workers go through a Map         map.go, opened by mapping.paused
//
// Each is opened under the lock, when the next steps would need no decision.
// Whoever could change that, or needs exact counts, first calls
// Queue.closeFastPaths.
//
// Two more save an allocation: a plain task has no job, and contexts come in
// blocks.

// closeFastPaths closes the tail, the head and any shortcut, and counts what
// went through them.
func (q *Queue) closeFastPaths() {
	if q.opened != 0 {
		q.closeOpened()
	}
}

// fastPaths is a set of them.
type fastPaths uint8

const (
	tailOpen fastPaths = 1 << iota
	headOpen
	shortcutOpen
)

func (q *Queue) closeOpened() {
	if q.opened&shortcutOpen != 0 {
		n := uint64(q.shortcut.close())
		q.shortcut, q.opened = nil, q.opened&^shortcutOpen
		q.admitted += n
		q.polled += n
	}
	q.closeHead()
	if q.opened&tailOpen != 0 {
		q.drain(true)
	}
}

// A pad keeps fields that different cores write off each other's cache lines.
// Some processors fetch lines in pairs.
type pad [128]byte

// contextBlocks gives out the contexts of a runner's tasks. While those have
// the same parent, it allocates them in ever larger blocks. Keeping one context
// then keeps its block, which has nobody else's values.
type contextBlocks struct {
	origin   *origin // nil if comparing its parent could panic
	forTied  bool    // its parent is from parentFor, not valuesOf
	detached []taskContext
	tied     []tiedContext
}

const maxBlock = 126 // with the allocator's header, a block of either kind just fits a size class

// begin returns the first context for a parent that differs from the last.
func (s *contextBlocks) begin(parent context.Context, forTied bool, at *env) *tiedContext {
	first := new(singleContext).init(parent, at)
	s.end()
	if t := reflect.TypeOf(parent); t.Kind() == reflect.Pointer || t.Size() == 0 && t.Comparable() {
		s.origin, s.forTied = first.origin, forTied
	}
	return first
}

// end lets go of the last task's parent.
func (s *contextBlocks) end() {
	if s.origin != nil {
		*s = contextBlocks{}
	}
}

func (s *contextBlocks) has(parent context.Context, forTied bool) bool {
	return s.origin != nil && s.forTied == forTied && s.origin.parent == parent
}

// fromBlock is nextDetached if the block has a context for submitter, and
// otherwise nil. It is inlined.
func (s *contextBlocks) fromBlock(submitter context.Context) (r *taskContext) {
	if used := len(s.detached); used < cap(s.detached) && s.origin.parent == submitter {
		s.detached = s.detached[:used+1]
		r = &s.detached[used]
		r.origin = s.origin
	}
	return r
}

func (s *contextBlocks) nextDetached(submitter context.Context, at *env) *taskContext {
	if parent := valuesOf(submitter); !s.has(parent, false) {
		return &s.begin(parent, false, at).taskContext
	}
	r := nextIn(&s.detached)
	r.origin = s.origin
	return r
}

func (s *contextBlocks) nextTied(submitter context.Context, at *env) *tiedContext {
	if !s.has(submitter, true) {
		return s.begin(parentFor(submitter), true, at)
	}
	r := nextIn(&s.tied)
	r.origin = s.origin
	return r
}

// nextIn extends block by one element. A block that is full is replaced by a
// larger one.
func nextIn[T any](block *[]T) *T {
	used := len(*block)
	if used == cap(*block) {
		*block, used = make([]T, 0, min(2*used+2, maxBlock)), 0
	}
	*block = (*block)[:used+1]
	return &(*block)[used]
}
