package contract

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// A worker goes through a backlog without the pool's lock. These tests disturb it on the way.

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func TestACrashInABacklogCostsOnlyItsOwnTask(t *testing.T) {
	forEach(t, map[string]executor.Option{"plain": executor.WithName(""), "hooks": emptyHooks}, func(t *testing.T, opt executor.Option) {
		var ran log[int]
		var reports log[string]
		p := newPool(t, 1, 1, room(executor.Unbounded), opt, executor.WithErrorHandler(func(ctx context.Context, err error) {
			reports.add(fmt.Sprint(ctx.Value(key{}), " ", err == executor.ErrGoexit)) //nolint:errorlint // and not a panic
		}))
		release := hold(t, p)
		for i := range 1000 {
			require.NoError(t, p.Execute(context.WithValue(bg, key{}, i), func(ctx context.Context) {
				ran.add(ctx.Value(key{}).(int))
				switch i {
				case 300, 301:
					panic(errBoom)
				case 600:
					runtime.Goexit()
				}
			}))
		}
		release()
		s := p.settled()
		assert.Equal(t, upTo(1000), ran.all())
		assert.Equal(t, []string{"300 false", "301 false", "600 true"}, reports.all())
		assert.Equal(t, []uint64{998, 3, 3}, []uint64{s.Succeeded, s.Failed, s.Panicked})
	})
}

func TestAFutureInABacklogCanBeCanceledJoinedOrCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, room(executor.Unbounded))
		release := hold(t, p)
		var ran, calledBack log[int]
		futures := make([]*executor.Future[int], 500)
		for i := range futures {
			futures[i] = executor.Submit(bg, p, func(ctx context.Context) (int, error) {
				ran.add(i)
				switch i {
				case 100:
					assert.NotEqual(t, executor.StatusRunning, futures[99].Status())
					assert.Equal(t, 399, p.stats().Queued)
				case 200:
					assert.True(t, futures[201].Cancel())
				case 300:
					futures[300].OnDone(func(v int, _ error) { calledBack.add(v) })
				case 350:
					return i, errBoom
				case 400:
					return futures[402].Join(ctx)
				}
				return i, nil
			})
		}
		release()
		s := p.settled()
		want := slices.Delete(upTo(500), 201, 202)
		want[400], want[401] = 402, 401
		assert.Equal(t, want, ran.all())
		assert.Equal(t, []int{300}, calledBack.all())
		assert.ErrorIs(t, futures[350].Err(), errBoom)
		assert.Equal(t, []uint64{499, 1, 1, 1}, []uint64{s.Succeeded, s.Failed, s.Canceled, s.CallerRan})
	})
}

func TestAGroupThatWentThroughABacklogIsIdleAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, room(1000))
		release := hold(t, p)
		g := executor.NewGroup(bg, p.Pool)
		for range 300 {
			g.Go(succeed)
		}
		release()
		synctest.Wait()

		hold(t, p)
		for p.Execute(bg, nothing) == nil {
			continue
		}
		g.Go(succeed)
		assert.ErrorIs(t, g.Wait(), executor.ErrSaturated, "only an idle group meets the policy")
	})
}

func TestAFailedGroupLeavesALongQueueWhileTheWorkersAreBusy(t *testing.T) {
	forEach(t, map[string]executor.Option{"plain": executor.WithName(""), "hooks": emptyHooks}, func(t *testing.T, opt executor.Option) {
		p := newPool(t, 1, 1, room(executor.Unbounded), opt)
		hold(t, p)
		ctx, cancel := context.WithCancel(bg)
		g := executor.NewGroup(ctx, p.Pool)
		for range 5000 {
			g.Go(succeed)
		}
		other := executor.Go(bg, p, succeed)
		cancel()
		assert.ErrorIs(t, g.Wait(), context.Canceled)
		assert.Equal(t, 1, p.stats().Queued)
		assert.Equal(t, executor.StatusPending, other.Status())
	})
}

func TestCancelsThatRaceWorkersThroughABacklogEndEachTaskOnce(t *testing.T) {
	for range scaled(400) {
		p := newPool(t, 4, 4, room(executor.Unbounded))
		var runs [400]atomic.Int32
		var futures [len(runs)]*executor.Future[struct{}]
		var front atomic.Int32
		gate := make(chan struct{})
		for i := range futures {
			futures[i] = executor.Go(bg, p, func(context.Context) error {
				<-gate
				runs[i].Add(1)
				front.Store(int32(i))
				return nil
			})
		}
		close(gate)
		var canceled [len(runs)]bool
		for i := 40; i < len(runs)-1; i += 40 {
			for int(front.Load()) < i-1 && futures[i].Status() == executor.StatusPending {
				runtime.Gosched()
			}
			canceled[i] = futures[i].Cancel()
		}
		require.NoError(t, p.Close())
		for i, f := range futures {
			require.Equal(t, canceled[i], runs[i].Load() == 0, i)
			require.Equal(t, canceled[i], f.Status() == executor.StatusNotRun, i)
			require.LessOrEqual(t, runs[i].Load(), int32(1))
		}
	}
}

func TestAnyFutureInAMixedBacklogCanBeCanceled(t *testing.T) {
	for run := 1; run <= 4; run++ {
		bubble(t, fmt.Sprint(run+1, " futures between plain tasks"), func(t *testing.T) {
			p := newPool(t, 1, 1, room(executor.Unbounded))
			release := hold(t, p)
			var next *executor.Future[int]
			executor.Go(bg, p, func(context.Context) error { assert.True(t, next.Cancel()); return nil })
			next = executor.Submit(bg, p, one)
			for range run - 1 {
				executor.Submit(bg, p, one)
			}
			for range 20 {
				require.NoError(t, p.Execute(bg, nothing))
			}
			release()
			assert.Equal(t, uint64(1), p.settled().Canceled)
		})
	}
}
