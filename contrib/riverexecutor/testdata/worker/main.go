// Worker serves the tests' functions until its standard input ends. The tests
// build it against an earlier release, so it uses only what the first one has.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

func main() {
	ctx, cancel := context.WithCancel(context.Background())
	go func() { _, _ = io.Copy(io.Discard, os.Stdin); cancel() }()
	c, err := riverexecutor.Open(ctx, os.Getenv("DATABASE"))
	if err != nil {
		log.Fatal(err)
	}
	stamp := riverexecutor.Define("stamp", func(_ context.Context, s string) (string, error) {
		time.Sleep(20 * time.Millisecond)
		return fmt.Sprint(s, "/", rand.Uint64(), " released"), nil
	})
	// relay has this release submit tasks, whose function is named last, and read their results or errors.
	relay := riverexecutor.Define("relay", func(ctx context.Context, in []string) (results []string, err error) {
		last := len(in) - 1
		futures, err := riverexecutor.Define[string, string](in[last], nil).SubmitAll(ctx, c, in[:last])
		for _, f := range futures {
			v, err := f.Get(ctx)
			if err != nil {
				v = err.Error()
			}
			results = append(results, v)
		}
		return results, err
	})
	acts := riverexecutor.Define("acts", func(context.Context, string) (string, error) { os.Exit(3); return "", nil })
	if err := c.Serve(ctx, executor.NewCachedPool(), 8, stamp, relay, acts); err != nil {
		log.Fatal(err)
	}
}
