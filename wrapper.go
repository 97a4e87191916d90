package executor

import (
	"time"
)

// A sender is the state of a lane that is behind a wrapper, which is any
// executor that is not ours. A wrapper may wait, reject, run the task itself,
// or pick any pool for it. So the lane calls ExecuteTask under no lock and
// never on a worker's time: from the submitter's goroutine, or from one of its
// own that lasts while there is something to send. The lane's lock guards all
// of it.
type sender struct {
	// calls counts the calls with an owed task that has yet to start, and a
	// goroutine that is about to make one. The next waits for it to be zero,
	// which keeps the order.
	calls     int
	inline    int         // calls in which the wrapper is running the task itself
	inTransit int         // tasks that have been sent and have got nowhere yet
	last      *submission // the latest of those sent, until it starts

	routes []*route // the pools that the lane has reached since it became busy
	latest *Pool    // the last that it has ever reached, or nil

	limited      limitsPath // where its last task has come since it became busy
	holdsLimited bool       // it has holds on those: see drain.go

	retry   *time.Timer // not nil while the lane waits to try again after ErrSaturated
	backoff time.Duration
}

// The wait after ErrSaturated doubles from the first of these to the second.
const minBackoff, maxBackoff = time.Millisecond, 64 * time.Millisecond

// A submission is one task's way through the wrapper, and its link to the lane.
type submission struct {
	*lane
	link  link
	route *route // where it waits, if in a pool

	inCall    bool // ExecuteTask has not returned
	calling   bool // these three are counted in the sender
	inline    bool
	inTransit bool
	full      bool // it waits in another lane, which it has filled
	gone      bool // it has started or been passed to a policy, so where it waits is no longer the lane's concern
	ended     bool
}

// callForSubmitterLocked sends a task on its submitter's goroutine.
func (l *lane) callForSubmitterLocked(t Task) error {
	err := l.callLocked(t.exposed(), false)
	if l.source != nil && t.mode&byTask == 0 {
		l.sendAllLocked() // the caller of Map has nothing else to do
	}
	return err
}

// mayCallLocked reports whether a busy lane may send another task through its
// wrapper.
func (l *lane) mayCallLocked() bool {
	s := l.sender
	switch {
	case s.calls > 0, s.retry != nil, l.helper && s.inline > 0, s.stopping():
		return false
	case s.last == nil, l.awaited > 0:
		return true
	case s.last.route == nil:
		return !s.last.full
	}
	r := s.last.route
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	return r.pending < r.pool.shareLocked(l)
}

// balanceWrappedLocked starts a goroutine if there is something to send, and
// keeps the lane's pools from terminating for as long as it owes them tasks.
func (l *lane) balanceWrappedLocked() {
	s := l.sender
	if l.hasNextLocked() && l.mayCallLocked() {
		s.calls++
		l.senders++
		go l.sendAll()
	}
	owes := l.tidyLocked()
	idle := !owes && l.active == 0 && s.calls == 0
	if idle {
		s.resume()
		l.leadToLocked(nil)
	}
	s.holdLimited(owes || s.calls+s.inTransit > 0)
	s.dropRoutes(func(r *route) bool { return idle || r.passed && r.left <= 0 && s.inTransit == 0 })
	for _, r := range s.routes {
		r.hold(owes || s.calls+s.inTransit > 0)
	}
}

func (l *lane) sendAll() {
	l.mu.Lock()
	l.sender.calls--
	defer func() { // a wrapper that does not return leaves the lane unlocked
		l.mu.Lock()
		l.senders--
		l.limits.endSendersPauseLocked()
		l.mu.Unlock()
	}()
	l.sendAllLocked()
	l.unlock()
}

func (l *lane) sendAllLocked() {
	for l.hasNextLocked() && l.mayCallLocked() {
		l.sender.countSends(1)
		_ = l.callLocked(l.nextLocked(nil, nil), true) // a rejection ends the task
	}
}

