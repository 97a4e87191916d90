package contract

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestAPromiseGoesThroughTheStatusesOfAFuture(t *testing.T) {
	type promise = *executor.Promise[int]
	for name, c := range map[string]struct {
		start  bool
		end    func(promise) bool
		status executor.Status
		value  int
		err    error
	}{
		"Complete":              {false, func(p promise) bool { return p.Complete(1, nil) }, executor.StatusSucceeded, 1, nil},
		"Complete with error":   {false, func(p promise) bool { return p.Complete(1, errBoom) }, executor.StatusFailed, 1, errBoom},
		"Start, Complete":       {true, func(p promise) bool { return p.Complete(1, nil) }, executor.StatusSucceeded, 1, nil},
		"Drop":                  {false, func(p promise) bool { return p.Drop(errBoom) }, executor.StatusNotRun, 0, errBoom},
		"Drop with no reason":   {false, func(p promise) bool { return p.Drop(nil) }, executor.StatusNotRun, 0, executor.ErrDiscarded},
		"Start, Drop":           {true, func(p promise) bool { return p.Drop(errBoom) }, executor.StatusFailed, 0, errBoom},
		"Cancel":                {false, func(p promise) bool { return p.Future().Cancel() }, executor.StatusNotRun, 0, context.Canceled},
		"Stop":                  {false, func(p promise) bool { return p.Future().Stop() }, executor.StatusNotRun, 0, context.Canceled},
		"Start, Cancel in vain": {true, func(p promise) bool { return !p.Future().Cancel() && p.Complete(1, nil) }, executor.StatusSucceeded, 1, nil},
	} {
		bubble(t, name, func(t *testing.T) {
			p, pool := executor.NewPromise[int](nil), newPool(t, 1, 1)
			f := p.Future()
			assert.Equal(t, executor.StatusPending, f.Status())
			var heard log[error]
			f.OnDone(func(_ int, err error) { heard.add(err) })
			go func() { heard.add(errOf(f.Get(bg))) }()
			go func() { <-f.Done(); heard.add(f.Err()) }()
			require.NoError(t, pool.Execute(bg, func(ctx context.Context) { heard.add(errOf(f.Join(ctx))) }))
			go func() {
				for _, err := range executor.AsCompleted(bg, f) {
					heard.add(err)
				}
			}()
			if c.start {
				assert.True(t, p.Start())
				assert.False(t, p.Start())
				assert.Equal(t, executor.StatusRunning, f.Status())
			}
			synctest.Wait()
			assert.Empty(t, heard.all())

			assert.True(t, c.end(p))
			assert.False(t, p.Start() || p.Complete(2, nil) || p.Drop(errCrash) || f.Cancel() || f.Stop(), "the first end wins")
			synctest.Wait()
			value, _ := f.Get(bg)
			assert.Equal(t, c.value, value)
			assert.Equal(t, c.status, f.Status())
			assert.Equal(t, []error{c.err, c.err, c.err, c.err, c.err}, heard.all())
		})
	}
}

func TestAPromisesCancelFunctionDecides(t *testing.T) {
	calls, agrees := 0, false
	ask := func() bool { calls++; return agrees }
	p := executor.NewPromise[int](ask)
	assert.False(t, p.Future().Cancel() || p.Future().Stop())
	assert.Equal(t, 2, calls)
	assert.Equal(t, executor.StatusPending, p.Future().Status())
	agrees = true
	p.Future().OnDone(func(int, error) { assert.False(t, p.Future().Cancel()) })
	assert.True(t, p.Future().Stop())
	assertNotRun(t, p.Future(), context.Canceled)
	assert.Equal(t, 3, calls, "it is not asked once the future is done")

	p = executor.NewPromise[int](ask)
	p.Start()
	assert.False(t, p.Future().Stop())
	assert.Equal(t, 3, calls, "Stop does nothing after Start")
	assert.False(t, p.Future().Cancel(), "it did not keep the work from starting")
	assert.Equal(t, executor.StatusFailed, p.Future().Status())
	assert.Equal(t, context.Canceled, p.Future().Err())

	p = executor.NewPromise[int](func() bool { return p.Complete(7, nil) })
	assert.False(t, p.Future().Cancel())
	assert.NoError(t, p.Future().Err())
	for _, reason := range []error{errBoom, context.Canceled} {
		p = executor.NewPromise[int](func() bool { return p.Drop(reason) })
		assert.Equal(t, reason != errBoom, p.Future().Cancel()) //nolint:errorlint // it names the case
	}
}

func TestAPromisesCancelFunctionIsCalledOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var in gauge
		calls := 0
		f := executor.NewPromise[int](func() bool {
			defer in.enter()()
			time.Sleep(time.Second)
			calls++
			if calls == 1 {
				panic(errCrash)
			}
			return calls == 3
		}).Future()
		var won log[bool]
		var wg sync.WaitGroup
		for range 5 {
			wg.Go(func() { _ = recovered(func() { won.add(f.Cancel()) }) })
		}
		wg.Wait()
		assert.Equal(t, 1, in.peak())
		assert.Equal(t, 3, calls)
		assert.ElementsMatch(t, []bool{false, true, false, false}, won.all())
	})
}

func TestOneOfManyRacingEndsOfAPromiseWins(t *testing.T) {
	for range scaled(4000) {
		p := executor.NewPromise[int](nil)
		var wins, calls log[int]
		var wg sync.WaitGroup
		for i, end := range []func() bool{func() bool { return p.Complete(1, nil) }, func() bool { return p.Drop(nil) }, p.Future().Cancel} {
			wg.Go(func() {
				p.Future().OnDone(func(int, error) { calls.add(i) })
				if end() {
					wins.add(i)
				}
			})
		}
		wg.Wait()
		require.Len(t, wins.all(), 1)
		require.Len(t, calls.all(), 3)
		require.Equal(t, []error{nil, executor.ErrDiscarded, context.Canceled}[wins.all()[0]], p.Future().Err())
	}
}

func TestANilOrZeroPromiseSaysHowToMakeOne(t *testing.T) {
	for _, p := range []*executor.Promise[int]{nil, {}} {
		for _, call := range []func(){func() { p.Future() }, func() { p.Start() }, func() { p.Complete(0, nil) }, func() { p.Drop(nil) }} {
			assert.ErrorIs(t, recovered(call), executor.ErrInvalid)
		}
	}
}

func TestADoneFutureKeepsNothingThatItsFunctionsCaptured(t *testing.T) {
	forEach(t, map[string]func(context.Context, func()) *executor.Future[int]{
		"a promise's cancel": func(_ context.Context, use func()) *executor.Future[int] {
			p := executor.NewPromise[int](func() bool { use(); return true })
			p.Complete(1, nil)
			return p.Future()
		},
		"OnDone": func(ctx context.Context, use func()) *executor.Future[int] {
			f := executor.Submit(ctx, spawn, func(context.Context) (int, error) { time.Sleep(ms); return 1, nil })
			f.OnDone(func(int, error) { use() })
			return f
		},
		"Retry, cancelled while it waits": func(ctx context.Context, use func()) *executor.Future[int] {
			f := executor.Retry(ctx, executor.ExecutorFunc(func(t executor.Task) error { use(); t.Run(); return nil }),
				func(int, error) (time.Duration, bool) { use(); return time.Hour, true },
				func(context.Context) (int, error) { use(); return 0, errBoom })
			f.Cancel()
			return f
		},
	}, func(t *testing.T, start func(context.Context, func()) *executor.Future[int]) {
		captured := new([64]byte)
		gone := weak.Make(captured)
		f := start(context.WithValue(t.Context(), key{}, captured), func(p *[64]byte) func() { return func() { runtime.KeepAlive(p) } }(captured))
		<-f.Done()
		synctest.Wait()
		heapInUse()
		assert.Nil(t, gone.Value())
		runtime.KeepAlive(f)
	})
}

func TestACancelThatComesBackToItsOwnPromiseReturns(t *testing.T) {
	for name, again := range map[string]func(*executor.Future[int]) bool{"Cancel": (*executor.Future[int]).Cancel, "Stop": (*executor.Future[int]).Stop} {
		bubble(t, name, func(t *testing.T) {
			upstream := executor.NewPromise[int](nil).Future()
			f := executor.NewPromise[int](upstream.Cancel).Future()
			upstream.OnDone(func(int, error) { assert.False(t, again(f)) })
			assert.True(t, f.Cancel())
			assertNotRun(t, f, context.Canceled)
		})
	}
}
