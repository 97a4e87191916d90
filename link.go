package executor

// A link is something that must be told how a task gets on: an OnDone callback,
// or a lane in which the task has a slot. A task's links form a chain, latest
// first, that never changes. The chain travels in the Task value and is bound
// to the job only by whoever accepts it, which is why a rejection tells nobody.
type link struct {
	onDone   func(error)
	follower follower
	pool     *Pool // if follower is a direct lane, the pool whose lock it shares
	helper   bool  // follower is a helper's
	next     *link
}

// A follower is told what becomes of a task. It is a direct lane, a wrapped
// lane's submission, or a rate's token.
type follower interface {
	// note is called under no lock. p is the pool that has the task, or nil.
	note(e event, p *Pool)
}

// An event is a step on a task's way that its lanes hear of.
type event uint8

const (
	reached   event = iota // it is about to ask a pool for room
	held                   // it waits in a lane further in
	heldLast               // likewise, and that lane is now full
	passed                 // a user's policy has it, and may keep it anywhere for any time
	called                 // its function is about to be called; this follows started, and only a token heeds it
	started                // a goroutine has taken it to run it
	handed                 // started, but the worker has yet to wake,
	awoke                  // as it now has
	finished               // it has ended after starting
	withdrawn              // it has ended without starting
)

// lane returns the lane of a link that has a pool.
func (l *link) lane() *lane { return l.follower.(*lane) }

// directOn reports whether l is a lane that is direct on p, which may be nil.
func (l *link) directOn(p *Pool) bool { return p != nil && l.pool == p }

// isHelperOn reports whether the chain, which may be empty, is just one helper
// that is direct on p.
func (l *link) isHelperOn(p *Pool) bool { return l != nil && l.helper && l.pool == p && l.next == nil }

// isLaneOutside reports whether l is a lane, and not one that is direct on p.
func (l *link) isLaneOutside(p *Pool) bool { return l.follower != nil && !l.directOn(p) }

// noteLocked tells the chain's lanes that are direct on p. The caller has p's
// lock.
func (l *link) noteLocked(e event, p *Pool) {
	for ; l != nil; l = l.next {
		if l.pool == p {
			l.lane().noteLocked(e)
		}
	}
}

// note tells the chain's other lanes. A lane that is told may end tasks, and so
// call users' code; if that does not return, the rest are still told.
func (l *link) note(e event, p *Pool) {
	for l != nil && !l.isLaneOutside(p) {
		l = l.next
	}
	if l != nil {
		defer l.next.note(e, p)
		l.follower.note(e, p)
	}
}

// noteAwake tells the lanes that were told of handed that the worker is
// running.
func (l *link) noteAwake(p *Pool) {
	for l != nil && !l.directOn(p) {
		l = l.next
	}
	if l != nil {
		defer l.next.noteAwake(p)
		l.follower.note(awoke, p)
	}
}

// end frees the slots of a task that has ended, and then calls its callbacks.
// The lanes that are direct on told, which may be nil, have freed theirs
// already.
func (l *link) end(err error, how ending, told *Pool) {
	defer l.callBack(err)
	if how&unrun != 0 {
		l.note(withdrawn, told)
	} else {
		l.note(finished, told)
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

// until returns the part of the chain that comes before end.
func (l *link) until(end *link) *link {
	if l == end || l == nil {
		return nil
	}
	part := *l
	part.next = l.next.until(end)
	return &part
}

// hasSlot reports whether the chain has a Limiter's or a key's lane for which
// want is true.
func (l *link) hasSlot(want func(*lane) bool) bool {
	for ; l != nil; l = l.next {
		in, _ := l.follower.(*lane)
		if sub, ok := l.follower.(*submission); ok {
			in = sub.lane
		}
		if in != nil && !l.helper && want(in) {
			return true
		}
	}
	return false
}

// limiter returns the innermost of the chain's Limiters and keys, or nil.
func (l *link) limiter() (found *lane) {
	l.hasSlot(func(in *lane) bool { found = in; return true })
	return found
}

func anyLane(*lane) bool { return true }

func (l *link) hasOnDone() bool {
	for l != nil && l.onDone == nil {
		l = l.next
	}
	return l != nil
}

func (l *link) hasLane() bool {
	for l != nil && l.follower == nil {
		l = l.next
	}
	return l != nil
}

// allDirectOn reports whether the chain has nothing but lanes that are direct
// on p.
func (l *link) allDirectOn(p *Pool) bool {
	for l != nil && l.pool == p {
		l = l.next
	}
	return l == nil
}

// wouldNotice reports whether anybody on the chain could tell that a task whose
// context has ended is still in p's queue. A helper that is direct on p watches
// its one context itself.
func (l *link) wouldNotice(p *Pool) bool {
	for l != nil && l.helper && l.pool == p {
		l = l.next
	}
	return l != nil
}
