package executor

// This file runs tasks on goroutines that are not workers.

// runOnCallerLocked unlocks the pool and runs j, which is moving, on the calling
// goroutine: in lender's place if there is one, and otherwise beside the workers.
func (p *Pool) runOnCallerLocked(j *job, lender *run) {
	r := &runner{pool: p, seat: &p.stateless, lender: lender, onCaller: true}
	if lender != nil {
		r.seat = lender.seat.Load()
	}
	r.assignLocked(entry{job: j})
	p.ctl.hold()
	p.runners.PushBack(r)
	p.onCaller++
	r.serve(p.unlock)
}

// serve calls first, then runs the runner's task and any that follow it, and
// releases the runner's hold. If a callback ends the goroutine while a task is
// still assigned, that task goes on with a goroutine of its own.
func (r *runner) serve(first func()) {
	defer func() {
		if r.task.isZero() {
			r.pool.release()
		} else {
			go r.serve(func() {})
		}
	}()
	for first(); !r.task.isZero(); {
		r.serveOne()
	}
}

// serveOne runs the runner's task. A lane's next task may follow on a caller's
// goroutine, but not in a borrowed place, which is for the borrower's own work.
func (r *runner) serveOne() {
	p, follow := r.pool, false
	defer func() {
		p.lock()
		if j := r.finishLocked(follow); j != nil {
			p.endLocked(j)
		}
		if r.task.isZero() {
			p.runners.Remove(r)
			p.onCaller--
			p.returnPlaceLocked(r.lender)
		}
		p.unlock()
	}()
	r.perform()
	follow = r.lender == nil
}

// runLoose runs tasks off any pool, and after them those that follow in their lanes.
func runLoose(todo []Task) {
	defer func() {
		if len(todo) > 0 {
			go runLoose(todo) // one of them ended this goroutine
		}
	}()
	for len(todo) > 0 {
		t := todo[0]
		todo = todo[1:]
		t.runLoose(&todo)
	}
}

func (t Task) runLoose(follow *[]Task) {
	j := t.job
	if !j.claimLoose(t.links) {
		t.catchUp(follow)
		return
	}
	r := runner{seat: noSeat, task: entry{job: j}}
	defer func() {
		j.err, j.fate = r.err, slotsPassed
		j.links.passSlotsTo(follow)
		j.settle(nil)
	}()
	r.perform()
}
