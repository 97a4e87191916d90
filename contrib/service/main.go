// Observed is examples/service with Prometheus metrics at /metrics, and traces as
// JSON on standard output. It has the same flags.
//
//	go run -C contrib/service .
//
// OpenTelemetry's variables, such as OTEL_TRACES_SAMPLER, choose what is traced.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/otelexecutor"
	"github.com/executor/executor/contrib/promexecutor"
	"github.com/executor/executor/examples/service/internal/quotes"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "service:", err)
		os.Exit(1)
	}
}

func run() error {
	exporter, err := stdouttrace.New()
	if err != nil {
		return err
	}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	otel.SetTracerProvider(tracers)
	otel.SetTextMapPropagator(propagation.TraceContext{})

	metrics := promexecutor.NewCollector()
	if err := prometheus.Register(metrics); err != nil {
		return err
	}
	s := quotes.New(slog.Default(), executor.WithObserver(metrics), executor.WithObserver(otelexecutor.New()))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.Handle("/", otelhttp.NewHandler(s.Handler, "request"))
	s.Handler = mux
	return errors.Join(s.Run(), tracers.Shutdown(context.Background()))
}
