package executor

import (
	"fmt"
	"slices"
)

// A pool's line is the tasks that wait for room in its queue, first come first
// served. They are those of submitters under Block, and those that lanes are
// owed, for which no goroutine waits.

// blockLocked waits, with the pool unlocked, until the task has been given a
// place or cannot be. The submitter does not compete for the place: whoever
// makes room moves the task into it, and then tells the submitter.
func (p *Pool) blockLocked(a *arrival) error {
	j := a.job
	ctx := j.parent
	admitted := make(chan error, 1)
	j.mu.Lock()
	j.observersLocked().admitted = admitted
	j.mu.Unlock()
	p.joinLineLocked(j, false)
	j.arrived(false) // a task may be in Join on the Retry whose attempt this is
	p.ctl.hold()     // until a rejection has been counted
	defer p.release()
	p.unlock()

	var w *waiter
	if nested := newWaiter(ctx); nested != nil && nested.lender.pool() == p && !j.is(repeating) {
		w = nested
		w.note(j)
	}
	err, decided := await(w, admitted, ctx.Done())
	p.mu.Lock()
	if !decided && len(admitted) == 0 {
		p.unblockLocked(j, fmt.Errorf("%w: %w", p.saturatedLocked(j), ctx.Err()))
	}
	if !decided {
		err = <-admitted
	}
	if err == nil {
		return nil
	}
	p.passing--
	p.holdUntilUnlockedLocked()
	return p.refuseLocked(a, err)
}

func (p *Pool) joinLineLocked(j *job, owed bool) {
	if owed {
		j.marks |= noSubmitter
		p.owedInLine++
	}
	j.at.Store(&p.inLine)
	p.line.PushBack(j)
	if p.tenants != nil {
		p.tenants.joinLine(j)
	}
}

// leftLineLocked follows j's removal from the line, and tells its submitter, if
// one waits.
func (p *Pool) leftLineLocked(j *job, admitted error) {
	if p.tenants != nil {
		p.tenants.leaveLine(j)
	}
	if j.has(noSubmitter) {
		p.owedInLine--
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.observers.Load().admitted <- admitted
}

// admitFromLineLocked gives the first task in the line a place, if there is
// one.
func (p *Pool) admitFromLineLocked() bool {
	if p.tenants != nil {
		return p.admitTenantLocked()
	}
	j := p.line.PopFront()
	if p.fitLocked(j, standingInLine(j)) {
		p.leftLineLocked(j, nil)
		return true
	}
	p.line.PushFront(j)
	return p.queue.delayed && p.admitExtraLocked()
}

func standingInLine(j *job) standing {
	if j.has(noSubmitter) {
		return asOwed
	}
	return asFirstInLine
}

// unblockLocked gives a task in the line back to its submitter to reject. Being
// claimed, it is that goroutine's alone until then.
func (p *Pool) unblockLocked(j *job, err error) {
	p.line.Remove(j)
	j.at.Store(claimed)
	p.passing++
	p.leftLineLocked(j, err)
}

// unblockAllLocked rejects every submitter in the line, and leaves the owed
// tasks.
func (p *Pool) unblockAllLocked() {
	for _, j := range slices.Collect(p.line.All) {
		if !j.has(noSubmitter) {
			p.unblockLocked(j, p.errShutdown)
		}
	}
}
