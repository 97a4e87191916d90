package executor

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/heap"
	"github.com/executor/executor/internal/tokens"
)

// A rate paces the lanes of a Limiter or a Keyed. The lanes' lock guards it.
//
// A lane sets a token aside when it sends a task, and spends it as the function is called. Until
// then the token takes up room in the bucket. Were it spent at the send, a stalled pool would
// collect tasks at the full rate, and start them all together.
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
	tokens.Bucket               // negative only after burst has been lowered below reserved
	reserved      int           // how many are set aside
	due           clock.Instant // the lane's key in rate.sleepers, or zero
	index         int32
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

// hasTokenLocked reports whether the lane's rate, if it has one, lets it send a task.
func (l *lane) hasTokenLocked() bool {
	m := l.limits
	if m == nil || m.Interval == 0 {
		return true
	}
	if l.bucket == nil {
		l.bucket = &bucket{Bucket: m.unused}
	}
	m.Fill(&l.bucket.Bucket, clock.Now())
	return l.bucket.Tokens > l.bucket.reserved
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
	k.limits.Fill(&b.Bucket, clock.Now())
	b.Tokens--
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
	// A lane that has tasks has just looked for a token. If one formed now, the lane
	// would neither send a task nor set its alarm.
	if idle {
		m.Fill(&b.Bucket, clock.Now())
	}
	if idle && b.Tokens == m.Burst && b.reserved == 0 {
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
	case b.Tokens == m.Burst:
		l.sleepLocked(0)
	case l.backlog.len() > 0 && b.Tokens <= b.reserved:
		l.sleepLocked(b.Since.Add(m.Interval))
	case l.backlog.len()+l.active == 0 && l.forget != nil:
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

// endPauseLocked follows the end of a goroutine that was sending. m may be nil.
func (m *laneLimits) endPauseLocked() {
	if m != nil && m.pausedTil != 0 && m.senders < maxBatch/2 {
		m.pausedTil = 0
		m.setTimerLocked()
	}
}
