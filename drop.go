package executor

// dropLocked ends a job that is the pool's but in none of its lists.
func (p *Pool) dropLocked(j *job, count outcome, err error, how ending) {
	p.claimLocked(j, count, err, how)
	p.endLocked(j)
}

// claimLocked is dropLocked for a caller that will settle the job itself.
func (p *Pool) claimLocked(j *job, count outcome, err error, how ending) {
	p.totals.ends[count]++
	j.abandon(err, how|hooked|freed)
	j.links.noteLocked(withdrawn, p)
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
	case &p.inLine:
		p.line.Remove(j)
		p.leftLineLocked(j, nil)
	case &p.withPolicy:
		p.takeFromPolicyLocked(j)
	}
	return true
}

// evictLocked ends j if it is waiting in the pool, and reports whether it was.
func (p *Pool) evictLocked(j *job, count outcome, err error, how ending) bool {
	ok := p.takeOutLocked(j, count, err, how)
	if ok {
		p.endLocked(j)
	}
	return ok
}

// takeOutLocked is evictLocked for a caller that will settle the job itself.
func (p *Pool) takeOutLocked(j *job, count outcome, err error, how ending) bool {
	if j.at.Load() == &p.withPolicy {
		// Its holder must not find it claimed before it can find why.
		j.mu.Lock()
		defer j.mu.Unlock()
		j.orphan = true
	}
	ok := p.withdrawLocked(j)
	if ok {
		p.claimLocked(j, count, err, how)
	}
	return ok
}

func (p *Pool) cancel(j *job, err error) bool {
	p.lock()
	if j.at.Load() != &p.inQueue || j.links != nil || j.is(repeating) || len(p.hooks) > 0 {
		defer p.unlock()
		return p.evictLocked(j, canceled, err, 0)
	}
	// Only its future is to be told, so nothing but that future's callbacks is put off until the unlock.
	p.withdrawLocked(j)
	p.totals.ends[canceled]++
	j.err = err
	if callbacks := j.publish(); callbacks != nil {
		p.ctl.hold()
		defer p.release()
		defer callAll(callbacks)
	}
	p.unlock()
	return true
}

// maxUnwatched is the length at which a queue is purged, though nobody has looked. The
// tail takes at most as many again, so no purge holds the lock for long.
const maxUnwatched = 1024

// purgeLocked is for when somebody could notice a dead task in the queue. It
// cancels the tasks whose contexts have ended, reports whether there were any,
// and has all others watched until the queue is next empty. So no task is purged
// twice, and a short queue that nobody looks at pays for no watch.
func (p *Pool) purgeLocked() (freed bool) {
	q := p.queue
	if q.watching || q.len == 0 || p.timed { // a timed pool watches every task
		return false
	}
	if !p.sawTied.Load() {
		q.watching = q.len >= maxUnwatched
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

// purge is purgeLocked from outside the lock.
func (p *Pool) purge() {
	p.lock()
	p.purgeLocked()
	p.unlock()
}

// dropUndueLocked drops what Shutdown does not wait for.
func (p *Pool) dropUndueLocked() {
	if p.queue.delayed {
		for _, j := range p.queue.jobs((*job).early) {
			p.evictLocked(j, dropped, p.errStopped, 0)
		}
	}
}

// takeAllLocked claims the tasks that wait in the pool, for ShutdownNow to settle.
func (p *Pool) takeAllLocked() (jobs jobList) {
	p.purgeLocked()
	for p.queue.len > 0 {
		e := p.queue.pop()
		j := e.toJob()
		p.claimLocked(j, dropped, p.errStopped, quiet)
		jobs.PushBack(j)
	}
	for _, waiting := range []*jobList{&p.line, &p.policyJobs} {
		for j := waiting.Front(); j != nil; j = waiting.Front() {
			p.takeOutLocked(j, dropped, p.errStopped, quiet)
			jobs.PushBack(j)
		}
	}
	return jobs
}

// interruptLocked ends the contexts of the running tasks.
func (p *Pool) interruptLocked() {
	p.endLife(ErrStopped)
	for r := range p.runners.All {
		if j := r.task.job; j != nil && j.is(tied) {
			j.interrupt(endedByStop)
		}
	}
}

// settleAll settles jobs in order, and then releases a hold on p, if p is not nil.
func settleAll(p *Pool, jobs jobList) {
	defer func() {
		if jobs.Len() > 0 {
			settleAll(p, jobs) // a callback did not return
		} else if p != nil {
			p.release()
		}
	}()
	for jobs.Len() > 0 {
		jobs.PopFront().settle(p)
	}
}
