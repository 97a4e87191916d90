package executor

import (
	"context"
)

// Shutdown stops the pool gracefully. It rejects new tasks, lets the accepted
// ones finish, and waits for the pool to terminate.
//
// From the moment of the call, submissions get [ErrShutdown] under every
// policy, including those that are waiting under [Block]. A fan-out call that
// has begun goes on, and a [Limiter] or key on the pool finishes the tasks that
// it has. On a [ScheduledPool], repeating tasks and tasks that are not yet due
// fail with [ErrStopped].
//
// If ctx is done first, Shutdown returns ctx's error, and the tasks go on. Call
// [Pool.ShutdownNow] to cancel them. To start a shutdown without waiting, pass
// a context that is already done. Shutdown may be called more than once.
func (p *Pool) Shutdown(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if err := p.checkMade(); err != nil {
		return err
	}
	p.shutDown()
	select {
	case <-p.done:
	case <-ctx.Done():
		if !isClosed(p.done) {
			return ctx.Err()
		}
	}
	return nil
}

// Close calls [Pool.Shutdown] with no deadline, and returns nil. A task, hook
// or error handler that calls Close on its own pool waits forever.
func (p *Pool) Close() error { return p.Shutdown(context.Background()) }

// ShutdownNow stops the pool at once. It rejects new tasks, fails the waiting
// ones with [ErrStopped], and cancels the contexts of the running ones, with
// ErrStopped as the cause. If a running function then returns
// [context.Canceled], its future's error matches both.
//
// ShutdownNow does not wait for running functions to return. To wait, receive
// from [Pool.Done].
//
// It returns the tasks that never started: first the queue's, in order, and
// then those that were waiting in a [Limiter], a key or a fan-out call. They
// cannot be run, but [Task.Context] identifies them. They are not reported to
// the error handler.
func (p *Pool) ShutdownNow() (dropped []Task) {
	check(p.checkMade())
	p.ctl.hold() // until the jobs are settled
	p.lock()
	p.stopCalled = true
	p.closeLocked(StateStopped)
	p.unblockAllLocked()
	jobs, lanes := p.takeAllLocked(), p.lanesLocked()
	p.mu.Unlock()

	// Nobody hears of an end until every waiting task has been claimed. A Group
	// that heard would cancel its backlog, which would then be missing from the
	// result.
	for _, l := range lanes {
		l.stop(p, &jobs)
	}
	for j := range jobs.All {
		dropped = append(dropped, Task{job: j}.exposed())
	}
	defer settleAll(p, jobs)
	p.lock()
	p.interruptLocked()
	p.unlock()
	return dropped
}

// Done returns a channel that is closed when the pool has terminated. By then
// every task that the pool accepted has ended, their futures are done, their
// callbacks have returned, and every worker's cleanup has run.
func (p *Pool) Done() <-chan struct{} {
	check(p.checkMade())
	return p.done
}

// shutDown is the part of Shutdown that does not wait.
func (p *Pool) shutDown() {
	p.ctl.hold()
	defer p.release()
	p.lock()
	p.closeLocked(StateShutdown)
	p.dropUndueLocked()
	p.unblockAllLocked()
	p.unlock()
}

// closeLocked moves the state forward to s, which is past running.
func (p *Pool) closeLocked(s State) {
	p.ctl.advance(s)
	p.endOpen()
}

// release gives up a hold, and terminates the pool if that was the last.
func (p *Pool) release() {
	if p.ctl.release() {
		p.endLife(ErrShutdown)
		close(p.done)
	}
}

// dropUndueLocked drops what Shutdown does not wait for.
func (p *Pool) dropUndueLocked() {
	if p.queue.delayed {
		for _, j := range p.queue.jobs((*job).early) {
			p.evictLocked(j, dropped, p.errStopped, 0)
		}
	}
}

// takeAllLocked claims the tasks that wait in the pool, for ShutdownNow to
// settle.
func (p *Pool) takeAllLocked() (jobs jobList) {
	p.purgeLocked()
	for p.next.Len()+p.queue.len > 0 {
		e := p.takeLocked()
		j := e.toJob()
		p.claimLocked(j, dropped, p.errStopped, quiet)
		jobs.PushBack(j)
	}
	for _, waiting := range []*jobList{&p.tokenless, &p.line, &p.policyJobs} {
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
		if j := r.job.Load(); j != nil && j.is(tied) {
			j.interrupt(endedByStop)
		}
	}
}
