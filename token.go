package executor

import (
	"iter"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
)

// A rate is of the moments at which functions are called, so a task spends its
// token then. Were it spent at the send, a stalled pool would collect tasks at
// the full rate, and start them all together.
//
// A direct lane sends a task when it expects to have a token for it, and the
// pool reserves one as it gives the task to a runner. Until then the token is
// anybody's, so a task that sits in a stalled queue keeps none from a task that
// is joined. A task that finds none is set aside, with no worker, until the
// lane offers one.
//
// Any other lane cannot see its pool give out tasks, so it reserves at the
// send. A joined task may take such a token, and the bucket then owes it.

// A token is a task's claim on its lane's rate, and that task's link to it.
type token struct {
	*lane
	link   link
	from   *bucket
	state  atomic.Int32  // a tokenState; changes under the lane's lock
	sentAt clock.Instant // zero once the task has reached a worker
	job    *job          // while it is waiting
}

type tokenState = int32

const (
	wanted   tokenState = iota // its task is on its way to a runner
	waiting                    // its task has been set aside
	offered                    // a token has formed, and its task is in Pool.next
	reserved                   // nobody else may take it
	gone                       // it has been spent or given back
)

// newTokenLocked links a token to t, which the lane is about to send. It
// returns nil if the lane has no rate, or has spent the token already.
func (l *lane) newTokenLocked(t *Task) *token {
	if l.bucket == nil {
		return nil
	}
	k := &token{lane: l, from: l.bucket}
	l.bucket.tasks[wanted]++
	switch {
	case l.onWrapper, l.pool == nil && l.bucket.Tokens < l.bucket.unspent(): // the second is a joined task
		k.spendLocked()
		return nil
	case l.pool == nil:
		k.moveLocked(reserved)
	default:
		k.sentAt = clock.Now()
	}
	k.link = link{follower: k, next: t.links}
	t.links = &k.link
	t.job.marks |= paced
	return k
}

func (k *token) moveLocked(to tokenState) {
	from := k.state.Load()
	if from == gone {
		return
	}
	k.from.tasks[from]--
	if to != gone {
		k.from.tasks[to]++
	}
	if to != waiting {
		k.job = nil
	}
	k.state.Store(to)
}

func (k *token) note(e event, _ *Pool) {
	switch {
	case k.state.Load() == gone:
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
	k.moveLocked(gone)
	if b != k.bucket { // the rate has been turned off since
		return
	}
	k.limits.Fill(&b.Bucket, clock.Now())
	b.Tokens--
	if b.due == 0 { // if the bucket was full, no token was on its way until now
		k.setAlarmLocked()
	}
}

// giveBackLocked is for a task that will not start. k may be nil.
func (k *token) giveBackLocked() {
	if k != nil {
		k.moveLocked(gone)
	}
}

// tokensToReserve yields the tokens that j needs from lanes that are direct on
// p.
func (p *Pool) tokensToReserve(j *job) iter.Seq[*token] {
	return func(yield func(*token) bool) {
		for l := j.links; l != nil && j.has(paced); l = l.next {
			if k, ok := l.follower.(*token); ok && k.pool == p && k.state.Load() < reserved && !yield(k) {
				return
			}
		}
	}
}

// isThereLocked reports whether the bucket has a token that is not reserved.
func (k *token) isThereLocked() bool {
	b := k.from
	if b != k.bucket { // the rate has been turned off since
		return true
	}
	k.limits.Fill(&b.Bucket, clock.Now())
	return b.Tokens > b.tasks[reserved]
}

// takeTokensLocked reserves j's tokens, or sets j aside and reports false.
func (p *Pool) takeTokensLocked(j *job) bool {
	var missing *token
	for k := range p.tokensToReserve(j) {
		b := k.from
		if k.sentAt != 0 {
			b.waits, k.sentAt = [2]time.Duration{b.waits[1], clock.Now().Since(k.sentAt)}, 0
		}
		isThere := k.isThereLocked()
		inTurn := k.state.Load() == offered || b != k.bucket || !b.hasWaiting() && b.toOffer() > 0
		if missing == nil && (!isThere || !inTurn) {
			missing = k
		}
	}
	if missing == nil {
		p.reserveTokensLocked(j)
		return true
	}
	for k := range p.tokensToReserve(j) {
		k.moveLocked(wanted) // it gives up any that it was offered
		k.markReadyLocked()
	}
	missing.moveLocked(waiting)
	missing.job = j
	missing.from.aside.Push(missing)
	missing.markReadyLocked()
	j.at.Store(&p.forToken)
	p.tokenless.PushBack(j)
	j.arrived(true)
	return false
}

func (p *Pool) reserveTokensLocked(j *job) {
	for k := range p.tokensToReserve(j) {
		k.moveLocked(reserved)
		k.markReadyLocked() // looking for the token may have formed others
	}
}

// untilTokensLocked returns how long it is until a task that is joined may find
// its tokens, or zero if they are there. It passes the tasks that have been set
// aside.
func (p *Pool) untilTokensLocked(j *job) (wait time.Duration) {
	for k := range p.tokensToReserve(j) {
		if !k.isThereLocked() {
			wait = max(wait, k.from.Since.Add(k.limits.Interval).Since(clock.Now()), 1)
		}
		k.markReadyLocked() // as in reserveTokensLocked
	}
	return wait
}

// hasWaiting reports whether any task has been set aside. b may be nil.
func (b *bucket) hasWaiting() bool { return b != nil && b.tasks[waiting] > 0 }

func (b *bucket) toOffer() int { return b.Tokens - b.tasks[reserved] - b.tasks[offered] }

// offerTokensLocked has tasks that were set aside run next, one for each token.
func (l *lane) offerTokensLocked() {
	if b := l.bucket; b != nil && b.aside.Len() > 0 {
		l.limits.Fill(&b.Bucket, clock.Now())
		l.offerLocked(b.toOffer())
	}
}

func (l *lane) offerLocked(n int) {
	for aside := &l.bucket.aside; aside.Len() > 0; aside.Pop() {
		switch k, p := aside.First(), l.pool; {
		case k.state.Load() != waiting: // its task has been joined or canceled
		case k.job.at.Load() != &p.forToken: // likewise, and the token has yet to hear
			k.moveLocked(wanted)
		case n <= 0:
			return
		default:
			n--
			p.tokenless.Remove(k.job)
			p.putNextLocked(k.job.entry())
			k.moveLocked(offered)
		}
	}
}
