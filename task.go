package executor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/list"
)

// A Task is a submitted function on its way to being run: what an [Executor], a
// [RejectPolicy] and a [Store] handle. Whoever holds one owes it a call of Run
// or Drop, or passes it on. Copies refer to the same task; the first Run or Drop
// decides its end, and later ones do nothing. The zero Task does nothing, and
// executors refuse it.
type Task struct {
	job   *job
	run   *tiedContext // has the submitter's context once the job has let go of it; set before any user sees the Task
	links *link
	mode  mode
}

// A mode says how a task asks a pool for room. It rides in the Task so that it
// passes through wrappers. The zero mode is the door, where the policy applies.
type mode uint8

const (
	owed   mode = 1 << iota // a busy lane's: it is never refused for lack of room
	kept                    // a lane accepted it earlier, so a draining pool does too
	nested                  // a helper's: owed and kept in the pool in which the helper's caller runs
	byTask                  // its submitter is a running task, which must not wait in a wrapper
)

var errSpent = invalid("the task is the zero Task, or has already been run, dropped or passed on")

// Context returns the context that the task was submitted with.
func (t Task) Context() context.Context {
	if t.job == nil {
		return context.Background()
	}
	t.job.mu.Lock()
	defer t.job.mu.Unlock()
	if t.job.parent == nil {
		return t.run.parent
	}
	return t.job.parent
}

// exposed returns t in the form in which users' code may have it. The caller holds its job.
func (t Task) exposed() Task {
	if t.run == nil {
		t.run = t.job.context()
	}
	return t
}

// tiedTo returns the context that a loose task is tied to, or one that never ends. Only a
// task that has been exposed can be cancelled while it is loose.
func (t Task) tiedTo() context.Context {
	switch {
	case !t.job.is(tied):
		return context.Background()
	case t.run != nil:
		return t.run.parent
	}
	return t.job.parent
}

// Run runs the task on the calling goroutine, unless it has been cancelled. A
// panic is recovered, fails the task and is reported.
func (t Task) Run() {
	if t.job == nil {
		return
	}
	if p := t.job.rejectedBy(); p == nil || !p.endRejected(t, nil) {
		t.runLoose()
	}
}

// Drop ends the task without running it. Its future fails with reason; a task
// with no future reports reason to the error handler. A nil reason means
// [ErrDiscarded].
func (t Task) Drop(reason error) {
	if t.job == nil {
		return
	}
	if reason == nil {
		reason = ErrDiscarded
	}
	if p := t.job.rejectedBy(); p != nil && p.endRejected(t, reason) {
		return
	}
	t.dropFrom(nil, reason)
}

// dropFrom drops a task that no pool has, reporting to p's handler if p is not nil.
func (t Task) dropFrom(p *Pool, reason error) {
	if !t.job.claimLoose(t.links) {
		t.catchUp()
		return
	}
	t.job.err, t.job.ending = reason, unrun
	t.job.settle(p)
}

// OnDone returns the same task, which also calls f once when it ends: with what
// its function returned, or with why it did not run. Pass on the result, not t.
// If that is refused, f is not called.
//
// The call comes after the task's place is freed and before its future is done,
// latest added first, so f must not block. There is one exception: a task that
// is cancelled while an executor of your own holds it has its future done at
// once, and f is called when that executor runs or drops it.
//
// OnDone panics with [ErrInvalid] if f is nil.
func (t Task) OnDone(f func(error)) Task {
	if f == nil {
		panic(errNilFunction)
	}
	t.links = &link{onDone: f, next: t.links}
	return t
}

// catchUp is for whoever held t and finds its job already claimed. If the job
// ended out of its holder's hands, catchUp tells the links that only the holder
// knew of, and reports true.
func (t Task) catchUp() bool {
	j := t.job
	j.mu.Lock()
	orphan := j.orphan
	var told *link
	if orphan {
		told, j.orphan = j.links, false
	}
	if orphan && j.isDone() {
		j.links = nil
	}
	j.mu.Unlock()
	if orphan {
		t.links.until(told).end(j.err, unrun, nil)
	}
	return orphan
}

