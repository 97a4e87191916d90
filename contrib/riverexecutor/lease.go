package riverexecutor

import "time"

// A lease is a worker's row in the table of leases. Times are in milliseconds
// on the database's clock, so the workers' clocks need not agree.
type lease struct {
	worker       string
	length       time.Duration
	renewed, now int64
}

func (l *lease) columns() []any { return []any{&l.worker, (*int64)(&l.length), &l.renewed, &l.now} }

// silences is one worker's view of how long the others have been silent.
//
// A worker cannot renew its lease while the database is away or locked, and
// when that ends, whoever gets in first would find every other lease run out.
// So silence counts only while the observer's own heartbeats have been on time.
type silences struct {
	watchedSince map[string]int64 // by worker
	lastBeat     int64
}

// expired takes the leases that a heartbeat has read, or none if it failed, and
// returns those that have run out. interval is the time between heartbeats.
func (s *silences) expired(leases []lease, interval time.Duration) (expired []lease) {
	elapsed := func(from, to int64) time.Duration { return time.Duration(to-from) * time.Millisecond }
	watchedSince := make(map[string]int64, len(leases))
	for _, l := range leases {
		since, known := s.watchedSince[l.worker]
		if late := elapsed(s.lastBeat, l.now) - interval; !known || late > l.length/4 {
			since = l.now
		}
		watchedSince[l.worker] = since
		if elapsed(max(since, l.renewed), l.now) > l.length {
			expired = append(expired, l)
		}
	}
	s.watchedSince = watchedSince
	if len(leases) > 0 {
		s.lastBeat = leases[0].now
	}
	return expired
}
