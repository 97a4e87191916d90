package inspect

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var bg = context.Background()

const here = "github.com/executor/executor/inspect."

type rig struct {
	*Page
	t *testing.T
}

// bubble runs f with a new page, in virtual time.
func bubble(t *testing.T, f func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) { f(t, rig{New(), t}) })
}

func (r rig) pool(name string, n int, opts ...executor.Option) *executor.Pool {
	p := executor.NewFixedPool(n, append(append([]executor.Option{quiet}, opts...), executor.WithName(name), executor.WithObserver(r))...)
	r.t.Cleanup(func() { p.ShutdownNow(); <-p.Done() })
	return p
}

var quiet = executor.WithErrorHandler(func(context.Context, error) {})

func (r rig) timers(n int) *executor.ScheduledPool {
	p := executor.NewScheduledPool(n, quiet, executor.WithName("timers"), executor.WithObserver(r))
	r.t.Cleanup(func() { p.ShutdownNow(); <-p.Done() })
	return p
}

func (v *verdict) UnmarshalText(text []byte) error {
	if *v = verdict(slices.Index(verdicts, string(text))); *v < 0 {
		return fmt.Errorf("%q is no verdict", text)
	}
	return nil
}

func (r rig) get(method, query string, header ...string) *httptest.ResponseRecorder {
	w, request := httptest.NewRecorder(), httptest.NewRequest(method, "/"+query, nil)
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	r.ServeHTTP(w, request)
	return w
}

// data returns the page's JSON, once everything is at rest.
func (r rig) data() (data report) {
	synctest.Wait()
	require.NoError(r.t, json.Unmarshal(r.get("GET", "?format=json").Body.Bytes(), &data))
	return data
}

func waitsForMail(ctx context.Context) { <-ctx.Done() }
func waitsForDisk(ctx context.Context) { <-ctx.Done() }

func labelled(pairs ...string) context.Context { return pprof.WithLabels(bg, pprof.Labels(pairs...)) }

func TestTasksAreGroupedByStackOldestFirst(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		r.pool("idle", 1)
		p := r.pool("mail", 3)
		require.NoError(t, p.Execute(bg, func(context.Context) { time.Sleep(10 * time.Second) }))
		for i, fn := range []func(context.Context){waitsForDisk, waitsForMail, waitsForMail, waitsForMail} {
			require.NoError(t, p.Execute(labelled("n", fmt.Sprint(i)), fn))
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)

		data := r.data()
		require.Len(t, data.Pools, 2)
		assert.Equal(t, []string{"mail", "idle"}, []string{data.Pools[0].Name, data.Pools[1].Name})
		groups := data.Pools[0].Groups
		require.Len(t, groups, 2)
		assert.Equal(t, here+"waitsForDisk", groups[0].Function)
		assert.Equal(t, "chan receive (durable)", groups[1].State)
		assert.Regexp(t, `^\S+\.waitsForMail\n\t\S+/inspect_test.go:\d+\n$`, groups[1].Frames)
		assert.Equal(t, []task{{63, 0, false, map[string]string{"n": "1"}}, {54, 8, false, map[string]string{"n": "2"}}}, groups[1].Tasks)
		assert.Regexp(t, `>1m3s<td[^>]*>0s<td>.*<bdi>n</bdi>=<bdi>1</bdi>`, r.get("GET", "").Body.String())
	})
}