// unclaimable is what an executor returns when it cannot claim t's job.
func (t Task) unclaimable() error {
	if t.catchUp() {
		return nil
	}
	return errSpent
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
}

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
// A job leaves nil by compare-and-swap, and a waiting one moves only under the lock
// of its pool or lane. Whoever holds or has claimed a job owns its plain fields.
//
// A job that is done keeps nothing but its result, since its future may be kept long.
type job struct {
	// parent is the submitter's context. It is cleared, under mu, when the job is done, so
	// only the job's holder may read it without that lock.
	parent context.Context
	// run is its function's context, once that has started or somebody has needed it. It
	// is an object of its own, so that keeping the context does not keep the result.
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

// marks are a holder's notes on a job.
type marks uint8

const (
	leftEntry   marks = 1 << iota // a dead entry in a queue points here, and would come back to life if the job were used again
	noSubmitter                   // in a pool's line: no submitter waits with it
	awaited                       // in a backlog: a running task waits for it
	paced                         // a lane has set a token aside for it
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
)

// An ending says what remains to be done for a job that has ended.
type ending uint8

const (
	unrun  ending = 1 << iota // it did not run, so its failure has yet to be reported
	hooked                    // ... to the NotRun hooks too
	quiet                     // ... but not to the handler: ShutdownNow returned it
	freed                     // its pool has freed its slots in the lanes that are direct on that pool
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
		j.run.CompareAndSwap(nil, new(singleContext).init(j.parent, nil))
	}
	return j.run.Load()
}

// interrupt ends the context of a tied job's function, which may be about to start.
func (j *job) interrupt(why uint32) {
	if r := j.context(); r != nil {
		r.end(why)
	}
}

// contextErr returns why a tied job must not start, or nil. It is for the job's holder.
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

func (j *job) claimLoose(links *link) bool { return Task{job: j, links: links}.moveTo(nil, claimed) }

