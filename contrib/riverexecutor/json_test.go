//go:build unix

package riverexecutor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

func prints[T any](name string) *riverexecutor.Func[T, string] {
	return riverexecutor.Define(name, func(_ context.Context, v T) (string, error) { return fmt.Sprintf("%+v", v), nil })
}

func TestAnInputWaitsForAWorkerThatCanDecodeItWhole(t *testing.T) {
	t.Parallel()
	type older struct{ Amount int }
	type newer struct {
		Amount   float64
		Currency string `json:",omitempty"`
	}
	onBoth(t, func(t *testing.T, r *rig) {
		log, err := os.Create(filepath.Join(r.dir, "log"))
		require.NoError(t, err)
		defer log.Close()
		logged := func(text string) int {
			all, _ := os.ReadFile(log.Name())
			return strings.Count(string(all), text)
		}
		c, pay := r.open(), prints[newer]("pay")
		added, changed := submit(r, c, pay, newer{1, "EUR"}), submit(r, c, pay, newer{Amount: 1.5})
		r.options = []riverexecutor.Option{riverexecutor.WithLogger(slog.New(slog.NewTextHandler(log, nil)))}
		for range 2 {
			r.serveOn(r.pool(1), 1, prints[older]("pay"))
		}
		assert.Equal(t, "{Amount:2}", get(r, submit(r, c, pay, newer{Amount: 2})), "they hold up no other")
		assert.Equal(t, "{Amount:0}", get(r, submit(r, c, prints[struct{}]("pay"), struct{}{})), "one that lacks a field runs")
		require.NoError(t, added.Err())
		require.NotEqual(t, executor.StatusSucceeded, added.Status())
		r.until("each worker has warned", func() bool { return logged("waits for a worker") == 4 })
		time.Sleep(2500 * time.Millisecond)
		r.exec("UPDATE river_job SET state = 'available' WHERE state = 'scheduled'") // as River's leader does
		r.until("they wait again", func() bool { return r.count("state = 'scheduled' AND attempt = 0") == 2 })

		r.serve(pay)
		assert.Equal(t, "{Amount:1 Currency:EUR}", get(r, added))
		assert.Equal(t, "{Amount:1.5 Currency:}", get(r, changed))
		for _, text := range []string{string(added.ID), `unknown field \"Currency\"`, string(changed.ID), "older.Amount"} {
			assert.Equal(t, 2, logged(text), text)
		}
		assert.Equal(t, 4, r.count("attempt = 1"))
	})
}

// A tagged value writes a field that it does not read.
type tagged struct{ N int }

func (v tagged) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"N": v.N, "type": "tagged"})
}

func TestAnInputWhoseMarshalJSONAddsAFieldIsWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		f := prints[[]tagged]("f")
		r.serve(f)
		assert.Equal(t, "[{N:7}]", get(r, submit(r, r.open(), f, []tagged{{7}})))
	})
}

func TestAnIntegerInsideAnInterfaceIsNotRounded(t *testing.T) {
	type inner struct{ Embedded any }
	type value struct {
		inner
		Field   any
		Pointer *any
		Map     map[string][1]any
		Typed   json.Number
		Int     uint64
	}
	const big, exact = 1<<53 + 1, json.Number("9007199254740993")
	onBoth(t, func(t *testing.T, r *rig) {
		c, loose, typed := r.open(), riverexecutor.Define("loose", same[any]), riverexecutor.Define("typed", same[value])
		r.serve(loose, typed)
		assert.Equal(t, exact, get(r, submit[any](r, c, loose, big)))
		assert.Equal(t, 7.0, get(r, submit[any](r, c, loose, 7)))
		assert.Equal(t,
			[]any{exact, "-" + exact, json.Number("18446744073709551615"), float64(1 << 53), 1e20, 1e300, 0.1234567890123456, map[string]any{"n": 7.0}, nil},
			get(r, submit[any](r, c, loose, []any{big, -big, uint64(math.MaxUint64), 1 << 53, 1e20, 1e300, 0.1234567890123456, map[string]int{"n": 7}, nil})))
		assert.Equal(t,
			value{inner{1.0}, exact, new(any(2.0)), map[string][1]any{"a": {3.0}, "b": {exact}}, "4", big},
			get(r, submit(r, c, typed, value{inner{1}, big, new(any(2)), map[string][1]any{"a": {3}, "b": {big}}, "4", big})))
	})
}
