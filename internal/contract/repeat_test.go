package contract

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

type calendarFunc func(time.Time) time.Time

func (f calendarFunc) Next(t time.Time) time.Time { return f(t) }

// every is a calendar with a time at each multiple of d.
func every(d time.Duration) executor.Calendar {
	return calendarFunc(func(t time.Time) time.Time { return t.Truncate(d).Add(d) })
}

type repeated = executor.ScheduledFuture[struct{}]

type repetition func(ctx context.Context, c *clockRig, fn func(context.Context) error, opts ...executor.RepeatOption) *repeated

// repetitions each start a quick function at 10 ms, 20 ms and so on.
var repetitions = map[string]repetition{
	"rate": func(ctx context.Context, c *clockRig, fn func(context.Context) error, opts ...executor.RepeatOption) *repeated {
		return c.sched.ScheduleAtFixedRate(ctx, 10*ms, 10*ms, fn, opts...)
	},
	"catch up": func(ctx context.Context, c *clockRig, fn func(context.Context) error, opts ...executor.RepeatOption) *repeated {
		return c.sched.ScheduleAtFixedRate(ctx, 10*ms, 10*ms, fn, append(opts, executor.CatchUp())...)
	},
	"delay": func(ctx context.Context, c *clockRig, fn func(context.Context) error, opts ...executor.RepeatOption) *repeated {
		return c.sched.ScheduleWithFixedDelay(ctx, 10*ms, 10*ms, fn, opts...)
	},
	"calendar": func(ctx context.Context, c *clockRig, fn func(context.Context) error, opts ...executor.RepeatOption) *repeated {
		return c.sched.ScheduleOn(ctx, every(10*ms), fn, opts...)
	},
}

func TestEachRepetitionKeepsItsOwnTime(t *testing.T) {
	for name, want := range map[string]struct{ slow, stalled []time.Duration }{
		"rate":     {[]time.Duration{10, 20, 55, 60, 70}, []time.Duration{10, 45, 50, 60, 70}},
		"catch up": {[]time.Duration{10, 20, 55, 55, 55, 60, 70}, []time.Duration{10, 45, 45, 45, 50, 60, 70}},
		"delay":    {[]time.Duration{10, 23, 68}, []time.Duration{10, 45, 55, 65}},
		"calendar": {[]time.Duration{10, 20, 60, 70}, []time.Duration{10, 45, 50, 60, 70}},
	} {
		bubble(t, name+"/slow run", func(t *testing.T) {
			c := newClock(t, 4)
			repetitions[name](bg, c, c.taking(3*ms, 35*ms))
			c.until(70 * ms)
			c.assertStarts(want.slow...)
		})
		bubble(t, name+"/stalled pool", func(t *testing.T) {
			c := newClock(t, 1)
			repetitions[name](bg, c, c.taking())
			c.after(15*ms, func(context.Context) error { time.Sleep(30 * ms); return nil })
			c.until(70 * ms)
			c.assertStarts(want.stalled...)
		})
	}
}

func TestASlowPeriodicTaskNeverOverlapsOrPilesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClock(t, 4)
		c.Prestart(4)
		c.sched.ScheduleAtFixedRate(bg, 0, time.Second, c.taking(5*time.Second, 5*time.Second, 5*time.Second))
		c.until(17 * time.Second)
		c.assertStarts(0, 5000, 10_000, 15_000, 16_000, 17_000)
	})
}

func TestAFailedRunIsReportedAndStopsOnlyOnRequest(t *testing.T) {
	for name, fault := range map[string]struct {
		fn   func() error
		want error
	}{
		"error":  {func() error { return errBoom }, errBoom},
		"panic":  {func() error { panic(errBoom) }, errBoom},
		"Goexit": {func() error { runtime.Goexit(); return nil }, executor.ErrGoexit},
	} {
		t.Run(name, func(t *testing.T) {
			forEach(t, repetitions, func(t *testing.T, repeat repetition) {
				goesOn, stops := newClock(t, 1), newClock(t, 1)
				failing := func(c *clockRig) func(context.Context) error {
					return func(ctx context.Context) error { _ = c.taking()(ctx); return fault.fn() }
				}
				going, stopped := repeat(bg, goesOn, failing(goesOn)), repeat(bg, stops, failing(stops), executor.StopOnError())
				goesOn.until(30 * ms)
				goesOn.assertStarts(10, 20, 30)
				assert.Equal(t, 10*ms, going.Delay())
				require.Len(t, goesOn.reports.all(), 3)
				assert.ErrorIs(t, goesOn.reports.all()[2], fault.want)
				assert.EqualValues(t, 4, goesOn.stats().Submitted)

				stops.assertStarts(10)
				assert.Equal(t, executor.StatusFailed, stopped.Status())
				assert.ErrorIs(t, stopped.Err(), fault.want)
				assert.Len(t, stops.reports.all(), 1)
			})
		})
	}
}

