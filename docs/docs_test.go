// Package docs_test keeps the manual's code and links true.
package docs_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// read returns the text of each file that matches one of the patterns, by its path.
func read(t *testing.T, patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			files[path] = string(text)
		}
	}
	require.NotEmpty(t, files)
	return files
}

func pages(t *testing.T) map[string]string { return read(t, "../*.md", "*.md") }

// blocks returns the manual's Go blocks that are whole files, and the others.
func blocks(t *testing.T) (files, excerpts []string) {
	for _, text := range pages(t) {
		for _, m := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(text, -1) {
			if strings.HasPrefix(m[1], "package ") {
				files = append(files, m[1])
			} else {
				excerpts = append(excerpts, m[1])
			}
		}
	}
	require.NotEmpty(t, files)
	require.NotEmpty(t, excerpts)
	return files, excerpts
}

func TestEachProgramBuildsAndEachTestPasses(t *testing.T) {
	const module = "github.com/executor/executor"
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	dir := t.TempDir()
	write := func(name, text string) {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	write("go.mod", fmt.Sprintf("module manual\ngo 1.25\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, root))
	files, _ := blocks(t)
	for i, text := range files {
		if strings.HasPrefix(text, "package main") {
			write(fmt.Sprint(i, "/main.go"), text)
		} else {
			write(fmt.Sprint(i, "/manual_test.go"), text)
		}
	}
	cmd := exec.Command("go", "test", "./...")
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	assert.NoError(t, err, "%s", out)
}

func TestEachExcerptIsFromAnExample(t *testing.T) {
	words := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	var examples string
	for _, text := range read(t, "../example*_test.go", "../*/example_test.go", "../contrib/*/example_test.go") {
		examples += words(text)
	}
	_, excerpts := blocks(t)
	for _, text := range excerpts {
		assert.True(t, strings.Contains(examples, words(text)), "no Example has:\n%s", text)
	}
}

func TestEachLinkLeadsSomewhere(t *testing.T) {
	for page, text := range pages(t) {
		text = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`").ReplaceAllString(text, "") // code has no links
		for _, m := range regexp.MustCompile(`\]\(([\w./-]+)(?:#([\w-]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(page), m[1])
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && m[2] != "" {
				heading := `(?im)^#+ ` + strings.ReplaceAll(m[2], "-", `\W+`) + `\s*$`
				assert.True(t, regexp.MustCompile(heading).MatchString(read(t, target)[target]), "%s: no heading for %s", page, m[0])
			}
		}
	}
}

// goDoc returns the documentation of a package, by its folder.
func goDoc(t *testing.T, folder string) string {
	cmd := exec.Command("go", "doc", "-all", ".")
	cmd.Dir = folder
	out, err := cmd.Output()
	require.NoError(t, err)
	return string(out)
}

func TestUsersMeetNoneOfTheImplementationsWords(t *testing.T) {
	texts := pages(t)
	delete(texts, "architecture.md")
	for _, folder := range []string{"..", "../batch", "../inspect"} {
		texts["go doc in "+folder] = goDoc(t, folder)
	}
	private := regexp.MustCompile(`(?i)\b(lanes?|places?|slots?|doors?|owe[sd]?|lends?|lent|tied|refus\w+|cancell(ed|ing)|for ever)\b`)
	for name, text := range texts {
		text = strings.NewReplacer("outage/refuses", "", "`cancelled`", "").Replace(text) // a scenario's name, and River's state
		assert.Empty(t, private.FindAllString(text, -1), name)
	}
}

func TestThePackageCommentIsShort(t *testing.T) {
	assert.Less(t, len(strings.Fields(strings.ReplaceAll(read(t, "../doc.go")["../doc.go"], "//", ""))), 300)
}
