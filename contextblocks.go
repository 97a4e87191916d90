package executor

import (
	"context"
	"reflect"
)

// contextBlocks gives out the contexts of a runner's tasks. While those have the same parent it
// allocates them in ever larger blocks. Keeping one context then keeps its block, which
// has nobody else's values.
type contextBlocks struct {
	origin     *origin // nil if comparing its parent could panic
	size, used int32   // of the current block, which is one of these:
	runs       []taskContext
	tied       []tiedContext
}

const maxBlock = 64

// begin returns the first context for a parent that differs from the last.
func (s *contextBlocks) begin(parent context.Context, at *env) *tiedContext {
	first := new(singleContext).init(parent, at)
	s.end()
	if t := reflect.TypeOf(parent); t.Kind() == reflect.Pointer || t.Size() == 0 {
		s.origin = first.origin
	}
	return first
}

func (s *contextBlocks) end() {
	if s.size > 0 {
		*s = contextBlocks{}
	}
	s.origin = nil
}

func (s *contextBlocks) nextDetached(parent context.Context, at *env) *taskContext {
	if s.origin == nil || s.origin.parent != parent {
		return &s.begin(parent, at).taskContext
	}
	if int(s.used) >= len(s.runs) {
		s.runs, s.tied = make([]taskContext, s.grow()), nil
	}
	r := &s.runs[s.used]
	r.origin = s.origin
	s.used++
	return r
}

func (s *contextBlocks) nextTied(parent context.Context, at *env) *tiedContext {
	if s.origin == nil || s.origin.parent != parent {
		return s.begin(parent, at)
	}
	if int(s.used) >= len(s.tied) {
		s.runs, s.tied = nil, make([]tiedContext, s.grow())
	}
	r := &s.tied[s.used]
	r.origin = s.origin
	s.used++
	return r
}

// grow returns the size of the next block, which is at most twice what was used of the last.
func (s *contextBlocks) grow() int32 {
	s.size, s.used = min(2*s.used+2, maxBlock), 0
	return s.size
}
