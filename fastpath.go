package executor

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/clock"
)

// The fast paths. Each does what the code in pool.go or worker.go would, so the
// pool is right without them. Three keep off the pool's lock:
//
//	tail      submitters append to the queue       opened by openLocked
//	head      workers take plain tasks from it     opened by openHead
//	shortcut  workers go through a Map (map.go)    opened by mapping.paused
//
// Each is opened under the lock, when the next steps would need no decision.
// Whoever could change that, or needs exact counts, first calls Queue.closeFastPaths. The
// offer methods and pollHead need no lock, and the other methods need the pool's.
//
// Two more save an allocation: a plain task has no job, and contexts come in blocks.

// executePlain admits a task without making a job, if there is room for it.
func (p *Pool) executePlain(ctx context.Context, fn func(context.Context)) bool {
	if p == nil || !p.isFIFO || ctx == nil || fn == nil {
		return false
	}
	e := entry{plainTask: plainTask{ctx: ctx, fn: fn}}
	if p.timed {
		e.since = clock.Now()
	}
	if p.queue.offer(e) {
		return true
	}
	p.mu.Lock()
	ok := p.ctl.state() == StateRunning && p.placeLocked(e, asNewcomer)
	if ok {
		p.totals.submitted++
	}
	p.unlockAndOpen()
	return ok
}

// offerTask queues t by way of the tail, if that is open.
func (p *Pool) offerTask(t Task) bool {
	j, parent := t.job, t.tiedTo()
	if !p.isFIFO || j.at.Load() != nil || parent.Err() != nil {
		return false
	}
	p.prepare(j)
	ok, watching := p.queue.offerJob(t, nil)
	if ok {
		j.arrived(p.mustWatch(parent, t.links, watching))
	}
	return ok
}

// closeFastPaths closes the tail, the head and any shortcut, and counts what went through them.
func (q *Queue) closeFastPaths() {
	if q.shortcut != nil {
		n := uint64(q.shortcut.close())
		q.shortcut = nil
		q.admitted += n
		q.polled += n
	}
	q.closeHead()
	if q.open {
		q.drain(true)
	}
}

// A pad keeps fields that different cores write off each other's cache lines.
// Some processors fetch lines in pairs.
type pad [128]byte

// A tail is the end at which submitters append to a first-in, first-out queue under a lock
// of their own, so that they do not contend with workers.
//
// It works on credit. A submitter that has been through full admission grants
// some if the next submissions would need no decision and no wake-up: see
// Pool.openLocked. Whatever could change that closes the tail first, which is
// done by admission, by Pool.lock, and by a worker that finds the queue dry. So a
// decision sees the queue's exact length, and a worker parks only after a look
// that left the tail both empty and closed.
type tail struct {
	mu       sync.Mutex
	credit   int
	added    int  // since the last drain
	watching bool // a copy of Queue.watching

	// One helper at a time may use the credit too, while its lane would do nothing but
	// send. The lane hears of those tasks when they are counted in. link is written
	// under both locks.
	link *link
	sent int // of added
}

// unlockAndOpen is unlock for a submitter, whom others may be about to follow.
func (p *Pool) unlockAndOpen() {
	p.balanceLocked()
	p.openLocked(nil)
	p.flushAndUnlock()
}

// openLocked opens the tail if admission would do nothing but queue.
func (p *Pool) openLocked(helper *link) {
	q := p.queue
	if q.order != nil || p.load != nil || !p.onlyQueuesLocked() {
		return
	}
	q.closeFastPaths()
	room := p.roomLocked()
	if !q.watching && !p.timed {
		room = min(room, maxUnwatched)
	}
	if room > 0 {
		q.grant(room, helper)
	}
}

// onlyQueuesLocked reports whether a task that arrives now would neither wake a worker nor start one.
func (p *Pool) onlyQueuesLocked() bool {
	if len(p.idle) > 0 && !p.cascading {
		return false
	}
	return p.ctl.state() == StateRunning && p.ctl.workers() >= p.wantedLocked(false)
}

// offer appends a plain entry if there is credit.
func (q *Queue) offer(e entry) bool {
	tail := &q.tail
	tail.mu.Lock()
	ok := tail.added < tail.credit
	if ok {
		tail.added++
		*q.fifo.Push() = e
	}
	tail.mu.Unlock()
	return ok
}

// offerJob is offer for a loose job. It also reports whether its context must be
// watched. If helper is not nil, the tail must have been opened for that link.
func (q *Queue) offerJob(t Task, helper *link) (ok, watching bool) {
	tail := &q.tail
	tail.mu.Lock()
	ok = (helper == nil || helper == tail.link) && tail.added < tail.credit && t.moveTo(nil, &q.pool.inQueue)
	if ok {
		tail.added++
		q.fifo.Push().job = t.job
	}
	if ok && helper != nil {
		tail.sent++
	}
	watching = tail.watching
	tail.mu.Unlock()
	return ok, watching
}

// grant opens the tail for n tasks, which may be those of the helper whose link is l.
func (q *Queue) grant(n int, l *link) {
	tail := &q.tail
	tail.mu.Lock()
	tail.credit, tail.watching, tail.link = n, q.watching, l
	tail.mu.Unlock()
	q.open = true
}

