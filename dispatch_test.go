package executor

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A relay lasts only until its worker is scheduled, and no user can hold it up. So
// this test plays that worker, to have another retire while the intake is open.
func TestAPoolThatFallsBelowCoreDuringARelayStartsAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inits atomic.Int32
		fail := make(chan struct{})
		p := NewFixedPool(2, WithWorkerInit(func(context.Context) (any, func(), error) {
			if inits.Add(1) > 1 {
				return nil, nil, nil
			}
			<-fail
			return nil, nil, errors.New("no connection")
		}))
		defer p.Close()
		for range 2 {
			Go(t.Context(), p, func(context.Context) error { return nil })
			synctest.Wait()
		}
		p.lock()
		p.relaying = true
		p.unlockAndOpen()

		close(fail)
		synctest.Wait()
		require.NoError(t, p.Execute(t.Context(), func(context.Context) {}))
		assert.Equal(t, 2, p.Stats().Workers)

		p.lock()
		p.relaying = false
		p.unlock()
	})
}
