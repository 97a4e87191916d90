package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/executor/executor/internal/adaptive"
	"github.com/executor/executor/internal/clock"
)

// WithMaxWait makes the pool treat its queue as full for a task that would wait
// in it too long. The pool then starts another worker if it can, and otherwise
// applies its reject policy. A task that has been accepted is never dropped for
// having waited.
//
// Too long is more than d. For a task from [Submit], [Go] or a fan-out call
// whose context has a deadline, it is also more than half of the time left.
// After rejecting a task, the pool briefly accepts only tasks that would wait a
// fifth as long, so that the queue can drain.
//
// The pool estimates the wait from the length of the queue, recent run times
// and the number of workers. If no worker takes a task, the estimate grows, so
// a pool whose workers all hang starts to reject. A task that would be alone in
// the queue is always accepted. With [NewFairQueue], each tenant has its own
// estimate, and its rejections do not affect other tenants.
//
// A [Limiter] or key that has unfinished tasks, and no rate, applies the same
// test to new tasks. It also rejects a task whose wait behind its own tasks and
// then in the pool would take more than half of the time left.
//
// d must be positive, and the queue must be from [NewLinkedQueue],
// [NewArrayQueue] or NewFairQueue. With WithMaxWait, the queue may be
// [Unbounded] even if the pool has a reject policy, or a max above core.
func WithMaxWait(d time.Duration) Option {
	return func(c *config) error {
		if d <= 0 {
			return invalid("max wait is %v; it must be above 0, or use NewSynchronousQueue for no waiting at all", d)
		}
		c.maxWait = d
		return nil
	}
}

// RetryAfter returns how long a caller that got [ErrSaturated] should wait
// before it tries again, as for a Retry-After header, which takes whole
// seconds: round up. The duration is the time that its task would have waited
// or, for a [Limiter] or key with a rate, the time until the rate allows
// another task.
//
// It reports false for any other error, and for an executor that has neither a
// rate nor [WithMaxWait].
func RetryAfter(err error) (time.Duration, bool) {
	var refusal *waitError
	if !errors.As(err, &refusal) {
		return 0, false
	}
	return refusal.expected, true
}

// A waitError is a rejection that knows how long its task would have waited.
type waitError struct {
	saturated error
	forecast
}

func (e *waitError) Unwrap() error { return e.saturated }

func (e *waitError) Error() string {
	if !e.tooLong() {
		return e.saturated.Error()
	}
	text := fmt.Sprintf("%v: it would wait about %v, and the limit is %v", e.saturated,
		e.expected.Round(time.Microsecond), e.limit.Round(time.Microsecond))
	if e.limit < e.full {
		text += " while the queue drains"
	}
	return text
}

const (
	endless   = time.Duration(1 << 61) // longer than any wait that is expected, and safe to add to itself
	shortened = 5                      // what a limit is divided by after a rejection
)

// A forecast is how long a task would wait, and how long it may.
type forecast struct {
	expected, limit time.Duration
	full            time.Duration // the limit, if no task had been rejected lately
}

func (f forecast) tooLong() bool { return f.expected > f.limit }

// A request is what a forecast needs to know of a task. The zero request is a
// plain task's.
type request struct {
	ctx  context.Context
	tied bool
}

// requestOf is for the holder of j, which may be nil.
func requestOf(j *job) request {
	if j == nil {
		return request{}
	}
	return request{j.parent, j.is(tied)}
}

// timeLeft returns how long it is until the deadline that the task is tied to,
// if any.
func (r request) timeLeft() (time.Duration, bool) {
	if !r.tied {
		return 0, false
	}
	deadline, ok := r.ctx.Deadline()
	if !ok {
		return 0, false
	}
	return time.Until(deadline), true
}

// patience returns how long the task can wait, and at most limit.
func (r request) patience(limit time.Duration) time.Duration {
	if left, ok := r.timeLeft(); ok {
		return max(min(limit, left/2), 0)
	}
	return limit
}

// noteUsualLocked adds a run to the mean that forecasts use. While nobody
// waits, one long run must not have the next burst rejected.
func (p *Pool) noteUsualLocked(ran time.Duration, waiting bool) {
	l := p.load
	if mean := l.usual.Mean(); !waiting && mean > 0 {
		ran = min(ran, 8*min(mean, endless/8))
	}
	l.usual.Add(ran)
	if p.tenants != nil {
		p.tenants.queue.Usual = l.usual.Mean()
	}
}

