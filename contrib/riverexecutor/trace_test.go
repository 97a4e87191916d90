//go:build unix

package riverexecutor_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor/contrib/riverexecutor"
)

func init() {
	otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}))
}

// traced gives its context's trace and baggage, and then those of its step.
var traced = riverexecutor.Define("traced", func(ctx context.Context, depth int) (seen []string, err error) {
	if depth > 0 {
		seen, err = riverexecutor.Define[int, []string]("traced", nil).Call(ctx, "step", depth-1)
	}
	return append(seen, trace.SpanContextFromContext(ctx).TraceID().String()+" "+baggage.FromContext(ctx).Member("user").Value()), err
})

func TestATraceGoesOnInAnotherProcessAndInSteps(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, r *rig) {
		r.spawn(worker)
		bag, err := baggage.Parse("user=a%00b")
		require.NoError(t, err)
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{7}, SpanID: trace.SpanID{1}})
		f, err := traced.Submit(baggage.ContextWithBaggage(trace.ContextWithSpanContext(r.ctx, span), bag), r.open(), 2)
		require.NoError(t, err)
		want := span.TraceID().String() + " a\x00b"
		assert.Equal(t, []string{want, want, want}, get(r, f))
	})
}
