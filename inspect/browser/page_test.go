package browser_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

func dial(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }

func sendInvoice(ctx context.Context) error { return dial(ctx) }
func sendWelcome(context.Context) error     { time.Sleep(40 * time.Millisecond); return nil }
func syncRates(context.Context) error       { return errors.New("GET /rates: 503 Service Unavailable") }
func expireCarts(context.Context) error     { return nil }

func buildReport(ctx context.Context) error {
	select {
	case <-time.After(28 * time.Minute):
	case <-ctx.Done():
	}
	return nil
}

func submit(ctx context.Context, e executor.Executor, n int, fn func(context.Context) error) {
	for range n {
		executor.Go(ctx, e, fn)
	}
}

func labels(pairs ...string) context.Context {
	return pprof.WithLabels(context.Background(), pprof.Labels(pairs...))
}

func service(s scene) {
	s.pool("thumbnails", 4).Prestart(4)
	submit(labels("month", "2026-11"), s.pool("reports", 2), 12, buildReport)
	timers := executor.NewSingleScheduled(s.options("timers")...)
	s.ending(timers.Pool)
	timers.ScheduleAtFixedRate(labels(), 0, 30*time.Minute, syncRates)
	timers.ScheduleAtFixedRate(labels(), 0, time.Minute, expireCarts)
	time.Sleep(80 * time.Minute)

	mail := s.pool("mail", 3, executor.WithQueue(executor.NewLinkedQueue(200)))
	submit(labels(), mail, 140, sendWelcome)
	time.Sleep(5 * time.Second)
	customers := executor.NewKeyed[string](mail, 1, 100)
	submit(labels("invoice", "1042"), customers.For("initech"), 1, sendInvoice)
	submit(labels("invoice", "1043"), mail, 2, sendInvoice)
	submit(labels(), customers.For("initech"), 12, sendInvoice)
	submit(executor.ContextWithTenant(labels("campaign", "spring"), "acme", 1), mail, 96, sendWelcome)
	time.Sleep(220 * time.Second)

	submit(labels(), s.pool("search", 8, executor.WithQueue(executor.NewLinkedQueue(50))), 400, sendWelcome)
	time.Sleep(110 * time.Millisecond)
	s.t.Cleanup(func() { time.Sleep(time.Second) })
}

func TestTheFirstScreenSaysWhatIsWrongWithEachPool(t *testing.T) {
	b := newTab(t, stage(t, service))
	host, err := os.Hostname()
	require.NoError(t, err)
	b.views("service", func(phone bool) {
		assert.Equal(t, "hung · "+host+" · pools", eval[string](b, "document.title"))
		assert.Regexp(t, `(?s)^hung\s+mail\s+A task has run for 3m40s.*failing\s+timers.*rejecting\s+search.*full\s+reports.*idle\s+thumbnails`,
			eval[string](b, "document.querySelector('nav').innerText"))
		assert.True(t, eval[bool](b, "document.querySelector('nav').getBoundingClientRect().bottom <= innerHeight"))
		assert.Equal(t, 4, eval[int](b, "new Set([...document.querySelectorAll('nav a:not(.hung) .verdict')].map(v => getComputedStyle(v).color)).size"))

		text := b.visibleText()
		for _, want := range []string{
			`finished, last minute\s+16\s+failed, last minute\s+0\s+rejected, last minute\s+342\s+since the last finish\s+30ms\s+oldest waiting task\s+110ms`,
			`3 × \S+\.sendInvoice`, `3m40s\t0s\t ?invoice=1042`,
			`96\t3m40s\t\S+\.sendWelcome for a worker tenant acme campaign=spring\n12\t3m40s\t\S+\.sendInvoice for its limit key initech`,
			`in 14.9s\s+45.1s ago\s+\S+\.expireCarts\s+in 6m15s\s+23m45s ago\s+\S+\.syncRates\n3 failures in a row: GET /rates: 503`,
			`\t1h23m45s\t`, `0 active of 1 worker `,
		} {
			assert.Regexp(t, want, text)
		}
		assert.Zero(t, eval[int](b, "document.querySelector('#pool-thumbnails .bar i').offsetWidth"), "idle workers fill no bar")
		assert.True(t, eval[bool](b, `[...document.querySelectorAll('.figure')].every(cell => {
			const range = document.createRange(); range.selectNodeContents(cell); return range.getBoundingClientRect().height < 25 })`), "no figure wraps")

		assert.NotContains(t, text, "page_test.go")
		eval[bool](b, "(document.querySelector('details.stack summary').click(), true)")
		assert.Regexp(t, `\.dial\n\t.*page_test.go:\d+\n.*\.sendInvoice\n`, b.visibleText())
		if phone {
			assert.True(t, eval[bool](b, "(pre => pre.scrollWidth > pre.clientWidth)(document.querySelector('pre'))"), "a stack scrolls sideways")
			assert.True(t, eval[bool](b, "[...document.querySelectorAll('a, summary')].every(a => a.offsetHeight >= 44)"))
		}
	})
	run(b, chromedp.Click(chromedp.CSS("details.counters summary")))
	assert.Regexp(t, `succeeded\t140\treturned no error`, b.visibleText())
}

