package riverexecutor

import (
	"context"
	"time"

	"github.com/riverqueue/river/rivertype"
)

// cancel asks River to cancel a task, and reports whether that has kept it from
// ever starting. If the database is away, it asks again later.
func (w *watcher) cancel(id ID) (canceled bool) {
	ctx, done, err := w.use(context.Background())
	if err != nil {
		return false
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	r, err := w.db.get(ctx, id.job())
	if err == nil && r.id() == id { // after a restore, the number may be another task's
		err = w.db.untilFree(ctx, func() error {
			job, err := w.db.river.JobCancel(ctx, r.job)
			canceled = err == nil && job.State == rivertype.JobStateCancelled && !r.HasSteps && r.Retries == 0
			return err
		})
	}
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.toCancel[id] = true
		w.wake.send()
		return false
	}
	if r.HasSteps {
		w.db.settleBacklog(ctx)
	}
	w.hint(r.job) // for the job's other futures
	return canceled
}

// cancelAgain repeats the requests that did not reach the database.
func (w *watcher) cancelAgain() {
	w.mu.Lock()
	ids := w.toCancel
	w.toCancel = map[ID]bool{}
	w.mu.Unlock()
	for id := range ids {
		w.cancel(id)
	}
}
