// Checksum prints the SHA-256 of every regular file under a directory, in the
// format of sha256sum and in a stable order.
//
//	go run ./examples/checksum DIR
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"iter"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"time"

	"github.com/executor/executor"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: checksum DIR")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	status := run(ctx, os.Args[1], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

// A file is a path with its hash, or with why it could not be listed.
type file struct {
	path string
	err  error
	sum  []byte
	size int64
}

func run(ctx context.Context, dir string, stdout, stderr io.Writer) (status int) {
	workers := runtime.GOMAXPROCS(0)
	pool := executor.NewFixedPool(workers)
	defer pool.Close()

	start, files, bytes := time.Now(), 0, int64(0)
	for f, err := range executor.Stream(ctx, pool, 16*workers, walk(ctx, dir), hash) { // the window bounds the memory
		if err == nil {
			_, err = fmt.Fprintln(stdout, f.line())
		}
		if err == nil {
			files, bytes = files+1, bytes+f.size
		} else if status = 1; ctx.Err() == nil {
			fmt.Fprintln(stderr, "checksum:", err)
		}
	}
	if ctx.Err() != nil {
		status = 130 // as a shell reports Ctrl-C
	}
	fmt.Fprintf(stderr, "%d files, %d bytes, %v, %d workers\n",
		files, bytes, time.Since(start).Round(time.Millisecond), pool.Stats().Largest)
	return status
}

// walk yields the regular files under dir, by name. Unlike filepath.WalkDir it
// leaves dir as it was typed, as find does, so that "." gives "./go.mod".
func walk(ctx context.Context, dir string) iter.Seq[file] {
	return func(yield func(file) bool) {
		entries, err := os.ReadDir(dir)
		if err != nil && !yield(file{path: dir, err: err}) {
			return
		}
		for _, entry := range entries {
			switch path := strings.TrimSuffix(dir, "/") + "/" + entry.Name(); {
			case ctx.Err() != nil:
				return
			case entry.IsDir():
				for f := range walk(ctx, path) {
					if !yield(f) {
						return
					}
				}
			case entry.Type().IsRegular() && !yield(file{path: path}):
				return
			}
		}
	}
}

func hash(ctx context.Context, f file) (file, error) {
	if f.err != nil {
		return f, f.err
	}
	in, err := os.Open(f.path)
	if err != nil {
		return f, err
	}
	defer in.Close()
	defer context.AfterFunc(ctx, func() { in.Close() })() // cuts a long read short
	h := sha256.New()
	f.size, err = io.Copy(h, in)
	f.sum = h.Sum(nil)
	return f, err
}

var escaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

// line formats f as sha256sum does, which marks an escaped name with a backslash.
func (f file) line() string {
	if name := escaper.Replace(f.path); name != f.path {
		return fmt.Sprintf(`\%x  %s`, f.sum, name)
	}
	return fmt.Sprintf("%x  %s", f.sum, f.path)
}
