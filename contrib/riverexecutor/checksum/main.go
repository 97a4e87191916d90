// Checksum prints what sha256sum does for every regular file under a directory, by way of two worker processes.
//
//	go run -C contrib/riverexecutor ./checksum [-db FILE_OR_URL] "$PWD"
//
// Each folder is a task, with a step that hashes its files. A worker may be killed, or the whole
// run killed and started again. A folder whose files have the same sizes and times is not hashed again.
//
// In place of a directory, it takes an operator's command, also while a run is going on:
//
//	status       counts the tasks
//	failed       lists the folders that could not be hashed
//	resubmit ID  hashes one of those again, and prints its sums
//	pause        starts no more files, in any process
//	resume       undoes pause
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"iter"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/executor/executor/contrib/riverexecutor"
)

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
	case flag.Arg(0) == "resubmit" && flag.NArg() == 2, flag.Arg(0) != "resubmit" && flag.NArg() == 1:
		err = run(ctx, *database, flag.Args())
	default:
		err = errors.New("usage: checksum [-db FILE_OR_URL] DIR | status | failed | resubmit ID | pause | resume")
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, database string, args []string) error {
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

	switch args[0] {
	case "status":
		return printStatus(ctx, client)
	case "failed":
		return printFailed(ctx, client)
	case "pause":
		return client.Pause(ctx, hasherName)
	case "resume":
		return client.Resume(ctx, hasherName)
	}
	return withWorkers(ctx, database, func(ctx context.Context) error {
		if err := warnIfPaused(ctx, client); err != nil {
			return err
		}
		if args[0] == "resubmit" {
			return resubmit(ctx, client, riverexecutor.ID(args[1]))
		}
		return printTree(ctx, client, args[0])
	})
}

// A batch is files of one folder, and their task.
type batch struct {
	sources []source
	sums    *riverexecutor.Future[[]sum]
}

// maxBatch keeps a task's input and result far below their limit.
const maxBatch = 1000

// printTree prints the sum of each file under dir, by name.
func printTree(ctx context.Context, client *riverexecutor.Client, dir string) error {
	var files []file
	var batches []*batch
	latest := map[string]*batch{} // for each folder
	unread := 0
	for f, err := range walk(dir) {
		if err != nil {
			log.Print(err)
			unread++
			continue
		}
		folder := filepath.Dir(f.absolute)
		if b := latest[folder]; b == nil || len(b.sources) == maxBatch {
			latest[folder] = new(batch)
			batches = append(batches, latest[folder])
		}
		f.batch, f.index = latest[folder], len(latest[folder].sources)
		f.batch.sources = append(f.batch.sources, source{[]byte(f.absolute), f.Size(), f.ModTime().UnixNano(), f.Mode()})
		files = append(files, f)
	}
	for _, b := range batches {
		var err error
		b.sums, err = hashFolder.Submit(ctx, client, b.sources, riverexecutor.Key(fmt.Sprint(b.sources)))
		if err != nil {
			return err
		}
	}
	for _, f := range files {
		s := sum{}
		switch sums, err := f.batch.sums.Get(ctx); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			s.Err = fmt.Sprintf("%v; to try again, run: checksum resubmit %s", err, f.batch.sums.ID)
		default:
			s = sums[f.index]
		}
		unread += s.print(f.path)
	}
	return errUnread(unread)
}

// print prints the sum, or else its error, and returns the number of errors.
func (s sum) print(path string) int {
	if s.Err != "" {
		log.Printf("%q: %s", path, s.Err)
		return 1
	}
	fmt.Println(line(s.Sum, path))
	return 0
}

func errUnread(n int) error {
	if n > 0 {
		return fmt.Errorf("%d could not be read", n)
	}
	return nil
}

type file struct {
	fs.FileInfo
	path, absolute string // the first begins as it was typed
	batch          *batch
	index          int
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
