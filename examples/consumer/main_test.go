package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// logOf returns n messages on ten keys. Each one's text is its position in its key.
func logOf(n int) string {
	var log strings.Builder
	for i := range n {
		fmt.Fprintf(&log, "p%d k%d %d\n", i%10%3, i%10, i/10)
	}
	return log.String()
}

func open(t *testing.T, dir string) *offsets {
	done, err := loadOffsets(filepath.Join(dir, "offsets.json"))
	require.NoError(t, err)
	return done
}

func TestInterruptedAgainAndAgainItSkipsNothingAndKeepsEachKeyInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		dir, r, reached, runs := t.TempDir(), rand.New(rand.NewPCG(1, 2)), map[string]int{}, 0
		for err := context.DeadlineExceeded; err != nil; runs++ {
			require.ErrorIs(t, err, context.DeadlineExceeded)
			last := map[string]int{}
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			err = consume(ctx, strings.NewReader(logOf(3000)), open(t, dir), 100, func(_ context.Context, m message) error {
				mu.Lock()
				defer mu.Unlock()
				if r.IntN(10) == 0 {
					return errors.New("away")
				}
				n, _ := strconv.Atoi(m.text)
				if previous, ok := last[m.key]; ok {
					assert.Equal(t, previous+1, n, "the order of %s", m.key)
				}
				assert.LessOrEqual(t, n, reached[m.key], "a message of %s was skipped", m.key)
				last[m.key], reached[m.key] = n, max(reached[m.key], n+1)
				return nil
			})
			cancel()
		}
		assert.Greater(t, runs, 1)
		require.Len(t, reached, 10)
		for key, n := range reached {
			assert.Equal(t, 300, n, key)
		}
		assert.Equal(t, map[string]int{"p0": 1200, "p1": 900, "p2": 900}, open(t, dir).below)
	})
}

func TestItPacesEachKeyAndCommitsAsItGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, start := t.TempDir(), time.Now()
		time.AfterFunc(1100*time.Millisecond, func() { assert.GreaterOrEqual(t, open(t, dir).below["p1"], 3*4) })
		require.NoError(t, consume(t.Context(), strings.NewReader(logOf(110)), open(t, dir), 4, func(context.Context, message) error { return nil }))
		assert.Equal(t, 2500*time.Millisecond, time.Since(start))
	})
}

func TestItStopsReadingWhileAThousandAreUnfinishedAndIsNotHeldByAQuietLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, writer := io.Pipe()
		defer log.Close()
		var written atomic.Int32
		go func() {
			for line := range strings.Lines(logOf(1500)) {
				_, _ = io.WriteString(writer, line)
				written.Add(1)
			}
		}()
		ctx, cancel := context.WithCancel(t.Context())
		gate, dir := make(chan struct{}), t.TempDir()
		go func() {
			synctest.Wait()
			assert.EqualValues(t, maxUnfinished, written.Load())
			close(gate)
			synctest.Wait()
			cancel()
		}()
		err := consume(ctx, log, open(t, dir), math.Inf(1), func(context.Context, message) error { <-gate; return nil })
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 600, open(t, dir).below["p0"])
	})
}

func TestAMessageThatFailsForGoodStopsItsKeyAndIsNotCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, attempts := t.TempDir(), 0
		err := consume(t.Context(), strings.NewReader("p a 0\np b bad\np a 1\np b late\n"), open(t, dir), 100, func(_ context.Context, m message) error {
			assert.NotEqual(t, "late", m.text)
			if m.text == "bad" {
				attempts++
				return errors.New("away")
			}
			return nil
		})
		assert.EqualError(t, err, `partition "p", offset 1: away`)
		assert.Equal(t, 8, attempts)
		assert.Equal(t, map[string]int{"p": 1}, open(t, dir).below)
	})
}

