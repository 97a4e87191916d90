package executor

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/fifo"
	"github.com/executor/executor/internal/heap"
	"github.com/executor/executor/internal/tokens"
)

// A rate paces the lanes of a Limiter or a Keyed. The lanes' lock guards it.
type rate struct {
	tokens.Rate
	unused tokens.Bucket // one that is never spent from, which a lane that has none copies

	// One timer serves all the lanes that wait for a token, or to be forgotten.
	sleepers  heap.Heap[*lane]
	timer     *time.Timer
	alarm     clock.Instant // what timer is set for, if it is not nil
	pausedTil clock.Instant // the timer does not ring before this, unless it is zero; see onAlarm
}

// A bucket is one lane's tokens.
type bucket struct {
	tokens.Bucket // negative only after burst has been lowered below the reserved tokens

	tasks [gone]int         // how many tasks' tokens are in each state
	aside fifo.List[*token] // those that are waiting, in order, and some that no longer are
	waits [2]time.Duration  // how long the last two tasks took to reach a worker

	due   clock.Instant // the lane's key in rate.sleepers, or zero
	index int32
}

func (m *laneLimits) setRate(perSecond float64, burst int) error {
	err := cmp.Or(m.check(), atLeast("burst", burst, 1))
	if perSecond <= 0 || math.IsNaN(perSecond) {
		err = invalid("perSecond is %v; it must be above 0, or math.Inf(1) for no limit", perSecond)
	}
	if err != nil {
		return err
	}
	to := tokens.PerSecond(perSecond, burst)
	m.mu.Lock()
	now, lanes := clock.Now(), slices.Collect(m.all)
	for _, l := range lanes {
		switch {
		case l.bucket == nil:
		case to.Interval == 0:
			l.dropBucketLocked()
		default:
			m.Convert(&l.bucket.Bucket, now, to)
		}
	}
	m.Convert(&m.unused, now, to)
	m.Rate = to
	m.advanceLocked(lanes)
	m.unlock()
	return nil
}

// hasTokenLocked reports whether the lane's rate, if it has one, lets it send a
// task.
func (l *lane) hasTokenLocked() bool {
	m := l.limits
	if m == nil || m.Interval == 0 {
		return true
	}
	if l.bucket == nil {
		l.bucket = &bucket{Bucket: m.unused}
	}
	m.Fill(&l.bucket.Bucket, clock.Now())
	return l.bucketAllowsLocked()
}

// bucketAllowsLocked is hasTokenLocked for a lane that has a bucket, without
// filling it.
//
// A direct lane whose tasks wait in the pool's queue also counts the tokens
// that will form meanwhile. Otherwise a wait of 50 ms and a burst of 1 would
// cap every rate at 20 a second. It keeps one slot for a task that is joined.
func (l *lane) bucketAllowsLocked() bool {
	b, coming := l.bucket, 0
	if l.pool != nil && l.busy && l.active < l.width-1 {
		coming = int(min(b.waits[0], b.waits[1], time.Second) / l.limits.Interval)
	}
	return b.Tokens > b.unspent()-coming
}

// unspent returns how many tasks have been sent, and have yet to spend a token.
func (b *bucket) unspent() int {
	return b.tasks[wanted] + b.tasks[waiting] + b.tasks[offered] + b.tasks[reserved]
}

// tidyBucketLocked lets go of an idle lane's bucket once that is full, and
// otherwise sets the alarm.
func (l *lane) tidyBucketLocked(idle bool) {
	b, m := l.bucket, l.limits
	// A lane that has tasks has just looked for a token. If one formed now, the
	// lane would neither send a task nor set its alarm.
	if idle {
		m.Fill(&b.Bucket, clock.Now())
	}
	if idle && b.Tokens == m.Burst && b.unspent() == 0 {
		l.dropBucketLocked()
	} else {
		l.setAlarmLocked()
	}
}

func (l *lane) dropBucketLocked() {
	l.sleepLocked(0)
	l.offerLocked(Unbounded)
	l.bucket = nil
}

// setAlarmLocked has the lane advanced when its bucket next matters.
func (l *lane) setAlarmLocked() {
	b, m := l.bucket, l.limits
	switch {
	case b.hasWaiting() && b.toOffer() > 0:
		l.sleepLocked(b.Since)
	case b.Tokens == m.Burst:
		l.sleepLocked(0)
	case b.hasWaiting(), l.backlog.len() > 0 && !l.bucketAllowsLocked():
		l.sleepLocked(b.Since.Add(m.Interval))
	case l.backlog.len()+l.active == 0 && l.inKeyed:
		l.sleepLocked(m.When(b.Bucket, m.Burst))
	default:
		l.sleepLocked(0)
	}
}

// sleepLocked has the lane advanced at due, or if that is zero not at all.
func (l *lane) sleepLocked(due clock.Instant) {
	b, m := l.bucket, l.limits
	if due == b.due {
		return
	}
	if b.due != 0 {
		m.sleepers.Remove(b.index)
	}
	b.due = due
	if due != 0 {
		m.sleepers.Push(int64(due), l, &b.index)
	}
	m.setTimerLocked()
}

// setTimerLocked has the timer ring no later than the first sleeper is due, and
// not at all if there is none.
func (m *laneLimits) setTimerLocked() {
	first := clock.Never
	if m.sleepers.Len() > 0 {
		key, _ := m.sleepers.First()
		first = clock.Instant(key)
	}
	if m.pausedTil != 0 {
		first = max(first, m.pausedTil)
	}
	if m.timer != nil && m.sleepers.Len() > 0 && m.alarm <= first {
		return
	}
	if m.timer != nil {
		m.timer.Stop()
	}
	m.timer, m.alarm = nil, first
	if m.sleepers.Len() > 0 {
		m.timer = time.AfterFunc(first.Since(clock.Now()), m.onAlarm)
	}
}

// onAlarm advances a batch of the lanes that are due. An early call does no
// harm.
//
// Behind a wrapper each of them starts a goroutine. If 100,000 keys fell due
// together, those would pile up at the locks, and the runtime never frees a
// goroutine. So the next batch waits for most of them to end; but not for long,
// since the wrapper may be blocking them.
func (m *laneLimits) onAlarm() {
	m.mu.Lock()
	var lanes []*lane
	now := clock.Now()
	for m.sleepers.Len() > 0 && len(lanes) < max(maxBatch, m.senders) {
		_, l := m.sleepers.First()
		if l.bucket.due > now {
			break
		}
		m.sleepers.Remove(0)
		l.bucket.due = 0
		m.Fill(&l.bucket.Bucket, now)
		lanes = append(lanes, l)
	}
	m.advanceLocked(lanes)
	if m.senders >= maxBatch {
		m.pausedTil = now.Add(10 * time.Millisecond)
	}
	m.alarm = clock.Never
	m.setTimerLocked()
	m.unlock()
}

// endSendersPauseLocked follows the end of a goroutine that was sending. m may
// be nil.
func (m *laneLimits) endSendersPauseLocked() {
	if m != nil && m.pausedTil != 0 && m.senders < maxBatch/2 {
		m.pausedTil = 0
		m.setTimerLocked()
	}
}