func TestAWorkerThatIsStuckOutsideATaskSaysWhere(t *testing.T) {
	b := newTab(t, stage(t, func(s scene) {
		ctx, release := context.WithCancel(context.Background())
		crash := func(context.Context) error { time.Sleep(time.Second); panic("no") }
		submit(ctx, s.pool("handler", 1, executor.WithErrorHandler(func(context.Context, error) { _ = dial(ctx) })), 1, crash)
		submit(ctx, s.pool("hook", 1, executor.WithHooks(executor.Hooks{AfterRun: func(context.Context, executor.TaskInfo, error) { _ = dial(ctx) }})), 1, crash)
		submit(ctx, s.pool("init", 1, executor.WithWorkerInit(func(context.Context) (any, func(), error) { return nil, nil, dial(ctx) })), 1, crash)
		executor.Go(ctx, s.pool("callback", 1), crash).OnDone(func(struct{}, error) { _ = dial(ctx) })
		s.t.Cleanup(release)
		time.Sleep(time.Minute)
	}))
	b.views("aside", func(bool) {
		eval[bool](b, "(document.querySelectorAll('details.stack summary').forEach(s => s.click()), true)")
		for name, in := range map[string]string{"handler": "error handler", "hook": "hook", "init": "worker init", "callback": "callback"} {
			assert.Regexp(t, `(?s)hung.*1 × \S+ `+in+` chan receive.*\.dial\n`, eval[string](b, "document.querySelector('#pool-"+name+"').innerText"))
		}
	})
}

// live returns a tab on a page in real time, where a task is stuck below many pools.
func live(t *testing.T) tab {
	s := scene{inspect.New(), t}
	for _, name := range []string{"a", "b", "c", "d", "e", "mail & post"} {
		var started sync.WaitGroup
		started.Add(1)
		executor.Go(labels(), s.pool(name, 1), func(ctx context.Context) error { started.Done(); return sendInvoice(ctx) })
		started.Wait()
	}
	return newTab(t, s)
}

const mail = `document.querySelector('section:last-of-type')`

func TestAStackStaysOpenAndInViewWhileThePageRefreshes(t *testing.T) {
	b := live(t)
	run(b, chromedp.Navigate(b.server.URL+"?refresh=1&token=x"))
	b.await("(" + mail + ".querySelector('details.stack a').click(), true)")
	b.await(mail + ".querySelector('details.stack').open")
	for range 2 {
		b.await("(window.isOld = true)")
		b.await("!window.isOld")
	}
	b.await(mail + ".querySelector('details.stack').open && document.querySelectorAll('details[open]').length == 1")
	b.await(mail + ".querySelector('pre').getBoundingClientRect().top < innerHeight")

	b.await("(document.querySelector('header a').click(), true)")
	b.await("!document.querySelector('meta[http-equiv]')")
	assert.Regexp(t, `^\?open=stack-\w+&token=x$`, eval[string](b, "location.search"))
}