func TestWhatEndsARepetition(t *testing.T) {
	type scene struct {
		*clockRig
		f      *repeated
		cancel func()
	}
	for name, tc := range map[string]struct {
		end  func(s scene, ran bool)
		want error
		cuts bool // it ends the context of a run
	}{
		"Cancel":      {func(s scene, ran bool) { assert.Equal(s.t, !ran, s.f.Cancel()) }, context.Canceled, true},
		"context":     {func(s scene, _ bool) { s.cancel() }, context.Canceled, true},
		"Shutdown":    {func(s scene, _ bool) { _ = s.Shutdown(endedCtx()) }, executor.ErrStopped, false},
		"ShutdownNow": {func(s scene, _ bool) { s.ShutdownNow() }, executor.ErrStopped, true},
	} {
		for when, at := range map[string]time.Duration{"before a run": 5 * ms, "in a run": 11 * ms, "between runs": 15 * ms} {
			t.Run(name+" "+when, func(t *testing.T) {
				forEach(t, repetitions, func(t *testing.T, repeat repetition) {
					ctx, cancel := context.WithCancel(bg)
					defer cancel()
					c, ran := newClock(t, 2), at > 10*ms
					f := repeat(ctx, c, c.taking(2*ms))
					c.until(at)
					tc.end(scene{c, f, cancel}, ran)
					assert.ErrorIs(t, errOf(f.Get(bg)), tc.want)
					if when == "in a run" && !tc.cuts {
						at = 12 * ms
					}
					assert.Equal(t, at, time.Since(c.zero))
					if c.until(time.Second); ran {
						c.assertStarts(10)
						assert.Equal(t, executor.StatusFailed, f.Status())
					} else {
						c.assertStarts()
						assert.Equal(t, executor.StatusNotRun, f.Status())
					}
					assert.Empty(t, c.reports.all())
					assert.Zero(t, c.stats().Queued)
				})
			})
		}
	}
}

func TestARepetitionsDeadlineAndRefusalReachTheHandler(t *testing.T) {
	for _, deadline := range []time.Duration{11 * ms, 15 * ms} { // in a run, and between two
		forEach(t, repetitions, func(t *testing.T, repeat repetition) {
			ctx, cancel := context.WithTimeout(bg, deadline)
			defer cancel()
			c := newClock(t, 1, delayRoom(1))
			expiring := repeat(ctx, c, c.taking(2*ms))
			c.until(10 * ms)
			assert.Equal(t, executor.StatusRunning, expiring.Status())
			assertNotRun(t, repeat(bg, c, succeed).Future, executor.ErrSaturated) // a run keeps its place
			c.until(deadline)
			reports := c.reports.all()
			require.Len(t, reports, 2)
			assert.ErrorIs(t, reports[0], executor.ErrSaturated)
			assert.ErrorIs(t, reports[1], context.DeadlineExceeded)
			assert.ErrorIs(t, expiring.Err(), context.DeadlineExceeded)
			assert.NoError(t, errOf(c.after(0, succeed).Get(bg)))
		})
	}
}

func TestARepetitionKeepsItsTimesAcrossResize(t *testing.T) {
	forEach(t, repetitions, func(t *testing.T, repeat repetition) {
		c := newClock(t, 3, executor.WithKeepAlive(ms))
		c.Prestart(3)
		repeat(bg, c, c.taking())
		for i, n := range []int{1, 4, 0, 2} {
			c.until(time.Duration(10*i+5) * ms)
			require.NoError(t, c.Resize(n, max(n, 1)))
		}
		c.until(50 * ms)
		c.assertStarts(10, 20, 30, 40, 50)
	})
}

