package riverexecutor

import "context"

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
func (db *database) settle(ctx context.Context) (settled bool, err error) {
	events, err := query(ctx, db, db.reads, number, db.eventsSQL, maxEvents)
	if len(events) == 0 {
		return false, err
	}
	err = db.transact(ctx, db.settleSQL, asJSON(events))
	return err == nil, err
}

// settleAll settles whenever there may be events, until the worker is done with
// the database.
func (w *worker) settleAll() {
	var limit patience
	trouble := complaint{log: w.log, message: "parents cannot be woken; trying again"}
	for {
		select {
		case <-w.settleNow:
		case <-w.storing.Done():
			return
		}
		trouble.note(w.storing, limit.try(w.storing, func(ctx context.Context) error {
			settled, err := w.db.settle(ctx)
			if settled {
				w.settleNow.send()
				w.pollNow.send()
			}
			return err
		}))
	}
}
