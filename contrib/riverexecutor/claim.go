package riverexecutor

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/riverqueue/river/rivertype"
)

// maxBatch is the most jobs of one function in a claim, and the most changes in
// one statement, whose jobs' numbers must fit in a notification.
const maxBatch = 300

// A queue is one of the functions that a worker serves.
type queue struct {
	definition
	handler Handler

	n     int
	free  int      // how many more of its tasks may be claimed
	ready []source // those that may have jobs to claim
}

// A source is the jobs of one queue in one state.
type source struct {
	Queue string             `json:"queue"`
	State rivertype.JobState `json:"state"`
}

func (s *source) columns() []any { return []any{&s.Queue, &s.State} }

// A want asks for jobs of a source. A claim takes the first N of all the
// sources of one function.
type want struct {
	source
	N int `json:"n"`
}

// A ticket identifies one claim of a job. Only the ticket of the latest claim
// can change the job, so a worker that wakes from a pause can do no harm.
type ticket struct {
	Job   int64  `json:"job"`
	Claim string `json:"claim"`
}

// A claim is a task that a worker has taken from the database.
type claim struct {
	ticket
	queueName string
	priority  int
	lost      int // attempts that ended with their worker
	args      []byte
	metadata
	seenBefore bool // whether this worker has failed to decode it

	// Tasks that are claimed together reach the executor in order of priority.
	ahead     *sync.WaitGroup // those that come before it, until they have
	submitted func()          // says that this one has, or never will

	ctx    context.Context // the function's
	cancel context.CancelCauseFunc
}

func (c *claim) columns() []any {
	return []any{&c.Job, &c.Claim, &c.queueName, &c.priority, &c.lost, &c.args, &c.metadata, &c.seenBefore}
}

// undecodedKey is the key in a job's metadata that says that this worker cannot
// decode the input. The worker passes over such a job.
func (w *worker) undecodedKey() string { return "undecoded by " + w.name }

// claimAll claims tasks until the drain starts.
func (w *worker) claimAll() {
	w.db.settleBacklog(w.serving)
	polls := time.NewTicker(w.db.fetchEvery)
	defer polls.Stop()
	var (
		forClaims, forPolls patience
		trouble             = complaint{log: w.log, message: "tasks cannot be claimed; trying again"}
		sweeper             = newSweeper(w)
		poller              = poller{worker: w}
	)
	for round, pollNow := 0, true; w.serving.Err() == nil; round++ {
		var err error
		if pollNow {
			sweeper.tidy()
			err = forPolls.try(w.serving, poller.poll)
		}
		if err == nil && w.serving.Err() == nil {
			// A claim that the drain cut short would leave its tasks with
			// nobody.
			err = forClaims.try(w.storing, func(ctx context.Context) error { return w.claimNext(ctx, round, pollNow) })
		}
		trouble.note(w.serving, err)
		if err != nil {
			pause(w.serving, retryTime)
		}
		select {
		case <-polls.C:
			pollNow = true
		case <-w.pollNow:
			pollNow = true
		case <-w.claimNow:
			pollNow = false
			w.linger()
		case <-w.serving.Done():
		}
	}
}

// linger waits a little for a queue with jobs to have half of its room free.
// Tasks end in bursts, and a claim for each would cost more than they do.
func (w *worker) linger() {
	isWorthAClaim := func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, q := range w.queues {
			if len(q.ready) > 0 && 2*q.free > q.n {
				return true
			}
		}
		return false
	}
	for limit := time.After(5 * time.Millisecond); !isWorthAClaim(); {
		select {
		case <-w.claimNow:
		case <-limit:
			return
		}
	}
}

// claimNext claims what is ready. Behind a closed gate it claims only awaited
// tasks, and only at a poll, since nothing says when those are ready.
func (w *worker) claimNext(ctx context.Context, round int, polled bool) error {
	isOpen, awaited := process.admits()
	if !isOpen {
		if !polled || len(awaited) == 0 {
			return nil
		}
		_, err := w.claim(ctx, round, w.db.claimAmongSQL, w.wantsOfAll(), asJSON(awaited))
		return err
	}
	wants := w.wantsOfReady()
	got, err := w.claim(ctx, round, w.db.claimSQL, wants)
	for _, want := range wants {
		if got[functionOf(want.Queue)] == want.N { // so there may be more
			w.markReady(want.source)
			w.claimNow.send()
		}
	}
	return err
}

// wantsOfReady takes the ready sources of each queue that has room.
func (w *worker) wantsOfReady() (wants []want) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, q := range w.queues {
		for ; q.free > 0 && len(q.ready) > 0; q.ready = q.ready[1:] {
			wants = append(wants, want{q.ready[0], min(q.free, maxBatch)})
		}
	}
	return wants
}

// wantsOfAll asks, with no state, for jobs of each queue that has room.
func (w *worker) wantsOfAll() (wants []want) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for function, q := range w.queues {
		for _, name := range queuesOf(function) {
			if q.free > 0 {
				wants = append(wants, want{source{Queue: name}, min(q.free, maxBatch)})
			}
		}
	}
	return wants
}

// claim runs one of the statements that claim jobs, starts a goroutine for each
// job, and counts them by function. If the answer is lost, the sweeper finds
// them.
func (w *worker) claim(ctx context.Context, round int, statement string, wants []want, more ...any) (got map[string]int, err error) {
	if len(wants) == 0 {
		return nil, nil
	}
	args := []any{asJSON(wants), w.undecodedKey(), asJSON([]string{strconv.Itoa(round), w.name}), w.name}
	claims, err := query(ctx, w.db, w.db.writes, (*claim).columns, statement, append(args, more...)...)
	got = map[string]int{}
	slices.SortFunc(claims, func(a, b claim) int { return a.priority - b.priority })
	var unsubmitted [5]sync.WaitGroup // for each priority, the tasks of a lower number
	for _, c := range claims {
		got[functionOf(c.queueName)]++
		for p := c.priority + 1; p < len(unsubmitted); p++ {
			unsubmitted[p].Add(1)
		}
		c.ahead, c.submitted = &unsubmitted[c.priority], sync.OnceFunc(func() {
			for p := c.priority + 1; p < len(unsubmitted); p++ {
				unsubmitted[p].Done()
			}
		})
		c.ctx, c.cancel = context.WithCancelCause(w.running)
		w.hold(&c)
		go w.see(&c)
	}
	return got, err
}

func (w *worker) hold(c *claim) {
	w.unended.Add(1)
	w.unstored.Add(1)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.claims[c.ticket] = c
	w.queueOf(c.queueName).free--
}

// release undoes hold, and makes room for the function's next task.
func (w *worker) release(c *claim) {
	c.cancel(nil)
	w.mu.Lock()
	delete(w.claims, c.ticket)
	w.queueOf(c.queueName).free++
	w.mu.Unlock()
	w.claimNow.send()
}

// queueOf returns the function that has the jobs of one of River's queues, or
// nil.
func (w *worker) queueOf(name string) *queue { return w.queues[functionOf(name)] }
