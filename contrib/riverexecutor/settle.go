package riverexecutor

import (
	"context"
	"errors"
	"slices"
	"time"
)

// maxEvents is how many events one transaction settles.
const maxEvents = 1000

// settle does what follows from the ends of children and parents, and from
// suspensions. It takes one batch of events, and reports whether there was any.
// In one transaction, it:
//
//  1. counts the children's ends, and notes a step's first failure;
//  2. cancels the children of those steps, and of parents that have ended,
//     which adds events;
//  3. wakes each suspended parent whose steps have ended, or schedules it for
//     its last Sleep;
//  4. deletes the steps of the parents that have ended, and the events.
//
// An event commits with its cause, and step 3 looks at the rows as they are
// afterwards. So a parent wakes whether its last child ends before it is
// suspended, after, or at the same time. A child's end writes no row that its
// siblings' do, so it waits for no lock.
//
// If another transaction keeps a row locked, settle sets aside the events that
// need that row, and adds them to aside. It passes over those that are there.
func (db *database) settle(ctx context.Context, aside map[int64]bool) (found bool, err error) {
	events, err := query(ctx, db, db.reads, number, db.eventsSQL, maxEvents+len(aside))
	events = slices.DeleteFunc(events, func(event int64) bool { return aside[event] })
	if len(events) > 0 {
		err = db.settleEvents(ctx, events, aside)
	}
	return len(events) > 0 && err == nil, err
}

func (db *database) settleEvents(ctx context.Context, events []int64, aside map[int64]bool) error {
	switch err := db.transact(ctx, db.settleSQL, asJSON(events)); {
	case db.faultOf(err) != locked:
		return err
	case len(events) == 1:
		aside[events[0]] = true
		return nil
	}
	half := len(events) / 2
	return errors.Join(db.settleEvents(ctx, events[:half], aside), db.settleEvents(ctx, events[half:], aside))
}

// settleBacklog settles until no event is left, but for two seconds at most. If
// no worker was there to do that, the next could otherwise start children that
// are due to be canceled.
func (db *database) settleBacklog(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for more, aside := true, map[int64]bool{}; more; {
		more, _ = db.settle(ctx, aside) // settleAll tries again, and reports errors
	}
}

// settleAll settles whenever there may be events, until the worker is done with
// the database.
func (w *worker) settleAll() {
	var limit patience
	trouble := complaint{log: w.log, message: "parents cannot be woken; trying again"}
	aside, retried := map[int64]bool{}, time.Now()
	for {
		if time.Since(retried) > time.Second {
			aside, retried = map[int64]bool{}, time.Now()
		}
		select {
		case <-w.settleNow:
		case <-w.storing.Done():
			return
		}
		trouble.note(w.storing, limit.try(w.storing, func(ctx context.Context) error {
			settled, err := w.db.settle(ctx, aside)
			if settled {
				w.settleNow.send()
				w.pollNow.send()
			}
			return err
		}))
	}
}