func TestItShowsEachOfAPoolsFiguresAsTheyMove(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		p := executor.NewAdaptivePool(1, 100, executor.WithName("search"))
		require.NoError(t, r.Add(p))
		l := executor.NewLimiter(p, 1, 2)
		for range 6 {
			_ = l.Execute(bg, waitsForMail)
		}
		require.NoError(t, p.Resize(1, 4))
		synctest.Wait()
		var data struct{ Pools []map[string]any }
		require.NoError(t, json.Unmarshal(r.get("GET", "", "Accept", "application/json").Body.Bytes(), &data))
		assert.Equal(t, []map[string]any{{
			"name": "search", "state": "running", "core": 4., "max": 4., "capacity": float64(p.Stats().Capacity), "workers": 1., "active": 1., "largest": 1.,
			"queued": 0., "blocked": 0., "on_caller": 0., "waiting": 2., "submitted": 1., "succeeded": 0., "failed": 0., "panicked": 0.,
			"rejected": 0., "limited": 3., "dropped": 0., "canceled": 0., "caller_ran": 0., "running": 0., "left_out": 0., "groups": []any{},
			"verdict": "working", "reason": "It is running 1 task.", "last_minute": nil, "since_last_finish_seconds": nil, "oldest_wait_seconds": nil,
			"waiting_tasks": 0., "waiting_groups": []any{}, "waiting_left_out": 0., "scheduled": []any{}, "scheduled_left_out": 0.,
		}}, data.Pools)
		html := r.get("GET", "").Body.String()
		for _, want := range []string{"core 4, max 4", "width: 25%", "of 1 worker ", `in limits<td class="figure"><b>2<`, `limited<td class="figure"><b>3<`, "records no tasks"} {
			assert.Contains(t, html, want)
		}
		p.ShutdownNow()
		<-p.Done()
	})
}

func TestATaskOnACallersGoroutineShowsNoneOfTheCallersStack(t *testing.T) {
	for _, frames := range []int{0, 200} { // the runtime elides the middle of a deep stack
		bubble(t, func(t *testing.T, r rig) {
			p := r.pool("mail", 1, executor.WithQueue(executor.NewSynchronousQueue()), executor.WithRejectPolicy(executor.CallerRuns))
			require.NoError(t, p.Execute(bg, func(ctx context.Context) { joinsItsChild(ctx, p) }))
			synctest.Wait()
			go secretHandler(p, frames)
			groups := r.data().Pools[0].Groups
			require.Len(t, groups, 3)
			assert.Regexp(t, `(?s)waitsForDisk.*joinsItsChild`, groups[0].Frames, "a lender is where its child is")
			assert.Equal(t, here+"waitsForDisk", groups[1].Function)
			assert.NotContains(t, groups[1].Frames, "joinsItsChild")
			assert.Contains(t, groups[2].Frames, "waitsForMail")
			assert.True(t, groups[2].Tasks[0].OnCaller)
			assert.NotRegexp(t, `secretHandler\n|tRunner|created by`, r.get("GET", "").Body.String())
		})
	}
}

func joinsItsChild(ctx context.Context, p *executor.Pool) {
	_ = p.WithPolicy(executor.Block).Execute(ctx, waitsForDisk)
}

func secretHandler(p *executor.Pool, frames int) {
	_ = p.Execute(bg, func(ctx context.Context) { descend(ctx, frames) })
}

func descend(ctx context.Context, frames int) {
	if frames == 0 {
		waitsForMail(ctx)
	} else {
		descend(ctx, frames-1)
	}
}

func TestATaskThatStartsDuringTheDumpIsNotGivenAnothersStack(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		p := r.pool("mail", 1)
		require.NoError(t, p.Execute(bg, func(context.Context) { time.Sleep(time.Second) }))
		require.NoError(t, p.Execute(bg, waitsForDisk))
		r.stacks = func() string { defer time.Sleep(2 * time.Second); return allStacks() }
		assert.Empty(t, r.data().Pools[0].Groups)
		assert.Equal(t, here+"waitsForDisk", r.data().Pools[0].Groups[0].Function)
	})
}

func TestRequestsShareADumpAndCannotKeepTheWorldStopped(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		var dumps atomic.Int32
		r.stacks = func() string { dumps.Add(1); time.Sleep(time.Second); return allStacks() }
		p := r.pool("mail", 1)
		r.data()
		assert.Zero(t, dumps.Load(), "with no task, there is no need")

		require.NoError(t, p.Execute(bg, waitsForMail))
		synctest.Wait()
		var clients sync.WaitGroup
		start := time.Now()
		for range 20 {
			clients.Go(func() {
				for range 3 {
					assert.Contains(t, r.get("GET", "").Body.String(), "waitsForMail")
				}
			})
		}
		clients.Wait()
		assert.EqualValues(t, 3, dumps.Load())
		assert.Equal(t, (1+5+5)*time.Second, time.Since(start))
	})
}

