package promexecutor_test

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/promexecutor"
)

func Example() {
	registry := prometheus.NewRegistry()

	metrics := promexecutor.NewCollector()
	registry.MustRegister(metrics)
	pool := executor.NewFixedPool(8, executor.WithName("mail"), executor.WithObserver(metrics))
	defer pool.Close()

	<-executor.Go(context.Background(), pool, func(context.Context) error { return nil }).Done()

	families, _ := registry.Gather()
	for _, f := range families {
		if f.GetName() == "executor_task_run_seconds" {
			fmt.Println("tasks timed:", f.GetMetric()[0].GetHistogram().GetSampleCount())
		}
	}
	// Output: tasks timed: 1
}
