package executor

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// A lane lets at most width of its tasks be in an executor at once, and keeps the
// rest in order. It is behind Limit, each key, and every helper.
//
// It has no goroutine. It is moved on by whoever submits to it and by whoever
// ends one of its tasks, and it never stalls, because a lane with waiting tasks
// always has one in its executor, or somebody inside pumpLocked:
//
//   - A task that has run passes its slot to the next: see link.passSlots.
//   - One that ends otherwise calls vacate, which sends the next.
//
// A pool's lock may be held when a lane's is taken, and never the other way round.
type lane struct {
	*laneSpec
	mu   *sync.Mutex
	site site
	link link // the whole chain of a task that has no other link

	// held is the pool that has the lane's tasks. A busy lane has a hold on it, so
	// that the pool does not terminate while a task is between the two.
	held atomic.Pointer[Pool]

	active  int // slots taken
	waiting jobList
	feed    feed   // where tasks come from after waiting; may be nil
	keeper  keeper // nil unless this is a key's lane
}

// A laneSpec is what the lanes of all keys have in common.
type laneSpec struct {
	exec            Executor
	width, capacity int
	helper          bool                 // its tasks are one piece of work, which goes on while the pool drains
	lastPool        atomic.Pointer[Pool] // where exec last led, if known
}

// A feed makes a lane's tasks on demand. The lane's lock is held for its methods.
type feed interface {
	more() bool
	// next returns a new job, or reuse if that is not nil. more has just been true.
	next(reuse *job) *job
}

// A keeper keeps a lane only while it is busy. The lane's lock is held for its methods.
type keeper interface {
	forget()
	// current returns the lane that now stands for this one, which may be itself.
	current() *lane
}

func (s *laneSpec) init(e Executor, width, capacity int) {
	s.exec, s.width, s.capacity = e, width, capacity
	s.lastPool.Store(poolOf(e))
}

func (l *lane) init(spec *laneSpec, mu *sync.Mutex) {
	l.laneSpec, l.mu, l.site.lane, l.link.lane = spec, mu, l, l
}

// pool returns the pool that the lane leads to, or nil if it knows of none.
func (l *lane) pool() *Pool {
	if p := l.held.Load(); p != nil {
		return p
	}
	return l.lastPool.Load()
}

// bind notes that p has a task that has a slot in the lane.
func (l *lane) bind(p *Pool) {
	if l.held.Load() == p {
		return
	}
	p.ctl.hold()
	if old := l.held.Swap(p); old != nil {
		old.release()
	}
	if l.lastPool.Load() != p {
		l.lastPool.Store(p)
	}
}

// unlock unlocks the lane, and lets go of everything if it has become idle.
func (l *lane) unlock() {
	var p *Pool
	if l.idleLocked() {
		if p = l.held.Swap(nil); l.keeper != nil {
			l.keeper.forget()
		}
	}
	l.mu.Unlock()
	if p != nil {
		p.release()
	}
}

func (l *lane) idleLocked() bool { return l.active == 0 && l.waiting.Len() == 0 }

// seat returns t with a slot in the lane, which the caller has taken.
func (l *lane) seat(t Task) Task {
	if t.links == nil {
		t.links = &l.link
	} else {
		t.links = &link{lane: l, next: t.links}
	}
	return t
}

// submitToLane takes a task, or returns why not. find.lock returns the lane, locked.
func submitToLane[F interface{ lock() *lane }](t Task, find F) error {
	j := t.job
	if j == nil {
		return errSpent
	}
	if p := j.custodian(); p != nil {
		return p.handOver(t, false, func(t Task) error { return submitToLane(t, find) })
	}
	for declined := false; ; declined = true {
		l := find.lock()
		idle, sent := l.idleLocked(), t
		switch p := l.pool(); {
		case idle: // the door
		case l.helper:
			sent.mode |= offered | owed
		case p != nil && p.ctl.state() != StateRunning && !t.owedBy(p):
			l.mu.Unlock()
			return p.errShutdown
		default:
			sent.mode |= offered
		}
		if !idle && (declined || l.active >= l.width || l.waiting.Len() > 0) {
			return l.waitLocked(t, !declined)
		}
		l.active++
		l.mu.Unlock()
		err := l.send(sent)
		if err == nil {
			return nil
		}
		if l.vacate(nil); idle || errors.Is(err, ErrShutdown) {
			return err
		}
	}
}

