package simulator

import (
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/executor/executor"
)

// A simulation is one contender in one scenario. Its times are in seconds.
type simulation struct {
	scenario
	pool    *executor.Pool
	submit  submitFunc
	rand    *rand.Rand
	backend backend

	began          time.Time
	now, arrival   float64
	offered, taken int
	met            int // calls that met their deadline
	quiet          [3]struct{ offered, met float64 }
	Result
}

func simulate(t *testing.T, sc scenario, enter contender, seed uint64) (result Result) {
	synctest.Test(t, func(*testing.T) {
		s := &simulation{scenario: sc, rand: rand.New(rand.NewPCG(seed, 1)), began: time.Now()}
		s.pool, s.submit = enter(sc)
		for _, ph := range sc.phases {
			synctest.Wait()
			s.backend.setMost(sc.most(ph))
			s.arrival = s.now + s.gap(ph)
			for range ph.seconds {
				s.runSecond(ph)
			}
		}
		synctest.Wait()
		stats := s.pool.Stats()
		s.Lost = 1 - float64(s.met)/float64(s.taken-stats.Queued-stats.Active)
		s.Share = sum(s.InTime) / sum(s.Possible)
		s.Quiet, s.HasTenants = s.worstQuiet(), sc.quirk.hasTenants()
		s.pool.ShutdownNow()
		s.backend.close()
		<-s.pool.Done()
		result = s.Result
	})
	return result
}

// most returns how many calls the backend has in flight before it refuses one.
func (sc scenario) most(ph phase) int {
	switch {
	case sc.quirk == failsFast:
		return sc.capacity
	case sc.quirk == refuses && ph.capacity == down:
		return 0
	}
	return math.MaxInt
}

func (s *simulation) worstQuiet() float64 {
	if !s.quirk.hasTenants() {
		return 0
	}
	worst := 1.0
	for _, q := range s.quiet {
		worst = min(worst, q.met/q.offered)
	}
	return worst
}

// withTenant draws the tenant of c.
func (s *simulation) withTenant(ctx context.Context, c *call, ph phase) context.Context {
	name := "flooder"
	if i := int(s.rand.Float64() * ph.load / .05); i < len(s.quiet) {
		name, c.met = strconv.Itoa(i), &s.quiet[i].met
		s.quiet[i].offered++
	} else if s.quirk == turncoats {
		name += strconv.Itoa(int(s.now / 5))
	}
	return executor.ContextWithTenant(ctx, name, 1)
}

func (s *simulation) runSecond(ph phase) {
	capacity := float64(s.capacity) * ph.capacity
	work := func(inFlight float64) float64 { return s.curve(inFlight, capacity) }
	var possible, inTime float64
	for end := float64(len(s.InTime) + 1); s.now < end; {
		synctest.Wait()
		if ph.closedLoop() {
			s.fill(ph)
		}
		var finished *call
		s.now, finished = s.backend.advance(s.now, min(s.arrival, end), work)
		time.Sleep(duration(s.now) - time.Since(s.began))
		switch {
		case finished != nil:
			if s.deadline == 0 || s.now-finished.arrived <= s.deadline {
				inTime += finished.work
				s.met++
				if finished.met != nil {
					*finished.met++
				}
			}
			close(finished.done)
		case s.now == s.arrival:
			work, _ := s.offer(ph)
			possible += work
			s.arrival = s.now + s.gap(ph)
		}
	}
	if ph.overloaded() {
		possible = capacity
	}
	s.InTime, s.Possible = append(s.InTime, inTime), append(s.Possible, possible)
}

// fill keeps a thousand tasks unfinished, or as many as are accepted.
func (s *simulation) fill(ph phase) {
	for stats := s.pool.Stats(); stats.Queued+stats.Active < 1000; stats = s.pool.Stats() {
		if _, accepted := s.offer(ph); !accepted {
			return
		}
		synctest.Wait()
	}
}

// gap draws the time until the next arrival.
func (s *simulation) gap(ph phase) float64 {
	rate := ph.load * float64(s.capacity) / s.service
	if cycle := math.Mod(s.now, 5); s.quirk == bursts && cycle >= 4 && cycle < 4.1 {
		rate *= 8
	}
	return s.rand.ExpFloat64() / rate
}

func (s *simulation) offer(ph phase) (work float64, accepted bool) {
	s.offered++
	c := &call{id: s.offered, arrived: s.now, work: s.service * ph.service * s.noise(s.rand)}
	ctx, cancel := context.Background(), func() {}
	if s.deadline > 0 {
		ctx, cancel = context.WithTimeout(ctx, duration(s.deadline))
	}
	if s.quirk.hasTenants() {
		ctx = s.withTenant(ctx, c, ph)
	}
	// The context of a call that fails is left to expire. A cancel would say that its caller had left.
	accepted = s.submit(ctx, func(context.Context) error {
		err := s.backend.serve(c)
		if err == nil {
			cancel()
		}
		return err
	})
	if accepted {
		s.taken++
	} else {
		cancel()
	}
	return c.work, accepted
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * 1e9) }

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