func TestALogIsReadAsItWasMeantOrRefusedWithTheCause(t *testing.T) {
	for log, want := range map[string]string{
		"p k one\np k two":                       "",
		"\ufeffp\tk  one \r\n\r\n p k two\r\n":   "",
		"p k one\nk\n":                           `line 2 is "k"`,
		"\xff\xfep\x00 \x00k\x00":                "UTF-8",
		"p k one\rp k two\r":                     "LF or CRLF",
		"p k " + strings.Repeat("x", maxLine+10): "over the limit",
	} {
		dir, texts := t.TempDir(), ""
		path := filepath.Join(dir, "log")
		require.NoError(t, os.WriteFile(path, []byte(log), 0o600))
		err := run(t.Context(), []string{path}, filepath.Join(dir, "offsets"), math.Inf(1), func(_ context.Context, m message) error {
			texts += m.partition + m.text
			return nil
		})
		if want == "" {
			assert.NoError(t, err)
			assert.Equal(t, "poneptwo", texts)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestAnInvisibleCharacterInAPartitionOrKeyIsRejectedWithItsLine(t *testing.T) {
	for _, odd := range []string{
		"\u00a0", "\u202f", "\u3000", "\u2028", // spaces
		"\x1b[31m", "\v", "\x7f", "\u009b", // controls
		"\u200b", "\u200e", "\u2060", "\u00ad", "\ufeff", "\ufe0f", "\u3164", "\u034f",
	} {
		for _, format := range []string{"p%s k two", "p%sk two words", "p %sk two", "p k%s two"} {
			line, submitted := fmt.Sprintf(format, odd), 0
			err := scan(strings.NewReader("p k one\n"+line), open(t, t.TempDir()), func(message) bool { submitted++; return true })
			if assert.ErrorContains(t, err, "line 2", "%+q", line) {
				assert.ErrorContains(t, err, fmt.Sprintf("%U", []rune(odd)[0]))
			}
			assert.Equal(t, 1, submitted, "%+q", line)
		}
	}
}

func TestNamesMayBeInAnyScriptAndTextMayHaveInvisibleCharacters(t *testing.T) {
	want := message{partition: "東京", key: "cafe\u0301", text: "\x1b[31m10\u00a0kg\u200b\x1b[0m"}
	var got message
	log := strings.NewReader(want.partition + " " + want.key + " " + want.text)
	require.NoError(t, scan(log, open(t, t.TempDir()), func(m message) bool { got = m; return true }))
	assert.Equal(t, want, got)
}

func TestOffsetsAreReadAsTheyWereMeantOrRejectedWithTheCause(t *testing.T) {
	for content, want := range map[string]string{
		`{"p":2}`:              "",
		"\ufeff{\"p\": 2}\r\n": "",
		"null\n":               "holds null",
		`{"p":null}`:           `partition "p" is null`,
		`{"p":-1}`:             `partition "p" is -1`,
		`{"p\u200b":2}`:        "U+200B",
		`{"p ":2}`:             "U+0020",
		"":                     "is empty",
		"\ufeff\r\n":           "is empty",
		"\xff\xfe{\x00}\x00":   "UTF-16",
		"\x00{\x00}":           "UTF-16",
		"{\"caf\xe9\":2}":      "UTF-8",
	} {
		t.Run(fmt.Sprintf("%+q", content), func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "offsets.json")
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
			done, err := loadOffsets(path)
			if want == "" {
				require.NoError(t, err)
				assert.Equal(t, map[string]int{"p": 2}, done.below)
				return
			}
			assert.ErrorContains(t, err, want)
			kept, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, content, string(kept), "a rejected file is left for repair")
		})
	}
}

func TestBadArgumentsAreNamedBeforeAnyMessageIsHandled(t *testing.T) {
	dir := t.TempDir()
	log, offsets := filepath.Join(dir, "log"), filepath.Join(dir, "offsets")
	require.NoError(t, os.WriteFile(log, []byte("p k one\n"), 0o600))
	never := func(context.Context, message) error { t.Error("a message was handled"); return nil }
	assert.ErrorContains(t, run(t.Context(), []string{log}, offsets, 0, never), "perSecond is 0")
	assert.ErrorContains(t, run(t.Context(), []string{log}, log, 1, never), "remove it")
	assert.ErrorContains(t, run(t.Context(), []string{log, "-rate"}, offsets, 1, never), "after the flags")
	assert.ErrorIs(t, run(t.Context(), []string{log}, filepath.Join(dir, "no", "offsets"), 1, never), os.ErrNotExist)
}
