package executor

// A standing is how a task comes to ask the queue for room. It matters only to
// a fair queue and to WithMaxWait, which turn some away before the queue is
// full.
type standing uint8

const (
	asNewcomer    standing = iota
	asPatient              // a newcomer under Block
	asFirstInLine          // a blocked submitter's
	asOwed                 // a busy lane's
)

func newcomerUnder(policy RejectPolicy) standing {
	if b, ok := policy.(builtin); ok && b == block {
		return asPatient
	}
	return asNewcomer
}

// queueTakesLocked reports whether the queue has room for a task, whose job is
// j unless it is plain.
func (p *Pool) queueTakesLocked(j *job, as standing) bool {
	room := p.roomLocked()
	switch {
	case room <= 0:
		return false
	case p.tenants != nil && (as == asNewcomer || as == asOwed) && p.tenants.queuedLike(j) >= room:
		return false
	case as == asOwed, p.maxWait == 0:
		return true
	}
	// A newcomer that may wait longer than the first in the line must not pass
	// it.
	itsTurn := as == asFirstInLine || !p.waitsBehindLineLocked(j)
	return itsTurn && !p.forecastLocked(j).tooLong()
}

// roomLocked returns how many more tasks the queue can take. Tasks are queued
// beside idle workers while a wake-up is on its way, so each of those adds one.
func (p *Pool) roomLocked() int {
	q := p.queue
	room := q.capacity - q.len - q.reserved
	if p.cascades {
		room += min(len(p.idle), Unbounded-q.capacity)
	}
	return room
}
