package executor

import (
	"fmt"
	"time"

	"github.com/executor/executor/internal/clock"
)

// Resize changes the core and max numbers of workers. It interrupts no task.
//
// Raising core starts workers for queued tasks, and raising max lets blocked
// submitters in. After max is lowered, the extra workers exit as soon as they
// have no task. After core is lowered, they exit after the keep-alive. For a
// pool from [NewAdaptivePool], Resize changes min and max.
//
// Resize returns [ErrInvalid] for sizes that [New] would not accept, and for a
// pool from [NewSinglePool] or [NewSingleScheduled].
func (p *Pool) Resize(core, max int) error {
	if err := p.checkMade(); err != nil {
		return err
	}
	if p.single {
		return invalid("a single pool cannot be resized to core %d and max %d; use NewFixedPool(1)", core, max)
	}
	if p.adaptive {
		if err := checkBounds(core, max); err != nil {
			return err
		}
	}
	var lanes []*lane
	err := p.setLimits(func(l *limits) {
		if p.adaptive {
			p.load.sizer.SetBounds(core, max)
			core, max = p.load.sizer.Size(), p.load.sizer.Size()
		}
		if max > l.max {
			lanes = p.lanesLocked()
		}
		l.core, l.max = core, max
	})
	for _, l := range lanes { // at max they were leaving room in the queue, and only a full one grows the pool
		l.advance()
	}
	return err
}

// SetQueueCapacity changes the capacity of the pool's queue. Raising it lets
// blocked submitters in at once. Lowering it drops no task, so the queue may be
// over its capacity for a while.
//
// SetQueueCapacity returns [ErrInvalid], and changes nothing, for a synchronous
// or array queue, or for a capacity that [New] would not accept with the pool's
// other settings.
func (p *Pool) SetQueueCapacity(capacity int) error {
	if err := p.checkMade(); err != nil {
		return err
	}
	p.lock()
	defer p.unlock()
	q := p.queue
	if q.array || q.capacity == 0 {
		return invalid("queue capacity cannot be set to %d, since that of a synchronous or array queue is fixed; use NewLinkedQueue", capacity)
	}
	if err := atLeast("queue capacity", capacity, 1); err != nil {
		return err
	}
	if err := p.check(p.limits, capacity); err != nil {
		return fmt.Errorf("%w (queue capacity cannot be set to Unbounded)", err)
	}
	q.capacity = capacity
	return nil
}

// SetKeepAlive changes the duration that [WithKeepAlive] sets. The change also
// applies to workers that are already idle.
func (p *Pool) SetKeepAlive(d time.Duration) error {
	return p.setLimits(func(l *limits) { l.keepAlive = d })
}

// SetCoreTimeout turns [WithCoreTimeout] on or off.
func (p *Pool) SetCoreTimeout(on bool) error {
	return p.setLimits(func(l *limits) { l.coreTimeout = on })
}

func (p *Pool) setLimits(change func(*limits)) error {
	if err := p.checkMade(); err != nil {
		return err
	}
	p.lock()
	defer p.unlock()
	l := p.limits
	change(&l)
	if err := p.check(l, p.queue.capacity); err != nil {
		return err
	}
	if !p.mayShrinkLocked() { // nobody's keep-alive has been running
		t := clock.Now()
		for _, w := range p.idle {
			w.idleSince = t
		}
	}
	p.limits = l
	return nil
}

// Prestart starts up to n core workers before any task needs them, and returns
// how many it started. It starts none after a shutdown.
func (p *Pool) Prestart(n int) (started int) {
	check(p.checkMade())
	p.lock()
	for ; started < n && p.ctl.workers() < p.core && p.ctl.state() == StateRunning; started++ {
		p.startIdleLocked()
	}
	p.unlock()
	return started
}
