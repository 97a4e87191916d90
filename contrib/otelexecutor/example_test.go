package otelexecutor_test

import (
	"context"
	"errors"
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/otelexecutor"
)

func Example() {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	telemetry := otelexecutor.New(otelexecutor.WithTracerProvider(provider))
	pool := executor.NewFixedPool(8, executor.WithName("mail"), executor.WithObserver(telemetry))
	defer pool.Close()

	<-executor.Go(context.Background(), pool, func(context.Context) error { return errors.New("no route") }).Done()

	for _, s := range spans.Ended() {
		fmt.Printf("%s: %s\n", s.Name(), s.Status().Description)
	}
	// Output: task mail: no route
}