// refuse ends a job that no executor took, with the error that its submitter got.
func (j *job) refuse(err error, p *Pool) {
	if j.claimLoose(nil) {
		j.err, j.ending = err, unrun
		j.settle(p)
	}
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

// checkContext cancels the job if its context has ended.
func (j *job) checkContext() {
	j.mu.Lock()
	parent := j.parent
	j.mu.Unlock()
	if parent == nil || !j.is(tied) {
		return
	}
	if err := parent.Err(); err != nil {
		j.cancel(err)
	}
}

// settle does what remains for a claimed job whose err and ending are set, under
// no lock. Its steps are deferred so that a callback that panics loses nothing.
// p may be nil.
func (j *job) settle(p *Pool) {
	defer j.complete()
	switch {
	case j.links == nil:
	case j.ending&freed != 0:
		defer j.links.end(j.err, j.ending, p)
	default:
		defer j.links.end(j.err, j.ending, nil)
	}
	if j.ending&unrun != 0 {
		p.reportUnrun(j, j.err, j.ending)
	}
}

// complete makes the job done, under no lock.
func (j *job) complete() {
	if callbacks := j.publish(); callbacks != nil {
		callAll(callbacks)
	}
}

// publish is complete, but leaves the future's callbacks for its caller to call.
func (j *job) publish() (callbacks []func()) {
	final := succeeded
	switch {
	case j.err == nil:
	case j.started():
		final = failed
	default:
		final = notRun
	}
	j.body.done()
	j.mu.Lock()
	j.parent = nil
	if j.run.Load() != nil {
		j.run.Store(nil)
	}
	if !j.orphan {
		j.links = nil
	}
	callbacks = j.publishLocked(final)
	j.mu.Unlock()
	return callbacks
}

// A plainTask is what there is to know of a task that has no job.
type plainTask struct {
	ctx   context.Context
	fn    func(context.Context)
	since clock.Instant // when it was submitted; zero unless a hook may ask
}

// A detached is a task that has a job and no future, in one allocation with its context.
// Once it is done, keeping that keeps nothing else of note.
type detached struct {
	job job
	run singleContext // only the taskContext within is used
	fn  func(context.Context)
}

func (d *detached) call(ctx context.Context) error { d.fn(ctx); return nil }
func (*detached) fail(error) (heard bool)          { return false }
func (d *detached) done()                          { d.fn = nil }

func newDetached(plain plainTask) Task {
	d := new(detached)
	d.set(plain)
	// The task is never cancelled, but job.run has this type.
	run := d.run.init(valuesOf(plain.ctx), nil)
	d.job.run.Store(run)
	return Task{job: &d.job, run: run}
}

func (d *detached) set(plain plainTask) {
	d.job.parent, d.job.body, d.fn = plain.ctx, d, plain.fn
	if plain.since != 0 {
		d.job.due.Store(int64(plain.since))
	}
}

// execute is Execute in terms of ExecuteTask.
func execute(ctx context.Context, e Executor, fn func(context.Context)) error {
	if err := checkCall(ctx, e, fn != nil); err != nil {
		return err
	}
	return e.ExecuteTask(newDetached(plainTask{ctx: ctx, fn: fn}))
}

// A link is something that must be told how a task gets on: an OnDone callback, or
// a lane in which the task has a slot. A task's links form a chain, latest
// first, that never changes. The chain travels in the Task value and is bound to
// the job only by whoever accepts it, which is why a refusal tells nobody.
type link struct {
	onDone   func(error)
	follower follower
	pool     *Pool // if follower is a direct lane, the pool whose lock it shares
	helper   bool  // follower is a helper's
	next     *link
}

// A follower is told what becomes of a task. It is a direct lane, a wrapped
// lane's submission, or a rate's token.
type follower interface {
	// note is called under no lock. p is the pool that has the task, or nil.
	note(e event, p *Pool)
}

// An event is a step on a task's way that its lanes hear of.
type event uint8

const (
	reached   event = iota // it is about to ask a pool for room
	held                   // it waits in a lane further in
	heldLast               // likewise, and that lane is now full
	passed                 // a user's policy has it, and may keep it anywhere for any time
	called                 // its function is about to be called; this follows started, and only a token heeds it
	started                // a goroutine has taken it to run it
	handed                 // started, but the worker has yet to wake,
	awoke                  // as it now has
	finished               // it has ended after starting
	withdrawn              // it has ended without starting
)

// lane returns the lane of a link that has a pool.
func (l *link) lane() *lane { return l.follower.(*lane) }

// directOn reports whether l is a lane that is direct on p, which may be nil.
func (l *link) directOn(p *Pool) bool { return p != nil && l.pool == p }

// isLaneOutside reports whether l is a lane, and not one that is direct on p.
func (l *link) isLaneOutside(p *Pool) bool { return l.follower != nil && !l.directOn(p) }

// noteLocked tells the chain's lanes that are direct on p. The caller has p's lock.
func (l *link) noteLocked(e event, p *Pool) {
	for ; l != nil; l = l.next {
		if l.pool == p {
			l.lane().noteLocked(e)
		}
	}
}

// note tells the chain's other lanes. A lane that is told may end tasks, and so
// call users' code; if that does not return, the rest are still told.
func (l *link) note(e event, p *Pool) {
	for l != nil && !l.isLaneOutside(p) {
		l = l.next
	}
	if l != nil {
		defer l.next.note(e, p)
		l.follower.note(e, p)
	}
}

// noteAwake tells the lanes that were told of handed that the worker is running.
func (l *link) noteAwake(p *Pool) {
	for l != nil && !l.directOn(p) {
		l = l.next
	}
	if l != nil {
		defer l.next.noteAwake(p)
		l.follower.note(awoke, p)
	}
}

// end frees the slots of a task that has ended, and then calls its callbacks. The
// lanes that are direct on told, which may be nil, have freed theirs already.
func (l *link) end(err error, how ending, told *Pool) {
	defer l.callBack(err)
	if how&unrun != 0 {
		l.note(withdrawn, told)
	} else {
		l.note(finished, told)
	}
}

func (l *link) callBack(err error) {
	if l != nil {
		defer l.next.callBack(err)
		if l.onDone != nil {
			l.onDone(err)
		}
	}
}

// until returns the part of the chain that comes before end.
func (l *link) until(end *link) *link {
	if l == end || l == nil {
		return nil
	}
	part := *l
	part.next = l.next.until(end)
	return &part
}

func (l *link) hasLane() bool {
	for l != nil && l.follower == nil {
		l = l.next
	}
	return l != nil
}

// allDirectOn reports whether the chain has nothing but lanes that are direct on p.
func (l *link) allDirectOn(p *Pool) bool {
	for l != nil && l.pool == p {
		l = l.next
	}
	return l == nil
}

// wouldNotice reports whether anybody on the chain could tell that a task whose
// context has ended is still in p's queue. A helper that is direct on p watches its
// one context itself.
func (l *link) wouldNotice(p *Pool) bool {
	for l != nil && l.helper && l.pool == p {
		l = l.next
	}
	return l != nil
}
