package executor

import (
	"fmt"
	"time"

	"github.com/executor/executor/internal/clock"
)

// Resize sets the core and maximum sizes, within the ranges that [New] allows.
//
// Raising core starts workers for queued tasks, and raising max admits blocked
// submitters. Lowering max interrupts nothing: idle workers above it retire at
// once and busy ones as they finish. Workers above a lowered core retire after
// the keep-alive. A single pool cannot be resized.
//
// On a pool made by [NewAdaptivePool] it sets the bounds, min and max, and brings the size within them.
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

// SetQueueCapacity changes the capacity of the pool's queue. Raising it admits blocked
// submitters at once. Lowering it drops nothing, so more tasks than that may be queued
// until they have drained.
//
// It gives [ErrInvalid], and changes nothing, for a synchronous or array queue, a
// capacity under 1, or one that [New] would refuse with the pool's other settings.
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

// SetKeepAlive changes what [WithKeepAlive] set, also for workers that are idle now.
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

// Prestart starts up to n of the core workers that the pool does not yet have,
// and returns how many it started. After shutdown it starts none.
func (p *Pool) Prestart(n int) (started int) {
	check(p.checkMade())
	p.lock()
	for ; started < n && p.ctl.workers() < p.core && p.ctl.state() == StateRunning; started++ {
		p.startIdleLocked()
	}
	p.unlock()
	return started
}
