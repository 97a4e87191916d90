//go:build unix

package riverexecutor_test

import (
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

func heapInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestFuturesThatNobodyKeepsCostNothing(t *testing.T) {
	for _, r := range []*rig{onSQLite(t), onPostgres(t)} {
		c := r.open()
		f := submit(r, c, echo, "")
		before := heapInUse()
		for range 4000 { // an Attach is a future, without the time that a Submit takes
			attach(r, c, echo, f.ID)
		}
		require.NoError(t, errOf(echo.SubmitAll(r.ctx, c, numbers(200))))
		// The futures take over 2 MiB. Each of pgx's connections keeps its last statement.
		r.until("the heap is as it was", func() bool { return heapInUse()-before < 1<<20 })
	}
}

func TestAFutureThatSomebodyCanObserveEndsAndIsThenCollected(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		c, results := r.open(), make(chan string, 1)
		var futures []weak.Pointer[executor.Future[string]]
		track := func(f *riverexecutor.Future[string]) *executor.Future[string] {
			futures = append(futures, weak.Make(f.Future))
			return f.Future
		}
		track(submit(r, c, echo, "callback")).OnDone(func(s string, _ error) { results <- s })
		done := track(submit(r, c, echo, "channel")).Done()
		inner := track(submit(r, c, echo, "inner"))
		for range 3 {
			runtime.GC()
			time.Sleep(10 * time.Millisecond)
		}
		r.serve(echo)
		r.until("they have ended", func() bool {
			select {
			case <-done:
				return len(results) == 1 && inner.Status() == executor.StatusSucceeded
			default:
				return false
			}
		})
		assert.Equal(t, "callback", <-results)
		for _, f := range futures {
			r.until("it is collected", func() bool { runtime.GC(); return f.Value() == nil })
		}
	})
}
