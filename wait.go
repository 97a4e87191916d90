package executor

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/serial"
	"github.com/executor/executor/internal/watch"
)

// Most jobs are never waited for and never outlive their context, so all that
// observes a job is made on demand. job.mu guards it, and a job becomes done
// under that lock.

// observers is the rarer part of what observes a job.
type observers struct {
	done      chan struct{}
	listeners list.List[listener, *listener]
	callbacks atomic.Pointer[[]func()] // few jobs have any, and each in a long queue has observers
	admitted  chan error               // ends the wait of a submitter under Block
	watch     watch.Watch

	// For noticeEnd.
	elsewhere atomic.Pointer[serial.Queues]
	noticing  sync.Mutex
}

func (j *job) observersLocked() *observers {
	o := j.observers.Load()
	if o == nil {
		o = new(observers)
		j.observers.Store(o)
	}
	return o
}

func (j *job) final() Status {
	if at := j.at.Load(); at != nil {
		return at.final
	}
	return StatusPending
}

// isDone reports whether the job is done. If so, its channel is closed.
func (j *job) isDone() bool { return j.final() != StatusPending }

// publishLocked makes the job done, and tells its observers. Somebody who sees
// the channel closed and the job not yet done takes the lock next, and so waits
// for the rest.
func (j *job) publishLocked(final *location) (callbacks []func()) {
	o := j.observers.Load()
	if o != nil {
		o.watch.Stop()
	}
	if o != nil && o.done != nil {
		close(o.done)
	}
	j.at.Store(final)
	if wc := j.waitChan; wc != nil {
		j.waitChan = nil
		wc.wake <- struct{}{}
	}
	if o != nil {
		o.tell(j)
		o.listeners = list.List[listener, *listener]{}
	}
	if o != nil && o.callbacks.Load() != nil {
		callbacks = *o.callbacks.Swap(nil)
	}
	return callbacks
}

// closed stands for the channel of every job that was done before anybody asked
// for that.
var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// channelLocked returns the channel that is closed when the job is done.
func (j *job) channelLocked() chan struct{} {
	if o := j.observers.Load(); o != nil && o.done != nil {
		return o.done
	}
	if j.isDone() {
		return closed
	}
	o := j.observersLocked()
	o.done = make(chan struct{})
	return o.done
}

// A waitChan is a channel that a pool keeps for whoever waits first for one of
// its jobs, so that waiting allocates nothing. It is empty whenever it is back
// in home. One kept by the package could be made outside a synctest bubble and
// then used inside one.
type waitChan struct {
	wake chan struct{}
	home *sync.Pool
}

// subscribe returns a channel that is ready once the job is done, and its
// waitChan, if it has one, to release afterwards. The caller checks the job's
// context when quit is closed, so a job whose context ends with quit needs no
// watch.
func (j *job) subscribe(quit <-chan struct{}) (chan struct{}, *waitChan) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.watchLocked(quit)
	at := j.at.Load()
	if at == nil || at.waitChans == nil || j.waitChan != nil {
		return j.channelLocked(), nil
	}
	wc, _ := at.waitChans.Get().(*waitChan)
	if wc == nil {
		wc = &waitChan{make(chan struct{}, 1), at.waitChans}
	}
	j.waitChan = wc
	return wc.wake, wc
}

// release gives back a waitChan, which may be nil, that has been woken.
func (wc *waitChan) release() {
	if wc != nil {
		wc.home.Put(wc)
	}
}

// await waits until the job is done or quit is closed, lets w help meanwhile,
// and reports whether the job is done.
func (j *job) await(w *waiter, quit <-chan struct{}) bool {
	if j.isDone() {
		return true
	}
	c, wc := j.subscribe(quit)
	if w == nil && quit == nil {
		<-c
		wc.release()
		return true
	}
	if _, ok := await(w, c, quit); ok {
		wc.release()
		return true
	}
	j.mu.Lock()
	if j.waitChan == wc {
		j.waitChan = nil
	}
	j.mu.Unlock()
	j.checkContext()
	return j.isDone()
}

// A listener is called, under locks, when a job arrives at a location and when
// it is done. It may be called more often than that.
type listener struct {
	call func(*job)
	list list.Links[listener]
}

func (l *listener) Links() *list.Links[listener] { return &l.list }

func (o *observers) tell(j *job) {
	for l := range o.listeners.All {
		l.call(j)
	}
}

// listen adds l to the job's listeners, and calls it. A holder moves the job
// and then looks for observers, and l is called after those are there, so no
// arrival is missed.
func (j *job) listen(l *listener) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.isDone() {
		j.observersLocked().listeners.PushBack(l)
	}
	l.call(j)
}

// follow has the listeners of a promised job called whenever its attempt moves.
func (j *job) follow(attempt *job) {
	attempt.listen(&listener{call: func(*job) { j.arrived(false) }})
}

// unlisten undoes listen.
func (j *job) unlisten(l *listener) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.isDone() {
		j.observers.Load().listeners.Remove(l)
	}
}

// arrived is called by a job's new holder.
func (j *job) arrived(watch bool) {
	if !watch && j.observers.Load() == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if o := j.observers.Load(); o != nil {
		o.tell(j)
	}
	if watch {
		j.watchLocked(nil)
	}
}

// join is await for Future.Join.
func (j *job) join(ctx context.Context) bool {
	lender := lenderOf(ctx)
	if lender == nil || ctx.Err() != nil {
		return j.await(nil, ctx.Done())
	}
	if lender.standsIn() == nil {
		lender.pool().lend(ctx, j, lender)
	}
	if j.isDone() {
		return true
	}
	w := lender.newWaiter(ctx)
	defer j.unlisten(w.add(j))
	return j.await(w, ctx.Done())
}
