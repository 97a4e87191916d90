package executor

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/heap"
)

// A rate paces the lanes of a Limiter or a Keyed. The lanes' lock guards it.
//
// A lane sets a token aside when it sends a task, and spends it as the function is called. Until
// then the token takes up room in the bucket. Were it spent at the send, a stalled pool would
// collect tasks at the full rate, and start them all together.
type rate struct {
	interval time.Duration // between tokens; zero if there is no limit
	burst    int
	unused   bucket // one that is never spent from, which a lane that has none copies

	// One timer serves all the lanes that wait for a token, or to be forgotten.
	sleepers  heap.Heap[*lane]
	timer     *time.Timer
	alarm     clock.Instant // what timer is set for, if it is not nil
	pausedTil clock.Instant // the timer does not ring before this, unless it is zero; see onAlarm
}

// A bucket is one lane's tokens.
type bucket struct {
	tokens   int           // negative only after burst has been lowered below reserved
	reserved int           // how many are set aside
	since    clock.Instant // when the next began to form
	due      clock.Instant // the lane's key in rate.sleepers, or zero
	index    int32
}

func (m *laneLimits) setRate(perSecond float64, burst int) error {
	err := cmp.Or(m.check(), atLeast("burst", burst, 1))
	if perSecond <= 0 || math.IsNaN(perSecond) {
		err = invalid("perSecond is %v; it must be above 0, or math.Inf(1) for no limit", perSecond)
	}
	if err != nil {
		return err
	}
	interval := toDuration(math.Ceil(float64(time.Second) / perSecond))
	m.mu.Lock()
	now, lanes := clock.Now(), slices.Collect(m.all)
	for _, l := range lanes {
		switch {
		case l.bucket == nil:
		case interval == 0:
			l.dropBucketLocked()
		default:
			m.convert(l.bucket, now, interval, burst)
		}
	}
	if m.interval == 0 {
		m.unused = bucket{tokens: burst, since: now}
	} else {
		m.convert(&m.unused, now, interval, burst)
	}
	m.interval, m.burst = interval, burst
	m.advanceLocked(lanes)
	m.unlock()
	return nil
}

// toDuration converts nanoseconds, saturating at more than a century.
func toDuration(ns float64) time.Duration { return time.Duration(min(ns, 1<<62)) }

// convert gives b a new interval and burst. It keeps the part of a token that has formed.
func (r *rate) convert(b *bucket, now clock.Instant, interval time.Duration, burst int) {
	r.fill(b, now)
	formed := float64(now.Since(b.since)) * float64(interval) / float64(r.interval)
	b.tokens, b.since = min(b.tokens, burst), now-clock.Instant(formed)
}

// fill adds the tokens that have formed by now.
func (r *rate) fill(b *bucket, now clock.Instant) {
	formed := now.Since(b.since) / r.interval
	if int64(b.tokens) >= int64(r.burst)-int64(formed) {
		b.tokens, b.since = r.burst, now
		return
	}
	b.tokens, b.since = b.tokens+int(formed), b.since.Add(formed*r.interval)
}

// hasTokenLocked reports whether the lane's rate, if it has one, lets it send a task.
func (l *lane) hasTokenLocked() bool {
	m := l.limits
	if m == nil || m.interval == 0 {
		return true
	}
	if l.bucket == nil {
		l.bucket = new(bucket)
		*l.bucket = m.unused
	}
	m.fill(l.bucket, clock.Now())
	return l.bucket.tokens > l.bucket.reserved
}

// A token is one that has been set aside for a task, and that task's link to it.
type token struct {
	*lane
	link link
	from *bucket
	gone atomic.Bool // it has been spent or given back
}

// reserveLocked sets a token aside for t, which the lane is about to send. It returns nil if the
// lane has no rate. hasTokenLocked has just been true.
func (l *lane) reserveLocked(t *Task) *token {
	if l.bucket == nil {
		return nil
	}
	k := &token{lane: l, from: l.bucket}
	l.bucket.reserved++
	if l.onWrapper {
		k.spendLocked()
		return nil
	}
	k.link = link{follower: k, next: t.links}
	t.links = &k.link
	t.job.marks |= paced
	return k
}

func (k *token) note(e event, _ *Pool) {
	switch {
	case k.gone.Load():
	case e == called:
		k.mu.Lock()
		k.spendLocked()
		k.mu.Unlock()
	case e >= finished:
		k.mu.Lock()
		k.giveBackLocked()
		k.advanceAndUnlock()
	}
}

func (k *token) spendLocked() {
	b := k.from
	k.giveBackLocked()
	if b != k.bucket { // the rate has been turned off since
		return
	}
	k.limits.fill(b, clock.Now())
	b.tokens--
	if b.due == 0 { // if the bucket was full, no token was on its way until now
		k.setAlarmLocked()
	}
}

// giveBackLocked undoes reserveLocked. k may be nil.
func (k *token) giveBackLocked() {
	if k != nil && !k.gone.Swap(true) {
		k.from.reserved--
	}
}

// tidyBucketLocked lets go of an idle lane's bucket once that is full, and otherwise sets the alarm.
func (l *lane) tidyBucketLocked(idle bool) {
	b, m := l.bucket, l.limits
	// Only here is it safe to fill. A lane that has tasks has just looked for a token, and would not see this one.
	if idle {
		m.fill(b, clock.Now())
	}
	if idle && b.tokens == m.burst && b.reserved == 0 {
		l.dropBucketLocked()
	} else {
		l.setAlarmLocked()
	}
}

func (l *lane) dropBucketLocked() {
	l.sleepLocked(0)
	l.bucket = nil
}

// setAlarmLocked has the lane advanced when its bucket next matters.
func (l *lane) setAlarmLocked() {
	b, m := l.bucket, l.limits
	switch {
	case b.tokens == m.burst:
		l.sleepLocked(0)
	case l.backlog.len() > 0 && b.tokens <= b.reserved:
		l.sleepLocked(b.since.Add(m.interval))
	case l.backlog.len()+l.active == 0 && l.forget != nil:
		l.sleepLocked(b.since.Add(toDuration((float64(m.burst) - float64(b.tokens)) * float64(m.interval))))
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

// setTimerLocked has the timer ring no later than the first sleeper is due, and not at all if there is none.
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

// onAlarm advances a batch of the lanes that are due. An early call does no harm.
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
		m.fill(l.bucket, now)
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

// endPauseLocked follows the end of a goroutine that was sending. m may be nil.
func (m *laneLimits) endPauseLocked() {
	if m != nil && m.pausedTil != 0 && m.senders < maxBatch/2 {
		m.pausedTil = 0
		m.setTimerLocked()
	}
}
