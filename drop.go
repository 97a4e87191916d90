package executor

// This file has the ways in which a pool ends a task without running it.

// An arrival is a task that a pool is deciding on.
type arrival struct {
	Task
	// resumed means that it comes from the custody of the pool's own policy, so it
	// has been counted already, and a refusal leaves it with that policy.
	resumed bool
	held    *link // the links that it had there
}

// arriveLocked takes t's job for the pool to decide on, unless it has been claimed.
func (p *Pool) arriveLocked(t Task) (a arrival, ok bool) {
	if a.Task = t; t.job.at.Load() == &p.inCustody {
		a.resumed, a.held = true, t.job.links
		p.leaveCustodyLocked(t.job)
		return a, t.moveTo(&p.inCustody, &p.moving)
	}
	if !t.moveTo(nil, &p.moving) {
		return a, false
	}
	p.totals.submitted++
	p.stamp(t.job)
	return a, true
}

// stamp notes that j has been submitted now.
func (p *Pool) stamp(j *job) {
	if p.timed && !j.is(scheduled) {
		j.due.Store(int64(now()))
	}
}

// refuseLocked hands a task back to its submitter, unlocks the pool and returns err.
func (p *Pool) refuseLocked(a arrival, err error) error {
	j := a.job
	switch {
	case a.resumed:
		j.links = a.held
		p.enterCustodyLocked(j)
	case a.mode&offered != 0: // it stays the lane's, and was never the pool's
		p.totals.submitted--
		j.loosen(nil)
	default:
		p.totals.ends[rejected]++
		j.loosen(nil)
		defer p.notRun(j, err)
	}
	p.unlock()
	return err
}

// dropLocked ends a job that is the pool's but in none of its lists.
func (p *Pool) dropLocked(j *job, count outcome, err error, how fate) {
	p.totals.ends[count]++
	j.err, j.fate = err, how|unrun|hooked
	j.at.Store(claimed)
	p.endLocked(j)
}

// withdrawLocked takes j from wherever in the pool it is waiting, and reports
// whether it was. The job is left moving.
func (p *Pool) withdrawLocked(j *job) bool {
	at := j.at.Load()
	if at == nil || at.pool != p {
		return false
	}
	j.at.Store(&p.moving)
	switch at {
	case &p.inQueue:
		p.queue.remove(j)
	case &p.inOverflow:
		p.overflow.Remove(j)
	case &p.inBlocked:
		p.blocked.Remove(j)
		j.giveVerdict(nil)
	case &p.inCustody:
		p.leaveCustodyLocked(j)
	}
	return true
}

// evictLocked ends j if it is waiting in the pool, and reports whether it was.
func (p *Pool) evictLocked(j *job, count outcome, err error, how fate) bool {
	if j.at.Load() == &p.inCustody {
		// Its holder must not find it claimed before it can find why.
		j.mu.Lock()
		defer j.mu.Unlock()
		j.orphan = true
	}
	ok := p.withdrawLocked(j)
	if ok {
		p.dropLocked(j, count, err, how)
	}
	return ok
}

// cancel is job.cancel for a job that was last seen in p.
func (p *Pool) cancel(j *job, err error) bool {
	p.lock()
	defer p.unlock()
	if j.at.Load() != &p.inQueue || j.links != nil || j.is(repeating) || len(p.hooks) > 0 {
		return p.evictLocked(j, canceled, err, 0)
	}
	// Only its future is to be told, so there is nothing to put off until the unlock.
	p.withdrawLocked(j)
	p.totals.ends[canceled]++
	j.err = err
	j.complete()
	return true
}

// sweepLocked is for when somebody could notice a dead task in the queue. It
// cancels the tasks whose contexts have ended, reports whether there were any,
// and has all others watched until the queue is next empty. So no task is swept
// twice, and a queue that nobody looks at pays for no watch.
func (p *Pool) sweepLocked() (freed bool) {
	q := p.queue
	if q.watching || q.len == 0 || !p.sawTied.Load() || p.timed { // a timed pool watches every task
		return false
	}
	q.watching = true
	for _, j := range q.jobs(func(j *job) bool { return j.is(tied) }) {
		if err := j.contextErr(); err != nil {
			freed = p.evictLocked(j, canceled, err, 0)
		} else {
			j.watch()
		}
	}
	return freed
}

// noteKind spares a pool that is only given detached tasks from ever being swept.
func (p *Pool) noteKind(j *job) {
	if j.is(tied) && !p.sawTied.Load() {
		p.sawTied.Store(true)
	}
}

// sweep is sweepLocked from outside the lock.
func (p *Pool) sweep() {
	p.lock()
	p.sweepLocked()
	p.unlock()
}

// dropFirstLocked drops the task at the head of the queue, and returns its job.
func (p *Pool) dropFirstLocked(err error, how fate) *job {
	e := p.queue.pop()
	if e.job == nil {
		e.job = newDetached(e.ctx, e.fn)
	}
	p.dropLocked(e.job, dropped, err, how)
	return e.job
}

// dropUndueLocked drops what Shutdown does not wait for.
func (p *Pool) dropUndueLocked() {
	if p.queue.delayed {
		for _, j := range p.queue.jobs((*job).early) {
			p.evictLocked(j, dropped, p.errStopped, 0)
		}
	}
}

// dropAllLocked does the work of ShutdownNow.
func (p *Pool) dropAllLocked() (tasks []Task) {
	p.sweepLocked()
	var chains []*link // the lanes to clear: each has a task in the pool
	add := func(j *job) {
		tasks, chains = append(tasks, Task{job: j}), append(chains, j.links)
	}
	dropList := func(jobs *jobList) {
		for j := jobs.Front(); j != nil; j = jobs.Front() {
			p.evictLocked(j, dropped, p.errStopped, quiet)
			add(j)
		}
	}
	for p.queue.len > 0 {
		add(p.dropFirstLocked(p.errStopped, quiet))
	}
	dropList(&p.overflow)
	dropList(&p.custody)

	for j := range p.blocked.All {
		chains = append(chains, j.links)
	}
	p.endLife(ErrStopped)
	for r := range p.runners.All {
		if j := r.task.job; j != nil {
			chains = append(chains, j.links)
			if j.is(tied) {
				j.end(endedByStop)
			}
		}
	}

	for ; len(chains) > 0; chains = chains[1:] { // a task in one lane may have a slot in another
		for l := chains[0]; l != nil; l = l.next {
			if l.lane == nil {
				continue
			}
			for jobs := l.lane.takeAll(p.errStopped, quiet); jobs.Len() > 0; {
				j := jobs.PopFront()
				p.endLocked(j)
				add(j)
			}
		}
	}
	return tasks
}
