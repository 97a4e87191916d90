//go:build unix

package riverexecutor_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/contrib/riverexecutor"
	"github.com/executor/executor/contrib/riverexecutor/internal/pgtest"
)

var long = flag.Bool("long", false, "cause faults during 10,000 tasks")

func TestFourProcessesOpenANewDatabaseTogether(t *testing.T) {
	for range 3 {
		onBoth(t, func(t *testing.T, r *rig) {
			var openers []process
			for range 4 {
				openers = append(openers, r.spawn(part{role: "opener"}))
			}
			for _, p := range openers {
				assert.NoError(t, p.wait())
			}
			assert.Equal(t, 4, r.count("true"))
		})
	}
}

func TestFaults(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"SQLite": func(t *testing.T) { causeFaults(t, onSQLite(t), func() {}) },
		"PostgreSQL": func(t *testing.T) {
			s := server(t, pgtest.Start)
			t.Cleanup(func() { assert.NoError(t, s.Close()) })
			causeFaults(t, onServer(t, s), func() { require.NoError(t, errors.Join(s.Crash(), s.Resume())) })
		},
	})
}

func causeFaults(t *testing.T, r *rig, restartServer func()) {
	defer r.stopSupervising()
	tasks := 300
	if *long {
		tasks, r.ctx = 10_000, t.Context()
	}
	c, submitter := r.open(), r.supervise(part{role: "submitter"})
	stopSubmitting := r.supervisors[0]
	workers := []func() process{r.supervise(worker), r.supervise(worker)}
	anyWorker := func() process { return workers[rand.N(len(workers))]() }
	var killers []*riverexecutor.Future[string]
	faults := []func(){
		func() { submitter().kill() },
		func() { r.strike(anyWorker(), process.kill) },
		func() { r.strike(anyWorker(), func(process) { time.Sleep(worker.lease + rand.N(3*time.Second)) }) },
		func() { // a rolling deploy
			for _, current := range workers {
				p := current()
				_ = p.Signal(syscall.SIGTERM)
				time.Sleep(rand.N(30 * time.Millisecond))
				r.strike(p, process.kill)
			}
		},
		func() {
			if f, err := acts.Submit(r.ctx, c, "kill"); err == nil { // the server may be restarting
				killers = append(killers, f)
			}
		},
	}
	caused := 0
	for restarted := false; len(r.notes("committed")) < tasks || len(r.notes("seen")) == 0 || caused < len(faults); caused++ {
		require.NoError(t, r.ctx.Err())
		time.Sleep(rand.N(2 * time.Second))
		faults[caused%len(faults)]()
		if !restarted && len(r.notes("committed")) > tasks/2 {
			restartServer()
			restarted = true
		}
	}
	stopSubmitting()

	results := map[string]string{}
	for _, line := range r.notes("committed ") {
		id, input, _ := strings.Cut(line, " ")
		v := get(r, attach(r, c, stamp, riverexecutor.ID(id)))
		require.True(t, strings.HasPrefix(v, input+"/"), "%s gave %s", input, v)
		results[id] = describe(v, nil)
	}
	for _, line := range r.notes("seen ") {
		id, was, _ := strings.Cut(line, " ")
		require.Equal(t, was, results[id])
	}
	for _, f := range killers {
		assert.ErrorIs(t, errOf(f.Get(r.ctx)), riverexecutor.ErrWorkerLost)
	}
	t.Logf("%d tasks, %d faults, %d results seen twice, %d tasks run again, %d of them alone, and %d that kill their workers",
		len(results), caused, len(r.notes("seen")), r.count("state = 'completed' AND attempt > 1"), r.count("state = 'completed' AND attempt = 3"), len(killers))
}

// strike pauses a worker, and does something to it unless a healthy task is on
// its third attempt. Nobody could tell that loss from the task's own fault.
func (r *rig) strike(p process, do func(process)) {
	_ = p.Signal(syscall.SIGSTOP) // it may have died already
	defer func() { _ = p.Signal(syscall.SIGCONT) }()
	time.Sleep(200 * time.Millisecond) // for its last statement to commit
	db := r.sqlWaiting(time.Second)
	defer db.Close()
	ctx, cancel := context.WithTimeout(r.ctx, 5*time.Second)
	defer cancel()
	var alone int
	err := db.QueryRowContext(ctx, `SELECT count(*) FROM river_job WHERE state = 'running' AND attempt = 3 AND args ->> 'function' <> '"acts"'`).Scan(&alone)
	if err == nil && alone == 0 {
		do(p)
	}
}
