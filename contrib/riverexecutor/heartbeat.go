package riverexecutor

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"
)

// The causes with which a heartbeat cancels a function's context.
var (
	errCanceled = errors.New("riverexecutor: the task was canceled")
	errTaken    = errors.New("riverexecutor: the worker was silent for longer than its lease, and has lost the task")
)

// A heartbeat renews a worker's lease, cancels the functions whose tasks have
// been canceled or taken away, and revokes the leases of silent workers.
type heartbeat struct {
	*worker
	conns    conns // its own, since blocked submitters may hold all of the client's
	interval time.Duration
	silences silences
}

// startHeartbeat takes out the worker's lease.
func startHeartbeat(w *worker) (*heartbeat, error) {
	conns, err := w.db.connect()
	if err != nil {
		return nil, err
	}
	h := &heartbeat{worker: w, conns: conns, interval: min(w.lease/4, time.Second)}
	if _, err := h.beat(w.serving); err != nil {
		return nil, errors.Join(err, h.conns.close())
	}
	return h, nil
}

// giveUpLease lets any worker take what this one has failed to give back. If it
// fails, the lease runs out.
func (h *heartbeat) giveUpLease() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = h.db.exec(ctx, h.conns, h.db.revokeSQL, h.name, int64(math.MaxInt64))
	_ = h.conns.close()
}

func (h *heartbeat) run() {
	ticker := time.NewTicker(h.interval)
	defer ticker.Stop()
	trouble := complaint{log: h.log, message: "the lease cannot be renewed; trying again"}
	for {
		leases, err := hedge(h.storing, h.interval, h.beat)
		trouble.note(h.storing, err)
		for _, l := range h.silences.expired(leases, h.interval) {
			ctx, cancel := context.WithTimeout(h.storing, h.interval)
			_, _ = h.db.exec(ctx, h.conns, h.db.revokeSQL, l.worker, l.renewed) // if it fails, the next beat tries again
			cancel()
		}
		select {
		case <-ticker.C:
		case <-h.beatNow:
			pause(h.storing, 20*time.Millisecond) // cancels come in bursts
		case <-h.storing.Done():
			return
		}
	}
}

// beat renews the lease and checks the claims. It returns every worker's lease.
func (h *heartbeat) beat(ctx context.Context) ([]lease, error) {
	if _, err := h.db.exec(ctx, h.conns, h.db.renewSQL, h.name, int64(h.lease)); err != nil {
		return nil, err
	}
	if err := h.checkClaims(ctx); err != nil {
		return nil, err
	}
	return query(ctx, h.db, h.conns, (*lease).columns, h.db.leasesSQL)
}

func (h *heartbeat) checkClaims(ctx context.Context) error {
	h.mu.Lock()
	unconfirmed := maps.Clone(h.claims)
	h.mu.Unlock()
	if len(unconfirmed) == 0 {
		return nil
	}
	var jobs []int64
	for t := range unconfirmed {
		jobs = append(jobs, t.Job)
	}
	slices.Sort(jobs)
	type held struct {
		ticket
		canceled bool
	}
	current, err := query(ctx, h.db, h.conns, func(c *held) []any { return []any{&c.Job, &c.Claim, &c.canceled} }, h.db.heldSQL, asJSON(jobs))
	if err != nil {
		return err
	}
	for _, job := range current {
		if c := unconfirmed[job.ticket]; c != nil && job.canceled {
			c.cancel(errCanceled)
		}
		delete(unconfirmed, job.ticket)
	}
	for _, c := range unconfirmed {
		c.cancel(errTaken)
	}
	return nil
}

// hedge calls f, and returns the first success or that call's error. The call
// gets ten seconds, since the database may be slow. But its connection may be
// dead, so after interval, short calls are made beside it on another.
func hedge[T any](ctx context.Context, interval time.Duration, f func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var (
		second    sync.WaitGroup
		value     T
		succeeded bool
	)
	second.Go(func() {
		for wait := interval; !succeeded && pause(ctx, wait); wait = interval / 10 {
			short, stop := context.WithTimeout(ctx, interval*3/2)
			v, err := f(short)
			stop()
			value, succeeded = v, err == nil
		}
		cancel()
	})
	v, err := f(ctx)
	cancel()
	second.Wait()
	if succeeded {
		return value, nil
	}
	return v, err
}
