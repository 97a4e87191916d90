package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sumOfA = "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"

// tree makes a working directory with the given files, each holding "a".
func tree(t *testing.T, names ...string) {
	t.Chdir(t.TempDir())
	for _, name := range names {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, []byte("a"), 0o644))
	}
}

func checksum(ctx context.Context, dir string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = run(ctx, dir, &out, &errs)
	return status, out.String(), errs.String()
}

func TestPrintsWhatSha256sumDoes(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs names that Windows does not allow")
	}
	tree(t, "b/x", "a b", "c\\d\ne", "d\xff")
	require.NoError(t, os.Symlink("a b", "link"))
	status, stdout, stderr := checksum(t.Context(), ".")
	assert.Zero(t, status)
	assert.Equal(t, sumOfA+"  ./a b\n"+sumOfA+"  ./b/x\n\\"+sumOfA+`  ./c\\d\ne`+"\n"+sumOfA+"  ./d\xff\n", stdout)
	assert.Regexp(t, `^4 files, 4 bytes, \S+, [1-9]\d* workers\n$`, stderr)
}

func TestNamesWhatItCannotReadAndGoesOn(t *testing.T) {
	var names []string
	for i := range 100 + 16*runtime.GOMAXPROCS(0) {
		names = append(names, fmt.Sprintf("%05d", i))
	}
	tree(t, append(names, "gone", "last")...)
	// Permissions do not stop root, so the file goes once it has been listed.
	var stdout, stderr strings.Builder
	status := run(t.Context(), ".", writerFunc(func(b []byte) (int, error) {
		_ = os.Remove("gone")
		return stdout.Write(b)
	}), &stderr)
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr.String(), "./gone")
	assert.Equal(t, len(names)+1, strings.Count(stdout.String(), "\n"))

	status, _, errs := checksum(t.Context(), "missing")
	assert.Equal(t, 1, status)
	assert.Contains(t, errs, "missing")
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func TestStopsWhenInterrupted(t *testing.T) {
	tree(t, "a")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	status, stdout, stderr := checksum(ctx, ".")
	assert.Equal(t, 130, status)
	assert.Empty(t, stdout)
	assert.Regexp(t, `^0 files`, stderr)
}