// forgetUsualLocked is called as an idle pool gets a task. After a long pause,
// that may be other work.
func (p *Pool) forgetUsualLocked(now clock.Instant) {
	l := p.load
	if now.Since(l.finished) <= max(l.usual.LongWhile(), 10*time.Minute) {
		return
	}
	l.usual = adaptive.RunTimes{}
	if p.tenants != nil {
		p.tenants.queue.Usual = 0
	}
}

// timeFor returns how long so many tasks take at the usual pace, with so many
// at once.
func (l *load) timeFor(tasks, atOnce int) time.Duration {
	return time.Duration(min(float64(tasks)*float64(l.usual.Mean())/float64(max(atOnce, 1)), float64(endless)))
}

// waitLocked returns how long a task would wait behind all that is queued.
func (p *Pool) waitLocked(now clock.Instant) time.Duration {
	ahead := p.queue.len - len(p.idle) // each idle worker is about to be woken with one
	if ahead <= 0 {
		return 0
	}
	return max(p.load.timeFor(ahead, p.ctl.workers()), now.Since(p.load.moved))
}

// forecastLocked is for a task whose job is j, which is nil for a plain one.
// The queue is closed.
func (p *Pool) forecastLocked(j *job) forecast {
	if p.maxWait == 0 || p.queue.len <= len(p.idle) {
		return forecast{}
	}
	return p.forecastForLocked(requestOf(j), *p.shortTilLocked(j))
}

func (p *Pool) forecastForLocked(r request, shortTil clock.Instant) (f forecast) {
	now := p.load.time()
	if p.tenants != nil {
		f.expected = min(p.tenants.queue.Wait(tenancyIn(r.ctx).name, max(p.ctl.workers(), 1), now), endless)
	} else {
		f.expected = p.waitLocked(now)
	}
	f.full = r.patience(p.maxWait)
	f.limit = f.full
	if shortTil != 0 && now < shortTil {
		f.limit /= shortened
	}
	return f
}

// shortTilLocked returns where it is noted that a task like j, which may be
// nil, has been rejected lately.
func (p *Pool) shortTilLocked(j *job) *clock.Instant {
	if p.tenants != nil {
		return p.tenants.queue.Refused(tenancyOf(j).name)
	}
	if j != nil && j.links.limiter() != nil {
		return new(clock.Instant) // it meets the policy only while it is idle, when it remembers nothing
	}
	return &p.load.shortTil
}

// shorten notes a rejection in shortTil, if it was for the wait that f expects.
func (f forecast) shorten(shortTil *clock.Instant) {
	if until := clock.Now().Add(f.full); f.tooLong() && (*shortTil == 0 || until > *shortTil) {
		*shortTil = until
	}
}

// noRoomLocked notes that j is going to the policy, and returns the error that
// Abort gives it.
func (p *Pool) noRoomLocked(j *job) error {
	if p.load == nil {
		return p.errSaturated
	}
	p.load.refused = min(p.load.refused+1, p.max)
	if p.maxWait == 0 {
		return p.errSaturated
	}
	f := p.forecastLocked(j)
	f.shorten(p.shortTilLocked(j))
	if p.tenants != nil {
		p.tenants.queue.Refuse(tenancyOf(j).name, p.max, p.load.time())
	}
	return &waitError{p.errSaturated, f}
}

// saturatedLocked returns the error for j, whose submitter has given up waiting
// for room.
func (p *Pool) saturatedLocked(j *job) error {
	if p.maxWait == 0 {
		return p.errSaturated
	}
	return &waitError{p.errSaturated, forecast{expected: p.forecastLocked(j).expected, limit: endless}}
}

// isCrowdedLocked reports whether the wait is so long that a Limiter or key
// should leave the queue to others.
func (p *Pool) isCrowdedLocked() bool {
	return p.maxWait > 0 && p.tenants == nil && p.waitLocked(p.load.time()) > p.maxWait/shortened
}

// noteOwedLocked follows the arrival of a busy lane's task.
func (p *Pool) noteOwedLocked(j *job) {
	if p.ctl.workers() >= p.max || j.at.Load() != &p.inQueue {
		return
	}
	p.load.owedBy = clock.Never
	if left, ok := requestOf(j).timeLeft(); ok {
		p.load.owedBy = p.load.time().Add(left)
	}
}

// owedWaitsTooLongLocked reports whether the pool should grow for lanes' tasks,
// which it cannot turn away.
func (p *Pool) owedWaitsTooLongLocked() bool {
	if p.load == nil || p.load.owedBy == 0 || p.ctl.workers() >= p.max {
		return false
	}
	now := p.load.time()
	return p.waitLocked(now) > min(p.maxWait, p.load.owedBy.Since(now)/2)
}
