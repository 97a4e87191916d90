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

// poll looks for available jobs, unless nothing has been committed since it last
// did. Once a second it also looks for jobs that have come due.
func (p *poller) poll(ctx context.Context) error {
	if time.Since(p.lookedForDue) >= time.Second {
		p.lookedForDue = time.Now()
		return p.findReady(ctx, rivertype.JobStateAvailable, rivertype.JobStateScheduled, rivertype.JobStateRetryable)
	}
	if p.db.versionSQL != "" {
		version, err := query(ctx, p.db, p.db.reads, number, p.db.versionSQL)
		if err != nil || slices.Equal(version, p.version) {
			return err
		}
		p.version = version
	}
	return p.findReady(ctx, rivertype.JobStateAvailable)
}

// findReady looks for jobs that are due in any of the states. It only reads, and
// is one query however many functions there are, so an idle worker costs little.
func (w *worker) findReady(ctx context.Context, states ...rivertype.JobState) error {
	var sources []source
	for name := range w.queues {
		for _, state := range states {
			sources = append(sources, source{name, state})
		}
	}
	ready, err := query(ctx, w.db, w.db.reads, (*source).columns, w.db.readySQL, list(sources), w.undecodedKey())
	for _, s := range ready {
		w.markReady(s)
	}
	return err
}

func (w *worker) markReady(s source) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if q := w.queues[s.Queue]; !slices.Contains(q.ready, s.State) {
		q.ready = append(q.ready, s.State)
	}
}

// servedQueue returns the queue that one of River's notifications names, if the
// worker serves it.
func (w *worker) servedQueue(notification []byte) (string, bool) {
	var n struct{ Queue string }
	err := json.Unmarshal(notification, &n)
	return n.Queue, err == nil && w.queues[n.Queue] != nil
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
