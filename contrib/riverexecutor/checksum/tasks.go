package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

// A source is a file as it was when it was listed. The path is bytes, since it may not be UTF-8.
type source struct {
	Path          []byte
	Size, ModTime int64
	Mode          fs.FileMode
}

// A sum is a file's hash, or why it has none.
type sum struct {
	Path, Sum []byte
	Err       string
}

const folderName, hasherName = "folder", "sha256 of a file"

// hashFolder holds no worker while its files are hashed. It runs twice: to start the step, and to return its results.
var hashFolder = riverexecutor.Define(folderName, func(ctx context.Context, sources []source) ([]sum, error) {
	var paths [][]byte
	var largest int64
	for _, s := range sources {
		paths, largest = append(paths, s.Path), max(largest, s.Size)
	}
	return hasher(largest).Map(ctx, "hash", paths)
})

// hasher returns the function, with a time-out for a file of that size.
func hasher(size int64) *riverexecutor.Func[[]byte, sum] {
	return riverexecutor.Define(hasherName, hash,
		riverexecutor.Timeout(time.Minute+time.Duration(size>>20)*time.Second),
		riverexecutor.Retry(executor.Backoff(3, 200*time.Millisecond, time.Second)))
}

// hashed counts this process's files.
var hashed atomic.Int64

// hash returns an error only if another try may go better, since that error ends the folder's whole step.
func hash(ctx context.Context, path []byte) (sum, error) {
	file, err := os.Open(string(path))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return sum{Path: path, Err: err.Error()}, nil
	}
	if err != nil {
		return sum{}, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	h := sha256.New()
	if _, err := io.Copy(h, file); err != nil {
		return sum{}, err
	}
	hashed.Add(1)
	return sum{Path: path, Sum: h.Sum(nil)}, nil
}
