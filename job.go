package executor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/list"
)

// A job is the shared state of a task.
//
// One word, at, decides its end. Workers, Cancel, the end of its context, Join
// and ShutdownNow all compete to move it to claimed, and a loser does nothing.
//
//	loose    nil: on its way, or with an executor that is not ours
//	waiting  a location that belongs to a pool or a lane
//	claimed  running, or being dropped
//	done     succeeded, failed or notRun
//
// A job leaves nil by compare-and-swap, and a waiting one moves only under the
// lock of its pool or lane, unless a worker polls it from the head (head.go).
// Whoever holds or has claimed a job owns its plain fields.
//
// A job that is done keeps nothing but its result, since its future may be kept
// long.
type job struct {
	// parent is the submitter's context. It is cleared, under mu, when the job
	// is done, so only the job's holder may read it without that lock. It is
	// embedded so that a job fits in an entry.
	parent
	// run is its function's context, once that has started or somebody has
	// needed it. It is an object of its own, so that keeping the context does
	// not keep the result.
	run atomic.Pointer[tiedContext]

	at    atomic.Pointer[location]
	body  body
	links *link // nil while loose
	err   error
	due   atomic.Int64 // an instant: when it was submitted or is due; kept only if needed
	list  list.Links[job]
	index int32 // in a heap or a backlog

	kind   kind // never changes
	ending ending
	marks  marks
	// orphan, guarded by mu, means that the job ended while a user's code held
	// the Task, which may have links that nobody has told. See Task.catchUp.
	orphan bool

	mu        sync.Mutex
	observers atomic.Pointer[observers]
	waitChan  *waitChan
}

type parent = context.Context

// marks are a holder's notes on a job.
type marks uint8

const (
	leftEntry   marks = 1 << iota // a dead entry in a queue points here, and would come back to life if the job were used again
	noSubmitter                   // in a pool's line: no submitter waits with it
	awaited                       // in a backlog: a running task waits for it
	borrows                       // in a backlog: a task that has a slot of the lane has lent it that
	inHead                        // in a queue: the open head has it, or a worker has polled it from one
	paced                         // it has a link to a rate's token
)

func (j *job) has(m marks) bool { return j.marks&m != 0 }

type jobList = list.List[job, *job]

func (j *job) Links() *list.Links[job] { return &j.list }

type kind uint8

const (
	tied       kind = 1 << iota // ends with its submitter's context
	scheduled                   // has a due time of its own
	repeating                   // its body is a *repeat
	byCalendar                  // it repeats at times on the wall clock
	promised                    // its body is a promiser
	reusable                    // its lane may use it for one task after another
	retried                     // it is an attempt of a Retry
)

// An ending says what remains to be done for a job that has ended.
type ending uint8

const (
	unrun   ending = 1 << iota // it did not run, so its failure has yet to be reported
	hooked                     // ... to the NotRun hooks too
	quiet                      // ... but not to the handler: ShutdownNow returned it
	freed                      // its pool has freed its slots in the lanes that are direct on that pool
	aside                      // the goroutine that settles it must run no users' code for it: see settle.go
	holding                    // it has holds on its Limiters and keys: see drain.go
)

// A location is somewhere that a job can be. Its fields never change.
type location struct {
	pool      *Pool
	lane      *lane
	final     Status
	claimed   bool
	rejected  bool       // a user's policy has the job
	waitChans *sync.Pool // the nearest pool's, if one is known
}

var (
	claimed   = &location{claimed: true}
	succeeded = &location{final: StatusSucceeded}
	failed    = &location{final: StatusFailed}
	notRun    = &location{final: StatusNotRun}
)

func (j *job) is(k kind) bool { return j.kind&k != 0 }

// rejectedBy returns the pool whose policy has j, or nil.
func (j *job) rejectedBy() *Pool {
	if at := j.at.Load(); at != nil && at.rejected {
		return at.pool
	}
	return nil
}