// callLocked gives a loose task a slot, and passes it to the wrapper with the
// lane unlocked meanwhile. A rejection is returned, unless the lane has
// accepted the task. If the wrapper does not return, the task is dropped and
// the lane is left unlocked.
func (l *lane) callLocked(t Task, accepted bool) error {
	s, sent := l.sender, t
	sub := &submission{lane: l, inCall: true, calling: l.busy, inTransit: true}
	token := l.takeSlotLocked(&sent)
	sub.link = link{follower: sub, helper: l.helper, next: sent.links}
	sent.links = &sub.link
	door := !l.busy && (!l.helper || t.mode&owed == 0) // PipeKeyed can owe an item while its lane is idle
	if l.busy {
		s.calls++
	}
	s.inTransit++
	s.last = sub
	l.unlock()

	returned := false
	defer func() {
		if !returned {
			defer sub.abandon()
			sent.Drop(errAbandoned)
		}
	}()
	if l.helper {
		t.job.watch() // the helper's own watch cannot see where a wrapper puts it
	}
	err := l.exec.ExecuteTask(sent)
	if err != nil && token != nil {
		token.note(withdrawn, nil)
	}
	if err != nil && !door && is(err, ErrSaturated) {
		err = sub.putBack(t, err, accepted || l.helper)
	}
	switch {
	case err == nil:
	case accepted || t.job.at.Load() != nil: // in the second case it is too late to reject it
		sent.dropFrom(l.lastPool.Load(), err)
		err = nil
	default:
		sub.note(withdrawn, nil)
	}
	returned = true

	l.mu.Lock()
	sub.returnLocked()
	if !sub.ended {
		l.busy, s.backoff = true, 0
	}
	return err
}

// putBack makes t, for which the wrapper had no room, the lane's next task
// again. It returns rejection if t has ended meanwhile, and another if t is new
// and came too late.
func (sub *submission) putBack(t Task, refusal error, accepted bool) error {
	l, s := sub.lane, sub.sender
	l.mu.Lock()
	defer l.unlock()
	if !accepted {
		if err := l.checkRoutesLocked(t); err != nil {
			return err
		}
	}
	if !t.moveTo(nil, &l.location) {
		return refusal
	}
	sub.landLocked()
	sub.ended, l.busy = true, true
	l.countLocked(-1, 0)
	l.backlog.pushFront(t.job)
	s.countSends(-1)
	l.countLocked(0, 1)
	t.job.arrived(true)
	s.resume()
	s.backoff = min(max(2*s.backoff, minBackoff), maxBackoff)
	s.retry = time.AfterFunc(s.backoff, func() {
		l.mu.Lock()
		s.resume()
		l.unlock()
	})
	return nil
}

// resume ends the wait to try again.
func (s *sender) resume() {
	if s.retry != nil {
		s.retry.Stop()
		s.retry = nil
	}
}

func (sub *submission) abandon() {
	sub.mu.Lock()
	sub.returnLocked()
	sub.unlock()
}

// returnLocked notes that the call of ExecuteTask is over.
func (sub *submission) returnLocked() {
	sub.inCall = false
	uncount(&sub.calling, &sub.sender.calls)
	uncount(&sub.inline, &sub.sender.inline)
}

// landLocked notes that the task is no longer where it was.
func (sub *submission) landLocked() {
	uncount(&sub.inTransit, &sub.sender.inTransit)
	if sub.route != nil {
		sub.route.pending--
	}
	sub.route, sub.full = nil, false
}

// uncount clears a flag, and if it was set takes it off the count of such
// flags.
func uncount(flag *bool, count *int) {
	if *flag {
		*flag = false
		*count--
	}
}

func (sub *submission) note(e event, p *Pool) {
	if e == called {
		return
	}
	l, s := sub.lane, sub.sender
	l.mu.Lock()
	defer l.unlock()
	late := sub.gone && e < started
	if sub.ended || late {
		return
	}
	sub.landLocked()
	if e >= started && s.last == sub {
		s.last = nil
	}
	switch e {
	case reached:
		sub.route = l.routeLocked(p)
		sub.route.pending++
	case passed:
		sub.gone = true
	case heldLast:
		sub.full = true
	case started:
		sub.gone, l.busy, s.backoff = true, true, 0
		uncount(&sub.calling, &s.calls)
		if p == nil && sub.inCall {
			sub.inline = true
			s.inline++
		}
	case finished, withdrawn:
		sub.ended = true
		l.freeSlotLocked()
		s.resume()
	}
}
