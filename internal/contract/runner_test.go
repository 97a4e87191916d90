package contract

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// tracing returns hooks that log their calls, and pass their name through the context.
func tracing(name string, calls *log[string]) executor.Option {
	return executor.WithHooks(executor.Hooks{
		BeforeRun: func(ctx context.Context, _ executor.TaskInfo) context.Context {
			calls.add("before " + name)
			return context.WithValue(ctx, key{}, name)
		},
		AfterRun: func(ctx context.Context, _ executor.TaskInfo, err error) {
			calls.add(fmt.Sprint("after ", ctx.Value(key{}), " ", err))
		},
		NotRun: func(_ context.Context, _ executor.TaskInfo, err error) {
			calls.add(fmt.Sprint("not run ", name, " ", err))
		},
	})
}

func TestHooksPairUp(t *testing.T) {
	forEach(t, map[string]func(){
		"<nil>": func() {}, "executor: panic: 1": func() { panic(1) }, executor.ErrGoexit.Error(): runtime.Goexit,
	}, func(t *testing.T, end func()) {
		var calls log[string]
		p := newPool(t, 1, 1, tracing("a", &calls), executor.WithHooks(executor.Hooks{}), tracing("b", &calls),
			executor.WithHooks(executor.Hooks{BeforeRun: func(context.Context, executor.TaskInfo) context.Context { return nil }}))
		_, err := executor.Go(bg, p, func(ctx context.Context) error {
			calls.add(fmt.Sprint("run ", ctx.Value(key{})))
			end()
			return nil
		}).Get(bg)
		assert.Equal(t, []string{"before a", "before b", "run b", fmt.Sprint("after b ", err), fmt.Sprint("after a ", err)}, calls.all())
	})
}

func TestEachTaskThatDoesNotRunGetsOneNotRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p *rig
		var got log[string]
		p = newPool(t, 1, 1, room(2), executor.WithHooks(executor.Hooks{
			NotRun: func(_ context.Context, info executor.TaskInfo, reason error) {
				p.stats() // under no lock
				got.add(fmt.Sprint(info.Waited, " ", reason))
			},
		}))
		occupy(t, p, 1)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		executor.Submit(ctx, p, one)
		occupy(t, p, 1)
		_ = p.Execute(bg, nothing)
		_ = p.WithPolicy(executor.Discard).Execute(bg, nothing)
		time.Sleep(time.Minute)
		executor.Submit(ctx, p, one)
		p.ShutdownNow()
		_ = p.Execute(bg, nothing)
		assert.Equal(t, []string{
			fmt.Sprint("0s ", executor.ErrSaturated), fmt.Sprint("0s ", executor.ErrDiscarded),
			fmt.Sprint("1s ", context.DeadlineExceeded), fmt.Sprint("0s ", context.DeadlineExceeded),
			fmt.Sprint("1m0s ", executor.ErrStopped), fmt.Sprint("0s ", executor.ErrShutdown),
		}, got.all())
	})
}

func TestHooksAreToldTheTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got log[executor.TaskInfo]
		p := newPool(t, 1, 1, room(2), under(executor.CallerRuns), executor.WithName("n"), executor.WithHooks(executor.Hooks{
			AfterRun: func(_ context.Context, info executor.TaskInfo, _ error) { got.add(info) },
		}))
		const s = time.Second
		for _, d := range []time.Duration{2 * s, 3 * s, s, s} {
			require.NoError(t, p.Execute(bg, func(context.Context) { time.Sleep(d) }))
		}
		require.NoError(t, p.Close())
		assert.Equal(t, []executor.TaskInfo{{Pool: "n", Ran: s, OnCaller: true}, {Pool: "n", Ran: 2 * s},
			{Pool: "n", Waited: 2 * s, Ran: 3 * s}, {Pool: "n", Waited: 5 * s, Ran: s}}, got.all())
	})
}

