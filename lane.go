package executor

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/fifo"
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
	pumps   int // calls of pumpLocked under way
	waiting jobList
	seeds   fifo.List[seed]
	feed    feed   // where tasks come from after those; may be nil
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

// holdLocked takes another hold on the lane's pool, and returns that pool or nil.
func (l *lane) holdLocked() *Pool {
	p := l.held.Load()
	if p != nil {
		p.ctl.hold()
	}
	return p
}

func (l *lane) lock() *lane {
	l.mu.Lock()
	return l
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

func (l *lane) idleLocked() bool { return l.active == 0 && l.backlogLocked() == 0 }

// fullLocked reports whether the lane has no free slot.
func (l *lane) fullLocked() bool { return l.active >= l.width }

// refusedBy returns the pool whose shutdown makes a busy lane refuse t, or nil.
func (l *lane) refusedBy(t Task) *Pool {
	if p := l.pool(); !l.helper && p != nil && p.ctl.state() != StateRunning && !t.owedBy(p) {
		return p
	}
	return nil
}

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
		switch p := l.refusedBy(t); {
		case idle: // the door
		case l.helper:
			sent.mode |= offered | owed
		case p != nil:
			l.mu.Unlock()
			return p.errShutdown
		default:
			sent.mode |= offered
		}
		if !idle && (declined || l.fullLocked() || l.backlogLocked() > 0) {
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
	if l.backlogLocked() >= l.capacity && t.mode&forced == 0 {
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
	l.keepLocked(j)
	if offer && !l.fullLocked() {
		l.pumpLocked(false, nil)
	} else {
		l.mu.Unlock()
	}
	j.arrived(!l.helper)
	return nil
}
