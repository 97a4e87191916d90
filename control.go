package executor

import (
	"strconv"
	"sync/atomic"
)

// State is where a pool is in its life. It only ever moves forward.
type State int

// The states of a pool.
const (
	StateRunning    State = iota // accepts tasks and runs them
	StateShutdown                // refuses tasks, and finishes those it has
	StateStopped                 // refuses tasks, has dropped the queued and cancelled the running
	StateTerminated              // every task has ended and every worker has gone
)

// String returns "running", "shutdown", "stopped" or "terminated".
func (s State) String() string {
	return enumName("State", int(s), "running", "shutdown", "stopped", "terminated")
}

func enumName(kind string, value int, names ...string) string {
	if value < 0 || value >= len(names) {
		return kind + "(" + strconv.Itoa(value) + ")"
	}
	return names[value]
}

// A control word is the only home of a pool's run state and worker count:
//
//	bits 63-62  the State
//	bits 61-31  holds
//	bits 30-0   workers
//
// A hold is anything other than a worker that termination must wait for: a
// retired worker that has yet to exit, a run on a caller's goroutine, a task
// that a policy or a lane has, an end that is still being reported. A queued
// task needs none, because a queue that has tasks has a worker. So termination
// is the single step from "shut down or stopped, no holds, no workers", and
// whoever releases the last hold takes it, without a lock.
//
// The worker count and the first two steps of the state change only under
// Pool.mu.
type control struct{ word atomic.Uint64 }

const (
	oneHold    = 1 << 31
	stateShift = 62
)

func (c *control) state() State { return State(c.word.Load() >> stateShift) }
func (c *control) workers() int { return int(c.word.Load() & (oneHold - 1)) }
func (c *control) addWorker()   { c.word.Add(1) }
func (c *control) hold()        { c.word.Add(oneHold) }

// retireWorker turns a worker into a hold, which its goroutine releases last of all.
func (c *control) retireWorker() { c.word.Add(oneHold - 1) }

// advance moves the state forward to s. The caller has Pool.mu and a hold.
func (c *control) advance(s State) {
	if now := c.state(); now < s {
		c.word.Add(uint64(s-now) << stateShift)
	}
}

// release gives up a hold, and reports whether that terminated the pool. If the
// swap fails, somebody has taken a new hold, and their release will try again.
func (c *control) release() (terminated bool) {
	word := c.word.Add(^uint64(oneHold - 1))
	return (word == uint64(StateShutdown)<<stateShift || word == uint64(StateStopped)<<stateShift) &&
		c.word.CompareAndSwap(word, uint64(StateTerminated)<<stateShift)
}
