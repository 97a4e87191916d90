package executor

// A relief takes the tasks that are next in the lanes of one that has run.
type relief struct {
	// On a pool, whose lock is held:
	runner *runner
	follow bool  // the runner may take one of them itself
	at     *site // where they are while they move
	reuse  *job  // the finished job, if its lane may use it again
	reused bool  // it did

	followers []Task // off a pool
}

func (r *relief) take(t Task) {
	if r.runner == nil {
		r.followers = append(r.followers, t)
		return
	}
	p := r.runner.pool
	t.job.links = t.links
	t.links.bind(p)
	p.noteKind(t.job)
	p.stamp(t.job)
	p.totals.submitted++
	r.runner.followLocked(t.job, r.follow && r.runner.task.isZero())
}

// wantsMore reports whether a lane with another free slot should fill that too.
func (r *relief) wantsMore() bool { return r.runner != nil && r.runner.pool.hasRoomLocked() }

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
			if r.take(t); !more || !r.wantsMore() {
				break
			}
			t, more = l.lane.next(r.at, false, nil)
		}
		inner = append(inner, l.lane)
	}
}

// passSlotsTo is passSlots off a pool, where the next tasks simply follow.
func (l *link) passSlotsTo(follow *[]Task) {
	r := relief{followers: *follow}
	l.passSlots(&r)
	*follow = r.followers
}

// relieveLocked moves the lanes of the finished job j on, and reports whether one
// of them used j again for its next task.
func (r *runner) relieveLocked(j *job, follow bool) (reused bool) {
	next := relief{runner: r, follow: follow, at: &r.pool.moving}
	// A recycled job that has been through other lanes may have met a user's executor.
	if (j.is(reusable) || j.is(recycled) && j.links.next == nil) && j.err == nil && !j.strayed && !j.links.hasCallback() {
		next.reuse = j
	}
	j.links.passSlots(&next)
	return next.reused
}

// followLocked finds a place for a lane's next task. It cannot be refused. free
// says that the runner may take it.
func (r *runner) followLocked(j *job, free bool) {
	p := r.pool
	switch {
	// A worker lets other work in between by taking that first, which makes room.
	// But the room is owed to a blocked submitter, if there is one.
	case free && !r.onCaller && (p.blocked.Len() > 0 || !p.feedLocked(r)):
		r.assignLocked(entry{job: j})
	// The borrower is about to take this back, and from the queue that would leave
	// a dead entry, and cost a new job for each item.
	case r.lender != nil && j.is(reusable):
		p.overflowLocked(j)
	case p.placeLocked(entry{job: j}):
	case free && r.onCaller:
		r.assignLocked(entry{job: j})
	default:
		p.overflowLocked(j)
	}
}

// hasRoomLocked reports whether placeLocked would succeed.
func (p *Pool) hasRoomLocked() bool {
	q := p.queue
	q.close()
	return p.blocked.Len() == 0 && (p.roomLocked() > 0 || !q.delayed && (len(p.idle) > 0 || p.ctl.workers() < p.max))
}
