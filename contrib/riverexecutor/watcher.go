package riverexecutor

import (
	"context"
	"encoding/json"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor/internal/observe"
	"github.com/executor/executor/internal/shrink"
)

// A watcher ends a client's futures, from one goroutine. The rows are the
// truth, and it reads them all from time to time. A hint, which may be lost,
// has it read some sooner.
type watcher struct {
	*Client
	wake  signal
	start func() // starts its goroutines, once

	mu       sync.Mutex
	closed   bool
	waiters  shrink.Map[int64, []*waiter] // by job
	parents  shrink.Map[int64, bool]      // those of the jobs that have been seen waiting for steps
	newest   []int64                      // the last few jobs added, at lastAdd and before
	lastAdd  time.Time
	hints    map[int64]bool
	toCancel map[ID]bool // tasks whose Cancel did not reach the database
}

// A waiter refers to a future weakly, so that one that nobody can observe is
// collected, and then no longer polled for.
type waiter struct {
	id      ID
	job     int64
	promise func() anyPromise // nil once it has been collected
	pinned  anyPromise        // set once there is an observer who may not hold the future
	cleanup runtime.Cleanup
	index   int // among its job's waiters
}

// anyPromise is a promise, without its type.
type anyPromise interface {
	update(ID, row)
	Drop(error) bool
}

const (
	maxRead    = 5000 // jobs in one query
	maxNewest  = 32
	parentCost = 16 // a parent may sleep for months, so it is polled for this many times less often
)

func newWatcher(c *Client) *watcher {
	w := &watcher{Client: c, wake: newSignal(), hints: map[int64]bool{}, toCancel: map[ID]bool{}}
	w.start = sync.OnceFunc(func() {
		go w.run()
		c.calls.users.Go(func() { c.db.listen(c.calls.life, map[string]func([]byte){topicEnded: w.onEnded}) })
	})
	return w
}

// watch has w end a future that has not yet been shared. The caller is using
// the client.
func watch[T any](w *watcher, id ID, p promise[T]) {
	ref := weak.Make(p.Promise)
	f := &waiter{id: id, job: id.job(), promise: func() anyPromise {
		if p := ref.Value(); p != nil {
			return promise[T]{p}
		}
		return nil
	}}
	observe.Notify(p.Promise, func() { w.pin(f) })
	f.cleanup = runtime.AddCleanup(p.Promise, w.forget, f)
	if !w.add(f) {
		f.cleanup.Stop()
		p.Drop(ErrClosed)
	}
}

func (w *watcher) add(f *waiter) bool {
	w.start()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return false
	}
	job := f.job
	f.index = len(w.waiters.Get(job))
	w.waiters.Set(job, append(w.waiters.Get(job), f))
	w.newest, w.lastAdd = append(w.newest[max(len(w.newest)-maxNewest+1, 0):], job), time.Now()
	w.wake.send()
	return true
}

func (w *watcher) pin(f *waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f.pinned = f.promise()
}

// forget removes a future that has ended or been collected.
func (w *watcher) forget(f *waiter) {
	f.cleanup.Stop() // or the cleanup would keep a pinned promise for ever
	w.mu.Lock()
	defer w.mu.Unlock()
	job := f.job
	all := w.waiters.Get(job)
	switch last := len(all) - 1; {
	case f.index > last || all[f.index] != f: // it has been removed already
	case last == 0:
		w.waiters.Delete(job)
		w.parents.Delete(job)
	default:
		all[last].index = f.index
		all[f.index], all[last] = all[last], nil
		w.waiters.Set(job, all[:last])
	}
}

func (w *watcher) onEnded(notification []byte) {
	var jobs []int64
	if json.Unmarshal(notification, &jobs) == nil {
		w.hint(jobs...)
	}
}

// hint says that jobs may have ended.
func (w *watcher) hint(jobs ...int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, job := range jobs {
		if w.waiters.Get(job) != nil {
			w.hints[job] = true
			w.wake.send()
		}
	}
}

func (w *watcher) close() {
	w.mu.Lock()
	waiters := w.waiters
	w.closed, w.waiters = true, shrink.Map[int64, []*waiter]{}
	w.mu.Unlock()
	for all := range waiters.Values {
		for _, f := range all {
			f.cleanup.Stop()
			if p := f.promise(); p != nil {
				p.Drop(ErrClosed)
			}
		}
	}
}

