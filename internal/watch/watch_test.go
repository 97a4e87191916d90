package watch_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor/internal/serial"
	"github.com/executor/executor/internal/watch"
)

type target func()

func (t target) ContextEnded(*serial.Queues) { t() }

func TestTargetsThatStillWatchAreToldOnceAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var told []int
		watches := make([]watch.Watch, 4)
		for i := range watches {
			watches[i].Start(ctx, target(func() { told = append(told, i) }))
			watches[i].Start(ctx, target(func() { told = append(told, -1) }))
		}
		watches[0].Stop()
		watches[2].Stop()
		cancel()
		synctest.Wait()
		assert.Equal(t, []int{1, 3}, told)
	})
}
