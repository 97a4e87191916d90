package executor

// How a pool ends a task that has not started.

// dropLocked ends a job that is the pool's but in none of its lists.
func (p *Pool) dropLocked(j *job, count outcome, err error, how ending) {
	p.claimLocked(j, count, err, how)
	p.settleLaterLocked(j)
}

// claimLocked is dropLocked for a caller that will settle the job itself.
func (p *Pool) claimLocked(j *job, count outcome, err error, how ending) {
	p.countUnrunLocked(count)
	j.abandon(err, how|hooked|freed)
	j.holdLimits()
	j.links.noteLocked(withdrawn, p)
}

// withdrawLocked takes j from wherever in the pool it is waiting, and reports
// whether it was. The job is left moving.
func (p *Pool) withdrawLocked(j *job) bool {
	at := p.locateLocked(j)
	if at == nil || at.pool != p {
		return false
	}
	j.at.Store(&p.moving)
	switch at {
	case &p.inQueue:
		p.queue.remove(j)
	case &p.inNext:
		p.removeNextLocked(j)
	case &p.forToken:
		p.tokenless.Remove(j)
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
		p.settleLaterLocked(j)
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
	if p.locateLocked(j) != &p.inQueue || j.links != nil || j.is(repeating) || len(p.hooks) > 0 {
		defer p.unlock()
		return p.evictLocked(j, canceled, err, 0)
	}
	// Only its future is to be told, so nothing but that future's callbacks is
	// put off until the unlock.
	p.withdrawLocked(j)
	p.totals.ends[canceled]++
	j.err, j.ending = err, unrun
	if callbacks := j.publish(); callbacks != nil {
		p.ctl.hold()
		defer p.release()
		defer j.callBack(p, callbacks)
	}
	p.unlock()
	return true
}
