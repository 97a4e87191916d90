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

// A relief takes the tasks that are next in the lanes of one that has run.
type relief struct {
	at      *site       // where they are while they move
	reuse   *job        // the finished job, if its lane may use it again
	reused  bool        // it did
	take    func(Task)  // must take the task
	hasRoom func() bool // whether take wants more than one task for each slot freed
}

// passSlots frees the slots of a task that has run, innermost lane first, and
// gives each to the lane's next task. That task takes the route that the
// finished one took, through the lanes further in, and may have to wait in one
// of them. No user's code is called, so a pool does this under its lock.
func (l *link) passSlots(r *relief) {
	inner := make([]*lane, 0, 4)
	for ; l != nil; l = l.next {
		if l.lane == nil {
			continue
		}
		t, more := l.lane.next(r.at, true, r.reuse)
		r.reused = t.job != nil && t.job == r.reuse
		for t.job != nil {
			for i := len(inner) - 1; i >= 0; i-- {
				if t = inner[i].enter(t, r.at); t.job == nil {
					break
				}
			}
			if t.job == nil {
				break
			}
			if r.take(t); !more || !r.hasRoom() {
				break
			}
			t, more = l.lane.next(r.at, false, nil)
		}
		inner = append(inner, l.lane)
	}
}

// passSlotsTo is passSlots off a pool, where the next tasks simply follow.
func (l *link) passSlotsTo(follow *[]Task) {
	l.passSlots(&relief{
		take:    func(t Task) { *follow = append(*follow, t) },
		hasRoom: func() bool { return false },
	})
}
