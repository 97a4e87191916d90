// Consumer reads a partitioned log, and handles each key's messages in order, at a
// steady pace and with retries. Here, to handle a message is to print it.
//
//	go run ./examples/consumer [-offsets FILE] [-rate N] [-flaky P] [LOG]
//
// The log is UTF-8 lines of "PARTITION KEY TEXT", from a file or standard input. A message's offset
// is its position in its partition. The offsets below which everything is done are kept in a file, so a
// run that is interrupted or killed skips nothing when it is repeated. It may handle some messages twice.
//
// A partition or key with an invisible character, such as a no-break space or a
// color code, stops the run with an error. The text may have such characters.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/executor/executor"
)

const (
	maxUnfinished = 1000
	maxLine       = 1 << 20
)

func main() {
	path := flag.String("offsets", "offsets.json", "the `file` that keeps the committed offsets")
	rate := flag.Float64("rate", 100, "the most messages a second for each key")
	flaky := flag.Float64("flaky", 0, "the chance that an attempt fails, to show the retries")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Args(), *path, *rate, func(_ context.Context, m message) error {
		if rand.Float64() < *flaky {
			return errors.New("the backend is away")
		}
		_, err := fmt.Println(m.partition, m.key, m.text)
		return err
	})
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "consumer:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, offsetsPath string, rate float64, handle handler) (err error) {
	log := os.Stdin
	if len(args) > 1 {
		return fmt.Errorf("%q follows the log; give one log, after the flags", args[1])
	}
	if len(args) == 1 {
		if log, err = os.Open(args[0]); err != nil {
			return err
		}
		defer log.Close()
	}
	done, err := loadOffsets(offsetsPath)
	if err != nil {
		return err
	}
	return consume(ctx, log, done, rate, handle)
}

type message struct {
	partition, key, text string
	offset               int
}

type handler func(context.Context, message) error

// consume handles the messages of log that are not done, until the log or ctx ends or a message fails for good.
func consume(ctx context.Context, log io.Reader, done *offsets, rate float64, handle handler) (err error) {
	pool, waiters, timer := executor.NewFixedPool(64), executor.NewCachedPool(), executor.NewSingleScheduled()
	keys := executor.NewKeyed[string](pool, 1, 1)
	if err := keys.SetRate(rate, 1); err != nil {
		return err
	}
	timer.ScheduleWithFixedDelay(ctx, time.Second, time.Second, func(context.Context) error { return done.commit() })

	// A message keeps its turn through its retries. While it waits for one, or for the rate, it holds none of pool's workers.
	keyOf, again := func(m message) string { return m.key }, executor.Backoff(8, 50*time.Millisecond, 5*time.Second)
	process := func(ctx context.Context, m message) (message, error) {
		attempt := func(ctx context.Context) (message, error) { return m, handle(ctx, m) }
		if _, err := executor.Retry(ctx, keys.For(m.key), again, attempt).Get(ctx); err != nil {
			return m, fmt.Errorf("partition %q, offset %d: %w", m.partition, m.offset, err)
		}
		return m, nil
	}
	var m message
	for m, err = range executor.PipeKeyed(ctx, waiters, maxUnfinished, messages(log, done), keyOf, process) {
		if err != nil {
			break
		}
		done.add(m) // results come in the order of the log, so all earlier messages are done
	}
	return errors.Join(err, waiters.Close(), pool.Close(), timer.Close(), done.commit())
}

// messages returns the messages of log whose offsets have not been committed.
func messages(log io.Reader, done *offsets) iter.Seq2[message, error] {
	return func(yield func(message, error) bool) {
		if err := scan(log, done, func(m message) bool { return yield(m, nil) }); err != nil {
			yield(message{}, err)
		}
	}
}

var fields = regexp.MustCompile(`^(\S+)\s+(\S+)\s*(.*)$`)

// scan calls submit for each message of log whose offset has not been committed, until that returns false.
func scan(log io.Reader, done *offsets, submit func(message) bool) error {
	lines, number, next := bufio.NewScanner(log), 1, map[string]int{}
	lines.Buffer(nil, maxLine)
	for ; lines.Scan(); number++ {
		line := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff"))
		if line == "" {
			continue
		}
		if !utf8.ValidString(line) || strings.ContainsAny(line, "\x00\r") {
			return fmt.Errorf("line %d is not plain text; save the log as UTF-8, with LF or CRLF between lines", number)
		}
		f := fields.FindStringSubmatch(line)
		if f == nil {
			return fmt.Errorf("line %d is %.40q; it must be PARTITION KEY TEXT", number, line)
		}
		if err := cmp.Or(checkVisible("partition", f[1]), checkVisible("key", f[2])); err != nil {
			return fmt.Errorf("line %d: %w; remove it, or replace it with a plain space", number, err)
		}
		m := message{partition: f[1], key: f[2], text: f[3], offset: next[f[1]]}
		next[m.partition]++
		if !done.has(m) && !submit(m) {
			return nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over the limit of %d bytes", number, maxLine)
	}
	return lines.Err()
}

// checkVisible returns an error if name has a character that does not show.
// "p0\u200b" looks like "p0", but would have its own offsets and its own order.
func checkVisible(what, name string) error {
	for _, r := range name {
		if unicode.In(r, unicode.Z, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			return fmt.Errorf("%s %+.40q has the invisible character %U", what, name, r)
		}
	}
	return nil
}
