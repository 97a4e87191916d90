package executor

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A worker is between the two halves of a poll for a few instructions, and no user can
// hold it there. So these tests play that worker. midPoll returns the future whose task it has
// claimed, and a function that lets it go on.
func midPoll(t *testing.T, p *Pool, fn func(context.Context) error) (polled *Future[struct{}], resume func()) {
	p.lock()
	w := p.newWorkerLocked(stepRun)
	p.unlock()
	var futures []*Future[struct{}]
	for range 2 * minHead {
		futures = append(futures, Go(t.Context(), p, fn))
	}
	p.lock()
	require.True(t, p.pollLocked(&w.runner))
	p.queue.openHead(w.job.Load())
	p.mu.Unlock()

	h := p.queue.head.Load() // and the worker's first task has succeeded
	i, ok := h.claim()
	require.True(t, ok)
	return futures[1], func() {
		w.takeFrom(h, i)
		go w.loop()
	}
}

func TestATaskThatIsBeingPolledHasStarted(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*Pool, *Future[struct{}]) (kept bool)
		cause     error
	}{
		"Cancel": {func(_ *Pool, f *Future[struct{}]) bool { return f.Cancel() }, context.Canceled},
		"ShutdownNow": {func(p *Pool, _ *Future[struct{}]) bool {
			return len(p.ShutdownNow()) > 2*minHead-2
		}, ErrStopped},
	} {
		t.Run(name, func(t *testing.T) {
			p := NewFixedPool(1)
			defer p.Close()
			polled, resume := midPoll(t, p, context.Cause)
			assert.False(t, c.meanwhile(p, polled), "it is too late to keep the task from starting")
			resume()
			_, err := polled.Get(t.Context())
			assert.ErrorIs(t, err, c.cause)
			assert.Equal(t, StatusFailed, polled.Status())
		})
	}
}

func TestJoinDoesNotRunATaskThatIsBeingPolled(t *testing.T) {
	p := NewFixedPool(1)
	defer p.Close()
	polled, resume := midPoll(t, p, func(context.Context) error { return nil })
	defer resume()
	lender := new(singleContext).init(t.Context(), &env{pool: p})
	assert.False(t, p.lend(t.Context(), &polled.job, &lender.taskContext).ran)
}
