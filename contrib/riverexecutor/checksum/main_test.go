//go:build unix

package main

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/contrib/riverexecutor/internal/pgtest"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv("BE_CHECKSUM") != "" {
		main()
		return
	}
	m.Run()
}

// program returns a command that runs the program in dir.
func program(t *testing.T, dir string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "BE_CHECKSUM=1", "HOME="+dir, "XDG_CACHE_HOME=")
	return cmd
}

// checksum runs the program on ./tree in dir, and calls during with its process and its first worker's.
// It returns the output, and how many files the workers that lived said they had hashed.
func checksum(t *testing.T, dir string, flags []string, during func(program, worker int)) (out string, hashed int, err error) {
	var stdout strings.Builder
	cmd := program(t, dir, append(flags, "./tree")...)
	cmd.Stdout = &stdout
	stderr, err := cmd.StderrPipe()
	require.NoError(t, errors.Join(err, cmd.Start()))
	lines, worker := bufio.NewReader(stderr), 0
	for worker == 0 {
		line, err := lines.ReadString('\n')
		require.NoError(t, err)
		_, _ = fmt.Sscanf(line, "checksum: worker %d started", &worker) // another line may come first
	}
	during(cmd.Process.Pid, worker)
	log, _ := io.ReadAll(lines)
	t.Logf("%s", log)
	for _, m := range regexp.MustCompile(`hashed (\d+)`).FindAllSubmatch(log, -1) {
		n, _ := strconv.Atoi(string(m[1]))
		hashed += n
	}
	err = cmd.Wait()
	return stdout.String(), hashed, err
}

func TestItPrintsWhatSha256sumDoesAndDoesNothingTwice(t *testing.T) {
	if _, err := exec.LookPath("sha256sum"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	for engine, flags := range map[string]func(*testing.T) []string{
		"the default": func(*testing.T) []string { return nil },
		"PostgreSQL": func(t *testing.T) []string {
			s, err := pgtest.Start()
			if errors.Is(err, pgtest.ErrMissing) && os.Getenv("CI") == "" {
				t.Skip(err)
			}
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, s.Close()) })
			url, err := s.NewDatabase(t.Context())
			require.NoError(t, err)
			return []string{"-db", url}
		},
	} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			dir, flags := t.TempDir(), flags(t)
			require.NoError(t, os.MkdirAll(filepath.Join(dir, "tree", "z"), 0o700))
			var paths []string
			add := func(name string) {
				paths = append(paths, "./tree/"+name)
				require.NoError(t, os.WriteFile(filepath.Join(dir, "tree", name), []byte(name), 0o600))
			}
			want := func() string {
				cmd := exec.Command("sha256sum", paths...)
				cmd.Dir = dir
				out, err := cmd.Output()
				require.NoError(t, err)
				return string(out)
			}
			for i := range 200 {
				add(fmt.Sprintf("%03d \\\né", i))
			}

			_, first, _ := checksum(t, dir, flags, func(program, _ int) { time.Sleep(300 * time.Millisecond); _ = syscall.Kill(program, syscall.SIGKILL) })
			out, rest, err := checksum(t, dir, flags, func(int, int) {})
			require.NoError(t, err)
			assert.Equal(t, want(), out)
			assert.Equal(t, 200, first+rest)

			add("z/new")
			out, hashed, err := checksum(t, dir, flags, func(_, worker int) { assert.NoError(t, syscall.Kill(worker, syscall.SIGKILL)) })
			require.NoError(t, err)
			assert.Equal(t, want(), out)
			assert.LessOrEqual(t, hashed, 1)
		})
	}
}

func TestAnOperatorPausesHashingAndResubmitsAFolderThatFailed(t *testing.T) {
	dir := t.TempDir()
	command := func(args ...string) string {
		out, err := program(t, dir, args...).Output()
		require.NoError(t, err)
		return string(out)
	}
	path := filepath.Join(dir, "tree", "empty")
	require.NoError(t, errors.Join(os.Mkdir(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)))

	command("pause")
	_, _, err := checksum(t, dir, nil, func(int, int) {
		for !regexp.MustCompile(`"sha256 of a file" +true +1 `).MatchString(command("status")) {
			time.Sleep(20 * time.Millisecond)
		}
		require.NoError(t, errors.Join(os.Remove(path), os.Mkdir(path, 0o700))) // so that each read fails
		command("resume")
	})
	require.Error(t, err)

	id, reason, _ := strings.Cut(command("failed"), " ")
	assert.Contains(t, reason, "is a directory")
	require.NoError(t, errors.Join(os.Remove(path), os.WriteFile(path, nil, 0o600)))
	assert.Regexp(t, fmt.Sprintf(`^%x  /.*/tree/empty\n$`, sha256.Sum256(nil)), command("resubmit", id))
	assert.Error(t, program(t, dir, "resubmit", "1-unknown").Run())
}
