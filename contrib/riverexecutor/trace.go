package riverexecutor

import (
	"context"
	"encoding/json"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
)

// traceOf returns what OpenTelemetry's global propagator takes from ctx, or
// nil.
func traceOf(ctx context.Context) []byte {
	fields := propagation.MapCarrier{}
	otel.GetTextMapPropagator().Inject(ctx, fields)
	if len(fields) == 0 {
		return nil
	}
	return []byte(asJSON(fields))
}

// withTrace undoes traceOf. A trace that cannot be read is left out, and fails
// no task.
func withTrace(ctx context.Context, trace []byte) context.Context {
	var fields propagation.MapCarrier
	if json.Unmarshal(trace, &fields) != nil {
		return ctx
	}
	return otel.GetTextMapPropagator().Extract(ctx, fields)
}