func TestACrowdIsCutShortAndHidesNoLoneTask(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		p := r.pool("mail", 1000)
		for range 700 {
			require.NoError(t, p.Execute(bg, func(ctx context.Context) { descend(ctx, 40) })) // too much for the first buffer
		}
		time.Sleep(time.Second)
		require.NoError(t, p.Execute(bg, waitsForDisk))
		data := r.data()
		groups := data.Pools[0].Groups
		require.Len(t, groups, 2)
		assert.Equal(t, []int{701, 201, 700, 201, 499, 1}, []int{data.Running, data.LeftOut, groups[0].Running, groups[0].LeftOut, len(groups[0].Tasks), len(groups[1].Tasks)})
		assert.Contains(t, r.get("GET", "").Body.String(), "201 of 701 running tasks are left out")
	})
}

func TestNamesAndLabelsStayTextAndAreClipped(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		const markup = `</pre><script>alert("x")</script>`
		pairs := []string{markup, markup, "a", "b\xff", "b", strings.Repeat("é", 1<<20)}
		for i := range 100 {
			pairs = append(pairs, fmt.Sprint("c", i), "")
		}
		require.NoError(t, r.pool(markup+"\xff", 1).Execute(labelled(pairs...), waitsForMail))
		labels := r.data().Pools[0].Groups[0].Tasks[0].Labels
		assert.Equal(t, []string{markup, `"b\xff"`, strings.Repeat("é", maxText) + "…"}, []string{labels[markup], labels["a"], labels["b"]})
		assert.Len(t, labels, maxLabels+1)
		assert.NotContains(t, r.get("GET", "").Body.String(), "<script")
	})
}

type unhashable struct {
	context.Context
	_ []int
}

func TestATaskLeavesHoweverItEndsAndItsPoolWhenThatTerminates(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		odd := executor.WithHooks(executor.Hooks{BeforeRun: func(ctx context.Context, _ executor.TaskInfo) context.Context { return unhashable{Context: ctx} }})
		p := executor.NewFixedPool(2, executor.WithName("mail"), odd, executor.WithHooks(r.Hooks()), executor.WithErrorHandler(func(context.Context, error) {}))
		require.NoError(t, r.Add(p))
		assert.ErrorIs(t, r.Add(p), executor.ErrInvalid)
		for _, end := range []func(){func() {}, runtime.Goexit, func() { panic("no") }} {
			require.NoError(t, p.Execute(bg, func(context.Context) { end() }))
		}
		assert.Zero(t, r.data().Running)

		require.NoError(t, p.Close())
		gone := weak.Make(p)
		synctest.Wait()
		runtime.GC()
		runtime.GC()
		assert.Nil(t, gone.Value(), "though nobody has looked")
		assert.Contains(t, r.get("GET", "").Body.String(), "There is no pool")
		r.pool("mail", 1)
		assert.Zero(t, r.data().Pools[0].Submitted)
	})
}

func TestATaskThatStartedBeforeItsPoolWasAddedIsShown(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		p := executor.NewFixedPool(1, executor.WithName("mail"), executor.WithHooks(r.Hooks()))
		defer p.ShutdownNow()
		require.NoError(t, p.Execute(bg, waitsForMail))
		synctest.Wait()
		require.NoError(t, r.Add(p))
		assert.Equal(t, here+"waitsForMail", r.data().Pools[0].Groups[0].Function)
	})
}

var gate chan struct{}

func stalls() { <-gate }

