package riverexecutor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/executor/executor"
)

// Serve runs the tasks of fns on e, at most n of each function at once, until
// ctx is done. e's limits, hooks and metrics apply to them. An n above 10,000
// counts as 10,000. Some process must serve each function, including those that
// other functions call as steps. The functions' contexts have the values of
// ctx, but are not canceled with it.
//
// When ctx is done, Serve drains and returns nil. It gives up the tasks that
// have not started, for any worker to run, and lets running functions go on for
// the time set by [WithDrain]. It then cancels their contexts, and gives up
// each task whose function does not succeed within a second.
//
// Serve also drains after [Client.Close], and returns [ErrClosed]. If e is shut
// down, Serve drains and returns [executor.ErrShutdown]. It survives an outage
// of the database, unless that is at the start, or at the end of a drain that
// has results to store.
//
// Serve also gives up a task if e rejects or drops it, if
// [executor.Pool.ShutdownNow] interrupts it, or if e does not start it within
// its time-out (but at least five seconds, and at most a minute). Giving up a
// task does not count as an attempt.
//
// A time-out or a cancellation is recorded at once. A function that ignores its
// context still counts toward n until it returns, but Serve does not wait for
// it.
func (c *Client) Serve(ctx context.Context, e executor.Executor, n int, fns ...Handler) error {
	if err := c.check(ctx); err != nil {
		return err
	}
	serving, done, err := c.serves.enter(ctx)
	if err != nil {
		return err
	}
	defer done()
	w, err := c.newWorker(e, n, fns)
	if err != nil {
		return err
	}
	w.serving, w.startDrain = context.WithCancelCause(serving)
	defer w.startDrain(nil)
	c.hasServed.Store(true)
	if err := w.serve(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(w.serving)
}

// A worker is one call of Serve. It has these goroutines:
//
//   - claimAll takes tasks from the database, and sweeps and cleans it.
//   - One for each claim sees it through the executor, in attempt.go.
//   - writeAll stores what becomes of the claims, in batches.
//   - settleAll wakes parents and cancels children.
//   - One for each schedule submits its tasks.
//   - A heartbeat keeps the lease, and hears of cancels.
type worker struct {
	*Client
	name      string
	exec      executor.Executor
	queues    map[string]*queue    // by the hash of the function's name
	schedules map[string]*schedule // by key

	// These contexts end in this order.
	serving context.Context // when the drain starts
	running context.Context // when the drain's time is up; the functions' contexts end with it
	storing context.Context // when the worker is done with the database

	startDrain context.CancelCauseFunc

	// Both count claimAll too, so that neither is zero while claims are added.
	unended  sync.WaitGroup // claims whose end is not yet known
	unstored sync.WaitGroup // claims whose end is not yet stored

	claimNow, pollNow, settleNow, beatNow signal
	writes                                chan *write
	stalls                                stalls

	mu          sync.Mutex // also guards the queues' counts and sources
	claims      map[ticket]*claim
	unstoredErr error // why an outcome could not be stored
}

func (c *Client) newWorker(e executor.Executor, n int, fns []Handler) (*worker, error) {
	switch {
	case e == nil:
		return nil, invalid("the executor is nil")
	case n < 1:
		return nil, invalid("n is %d; it must be at least 1", n)
	case len(fns) == 0:
		return nil, invalid("Serve needs at least one function")
	}
	n = min(n, 10_000)
	w := &worker{
		Client: c, name: workerPrefix + rand.Text(), exec: e, queues: map[string]*queue{}, schedules: map[string]*schedule{},
		claimNow: newSignal(), pollNow: newSignal(), settleNow: newSignal(), beatNow: newSignal(),
		writes: make(chan *write), claims: map[ticket]*claim{},
	}
	listed := map[Handler]bool{} // by itself, and not only by way of On
	for i, fn := range fns {
		if fn == nil {
			return nil, invalid("function %d is nil", i)
		}
		d, err := fn.servable()
		if err != nil {
			return nil, err
		}
		s, isScheduled := fn.(*schedule)
		if isScheduled {
			if w.schedules[s.key] != nil {
				return nil, invalid("%.60q has two calendars with the same input; make one calendar of them", d.name)
			}
			w.schedules[s.key], fn = s, s.Handler
		}
		if q := w.queues[d.hash]; q != nil && (q.handler != fn || !isScheduled && listed[fn]) {
			return nil, invalid("two functions are named %.60q; give each a name of its own", d.name)
		}
		listed[fn] = listed[fn] || !isScheduled
		w.queues[d.hash] = &queue{definition: d, handler: fn, n: n, free: n}
	}
	return w, nil
}

// errDrained is the cause of a function's context at the end of a drain.
var errDrained = errors.New("riverexecutor: the worker is stopping, so the task will run again")

func (w *worker) serve() error {
	heartbeat, err := startHeartbeat(w)
	if err != nil {
		if w.serving.Err() != nil {
			return nil
		}
		return failure(w.serving, "starting to serve", err)
	}
	defer heartbeat.giveUpLease()

	running, interrupt := context.WithCancelCause(context.WithoutCancel(w.serving))
	storing, stopStoring := context.WithCancel(context.Background())
	w.running, w.storing = running, storing
	w.unended.Add(1)
	w.unstored.Add(1)
	var loops sync.WaitGroup
	loops.Go(func() { defer w.unstored.Done(); defer w.unended.Done(); w.claimAll() })
	loops.Go(w.writeAll)
	loops.Go(w.settleAll)
	for _, s := range w.schedules {
		loops.Go(func() { w.follow(s) })
	}
	loops.Go(heartbeat.run)
	loops.Go(func() { w.stalls.watch(storing) })
	loops.Go(func() {
		w.db.listen(storing, map[string]func([]byte){topicInserted: w.onInsert, topicCanceled: w.onCancel})
	})

	<-w.serving.Done()
	began := time.Now()
	allEnded, allStored := whenDone(&w.unended), whenDone(&w.unstored)
	pause(allEnded, w.drain)
	interrupt(errDrained)
	// A database that is away gets what is left of the drain, up to five
	// seconds, and five more.
	pause(allStored, min(max(w.drain-time.Since(began), 0), 5*time.Second)+5*time.Second)
	stopStoring()
	<-allStored.Done()
	loops.Wait()
	if w.unstoredErr != nil {
		return fmt.Errorf("riverexecutor: the drain could not store some results, so their tasks will run again: %w", w.unstoredErr)
	}
	return nil
}

// whenDone returns a context that ends when wg's count is zero.
func whenDone(wg *sync.WaitGroup) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() { defer cancel(); wg.Wait() }()
	return ctx
}