// callbacks are the options that put f into each hook, and the handler.
var callbacks = map[string]func(f func()) executor.Option{
	"BeforeRun": func(f func()) executor.Option {
		return executor.WithHooks(executor.Hooks{BeforeRun: func(ctx context.Context, _ executor.TaskInfo) context.Context { f(); return ctx }})
	},
	"AfterRun": func(f func()) executor.Option {
		return executor.WithHooks(executor.Hooks{AfterRun: func(context.Context, executor.TaskInfo, error) { f() }})
	},
	"handler": func(f func()) executor.Option {
		return executor.WithErrorHandler(func(context.Context, error) { f() })
	},
}

func crashing(context.Context) error { panic("task") }

func TestACallbackThatEndsItsGoroutineCorruptsNothing(t *testing.T) {
	forEach(t, callbacks, func(t *testing.T, option func(func()) executor.Option) {
		var calls log[string]
		p := newPool(t, 1, 1, tracing("a", &calls), option(runtime.Goexit))
		for range 3 {
			assert.Error(t, errOf(executor.Go(bg, p, crashing).Get(bg)))
		}
		assert.EqualValues(t, 3, p.settled().Failed)
		assert.Len(t, calls.all(), 6, "the other hooks still pair up")
	})
}

func TestACallbacksPanicReachesTheCaller(t *testing.T) {
	forEach(t, callbacks, func(t *testing.T, option func(func()) executor.Option) {
		var armed atomic.Bool
		p, release := fullPool(t, executor.CallerRuns, option(func() {
			if armed.Swap(false) {
				panic(errBoom)
			}
		}))
		armed.Store(true)
		assert.Equal(t, errBoom, recovered(func() { executor.Go(bg, p, crashing) }))
		assert.EqualValues(t, 1, p.stats().Failed)
		release()
		inside(t, p, nothing)
	})
}

func TestANotRunThatPanicsLeavesNoFuturePending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, executor.WithHooks(executor.Hooks{NotRun: func(context.Context, executor.TaskInfo, error) { panic(errBoom) }}))
		occupy(t, p, 1)
		a, b := executor.Submit(bg, p, one), executor.Submit(bg, p, one)
		assert.Equal(t, errBoom, recovered(func() { p.ShutdownNow() }))
		assertNotRun(t, a, executor.ErrStopped)
		assertNotRun(t, b, executor.ErrStopped)
	})
}

func TestACallbackMayBlockAndCallThePool(t *testing.T) {
	forEach(t, callbacks, func(t *testing.T, option func(func()) executor.Option) {
		var p *rig
		var called atomic.Bool
		p = newPool(t, 2, 2, option(func() {
			if !called.Swap(true) {
				time.Sleep(time.Hour)
				inside(t, p, nothing)
				assert.NoError(t, p.Resize(3, 3))
				p.ShutdownNow()
			}
		}))
		<-executor.Go(bg, p, crashing).Done()
		s := p.settled()
		assert.Equal(t, executor.StateTerminated, s.State)
		assert.EqualValues(t, 1, s.Succeeded)
	})
}

func TestACallbacksPanicOnAWorkerEndsTheProgram(t *testing.T) {
	if name := os.Getenv("EXECUTOR_CRASH_IN"); name != "" {
		p := executor.NewFixedPool(1, callbacks[name](func() { panic("from " + name) }))
		<-executor.Go(bg, p, crashing).Done()
		os.Exit(0)
	}
	for name := range callbacks {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "EXECUTOR_CRASH_IN="+name)
		out, err := cmd.CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(out), "panic: from "+name)
	}
}

func TestHooksTimeEachTaskOfABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waited log[int]
		p := newPool(t, 1, 1, executor.WithHooks(executor.Hooks{AfterRun: func(_ context.Context, info executor.TaskInfo, _ error) {
			assert.Equal(t, 2*time.Second, info.Ran)
			waited.add(int(info.Waited / time.Second))
		}}))
		for range 40 {
			require.NoError(t, p.Execute(bg, func(context.Context) { time.Sleep(2 * time.Second) }))
			time.Sleep(time.Second)
		}
		require.NoError(t, p.Close())
		assert.Equal(t, indexes(40), waited.all())
	})
}