func TestEachRunHasAContextOfItsOwn(t *testing.T) {
	forEach(t, repetitions, func(t *testing.T, repeat repetition) {
		c := newClock(t, 1)
		var contexts log[context.Context]
		repeat(context.WithValue(bg, key{}, "v"), c, func(ctx context.Context) error { contexts.add(ctx); return ctx.Err() })
		c.until(20 * ms)
		require.Len(t, contexts.all(), 2)
		assert.Empty(t, c.reports.all())
		for _, ctx := range contexts.all() {
			assert.Equal(t, "v", ctx.Value(key{}))
			assert.ErrorContains(t, context.Cause(ctx), "returned")
		}
	})
}

func TestJitterNeverAccumulates(t *testing.T) {
	for _, name := range []string{"rate", "catch up", "calendar"} {
		bubble(t, name, func(t *testing.T) {
			c := newClock(t, 1)
			repetitions[name](bg, c, c.taking(), executor.Jitter(9*ms))
			c.until(2009 * ms)
			require.Len(t, c.starts.all(), 200)
			shifts := map[time.Duration]bool{}
			for i, start := range c.starts.all() {
				shift := start - time.Duration(i+1)*10*ms
				require.True(t, 0 <= shift && shift < 9*ms, "run %d is shifted by %v", i, shift)
				shifts[shift] = true
			}
			assert.Greater(t, len(shifts), 100)
		})
	}
}

func TestACalendarEndsTheRepetition(t *testing.T) {
	for name, tc := range map[string]struct {
		next func(time.Time) time.Time
		want error
	}{
		"runs out":    {func(time.Time) time.Time { return time.Time{} }, nil},
		"stands":      {func(t time.Time) time.Time { return t }, executor.ErrInvalid},
		"goes back":   {func(t time.Time) time.Time { return t.Add(-ms) }, executor.ErrInvalid},
		"panics":      {func(time.Time) time.Time { panic(errBoom) }, errBoom},
		"with Goexit": {func(time.Time) time.Time { runtime.Goexit(); return time.Time{} }, executor.ErrGoexit},
	} {
		for good := range 3 {
			if good == 0 && name == "with Goexit" {
				continue // that would be the test's goroutine
			}
			bubble(t, fmt.Sprint(name, " after ", good), func(t *testing.T) {
				c, left := newClock(t, 1), good
				f := c.sched.ScheduleOn(bg, calendarFunc(func(from time.Time) time.Time {
					c.Stats() // it may call the pool
					if left--; left < 0 {
						return tc.next(from)
					}
					return from.Add(10 * ms)
				}), c.taking())
				assert.ErrorIs(t, errOf(f.Get(bg)), tc.want)
				assert.Len(t, c.starts.all(), good)
				assert.Equal(t, tc.want != nil, len(c.reports.all()) == 1)
				assert.NoError(t, errOf(c.after(0, succeed).Get(bg)))
			})
		}
	}
}

func TestACalendarThatBlocksHoldsOneWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClock(t, 2)
		c.sched.ScheduleOn(bg, calendarFunc(func(from time.Time) time.Time {
			if from.After(c.zero) {
				time.Sleep(25 * ms)
			}
			return from.Add(10 * ms)
		}), c.taking())
		c.after(15*ms, c.taking())
		c.until(40 * ms)
		c.assertStarts(10, 15, 35)
	})
}

func TestBadSchedulesAreNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newClock(t, 1).sched
		var none *executor.ScheduledPool
		for _, tc := range []struct {
			f     *repeated
			names string
		}{
			{p.ScheduleAtFixedRate(bg, 0, 0, succeed), "period is 0s"},
			{p.ScheduleWithFixedDelay(bg, 0, -ms, succeed), "delay is -1ms"},
			{p.ScheduleAtFixedRate(bg, 0, ms, nil), "function"},
			{p.ScheduleAtFixedRate(noCtx, 0, ms, succeed), "context"},
			{none.ScheduleAtFixedRate(bg, 0, ms, succeed), "executor"},
			{p.ScheduleOn(bg, nil, succeed), "calendar"},
			{p.ScheduleWithFixedDelay(bg, 0, ms, succeed, executor.CatchUp()), "CatchUp"},
			{p.ScheduleOn(bg, every(ms), succeed, executor.CatchUp()), "CatchUp"},
			{p.ScheduleAtFixedRate(bg, 0, ms, succeed, executor.Jitter(-ms)), "jitter is -1ms"},
			{p.ScheduleAtFixedRate(bg, 0, ms, succeed, nil), "option 0"},
			{executor.Schedule[struct{}](bg, p, 0, nil), "function"},
		} {
			assert.Equal(t, executor.StatusNotRun, tc.f.Status())
			assertInvalid(t, tc.f.Err(), tc.names)
		}
	})
}

// A tripwire is a context that calls trip, once, the next time it is asked for Err.
type tripwire struct {
	context.Context
	trip atomic.Pointer[func()]
}

func (c *tripwire) Err() error {
	if trip := c.trip.Swap(nil); trip != nil {
		(*trip)()
	}
	return c.Context.Err()
}

func TestCancelCatchesARepetitionWhoseRunEndsDuringTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executor.NewSingleScheduled()
		defer p.Close()
		ctx, gate := &tripwire{Context: bg}, make(chan struct{})
		f := p.ScheduleWithFixedDelay(ctx, 0, time.Hour, func(context.Context) error { <-gate; return nil })
		synctest.Wait()
		endRun := func() { close(gate); synctest.Wait() }
		ctx.trip.Store(&endRun)
		assert.False(t, f.Cancel())
		assert.Zero(t, p.Stats().Queued)
		assert.ErrorIs(t, f.Err(), context.Canceled)
	})
}

// A calendar is asked after the last look that a run takes at its context and its pool.
func TestARepetitionThatIsEndedBetweenRunsEndsAtOnce(t *testing.T) {
	forEach(t, map[string]error{"Cancel": context.Canceled, "Shutdown": executor.ErrStopped}, func(t *testing.T, reason error) {
		p, start := executor.NewSingleScheduled(), time.Now()
		defer p.Close()
		var f atomic.Pointer[executor.ScheduledFuture[struct{}]]
		f.Store(p.ScheduleOn(bg, calendarFunc(func(now time.Time) time.Time {
			switch {
			case f.Load() == nil:
			case errors.Is(reason, context.Canceled):
				f.Load().Cancel()
			default:
				assert.Error(t, p.Shutdown(endedCtx()))
			}
			return now.Add(time.Hour)
		}), succeed))
		assert.ErrorIs(t, errOf(f.Load().Get(bg)), reason)
		assert.Equal(t, time.Hour, time.Since(start))
	})
}

func TestACalendarCountsFromTheLastTimeDue(t *testing.T) {
	aMinuteLater := calendarFunc(func(t time.Time) time.Time { return t.Add(time.Minute) })
	for name, c := range map[string]struct {
		run, jitter time.Duration
		want        int32
	}{
		"short runs":         {20 * time.Second, 0, 240},
		"jitter":             {20 * time.Second, 30 * time.Second, 240},
		"runs past the next": {90 * time.Second, 0, 120},
	} {
		bubble(t, name, func(t *testing.T) {
			var runs atomic.Int32
			newClock(t, 1).sched.ScheduleOn(bg, aMinuteLater, func(ctx context.Context) error {
				runs.Add(1)
				select {
				case <-time.After(c.run):
				case <-ctx.Done():
				}
				return nil
			}, executor.Jitter(c.jitter))
			time.Sleep(4*time.Hour + 59*time.Second)
			assert.Equal(t, c.want, runs.Load())
		})
	}
}

func TestACalendarThatHasMissedVeryManyTimesIsNotAskedForEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked, start := 0, time.Now()
		f := newClock(t, 1).sched.ScheduleOn(bg, calendarFunc(func(t time.Time) time.Time {
			if asked++; t.Sub(start) > time.Hour {
				return time.Time{}
			}
			return t.Add(ms)
		}), func(context.Context) error { time.Sleep(time.Hour); return nil })
		assert.NoError(t, errOf(f.Get(bg)))
		assert.Less(t, asked, 100_000)
	})
}