// waitLocked has t wait in a busy lane, and unlocks that.
func (l *lane) waitLocked(t Task, offer bool) error {
	j := t.job
	if l.waiting.Len() >= l.capacity && t.mode&forced == 0 {
		l.mu.Unlock()
		return fmt.Errorf("%w: %d are already waiting for a slot", ErrSaturated, l.capacity)
	}
	if !t.moveTo(nil, &l.site) {
		l.mu.Unlock()
		return t.unclaimable()
	}
	if p := l.held.Load(); p != nil {
		t.links.bind(p)
	}
	l.waiting.PushBack(j)
	if offer && l.active < l.width {
		l.pumpLocked(false, nil)
	} else {
		l.mu.Unlock()
	}
	j.arrived(!l.helper)
	return nil
}

// send gives the executor a task for which a slot has been taken. If it returns an
// error, the task and the slot are still the caller's.
func (l *lane) send(t Task) error {
	t = l.seat(t)
	returned := false
	defer func() {
		if !returned {
			t.Drop(errAbandoned)
		}
	}()
	err := l.exec.ExecuteTask(t)
	if returned = true; err != nil && t.job.at.Load() != nil {
		t.catchUp(nil) // it has ended meanwhile, and that gives up the slot
		return nil
	}
	if l.helper {
		t.job.poll() // the helper's own watch may have fired while it was loose
	}
	return err
}

func (l *lane) hasNextLocked() bool {
	return l.active < l.width && (l.waiting.Len() > 0 || l.feed != nil && l.feed.more())
}

// nextLocked takes a slot for the next task, and moves that to at. If there is no
// slot or no task, it returns the zero Task.
func (l *lane) nextLocked(at *site, reuse *job) Task {
	if j := l.waiting.Front(); j != nil && j.contextErr() != nil {
		l.dropDeadLocked()
	}
	if !l.hasNextLocked() {
		return Task{}
	}
	l.active++
	j := l.waiting.PopFront()
	if j == nil {
		j = l.feed.next(reuse)
	}
	return j.loosen(at)
}

// dropDeadLocked ends the tasks at the front whose contexts have ended, before their
// watches get to them, and like a watch it does the rest on a goroutine of its own.
func (l *lane) dropDeadLocked() {
	var dead jobList
	for j := l.waiting.Front(); j != nil && j.contextErr() != nil; j = l.waiting.Front() {
		l.endLocked(j, j.contextErr(), 0)
		dead.PushBack(j)
	}
	go settleAll(l.holdLocked(), dead)
}

// holdLocked takes another hold on the lane's pool, and returns that pool or nil.
func (l *lane) holdLocked() *Pool {
	p := l.held.Load()
	if p != nil {
		p.ctl.hold()
	}
	return p
}

// next is nextLocked for link.passSlots, after freeing a slot if told to. It also
// reports whether there is a slot and a task after that.
func (l *lane) next(at *site, free bool, reuse *job) (t Task, more bool) {
	l.mu.Lock()
	defer l.unlock()
	if free {
		l.active--
	}
	if reuse != nil && l.feed != nil {
		// From here a cancel waits for the pool's lock. One that came sooner found the
		// job running and did nothing, but then the feed sees that its context has ended.
		reuse.at.Store(at)
	}
	t = l.nextLocked(at, reuse)
	if reuse != nil && t.job != reuse {
		reuse.at.Store(claimed)
	}
	if t.job == nil {
		return t, false
	}
	return l.seat(t), l.hasNextLocked()
}