// captureLog has slog.Default write one JSON object a line until the test ends.
func captureLog(t *testing.T) (lines func() []string) { return captureLogFrom(t, slog.LevelInfo) }

func captureLogFrom(t *testing.T, level slog.Level) (lines func() []string) {
	var out logWriter
	old := slog.Default()
	t.Cleanup(func() { slog.SetDefault(old) })
	slog.SetDefault(slog.New(slog.NewJSONHandler(&out, &slog.HandlerOptions{Level: level})))
	return out.all
}

type logWriter struct{ log[string] }

func (w *logWriter) Write(b []byte) (int, error) { w.add(string(b)); return len(b), nil }

func TestTheDefaultHandlerLogsAllButDiscards(t *testing.T) {
	lines := captureLog(t)
	synctest.Test(t, func(t *testing.T) {
		p := executor.NewFixedPool(1, room(0), under(executor.Discard), executor.WithName("a\nb"))
		release := occupy(t, p, 1)
		require.NoError(t, p.Execute(bg, nothing))
		release()
		assert.Empty(t, lines())

		require.NoError(t, p.Execute(bg, func(context.Context) { panic(executor.ErrDiscarded) }))
		require.NoError(t, p.Close())
		require.Len(t, lines(), 1)
		for _, want := range []string{`"level":"ERROR"`, `"pool":"a\nb"`, "executor: panic", "runner_test.go"} {
			assert.Contains(t, lines()[0], want)
		}

		<-executor.Go(bg, spawn, crashing).Done()
		assert.Len(t, lines(), 2, "a panic off a pool is logged too")
	})
}

func TestAnErrorThatIsANilPointerIsLoggedLikeAnyOther(t *testing.T) {
	lines := captureLogFrom(t, slog.LevelDebug)
	var broken error = (*fs.PathError)(nil)
	fail := func(context.Context) error { return broken }
	for name, provoke := range map[string]func(p *executor.ScheduledPool){
		"a repetition": func(p *executor.ScheduledPool) {
			<-p.ScheduleAtFixedRate(bg, 0, ms, fail, executor.StopOnError()).Done()
		},
		"a group's second error": func(p *executor.ScheduledPool) {
			g := executor.NewGroup(bg, p)
			g.Go(func(ctx context.Context) error { <-ctx.Done(); return broken })
			g.Go(func(context.Context) error { time.Sleep(ms); return errBoom })
			assert.Equal(t, errBoom, g.Wait())
		},
		"a panic": func(p *executor.ScheduledPool) { _ = p.Execute(bg, func(context.Context) { panic(broken) }) },
		"after ShutdownNow": func(p *executor.ScheduledPool) {
			<-p.ScheduleAtFixedRate(bg, 0, ms, func(context.Context) error { p.ShutdownNow(); return broken }).Done()
		},
		"a drop": func(*executor.ScheduledPool) {
			_ = executor.ExecutorFunc(func(t executor.Task) error { t.Drop(broken); return nil }).Execute(bg, nothing)
		},
		"a wrapper's refusal": func(p *executor.ScheduledPool) {
			var calls atomic.Int32
			l := executor.Limit(executor.ExecutorFunc(func(t executor.Task) error {
				if calls.Add(1) > 1 {
					return broken
				}
				return p.ExecuteTask(t)
			}), 1, 1)
			assert.NoError(t, errors.Join(l.Execute(bg, aSecond), l.Execute(bg, nothing)))
		},
	} {
		bubble(t, name, func(t *testing.T) {
			p, before := executor.NewScheduledPool(2), len(lines())
			provoke(p)
			require.NoError(t, p.Close())
			require.Len(t, lines(), before+1)
			assert.Contains(t, lines()[before], "nil")
		})
	}
}