// started reports whether the job's function has ever been called.
func (j *job) started() bool {
	r := j.run.Load()
	return r != nil && r.flags.Load()&unstarted == 0
}

// isWaiting reports whether a pool or a lane holds the job.
func (j *job) isWaiting() bool {
	at := j.at.Load()
	if at == nil {
		return false
	}
	return at.pool != nil || at.lane != nil
}

func (j *job) isClaimed() bool {
	at := j.at.Load()
	return at != nil && at.claimed
}

// context returns the context of the job's function, or nil if the job is done.
func (j *job) context() *tiedContext {
	if r := j.run.Load(); r != nil {
		return r
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.parent != nil {
		j.run.CompareAndSwap(nil, new(singleContext).init(parentFor(j.parent), nil))
	}
	return j.run.Load()
}

// interrupt ends the context of a tied job's function, which may be about to
// start.
func (j *job) interrupt(why uint32) {
	if r := j.context(); r != nil {
		r.end(why)
	}
}

// wasInterrupted reports whether Cancel has ended the context of j's function.
func (j *job) wasInterrupted() bool {
	r := j.run.Load()
	return r != nil && r.flags.Load()&endedByCancel != 0
}

// contextErr returns why a tied job must not start, or nil. It is for the job's
// holder.
func (j *job) contextErr() error {
	if !j.is(tied) {
		return nil
	}
	return j.parent.Err()
}

// untilDue returns how long it is until j, which is waiting, may start.
func (j *job) untilDue() time.Duration {
	if !j.is(scheduled) {
		return 0
	}
	if j.is(byCalendar) {
		return j.body.(*repeat).wallWait()
	}
	return clock.Instant(j.due.Load()).Since(clock.Now())
}

// early reports whether j can run only by way of a delay queue.
func (j *job) early() bool { return j.is(repeating) || j.untilDue() > 0 }

// stamp notes that j has been submitted now, unless it was earlier, to a lane.
func (j *job) stamp() {
	if !j.is(scheduled) && j.due.Load() == 0 {
		j.due.Store(int64(clock.Now()))
	}
}

// abandon claims a held job that is not to run, for its holder to settle.
func (j *job) abandon(err error, how ending) {
	j.err, j.ending = err, how|unrun
	j.at.Store(claimed)
}

// loosen gives up a held job, and returns it as a Task for its next holder.
func (j *job) loosen(to *location) Task {
	t := Task{job: j, run: j.run.Load(), links: j.links}
	j.links = nil
	j.at.Store(to)
	return t
}

// moveTo takes t's job from one location, or from nowhere, to another.
func (t Task) moveTo(from, to *location) bool {
	if t.job == nil || !t.job.at.CompareAndSwap(from, to) {
		return false
	}
	t.job.links = t.links
	return true
}

// cancel ends the job with err unless somebody has claimed it, and reports
// whether it did. If so, the job's place is free and the job is done.
func (j *job) cancel(err error) bool {
	if j.is(promised) {
		return j.body.(promiser).cancel(err, false)
	}
	for {
		switch at := j.at.Load(); {
		case at == nil:
			if j.cancelLoose(err) {
				return true
			}
		case at.pool != nil:
			if at.pool.cancel(j, err) {
				return true
			}
		case at.lane != nil:
			if at.lane.cancel(j, err) {
				return true
			}
		default:
			return false
		}
	}
}

func (j *job) cancelLoose(err error) bool {
	j.mu.Lock()
	won := j.at.CompareAndSwap(nil, claimed)
	if won {
		j.err, j.ending, j.orphan = err, unrun, true
	}
	j.mu.Unlock()
	if won {
		j.settle(nil)
	}
	return won
}

// A body is the part of a job that differs between its kinds.
type body interface {
	// call runs the function.
	call(context.Context) error
	// fail is told of a failure before the job gives up its place. It reports
	// whether somebody will hear of it other than through the error handler.
	fail(error) (heard bool)
	// done is called as the job becomes done. It lets go of the function.
	done()
	// function returns the address of the user's function, until the job is
	// done.
	function() uintptr
}
