//go:build unix

package riverexecutor_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
	"github.com/executor/executor/contrib/riverexecutor/internal/pgtest"
)

func TestAnyPathIsThatFile(t *testing.T) {
	for _, name := range []string{"my tasks.db", "a?mode=memory", "a#b", "100%41", ":memory:", "file:é"} {
		t.Chdir(t.TempDir())
		r := newRig(t, name)
		r.serve(echo)
		assert.Equal(t, name, get(r, submit(r, r.open(), echo, name)))
		assert.FileExists(t, name)
	}
}

func TestANewFileIsPrivateAndAnOldOneKeepsItsMode(t *testing.T) {
	fresh, old := onSQLite(t), onSQLite(t)
	require.NoError(t, os.WriteFile(old.database, nil, 0o600))
	require.NoError(t, os.Chmod(old.database, 0o660))
	for r, want := range map[*rig]os.FileMode{fresh: 0o600, old: 0o660} {
		submit(r, r.open(), echo, "secret")
		for _, suffix := range []string{"", "-wal", "-shm"} {
			info, err := os.Stat(r.database + suffix)
			require.NoError(t, err)
			assert.Equal(t, want, info.Mode(), suffix)
		}
	}
}

func TestAFileThatCannotBeUsedIsNamedAndLeftAlone(t *testing.T) {
	dir, text := t.TempDir(), strings.Repeat("These are my notes.\n", 50)
	notes := filepath.Join(dir, "notes.txt")
	require.NoError(t, os.WriteFile(notes, []byte(text), 0o600))
	for path, want := range map[string]string{
		notes: "not a database", dir: "is a directory", filepath.Join(notes, "db"): "not a directory",
		filepath.Join(dir, "missing", "db"): "no such file or directory", filepath.Join(dir, strings.Repeat("x", 300)): "too long",
	} {
		err := errOf(riverexecutor.Open(bg, path))
		assert.ErrorContains(t, err, path)
		assert.ErrorContains(t, err, want)
	}
	after, err := os.ReadFile(notes)
	require.NoError(t, err)
	assert.Equal(t, text, string(after))
}

func TestABadURLIsRefusedWithNoPartOfItsPassword(t *testing.T) {
	t.Chdir(t.TempDir())
	addr := server(t, sharedServer).Addr
	for url, want := range map[string]string{
		"postgres://test:alpha@ADDR/postgres":                                           "password authentication failed",
		"postgresql://test:alpha%40omega@ADDR/postgres":                                 "password authentication failed",
		"postgres://test@ADDR/postgres?password=alpha":                                  "password authentication failed",
		"postgres://test:" + pgtest.Password + "@ADDR/missing":                          `"missing" does not exist`,
		"postgres://test@ADDR/postgres?password=" + pgtest.Password + "&alpha=omega":    "SQLSTATE 42704",
		"postgres://test@ADDR/postgres?password=" + pgtest.Password + "&timezone=omega": "put the password last",
		"postgres://test@ADDR/postgres?pass%77ord=" + pgtest.Password + "&dbname=omega": "SQLSTATE 3D000",
		"postgres://test@ADDR/postgres?password=alpha&user=omega":                       "password authentication failed",
		"postgres://test@ADDR/postgres?password=alpha&omega":                            "its parameters",
		"postgres://test:alpha@omega@ADDR/postgres":                                     "as %40",
		"postgres://test:alpha/omega@ADDR/postgres":                                     "as %40",
		"postgres://test:alpha?omega@ADDR/postgres":                                     "as %40",
		"postgres://test:alpha#omega@ADDR/postgres":                                     "as %40",
		"postgres://test:alpha%omega@ADDR/postgres":                                     "its form",
		"postgres://test:alpha@ADDR/postgres?sslmode=maybe":                             "its parameters",
		"postgres:/test:alpha@ADDR/postgres":                                            "starts with postgres://",
		"mysql://test:alpha@ADDR/postgres":                                              "starts with postgres://",
		"test:alpha@ADDR/postgres":                                                      "starts with postgres://",
		"user=test password=alpha":                                                      "starts with postgres://",
		"":                                                                              "a file's path",
	} {
		err := errOf(riverexecutor.Open(bg, strings.Replace(url, "ADDR", addr, 1)))
		require.ErrorContains(t, err, want, url)
		assert.NotRegexp(t, "alpha|omega|"+pgtest.Password, err.Error())
	}
	made, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Empty(t, made)
}

func TestABadOptionIsNamed(t *testing.T) {
	for want, opt := range map[string]riverexecutor.Option{
		"option 0 is nil": nil, `the schema is "a';b"`: riverexecutor.WithSchema("a';b"), "the retention is 0s": riverexecutor.WithRetention(0),
		"the lease is 999ms": riverexecutor.WithLease(999 * time.Millisecond), "the drain is -1ns": riverexecutor.WithDrain(-1),
	} {
		err := errOf(riverexecutor.Open(bg, filepath.Join(t.TempDir(), "db"), opt))
		assert.ErrorIs(t, err, executor.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorIs(t, new(riverexecutor.Client).Close(), executor.ErrInvalid)
}
