package executor

// A link is something that must be told when a task ends: an OnDone callback, or
// a lane in which the task has a slot. A task's links form a chain, latest
// first, that never changes. The chain travels in the Task value and is bound to
// the job only by whoever accepts it, which is why a refusal tells nobody.
type link struct {
	onDone func(error)
	lane   *lane
	next   *link
}

// until returns the part of the chain that comes before end.
func (l *link) until(end *link) *link {
	if l == end || l == nil {
		return nil
	}
	return &link{onDone: l.onDone, lane: l.lane, next: l.next.until(end)}
}

// hasCallback reports whether the chain has an OnDone callback.
func (l *link) hasCallback() bool {
	return l != nil && (l.onDone != nil || l.next.hasCallback())
}

// soleLane returns the lane that is the chain's only link, or nil.
func (l *link) soleLane() *lane {
	if l.next != nil {
		return nil
	}
	return l.lane
}

// wouldNotice reports whether anybody on the chain could tell that a task whose
// context has ended is still queued. Helpers watch their one context themselves.
func (l *link) wouldNotice() bool {
	return l != nil && (l.onDone != nil || !l.lane.helper || l.next.wouldNotice())
}

// bind tells the chain's lanes that p has their task.
func (l *link) bind(p *Pool) {
	for ; l != nil; l = l.next {
		if l.lane != nil {
			l.lane.bind(p)
		}
	}
}

// tell gives up the task's slots, unless they have been passed on, and then
// calls its callbacks. A call that panics does not stop the others.
func (l *link) tell(err error, how fate) {
	defer l.callBack(err)
	if how&slotsPassed == 0 {
		if how&evicted == 0 {
			err = nil
		}
		l.vacate(err)
	}
}

func (l *link) vacate(eviction error) {
	if l != nil {
		defer l.next.vacate(eviction)
		if l.lane != nil {
			l.lane.vacate(eviction)
		}
	}
}

func (l *link) callBack(err error) {
	if l != nil {
		defer l.next.callBack(err)
		if l.onDone != nil {
			l.onDone(err)
		}
	}
}
