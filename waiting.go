package executor

import (
	"fmt"
	"iter"

	"github.com/executor/executor/internal/monitor"
)

// A scan lists a pool's waiting tasks for the inspect page. There may be a
// million, so it copies scanBatch at a time, and unlocks between batches. If
// the task at which it paused has moved meanwhile, it skips the rest of that
// task's list.
type scan struct {
	visit        func(monitor.Task)
	lock, unlock func()
	batch        []monitor.Task
}

const scanBatch = 1024

func (m monitored) Waiting(visit func(monitor.Task)) {
	p := m.pool
	s := &scan{visit: visit, lock: p.lock, unlock: p.unlock}
	s.lock()
	s.queue(p.queue)
	s.jobs(p.next.All, p.next.Len(), monitor.ForWorker, nil)
	s.jobs(p.line.All, p.line.Len(), monitor.ForRoom, nil)
	s.jobs(p.policyJobs.All, p.policyJobs.Len(), monitor.ForRoom, nil)
	s.jobs(p.tokenless.All, p.tokenless.Len(), monitor.ForRateOrResume, nil)
	lanes := s.lanes(p)
	s.unlock()
	for _, l := range lanes {
		s.backlog(l)
	}
	s.flush()
	if m := p.monitor.Load(); m != nil {
		m.Blocked(func(t monitor.Task) { s.batch = append(s.batch, t); s.flush() })
	}
}

// flush visits the batch, under no lock.
func (s *scan) flush() {
	for _, t := range s.batch {
		t.Context = valuesOf(t.Context)
		t.Tenant = tenancyIn(t.Context).name
		s.visit(t)
	}
	s.batch = s.batch[:0]
}

// pause unlocks for a moment, if the batch is full.
func (s *scan) pause() {
	if len(s.batch) >= scanBatch {
		s.unlock()
		s.flush()
		s.lock()
	}
}

// add adds a task to the batch. holder is the lane in whose backlog the task
// is, or nil.
func (s *scan) add(e entry, where monitor.Where, holder *lane) {
	t := monitor.Task{Where: where, Key: holder.keyOrNil()}
	if j := e.job(); j == nil {
		plainTask(e).describe(&t)
	} else {
		j.describe(&t)
		j.links.hasSlot(func(l *lane) bool {
			if t.Key == nil {
				t.Key = l.keyOrNil()
			}
			return t.Key != nil
		})
	}
	s.batch = append(s.batch, t)
}

// jobs adds the jobs of a list, of which there are n now. Stopping after so
// many keeps submitters from making the scan endless.
func (s *scan) jobs(all iter.Seq[*job], n int, where monitor.Where, holder *lane) {
	for j := range all {
		at := j.at.Load()
		s.add(j.entry(), where, holder)
		s.pause()
		if n--; n == 0 || j.at.Load() != at {
			return
		}
	}
}

func (s *scan) queue(q *Queue) {
	if q.order != nil {
		s.jobs(q.order.all, q.len, monitor.ForWorker, nil)
		return
	}
	for e := range q.fifo.Scan(q.len + q.dead) {
		if !q.isDead(e) {
			s.add(e, monitor.ForWorker, nil)
			s.pause()
		}
	}
}

func (s *scan) lanes(p *Pool) (lanes []*lane) {
	n := p.lanes.Len()
	for e := range p.lanes.All {
		lanes = append(lanes, e.lane)
		if len(lanes) == n {
			break
		}
		if len(lanes)%scanBatch == 0 {
			s.unlock()
			s.lock()
		}
	}
	return lanes
}

func (s *scan) backlog(l *lane) {
	s.lock, s.unlock = l.mu.Lock, l.mu.Unlock
	s.lock()
	where := l.waitsForLocked()
	s.jobs(l.backlog.jobs.All, l.backlog.jobs.Len(), where, l)
	for some := range l.backlog.plain.Segments {
		for _, t := range some {
			s.add(entry(t), where, l)
		}
		s.pause()
	}
	s.unlock()
}

// waitsForLocked returns what the lane's backlog waits for.
func (l *lane) waitsForLocked() monitor.Where {
	for m := range l.allLimits {
		if m.mu != l.mu {
			break // its fields need another lock
		}
		if m.Paused || m.Interval != 0 && (m != l.limits || l.active < l.width) {
			return monitor.ForRateOrResume
		}
	}
	return monitor.ForLimit
}

// keyOrNil returns the key that the lane belongs to or submits to, or nil. l
// may be nil.
func (l *lane) keyOrNil() fmt.Stringer {
	switch {
	case l == nil:
		return nil
	case l.key != nil:
		return l.key
	}
	for in := l.inner; in != nil; in = in.spec().inner {
		if key, ok := in.(laneKey); ok {
			return key
		}
	}
	return nil
}

// recordBlockedLocked records that t's submitter waits for room in the lane,
// until undo is called.
func (l *lane) recordBlockedLocked(t Task) (undo func()) {
	m, j := monitorOf(l.lastPool.Load()), t.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if m == nil || j.at.Load() != nil { // a canceled job may be losing its function
		return func() {}
	}
	blocked := monitor.Task{Where: monitor.ForRoom, Key: l.keyOrNil()}
	j.describe(&blocked)
	return m.Block(blocked)
}
