// Package checkout builds today's programs against another commit of this
// repository, so that tests and benchmarks can run the two side by side.
package checkout

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrMissing means that the commit is not at hand, as in a shallow clone or a
// module's zip.
var ErrMissing = errors.New("the commit is not in this checkout")

// Build writes the files of commit under dir, an empty folder, and returns the
// path of the program built there from the folder main. First it replaces main
// and the folders in shared with those of the working tree. All are relative
// to the repository's root.
func Build(commit, dir, main string, shared ...string) (program string, err error) {
	root, err := run(".", "git", "rev-parse", "--show-toplevel")
	if err == nil {
		commit, err = run(root, "git", "rev-parse", "--verify", "--end-of-options", commit+"^{commit}")
	}
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrMissing, err)
	}
	archive := filepath.Join(dir, "commit.tar")
	if _, err := run(root, "git", "archive", "--output", archive, commit); err != nil {
		return "", err
	}
	if _, err := run(dir, "tar", "-xf", archive); err != nil {
		return "", err
	}
	for _, folder := range append(shared, main) {
		to := filepath.Join(dir, folder)
		if err := errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(filepath.Join(root, folder)))); err != nil {
			return "", err
		}
	}
	program = filepath.Join(dir, "program.exe")
	_, err = run(filepath.Join(dir, main), "go", "build", "-trimpath", "-buildvcs=false", "-o", program, ".")
	return program, err
}

func run(dir, name string, args ...string) (output string, err error) {
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
