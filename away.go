package executor

// A worker is away while it is in users' code that is no task: a callback for
// its last task, or its init. It is then neither idle nor active, and takes no
// task, since nobody knows when it will be back.
//
// But it still stands for one of the pool's places. A task that has that place
// waits in awayWorkers.next, which is the front of the queue in all but its
// capacity: whichever worker is free first takes the task, and until then it
// can be canceled or joined.

// awayWorkers is a pool's workers that are away. Pool.mu guards it.
type awayWorkers struct {
	away int
	next jobList
	inits
}

// hasPlaceAwayLocked reports whether the pool can take one more task although
// its queue is full, because a worker is away and so has no task. Without this,
// a slow callback would get a task rejected while fewer than max plus capacity
// are unfinished.
func (p *Pool) hasPlaceAwayLocked() bool {
	unfinished := p.ctl.workers() - p.away + p.next.Len()
	return p.next.Len() < p.away && unfinished < p.max && p.roomLocked() == 0
}

// placeAwayLocked gives that place to the first task in the queue, and puts e
// at the back, which keeps the order.
func (p *Pool) placeAwayLocked(e entry) {
	if p.queue.len == 0 {
		p.putNextLocked(e)
		return
	}
	p.putNextLocked(p.popLocked())
	p.enqueueLocked(e)
}

func (p *Pool) putNextLocked(e entry) {
	p.queue.closeFastPaths() // or workers would pass it by
	j := e.toJob()
	if j.is(repeating) {
		p.queue.reserved++
	}
	j.at.Store(&p.inNext)
	p.next.PushBack(j)
	j.arrived(true)
}

func (p *Pool) removeNextLocked(j *job) *job {
	if j.is(repeating) {
		p.queue.reserved--
	}
	p.next.Remove(j)
	return j
}

// hasCallbacks reports whether a callback is to follow the end of j, which may
// be nil.
func (j *job) hasCallbacks() bool {
	if j == nil {
		return false
	}
	o := j.observers.Load()
	return o != nil && o.callbacks.Load() != nil || j.links.hasOnDone()
}
