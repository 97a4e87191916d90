package riverexecutor

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/riverqueue/river/rivertype"
)

// A poller finds out which of a worker's queues have jobs to claim.
type poller struct {
	*worker
	lookedForDue time.Time
	version      []int64 // the database's, at the last look
}

const dueEvery = 500 * time.Millisecond

// poll looks for available jobs, unless nothing has been committed since it
// last did. Twice a second it also looks for jobs that have come due.
func (p *poller) poll(ctx context.Context) error {
	if time.Since(p.lookedForDue) >= dueEvery {
		p.lookedForDue = time.Now()
		p.settleNow.send()
		return p.findReady(ctx, rivertype.JobStateAvailable, rivertype.JobStateScheduled, rivertype.JobStateRetryable)
	}
	if p.db.versionSQL != "" {
		version, err := query(ctx, p.db, p.db.reads, number, p.db.versionSQL)
		if err != nil || slices.Equal(version, p.version) {
			return err
		}
		p.version = version
	}
	p.settleNow.send()
	return p.findReady(ctx, rivertype.JobStateAvailable)
}

// findReady looks for jobs that are due in any of the states. It only reads,
// and is one query however many functions there are, so an idle worker costs
// little.
func (w *worker) findReady(ctx context.Context, states ...rivertype.JobState) error {
	var queues []string
	for function := range w.queues {
		queues = append(queues, queuesOf(function)...)
	}
	ready, err := query(ctx, w.db, w.db.reads, (*source).columns, w.db.readySQL, asJSON(queues), w.undecodedKey(), asJSON(states))
	for _, s := range ready {
		w.markReady(s)
	}
	return err
}

func (w *worker) markReady(s source) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if q := w.queueOf(s.Queue); !slices.Contains(q.ready, s) {
		q.ready = append(q.ready, s)
	}
}

// servedQueue returns the queue that one of River's notifications names, if the
// worker serves it.
func (w *worker) servedQueue(notification []byte) (string, bool) {
	var n struct{ Queue string }
	err := json.Unmarshal(notification, &n)
	return n.Queue, err == nil && w.queueOf(n.Queue) != nil && slices.Contains(queuesOf(functionOf(n.Queue)), n.Queue)
}

func (w *worker) onInsert(notification []byte) {
	if name, ok := w.servedQueue(notification); ok {
		w.markReady(source{name, rivertype.JobStateAvailable})
		w.claimNow.send()
	}
}

func (w *worker) onCancel(notification []byte) {
	if _, ok := w.servedQueue(notification); ok {
		w.beatNow.send()
	}
}
