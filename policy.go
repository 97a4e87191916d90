package executor

// A task given to a user's policy is still its pool's until the policy runs it,
// drops it, rejects it or passes it on, at any time and on any goroutine. So
// the pool can count it, wait for it, and drop it in ShutdownNow.

func (p *Pool) giveToPolicyLocked(j *job) {
	j.at.Store(&p.withPolicy)
	if p.policyJobs.Len() == 0 {
		p.ctl.hold()
	}
	p.policyJobs.PushBack(j)
}

func (p *Pool) takeFromPolicyLocked(j *job) {
	p.policyJobs.Remove(j)
	if p.policyJobs.Len() == 0 {
		p.pending.releases++
	}
}

// askPolicyLocked gives a task to a user's policy, with the pool unlocked
// meanwhile.
func (p *Pool) askPolicyLocked(a *arrival, policy RejectPolicy) error {
	j := a.job
	a.Task = a.exposed()
	p.giveToPolicyLocked(j)
	returned := false
	defer func() {
		if !returned {
			a.Drop(errAbandoned)
		}
	}()
	a.links.noteLocked(passed, p)
	p.unlock()
	a.links.note(passed, p)
	err := policy.Reject(p, a.Task)
	returned = true
	p.mu.Lock()
	switch {
	case err == nil:
		if j.rejectedBy() == p {
			j.arrived(true)
		}
		return nil
	case a.moveTo(&p.withPolicy, &p.moving):
		p.takeFromPolicyLocked(j)
		return p.refuseLocked(a, err)
	}
	p.unlock()
	a.catchUp() // it has ended meanwhile, so it is too late to reject it
	p.mu.Lock()
	return nil
}

func (p *Pool) endRejected(t Task, reason error) bool {
	j := t.job
	p.lock()
	if !t.moveTo(&p.withPolicy, &p.moving) {
		p.unlock()
		return false
	}
	p.takeFromPolicyLocked(j)
	switch {
	case reason != nil:
	case p.ctl.state() >= StateStopped:
		reason = p.errStopped
	case j.early():
		reason = p.errSaturated
	default:
		p.runOnCallerAndUnlock(j.parent, j, nil)
		return true
	}
	p.dropLocked(j, dropped, reason, 0)
	p.unlock()
	return true
}

// handOver lets another executor try to take a task from the pool's policy. If
// it does, the pool counts the task as rejected; if not, the policy still has
// it.
func (p *Pool) handOver(t Task, keepsTime bool, take func(Task) error) (err error) {
	j := t.job
	if j.early() && !keepsTime {
		return invalid("the task repeats or is not yet due, so only a scheduled pool can take it")
	}
	p.lock()
	if j.at.Load() != &p.withPolicy {
		p.unlock()
		return take(t)
	}
	p.ctl.hold()
	defer p.release()
	p.takeFromPolicyLocked(j)
	held := j.loosen(nil)
	p.passing++
	defer func() {
		p.lock()
		p.passing--
		if err != nil && held.moveTo(nil, &p.moving) {
			p.giveToPolicyLocked(j)
		} else {
			p.countUnrunLocked(rejected)
			defer p.notRun(p.hooks, t, p.errSaturated)
		}
		p.unlock()
	}()
	p.unlock()
	return take(t)
}
