// Checksum prints what sha256sum does for every regular file under a directory, by way of two worker processes.
//
//	go run -C contrib/riverexecutor ./checksum [-db FILE_OR_URL] "$PWD"
//
// A worker may be killed, or the whole run interrupted and started again. A file that has been hashed, and
// whose size and time are the same, is not hashed again.
package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

// workerVariable gives a worker its database. An argument would show a password to everybody on the machine.
const workerVariable = "CHECKSUM_WORKER_DATABASE"

func main() {
	log.SetFlags(0)
	log.SetPrefix("checksum: ")
	database := flag.String("db", "", "a SQLite `file or URL` of PostgreSQL; the default is a file in your cache folder")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	switch worksOn := os.Getenv(workerVariable); {
	case worksOn != "":
		err = work(ctx, worksOn)
	case flag.NArg() != 1:
		err = errors.New("usage: checksum [-db FILE_OR_URL] DIR")
	default:
		err = run(ctx, *database, flag.Arg(0))
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// hasher returns the function, with a time-out for a file of that size. The path is bytes, since it may not be UTF-8.
func hasher(size int64) *riverexecutor.Func[[]byte, []byte] {
	return riverexecutor.Define("sha256", hash, riverexecutor.Timeout(time.Minute+time.Duration(size>>20)*time.Second))
}

func hash(ctx context.Context, path []byte) ([]byte, error) {
	file, err := os.Open(string(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return sum.Sum(nil), err
}

// work is a worker process. It drains at Ctrl-C, or when its standard input ends, as that does with its parent.
func work(ctx context.Context, database string) error {
	client, err := riverexecutor.Open(context.WithoutCancel(ctx), database)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithCancel(ctx)
	go func() { _, _ = io.Copy(io.Discard, os.Stdin); cancel() }()
	pool := executor.NewFixedPool(4)
	defer pool.Close()
	err = client.Serve(ctx, pool, 4, hasher(0))
	log.Printf("worker %d hashed %d files", os.Getpid(), pool.Stats().Succeeded)
	return err
}

// keepWorker runs a worker until ctx ends, and replaces one that is killed.
func keepWorker(ctx context.Context, database string) error {
	self, err := os.Executable()
	for err == nil && ctx.Err() == nil {
		cmd := exec.CommandContext(ctx, self)
		cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+database), os.Stderr
		var stdin io.Closer
		stdin, err = cmd.StdinPipe()
		if err == nil {
			cmd.Cancel = stdin.Close
			err = cmd.Start()
		}
		if err != nil {
			break
		}
		log.Printf("worker %d started", cmd.Process.Pid)
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() > 0 {
			return fmt.Errorf("a worker failed: %w", err)
		}
	}
	return err
}

func run(ctx context.Context, database, dir string) error {
	if database == "" {
		cache, err := os.UserCacheDir()
		if err == nil {
			err = os.MkdirAll(cache, 0o700)
		}
		if err != nil {
			return fmt.Errorf("%w; name a database with -db", err)
		}
		database = filepath.Join(cache, "executor-checksum.db")
	}
	client, err := riverexecutor.Open(ctx, database)
	if err != nil {
		return err
	}
	defer client.Close()

	ctx, fail := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer fail(nil)
	for range 2 {
		workers.Go(func() { fail(keepWorker(ctx, database)) })
	}

	var files []file
	unread := 0
	for f, err := range walk(dir) {
		if err != nil {
			log.Print(err)
			unread++
			continue
		}
		key := fmt.Sprintf("%q %d %d %v", f.absolute, f.Size(), f.ModTime().UnixNano(), f.Mode())
		f.sum, err = hasher(f.Size()).Submit(ctx, client, []byte(f.absolute), riverexecutor.Key(key))
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		files = append(files, f)
	}
	for _, f := range files {
		switch sum, err := f.sum.Get(ctx); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			log.Printf("%q: %v", f.path, err)
			unread++
		default:
			fmt.Println(line(sum, f.path))
		}
	}
	if unread > 0 {
		return fmt.Errorf("%d could not be read", unread)
	}
	return nil
}

type file struct {
	fs.FileInfo
	path, absolute string // the first begins as it was typed
	sum            *riverexecutor.Future[[]byte]
}

// walk yields the regular files under dir, by name.
func walk(dir string) iter.Seq2[file, error] {
	return func(yield func(file, error) bool) {
		root, err := filepath.Abs(dir)
		if err != nil {
			yield(file{}, err)
			return
		}
		root = strings.TrimSuffix(root, "/") + "/"
		_ = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error { // each error has been yielded
			wanted := err != nil || info.Mode().IsRegular()
			if wanted && !yield(file{FileInfo: info, path: strings.TrimSuffix(dir, "/") + "/" + strings.TrimPrefix(path, root), absolute: path}, err) {
				return filepath.SkipAll
			}
			return nil
		})
	}
}

// line is in the format of sha256sum, which marks an escaped name with a backslash.
func line(sum []byte, path string) string {
	name, mark := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`).Replace(path), ""
	if name != path {
		mark = `\`
	}
	return fmt.Sprintf("%s%x  %s", mark, sum, name)
}