// drain counts in what has been added, and reports whether there was any. If there
// was none, or closing is set, it closes the tail.
func (q *Queue) drain(closing bool) bool {
	tail := &q.tail
	tail.mu.Lock()
	n := tail.added
	tail.added = 0
	tail.credit -= n
	if tail.sent > 0 {
		tail.link.lane().sentLocked(tail.sent)
		tail.sent = 0
	}
	if closing || n == 0 {
		tail.credit, tail.link, q.open = 0, nil, false
	}
	tail.mu.Unlock()
	q.len += n
	q.admitted += uint64(n)
	return n > 0
}

// unlockAndOpen is unlock for a direct lane's submitter, who may be about to bring more.
func (l *lane) unlockAndOpen() {
	l.markReadyLocked()
	l.pool.balanceLocked()
	if l.onlySendsLocked() {
		l.pool.openLocked(&l.link)
	}
	l.pool.flushAndUnlock()
}

// onlySendsLocked reports whether the lane would send each task that arrives straight to
// the queue. A helper that is given its tasks, unlike Map, never has more than its width.
func (l *lane) onlySendsLocked() bool {
	return l.helper && l.busy && l.inner == nil && l.source == nil && l.backlog.len() == 0 &&
		l.pool.queue.capacity == Unbounded
}

// sendQuickly sends a helper's new job without the pool's lock, if the tail allows that.
func (b *batch) sendQuickly(j *job) bool {
	p, l := b.settings.pool, &b.lane
	if p == nil {
		return false
	}
	p.prepare(j)
	ok, watching := p.queue.offerJob(Task{job: j, links: &l.link}, &l.link)
	if ok {
		j.arrived(watching || p.timed)
	}
	return ok
}

func (l *lane) sentLocked(n int) {
	l.active += n
	l.pending += n
}

func (l *lane) closeTailLocked() {
	if l.pool != nil && l.pool.queue.tail.link == &l.link {
		l.pool.queue.closeFastPaths()
	}
}

// A head is the tail's counterpart: a run of plain entries at the front of a
// linked queue. While it is open, a worker whose plain task has succeeded ends
// that and polls the next in one atomic step, with no lock.
//
// It is open only while such a poll needs no decision: see worker.finishAndUnlock.
// Whatever could change that, or needs the queue's length or the totals, closes
// it first, and closing counts each poll as one success and one pop. So the step
// is still the single moment at which a task ends and the next is taken.
//
// The worker empties its entry after that step, so the entry's chunk is not used again.
type head struct {
	next    atomic.Int32 // the entry to take; past the end once closed
	entries []entry
}

const minHead = 8 // a shorter backlog does not repay opening the head

// pollHead replaces the plain task at e with the next, and reports false if that needs the lock.
func (q *Queue) pollHead(e *entry) bool {
	h := q.head.Load()
	if h == nil {
		return false
	}
	i := int(h.next.Add(1)) - 1
	if i >= len(h.entries) {
		return false
	}
	next := h.entries[i].take()
	e.ctx, e.fn, e.since = next.ctx, next.fn, next.since // others read e.job under the lock
	return true
}

func (q *Queue) openHead() {
	if q.len < minHead || q.dead > 0 || q.array {
		return
	}
	entries, n := q.fifo.Front(q.len), 0
	for n < len(entries) && entries[n].job == nil {
		n++
	}
	if n > 1 {
		q.head.Store(&head{entries: entries[:n]})
	}
}

// closeHead counts the polls that have been made, and stops any more.
func (q *Queue) closeHead() {
	h := q.head.Load()
	if h == nil {
		return
	}
	n := min(int(h.next.Swap(int32(len(h.entries)))), len(h.entries))
	q.head.Store(nil)
	q.fifo.Skip(n)
	q.len -= n
	q.polled += uint64(n)
}

// contextBlocks gives out the contexts of a runner's tasks. While those have the
// same parent, it allocates them in ever larger blocks. Keeping one context then
// keeps its block, which has nobody else's values.
type contextBlocks struct {
	origin   *origin // nil if comparing its parent could panic
	detached []taskContext
	tied     []tiedContext
}

const maxBlock = 64

// begin returns the first context for a parent that differs from the last.
func (s *contextBlocks) begin(parent context.Context, at *env) *tiedContext {
	first := new(singleContext).init(parent, at)
	s.end()
	if t := reflect.TypeOf(parent); t.Kind() == reflect.Pointer || t.Size() == 0 {
		s.origin = first.origin
	}
	return first
}

// end lets go of the last task's parent.
func (s *contextBlocks) end() {
	if s.origin != nil {
		*s = contextBlocks{}
	}
}

func (s *contextBlocks) nextDetached(parent context.Context, at *env) *taskContext {
	if s.origin == nil || s.origin.parent != parent {
		return &s.begin(parent, at).taskContext
	}
	r := nextIn(&s.detached)
	r.origin = s.origin
	return r
}

func (s *contextBlocks) nextTied(parent context.Context, at *env) *tiedContext {
	if s.origin == nil || s.origin.parent != parent {
		return s.begin(parent, at)
	}
	r := nextIn(&s.tied)
	r.origin = s.origin
	return r
}

// nextIn extends block by one element. A block that is full is replaced by a larger one.
func nextIn[T any](block *[]T) *T {
	used := len(*block)
	if used == cap(*block) {
		*block, used = make([]T, 0, min(2*used+2, maxBlock)), 0
	}
	*block = (*block)[:used+1]
	return &(*block)[used]
}
