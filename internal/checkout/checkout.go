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

// Export writes the files of commit under dir, which is an empty folder. Then
// it replaces the given folders with those of the working tree. They are
// relative to the repository's root.
func Export(commit, dir string, folders ...string) error {
	root, err := run(".", "git", "rev-parse", "--show-toplevel")
	if err == nil {
		commit, err = run(root, "git", "rev-parse", "--verify", "--end-of-options", commit+"^{commit}")
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrMissing, err)
	}
	archive := filepath.Join(dir, "commit.tar")
	if _, err := run(root, "git", "archive", "--output", archive, commit); err != nil {
		return err
	}
	if _, err := run(dir, "tar", "-xf", archive); err != nil {
		return err
	}
	for _, folder := range folders {
		to := filepath.Join(dir, folder)
		if err := errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(filepath.Join(root, folder)))); err != nil {
			return err
		}
	}
	return nil
}

// Build writes program, an absolute path, from the package in folder or from
// some of its files.
func Build(program, folder string, files ...string) error {
	_, err := run(folder, "go", append([]string{"build", "-buildvcs=false", "-o", program}, files...)...)
	return err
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