func TestABusyPoolAmongManyGoroutinesGetsNoWarning(t *testing.T) {
	s := scene{inspect.New(), t}
	p := s.pool("mail", 8)
	ctx, stop := context.WithCancel(context.Background())
	var others sync.WaitGroup
	defer others.Wait()
	defer stop()
	for range 3000 {
		others.Go(func() { <-ctx.Done() })
	}
	others.Go(func() {
		for ctx.Err() == nil {
			<-executor.Go(labels(), p, expireCarts).Done()
		}
	})
	b := newTab(t, s)
	for range 20 {
		run(b, chromedp.Navigate(b.server.URL))
		assert.Regexp(t, "^(working|idle) ", eval[string](b, "document.title"))
		assert.Zero(t, eval[int](b, "document.querySelectorAll('.warn').length"))
		assert.NotContains(t, b.visibleText(), "records no tasks")
	}
}

func TestALinkToAPoolNamesIt(t *testing.T) {
	b := live(t)
	run(b, chromedp.Navigate(b.server.URL+"#pool-mail+%26+post"))
	assert.Contains(t, eval[string](b, "document.querySelector(':target h2').innerText"), "mail & post")
	assert.Equal(t, "#pool-mail+%26+post", eval[string](b, "document.querySelector('nav a:last-child').hash"))
}

// save clicks the link that saves the page, and opens the file.
func (b tab) save() {
	dir := b.t.TempDir()
	_, err := chromedp.Call(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir})
	require.NoError(b.t, err)
	run(b, chromedp.Click(chromedp.CSS("#save")))
	var files []string
	require.Eventually(b.t, func() bool {
		files, _ = filepath.Glob(filepath.Join(dir, "pools-*.html"))
		return len(files) == 1
	}, time.Minute, 20*time.Millisecond)
	run(b, chromedp.Navigate("file://"+files[0]))
}

func TestThePageCanBeSavedWithEveryStackAfterTheServiceHasDied(t *testing.T) {
	b := live(t)
	run(b, chromedp.Navigate(b.server.URL))
	b.server.Close()
	b.save()
	assert.Regexp(t, `(?s)(\.dial\n.*){6}`, b.visibleText())
}

func TestUsersTextStaysText(t *testing.T) {
	const markup = `"></h2><img src=x onerror="document.title='broken'"><b id=injected>`
	b := newTab(t, stage(t, func(s scene) {
		p := executor.NewSingleScheduled(s.options(markup)...)
		s.ending(p.Pool)
		p.ScheduleAtFixedRate(labels(), 0, time.Hour, func(context.Context) error { return errors.New(markup) })
		submit(executor.ContextWithTenant(labels(markup, markup), markup, 1), executor.NewKeyed[string](p, 1, 1).For(markup), 2, dial)
		time.Sleep(time.Second)
	}))
	b.views("markup", func(bool) {
		for _, before := range []string{"\n", markup + "=", "tenant ", "key ", "in a row: "} {
			assert.Contains(t, b.visibleText(), before+markup)
		}
		assert.Zero(t, eval[int](b, "document.querySelectorAll('img, #injected').length"))
	})
}

func TestItSaysWhatThereIsAtEverySize(t *testing.T) {
	b := newTab(t, inspect.New())
	b.views("none", func(bool) { assert.Contains(t, b.visibleText(), "There is no pool") })

	b = newTab(t, stage(t, func(s scene) {
		for i := range 50 {
			p := s.pool(fmt.Sprint("pool-", i), 100)
			submit(labels(), p, 50, sendInvoice)
			submit(labels(), p, 50, dial)
		}
	}))
	b.views("crowd", func(bool) {
		assert.Contains(t, b.visibleText(), "4,500 of 5,000 running tasks are left out")
		assert.Equal(t, 500, eval[int](b, "document.querySelectorAll('.running td:first-child').length"))
	})
	b.save()
	assert.Equal(t, 100, eval[int](b, "document.querySelectorAll('details.stack[open]').length"))
}
