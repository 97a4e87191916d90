package executor

import "fmt"

// This file has submitters wait under the Block policy.

// blockLocked unlocks the pool and waits until the task has been given a place,
// or cannot be. The submitter does not compete for the place: whoever makes room
// moves the task into it, and then tells the submitter.
func (p *Pool) blockLocked(a arrival) error {
	j := a.job
	ctx := j.parent
	verdict := make(chan error, 1)
	j.mu.Lock()
	j.audienceLocked().verdict = verdict
	j.mu.Unlock()
	j.at.Store(&p.inBlocked)
	p.blocked.PushBack(j)
	p.ctl.hold() // until a refusal has been counted
	defer p.release()
	p.unlock()

	var w *waiter
	if lender := lenderOf(ctx); lender != nil && lender.pool() == p && !j.is(repeating) {
		w = newWaiter(lender)
		w.note(j)
	}
	err, decided := await(w, verdict, ctx.Done())
	if decided && err == nil {
		return nil
	}
	p.lock()
	if j.at.Load() == &p.inBlocked && !decided {
		p.blocked.Remove(j)
		p.unblockLocked(j, fmt.Errorf("%w: %w", p.errSaturated, ctx.Err()))
	}
	if !decided {
		err = <-verdict
	}
	if err == nil {
		p.unlock()
		return nil
	}
	p.passing--
	return p.refuseLocked(a, err)
}

// admitBlockedLocked gives the first blocked task a place, if there is one.
func (p *Pool) admitBlockedLocked() bool {
	j := p.blocked.PopFront()
	if !p.fitLocked(j) {
		p.blocked.PushFront(j)
		return false
	}
	j.giveVerdict(nil)
	return true
}

// unblockLocked gives a task that was blocked back to its submitter to refuse.
// Being claimed, it is that goroutine's alone until then.
func (p *Pool) unblockLocked(j *job, err error) {
	j.at.Store(claimed)
	p.passing++
	j.giveVerdict(err)
}

func (j *job) giveVerdict(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.audience.verdict <- err
}
