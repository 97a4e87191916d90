package executor

import (
	"time"

	"github.com/executor/executor/internal/clock"
)

// A pool cannot reject a busy lane's tasks. So where the pool has a maximum
// wait, a Limiter or key that has tasks judges its own submissions, by the
// pool's forecast.

// boundedPoolLocked returns the one pool of a Limiter or key that has tasks, if
// that has a maximum wait, or nil.
func (l *lane) boundedPoolLocked() *Pool {
	p := l.pool
	if p == nil {
		p = l.sender.onlyPool()
	}
	if l.helper || p == nil || p.maxWait == 0 {
		return nil
	}
	return p
}

// judgeLocked returns the pool by whose wait the lane judges submissions, or
// nil if it does not.
func (l *lane) judgeLocked() *Pool {
	if p := l.boundedPoolLocked(); p != nil && l.limits.Interval == 0 && !l.limits.Paused && l.active+l.backlog.len() > 0 {
		return p
	}
	return nil
}

// forecastLocked estimates how long j would wait, first in the lane and then in
// the pool. It returns the zero forecast if the lane does not judge j. j is nil
// if the submitter is another lane, which waits for the total.
func (l *lane) forecastLocked(j *job) forecast {
	p := l.judgeLocked()
	if p == nil || j == nil {
		return forecast{}
	}
	j.mu.Lock()
	r := requestOf(j) // with no context if it has been canceled
	j.mu.Unlock()
	// A running task that was blocked could be the very reason for the wait.
	if r.ctx == nil || l.limits.blocking && lenderOf(r.ctx) != nil {
		return forecast{}
	}
	// Only its own tasks make a lane look at its line again, and those that are
	// running may take hours.
	if l.limits.blocking && l.pending+l.backlog.len() == 0 {
		return forecast{}
	}
	if l.pool == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
	}
	f := p.forecastForLocked(r, l.shortTil)
	if f.tooLong() {
		return f
	}
	ahead, atOnce := l.backlog.len(), max(l.active, 1)
	trips := min(float64(f.expected)*float64(ahead)/float64(atOnce), float64(endless)) // through the queue
	short := f.limit < f.full
	f.expected += min(p.load.timeFor(ahead, atOnce)+time.Duration(trips), endless)
	f.full = r.patience(2 * endless)
	f.limit = f.full
	if short {
		f.limit /= shortened
	}
	return f
}

// explainLocked returns the error for j, which the lane has rejected. full is
// the error for a lack of room.
func (l *lane) explainLocked(j *job, full error) error {
	m := l.limits
	if m.Interval != 0 {
		bucket, now := m.unused, clock.Now()
		if l.bucket != nil {
			bucket = l.bucket.Bucket
		}
		m.Fill(&bucket, now)
		wait := max(m.When(bucket, 1).Since(now), 0)
		return &waitError{full, forecast{expected: wait, limit: wait}}
	}
	p := l.boundedPoolLocked()
	if p == nil {
		return full
	}
	f := l.forecastLocked(j)
	if f.tooLong() {
		f.shorten(&l.shortTil)
		full = p.errSaturated
	}
	return &waitError{full, f}
}