func TestAWorkerThatIsStuckOutsideATaskShowsItsStackAndWhatItIsIn(t *testing.T) {
	hooks := executor.WithHooks
	for name, c := range map[string]struct {
		in     string
		option executor.Option
		submit func(*executor.Pool)
	}{
		"BeforeRun": {in: "hook", option: hooks(executor.Hooks{BeforeRun: func(context.Context, executor.TaskInfo) context.Context { stalls(); return nil }})},
		"AfterRun":  {in: "hook", option: hooks(executor.Hooks{AfterRun: func(context.Context, executor.TaskInfo, error) { stalls() }})},
		"handler":   {in: "error handler", option: executor.WithErrorHandler(func(context.Context, error) { stalls() })},
		"init":      {in: "worker init", option: executor.WithWorkerInit(func(context.Context) (any, func(), error) { stalls(); return nil, nil, nil })},
		"cleanup": {"worker cleanup", executor.WithWorkerInit(func(context.Context) (any, func(), error) { return nil, stalls, nil }), func(p *executor.Pool) {
			p.Prestart(1)
			go p.Close()
		}},
		"Future.OnDone": {"callback", quiet, func(p *executor.Pool) {
			executor.Go(bg, p, sleeps(time.Millisecond)).OnDone(func(struct{}, error) { stalls() })
		}},
		"Task.OnDone": {"callback", quiet, func(p *executor.Pool) {
			wrapper := executor.ExecutorFunc(func(t executor.Task) error { return p.ExecuteTask(t.OnDone(func(error) { stalls() })) })
			executor.Go(bg, wrapper, sleeps(0))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r rig) {
				gate = make(chan struct{})
				defer close(gate)
				p := r.pool("mail", 1, c.option)
				if c.submit == nil {
					require.NoError(t, p.Execute(bg, func(context.Context) { panic("no") }))
				} else {
					c.submit(p)
				}
				time.Sleep(time.Second)
				assert.NotEqual(t, hung, r.data().Verdict)
				time.Sleep(time.Minute)
				data := r.data().Pools[0]
				assert.Equal(t, hung, data.Verdict)
				require.Len(t, data.Groups, 1)
				assert.Equal(t, c.in, data.Groups[0].In)
				assert.Regexp(t, `^\S+\.stalls\n`, data.Groups[0].Frames)
				assert.Contains(t, data.Groups[0].Function, here)
				assert.InDelta(t, 61, data.Groups[0].Tasks[0].Age, 0.01)
			})
		})
	}
}

func TestABusyPoolAmongManyGoroutinesGetsNoWarning(t *testing.T) {
	r := rig{New(), t}
	ctx, stop := context.WithCancel(bg)
	var others sync.WaitGroup
	defer others.Wait()
	defer stop()
	for range 3000 {
		others.Go(func() { <-ctx.Done() })
	}
	p := r.pool("mail", 8, executor.WithQueue(executor.NewLinkedQueue(5000)), executor.WithRejectPolicy(executor.Block))
	keys := executor.NewKeyed[int](p, 1, 100)
	keys.SetBlocking(true)
	for _, e := range []executor.Executor{p, keys.For(1), keys.For(2)} {
		others.Go(func() {
			for ctx.Err() == nil {
				_ = e.Execute(bg, func(context.Context) {})
				executor.Go(bg, e, sleeps(0))
			}
		})
	}
	for range 5 {
		var data report
		require.NoError(t, json.Unmarshal(r.get("GET", "?format=json").Body.Bytes(), &data))
		assert.LessOrEqual(t, data.Verdict, full, data.Pools[0].Reason)
		for _, g := range data.Pools[0].Groups {
			assert.Equal(t, inTask, g.In, g.Frames)
			assert.NotEmpty(t, g.Function)
		}
	}
}

func TestAnIdleWorkersRecordKeepsNothingOfItsLastTask(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		type key struct{}
		value := new([1 << 10]byte)
		gone := weak.Make(value)
		require.NoError(t, r.pool("mail", 1).Execute(context.WithValue(bg, key{}, value), func(context.Context) {}))
		synctest.Wait()
		runtime.GC()
		assert.Nil(t, gone.Value())
	})
}

func TestABadRequestIsToldWhatToChange(t *testing.T) {
	r := rig{New(), t}
	assert.Equal(t, http.StatusMethodNotAllowed, r.get("POST", "").Code)
	for query, want := range map[string]string{"?format=xml": "html or json", "?refresh=soon": "whole number", "?refresh=-1": "whole number"} {
		w := r.get("GET", query)
		assert.Equal(t, http.StatusBadRequest, w.Code)
		assert.Contains(t, w.Body.String(), want)
	}
	assert.Contains(t, r.get("GET", "?refresh=7").Body.String(), `http-equiv="refresh" content="7; url=?refresh=7"`)
	assert.NotContains(t, r.get("GET", "?format=html", "Accept", "application/json").Body.String(), "http-equiv")
}
