package executor_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestAnUnrelatedKeyDoesNotWait(t *testing.T) {
	for workers, wait := range map[int]time.Duration{2: 0, 1: time.Second} {
		bubble(t, fmt.Sprint(workers), func(t *testing.T) {
			p := newPool(t, workers, workers)
			k := executor.NewKeyed[string](p, 1, 99)
			for range 10 {
				require.NoError(t, k.For("A").Execute(bg, func(context.Context) { time.Sleep(time.Second) }))
			}
			start := time.Now()
			inside(t, k.For("B"), nothing)
			assert.Equal(t, wait, time.Since(start))
			require.NoError(t, p.Close())
			assert.Equal(t, 10*time.Second, time.Since(start))
		})
	}
}

func TestIdleKeysLeaveNothingBehind(t *testing.T) {
	p := newPool(t, 1, 1, room(executor.Unbounded))
	k := executor.NewKeyed[int](p, 1, 0)
	release, before := hold(t, p), heapInUse()
	for i := range scaled(1_000_000) {
		if err := k.For(i).Execute(bg, nothing); err != nil {
			t.Fatal(err)
		}
		if i == scaled(200_000) { // so far all are busy at once
			release()
		}
	}
	inside(t, p, nothing)
	assert.Less(t, heapInUse()-before, slack)
	runtime.KeepAlive(k)
}
