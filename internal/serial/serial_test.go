package serial

import (
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

func TestEachKeyIsInOrderAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queues
		gate, calls := make(chan struct{}), make(chan string, 3)
		q.Go("a", func() { <-gate; calls <- "a1"; runtime.Goexit() })
		q.Go("a", func() { calls <- "a2" })
		q.Go("b", func() { calls <- "b" })
		synctest.Wait()
		close(gate)
		assert.Equal(t, []string{"b", "a1", "a2"}, []string{<-calls, <-calls, <-calls})
		synctest.Wait()
		assert.Empty(t, q.waiting)
	})
}
