//go:build unix

// Bench measures riverexecutor beside River alone, on both engines, and prints the figures as Markdown.
// Run it with nothing else running:
//
//	go run -C contrib/riverexecutor ./internal/bench
//
// With -against COMMIT it measures this checkout beside that commit instead.
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
	"github.com/executor/executor/contrib/riverexecutor/internal/pgtest"
)

const (
	tasks = 5000
	width = 100
	trips = 41
	runs  = 5
)

var (
	bg     = context.Background()
	quiet  = slog.New(slog.DiscardHandler)
	double = riverexecutor.Define("double", func(_ context.Context, n int) (int, error) { return 2 * n, nil })
	waits  = riverexecutor.Define("waits", func(_ context.Context, n int) (int, error) {
		time.Sleep(100 * time.Millisecond)
		return 2 * n, nil
	})
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// An engine makes empty databases, and measures River alone on one.
type engine struct {
	database func() string
	alone    func(database string) figures
}

// These are set by steps.go.
var (
	measureSleeping func(database string) float64
	measureSteps    func(e engine, add func(row, format string, args ...any))
)

type figures struct{ roundTrip, batch time.Duration }

func main() {
	if database := os.Getenv("BENCH_WORKER"); database != "" {
		defer serve(database, 8, 8, waits)()
		fmt.Println()
		must(io.Copy(io.Discard, os.Stdin))
		return
	}
	if database := os.Getenv("BENCH_SHAPES"); database != "" {
		printShapes(database)
		return
	}
	against := flag.String("against", "", "measure beside this `commit`, and not beside River")
	flag.Parse()
	server, dir := must(pgtest.Start()), must(os.MkdirTemp("", "bench"))
	defer os.RemoveAll(dir)
	defer server.Close()
	rows := map[string]string{}
	var order []string
	add := func(row, format string, args ...any) {
		if rows[row] == "" {
			order = append(order, row)
		}
		rows[row] += " " + fmt.Sprintf(format, args...) + " |"
	}
	engines := []engine{
		{func() string { return must(server.NewDatabase(bg)) }, func(url string) figures {
			pool := must(pgxpool.New(bg, url))
			defer pool.Close()
			return alone(riverpgxv5.New(pool))
		}},
		{func() string { return filepath.Join(must(os.MkdirTemp(dir, "")), "db") }, func(path string) figures {
			db := must(sql.Open("sqlite", path+"?_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"))
			defer db.Close()
			db.SetMaxOpenConns(1)
			return alone(riversqlite.New(db))
		}},
	}
	if *against != "" {
		race(*against, dir, engines)
		return
	}
	for _, e := range engines { // first, while the server has little to vacuum
		add("share of a core for 5,000 idle futures", "%.1f%%", 100*idle(e.database()))
		add("share of a core for a worker with 50 idle functions", "%.1f%%", 100*idleFunctions(e.database()))
		add("share of a core for 10,000 sleeping parents, with their futures and a worker", "%.1f%%", 100*measureSleeping(e.database()))
	}
	for _, e := range engines {
		var ourTrips, theirTrips, ourBatches, theirBatches []time.Duration
		for range runs {
			a, b := ours(e.database(), width, width), e.alone(e.database())
			ourTrips, ourBatches = append(ourTrips, a.roundTrip), append(ourBatches, a.batch)
			theirTrips, theirBatches = append(theirTrips, b.roundTrip), append(theirBatches, b.batch)
		}
		a, b := median(ourTrips).Seconds(), median(theirTrips).Seconds()
		add("round trip: ours, River's, and our lead", "%.1f ms, %.0f ms, **%.1f**", 1e3*a, 1e3*b, b/a)
		a, b = tasks/median(ourBatches).Seconds(), tasks/median(theirBatches).Seconds()
		add("tasks a second: ours with results, River's with none, and the ratio", "%.0f, %.0f, **%.2f**", a, b, a/b)
		add("tasks a second that wait 100 ms, on 1, 2 and 4 processes of 8", "%.0f, %.0f, %.0f", scale(e.database(), 1), scale(e.database(), 2), scale(e.database(), 4))
		measureSteps(e, add)
	}
	fmt.Println("| | PostgreSQL | SQLite |\n|---|--:|--:|")
	for _, row := range order {
		fmt.Printf("| %s |%s\n", row, rows[row])
	}
}

func median(all []time.Duration) time.Duration {
	slices.Sort(all)
	return all[len(all)/2]
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// measure times one task after another, and then a batch.
func measure(one func(n int), batch func()) figures {
	var times []time.Duration
	for i := range trips {
		times = append(times, timed(func() { one(i) }))
	}
	return figures{median(times), timed(batch)}
}

func open(database string) *riverexecutor.Client {
	return must(riverexecutor.Open(bg, database, riverexecutor.WithLogger(quiet)))
}

func serve(database string, n, workers int, fns ...riverexecutor.Handler) (stop func()) {
	c, pool, served := open(database), executor.NewFixedPool(workers), make(chan error)
	ctx, cancel := context.WithCancel(bg)
	go func() { served <- c.Serve(ctx, pool, n, fns...) }()
	return func() { cancel(); check(<-served); check(c.Close()); check(pool.Close()) }
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

func expect(f *riverexecutor.Future[int], n int) {
	if got := must(f.Get(bg)); got != 2*n {
		panic(fmt.Sprint("twice ", n, " is not ", got))
	}
}

func all(c *riverexecutor.Client, f *riverexecutor.Func[int, int], n int) {
	for i, future := range must(f.SubmitAll(bg, c, upTo(n))) {
		expect(future, i)
	}
}

// ours submits from another client than the one that serves, so that results come only by way of the database.
func ours(database string, n, workers int) figures {
	defer serve(database, n, workers, double)()
	c := open(database)
	defer c.Close()
	return measure(func(n int) { expect(must(double.Submit(bg, c, n)), n) }, func() { all(c, double, tasks) })
}

type doubleArgs struct {
	N      int
	Output bool
}

func (doubleArgs) Kind() string { return "double" }

// alone has our cooldown, which is River's best. Its caller polls each 5 ms for a result, and hears of a batch's end in memory.
func alone[Tx any](driver riverdriver.Driver[Tx]) figures {
	must(must(rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})).Migrate(bg, rivermigrate.DirectionUp, nil))
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[doubleArgs]) error {
		if job.Args.Output {
			return river.RecordOutput(ctx, 2*job.Args.N)
		}
		return nil
	}))
	c := must(river.NewClient(driver, &river.Config{
		Logger: quiet, Workers: workers, FetchCooldown: river.FetchCooldownMin, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: width}},
	}))
	check(c.Start(bg))
	defer func() { check(c.Stop(bg)) }()
	return measure(func(n int) {
		id := must(c.Insert(bg, doubleArgs{n, true}, nil)).Job.ID
		for must(c.JobGet(bg, id)).State != rivertype.JobStateCompleted {
			time.Sleep(5 * time.Millisecond)
		}
	}, func() {
		events, cancel := c.SubscribeConfig(&river.SubscribeConfig{ChanSize: 2 * tasks, Kinds: []river.EventKind{river.EventKindJobCompleted}})
		defer cancel()
		var jobs []river.InsertManyParams
		for n := range tasks {
			jobs = append(jobs, river.InsertManyParams{Args: doubleArgs{N: n}})
		}
		for range must(c.InsertMany(bg, jobs)) {
			<-events
		}
	})
}

// scale returns the tasks a second that so many worker processes do.
func scale(database string, processes int) float64 {
	c := open(database)
	defer c.Close()
	for range processes {
		cmd := exec.Command(must(os.Executable()))
		cmd.Env, cmd.Stderr = append(os.Environ(), "BENCH_WORKER="+database), os.Stderr
		stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
		check(cmd.Start())
		defer func() { check(stdin.Close()); check(cmd.Wait()) }()
		must(stdout.Read(make([]byte, 1)))
	}
	const n = 640
	return n / timed(func() { all(c, waits, n) }).Seconds()
}