// run is the watcher's goroutine. Close does not wait for it, so that a
// callback may call Close.
func (w *watcher) run() {
	life := w.calls.life
	defer func() {
		if life.Err() == nil { // a callback has called Goexit
			go w.run()
		}
	}()
	var (
		limit   patience
		trouble = complaint{log: w.log, message: "results cannot be read; futures go on waiting"}
		poll    <-chan time.Time // nil while there is nothing to poll for
		polled  polls
	)
	for {
		if poll == nil && !w.isIdle() {
			poll = time.After(w.db.pollEvery)
		}
		var jobs []int64
		select {
		case <-life.Done():
			return
		case <-w.wake:
			jobs = w.takeHints()
		case <-poll:
			poll = nil
			w.cancelAgain()
			jobs = w.toPoll(&polled)
		}
		if len(jobs) == 0 {
			continue
		}
		err := w.look(life, &limit, jobs)
		trouble.note(life, err)
		if err != nil {
			pause(life, retryTime)
		} else if poll != nil && len(jobs) > 10 { // results are coming thick and fast, so fewer and larger queries will do
			pause(life, 20*time.Millisecond)
		}
	}
}

func (w *watcher) isIdle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.waiters.Len() == 0 && len(w.toCancel) == 0
}

func (w *watcher) takeHints() []int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.hints) == 0 {
		return nil
	}
	jobs := slices.Collect(maps.Keys(w.hints))
	w.hints = map[int64]bool{}
	return jobs
}

// polls is when all jobs were last polled for, without the parents and with
// them.
type polls struct{ others, parents time.Time }

// toPoll returns all the jobs that have a future, if their number allows that
// so soon after last, which it then sets. Otherwise it returns the newest, so
// that a short task's round trip does not grow with the futures that wait.
func (w *watcher) toPoll(last *polls) (jobs []int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	isDue := func(since time.Time, cost int) bool {
		return time.Since(since) >= w.db.pollEvery+time.Duration(cost)*w.db.pollEach
	}
	if parents := w.parents.Len(); isDue(last.others, w.waiters.Len()-parents/2) {
		last.others = time.Now()
		withParents := isDue(last.parents, parents*parentCost)
		if withParents {
			last.parents = last.others
		}
		for all := range w.waiters.Values {
			if job := all[0].job; withParents || !w.parents.Get(job) {
				jobs = append(jobs, job)
			}
		}
	} else if time.Since(w.lastAdd) < time.Second {
		jobs = slices.DeleteFunc(slices.Clone(w.newest), func(job int64) bool { return w.waiters.Get(job) == nil })
	}
	return jobs
}

// lookUntil gives the futures their results until a drain has ended, and then
// those that it has stored. The watcher's own goroutine cannot, if it is in a
// callback that has called Close. Futures that it misses get ErrClosed.
func (w *watcher) lookUntil(drained context.Context) {
	for polled := (polls{time.Now(), time.Now()}); pause(drained, retryTime); {
		_ = w.look(drained, new(patience), w.toPoll(&polled))
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = w.look(ctx, new(patience), w.toPoll(new(polls)))
}

// look reads jobs, and tells their futures.
func (w *watcher) look(ctx context.Context, limit *patience, jobs []int64) error {
	slices.Sort(jobs)
	for some := range slices.Chunk(jobs, maxRead) {
		var rows []row
		err := limit.try(ctx, func(ctx context.Context) error {
			ctx, done, err := w.use(ctx)
			if err != nil {
				return err
			}
			defer done()
			rows, err = w.db.changed(ctx, some)
			return err
		})
		if err != nil {
			return err
		}
		for _, r := range rows {
			w.tell(r)
		}
	}
	return nil
}

// tell passes a row on to its futures, and forgets each once it has ended.
func (w *watcher) tell(r row) {
	w.mu.Lock()
	waiters := slices.Clone(w.waiters.Get(r.job))
	if r.state == rivertype.JobStatePending && len(waiters) > 0 {
		w.parents.Set(r.job, true)
	}
	w.mu.Unlock()
	for _, f := range waiters {
		if p := f.promise(); p != nil {
			p.update(f.id, r)
		}
		if r.isFinal() {
			w.forget(f)
		}
	}
}
