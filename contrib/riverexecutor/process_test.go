//go:build unix

package riverexecutor_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

// These are what the other processes run.
var (
	// stamp's result differs with each run, so a changed one shows.
	stamp = riverexecutor.Define("stamp", func(_ context.Context, s string) (string, error) {
		time.Sleep(20 * time.Millisecond)
		return fmt.Sprint(s, "/", rand.Uint64()), nil
	}, riverexecutor.Timeout(4*time.Second))

	// acts does what the first word of its input says, and notes its start and its end.
	acts = riverexecutor.Define("acts", func(ctx context.Context, s string) (string, error) {
		note("started", s)
		defer note("ended", s)
		switch what, _, _ := strings.Cut(s, " "); what {
		case "kill":
			time.Sleep(100 * time.Millisecond) // for its neighbours to start
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		case "sleep":
			time.Sleep(300 * time.Millisecond)
		case "wait":
			<-ctx.Done()
			return "", ctx.Err()
		}
		return "the first worker", nil
	}, riverexecutor.Timeout(time.Hour))

	// survives is acts in a worker that comes later.
	survives = riverexecutor.Define("acts", func(context.Context, string) (string, error) { return "the second worker", nil })
)

// note appends a line to the file that the process shares with its test.
func note(what, text string) {
	file, err := os.OpenFile(os.Getenv("NOTES"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	must(err)
	defer file.Close()
	must(errOf(fmt.Fprintln(file, what, text)))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// A part is what another process is to do. Zero is the default.
type part struct {
	role    string
	lease   time.Duration
	pool    int
	program string // the default is the test binary
}

var (
	worker = part{role: "worker", pool: 8, lease: 2 * time.Second}

	// defaultWorker has the default lease.
	defaultWorker = part{role: "worker", pool: 8}
)

// play is the life of another process, which ends at SIGTERM or with its standard input.
func play(database, described string) {
	var p part
	must(errOf(fmt.Sscan(described, &p.role, &p.lease, &p.pool)))
	ctx, cancel := signal.NotifyContext(bg, syscall.SIGTERM)
	go func() { _, _ = io.Copy(io.Discard, os.Stdin); cancel() }()
	opts := []riverexecutor.Option{quiet}
	if p.lease > 0 {
		opts = append(opts, riverexecutor.WithLease(p.lease))
	}
	c, err := riverexecutor.Open(bg, database, opts...)
	for err != nil && p.role != "opener" && ctx.Err() == nil { // the server may be restarting
		time.Sleep(100 * time.Millisecond)
		c, err = riverexecutor.Open(bg, database, opts...)
	}
	if ctx.Err() != nil {
		return
	}
	must(err)
	defer c.Close()
	switch p.role {
	case "opener":
		must(errOf(stamp.Submit(bg, c, "")))
	case "worker":
		for ctx.Err() == nil {
			_ = c.Serve(ctx, executor.NewFixedPool(p.pool), 8, stamp, acts, traced)
		}
	case "oneSlot":
		must(c.Serve(ctx, executor.NewFixedPool(p.pool), 1, tree))
	case "ticker":
		must(c.Serve(ctx, executor.NewFixedPool(p.pool), 1, ticks))
	case "submitter":
		for ctx.Err() == nil {
			input := fmt.Sprint(rand.Uint64())
			if f, err := stamp.Submit(ctx, c, input); err == nil {
				note("committed", fmt.Sprint(f.ID, " ", input))
				f.OnDone(func(v string, err error) {
					if !errors.Is(err, riverexecutor.ErrClosed) {
						note("seen", fmt.Sprint(f.ID, " ", describe(v, err)))
					}
				})
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
}

func describe(v string, err error) string { return fmt.Sprintf("%s:%v", v, err) }

type process struct {
	*os.Process
	stdin io.Closer
	wait  func() error
}

func (r *rig) spawn(p part) process { return r.start(cmp.Or(p.program, os.Args[0]), p) }

// withoutRaceDetector builds the test binary again. SQLite is twenty times slower
// under the detector, which is too slow for a thousand tasks in a row.
func withoutRaceDetector(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "worker")
	out, err := exec.Command("go", "test", "-c", "-race=false", "-o", program).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func (r *rig) start(program string, p part) process {
	cmd := exec.Command(program)
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(), fmt.Sprintf("PART=%s %d %d", p.role, p.lease, p.pool), "DATABASE="+r.database, "NOTES="+r.notesFile())
	stdin, err := cmd.StdinPipe()
	require.NoError(r.t, errors.Join(err, cmd.Start()))
	started := process{cmd.Process, stdin, sync.OnceValue(cmd.Wait)}
	r.t.Cleanup(started.kill)
	return started
}

func (p process) kill() { _, _ = p.Kill(), p.wait() }

func (p process) stop() error { return errors.Join(p.stdin.Close(), p.wait()) }

// supervise starts a process, and again whenever it ends, until the test does.
// It returns a function that gives the latest.
func (r *rig) supervise(p part) (current func() process) {
	var mu sync.Mutex
	latest, stopped, done := r.spawn(p), false, make(chan struct{})
	current = func() process { mu.Lock(); defer mu.Unlock(); return latest }
	go func() {
		defer close(done)
		for again := true; again; {
			_ = current().wait()
			mu.Lock()
			if again = !stopped; again {
				latest = r.spawn(p)
			}
			mu.Unlock()
		}
	}()
	r.supervisors = append(r.supervisors, func() {
		mu.Lock()
		stopped = true
		mu.Unlock()
		current().kill()
		<-done
	})
	return current
}

// stopSupervising must be deferred by a test that has called supervise.
func (r *rig) stopSupervising() {
	for _, stop := range r.supervisors {
		stop()
	}
}

func (r *rig) notesFile() string { return filepath.Join(r.dir, "notes") }

// notes returns the whole lines that the other processes have noted, and that start with prefix, without that.
func (r *rig) notes(prefix string) (found []string) {
	text, _ := os.ReadFile(r.notesFile())
	for line := range strings.Lines(string(text)) {
		line, whole := strings.CutSuffix(line, "\n")
		if rest, ok := strings.CutPrefix(line, prefix); ok && whole {
			found = append(found, rest)
		}
	}
	return found
}

func (r *rig) untilNoted(prefix string, times int) {
	r.until(prefix, func() bool { return len(r.notes(prefix)) >= times })
}

// pause stops a process at a moment when it does not have SQLite's lock, which would hold up all the others.
func (r *rig) pause(p process) {
	require.NoError(r.t, p.Signal(syscall.SIGSTOP))
	if r.isPostgres() {
		return
	}
	db, err := sql.Open("sqlite", r.database+"?_pragma=busy_timeout(500)")
	require.NoError(r.t, err)
	defer db.Close()
	r.until("the lock is free", func() bool {
		time.Sleep(100 * time.Millisecond) // for the signal to arrive
		_, err := db.ExecContext(r.ctx, "BEGIN IMMEDIATE; ROLLBACK")
		if err != nil {
			_ = p.Signal(syscall.SIGCONT)
			time.Sleep(time.Millisecond)
			_ = p.Signal(syscall.SIGSTOP)
		}
		return err == nil
	})
}