// enter takes a task, which is at from, out of a lane further out. It returns the
// task with a slot in this lane too, or the zero Task if it has to wait for one.
func (l *lane) enter(t Task, from *site) Task {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.keeper != nil {
		l = l.keeper.current()
	}
	// One that has been cancelled on the way cannot wait. It takes a slot, to give
	// it up like the others, and never runs.
	if (l.active >= l.width || l.waiting.Len() > 0) && t.moveTo(from, &l.site) {
		l.waiting.PushBack(t.job)
		t.job.arrived(true)
		return Task{}
	}
	l.active++
	return l.seat(t)
}

// vacate gives up the slot of a task that did not pass it on. If that was the
// lane's only one the next is forced, unless the task was evicted.
func (l *lane) vacate(eviction error) {
	l.mu.Lock()
	l.active--
	l.pumpLocked(false, eviction)
}

// force sends the next task to p's next free worker, or to a borrower. It reports
// whether the lane leads to p, had a slot and a task, and sent it.
func (l *lane) force(p *Pool) bool {
	if l.held.Load() != p {
		return false
	}
	l.mu.Lock()
	return l.pumpLocked(true, nil)
}

// pumpLocked offers tasks until one is declined or the lane has no more slots or
// tasks, or with one set forces just one. It unlocks the lane, and reports whether
// the executor took any.
func (l *lane) pumpLocked(one bool, eviction error) (sent bool) {
	for ; !one || !sent; l.mu.Lock() {
		alone := l.active == 0
		t := l.nextLocked(nil, nil)
		if t.job == nil {
			break
		}
		l.mu.Unlock()
		if t.mode = offered | owed; one || alone && eviction == nil {
			t.mode |= forced
		}
		err := l.send(t)
		if err == nil {
			sent = true
			continue
		}
		l.mu.Lock()
		lost := l.active == 1 && (t.mode&forced != 0 || eviction != nil)
		if lost || !t.moveTo(nil, &l.site) {
			l.mu.Unlock()
			l.discard(t, cmp.Or(eviction, err))
			continue
		}
		l.waiting.PushFront(t.job)
		if !one { // a waiter that forced it would only try again
			t.job.arrived(false)
		}
		if l.active--; l.active > 0 {
			break
		}
		l.mu.Unlock()
	}
	l.unlock()
	return sent
}

// discard drops a task that was refused, and then frees its slot for the caller
// to fill.
func (l *lane) discard(t Task, reason error) {
	returned := false
	defer func() {
		l.mu.Lock()
		if l.active--; returned {
			l.mu.Unlock()
		} else {
			l.pumpLocked(false, reason)
		}
	}()
	t.dropFrom(l.pool(), reason)
	returned = true
}

// cancel is job.cancel for a job that was last seen waiting in l.
func (l *lane) cancel(j *job, err error) bool {
	return l.endWaiting(func() (jobs jobList) {
		if j.at.Load() == &l.site {
			l.endLocked(j, err, 0)
			jobs.PushBack(j)
		}
		return jobs
	})
}

// clear ends every waiting task with err.
func (l *lane) clear(err error) {
	l.endWaiting(func() jobList { return l.takeAllLocked(err, 0) })
}

// endWaiting settles the jobs that takeLocked returns, and reports whether there were any.
func (l *lane) endWaiting(takeLocked func() jobList) bool {
	l.mu.Lock()
	jobs := takeLocked()
	if jobs.Len() == 0 {
		l.mu.Unlock()
		return false
	}
	p := l.holdLocked()
	l.unlock()
	settleAll(p, jobs)
	return true
}

// takeAll claims every waiting task, for the caller to settle.
func (l *lane) takeAll(err error, how fate) jobList {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.takeAllLocked(err, how)
}

func (l *lane) takeAllLocked(err error, how fate) (jobs jobList) {
	for j := l.waiting.Front(); j != nil; j = l.waiting.Front() {
		l.endLocked(j, err, how)
		jobs.PushBack(j)
	}
	return jobs
}

func (l *lane) endLocked(j *job, err error, how fate) {
	l.waiting.Remove(j)
	j.err, j.fate = err, how|unrun
	j.at.Store(claimed)
}

func (l *lane) lock() *lane {
	l.mu.Lock()
	return l
}
