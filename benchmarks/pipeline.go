package main

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/destel/rill"

	"github.com/executor/executor"
)

// stages are the widths of a pipeline's stages.
var stages = []int{4, 16, 8}

func init() { pipelineWorkloads = pipelines }

func pipelines() []workload {
	compute := work(20 * time.Microsecond)
	return []workload{
		{"three stages, ordered", 50_000, 1, ordered(small)},
		{"three stages, unordered", 50_000, 1, []contender{
			{us, false, pipeline(false, small, ourStages(executor.PipeUnordered[int, int]))},
			{"rill", false, pipeline(false, small, rillStages(rill.Map[int, int]))},
			{"channel", true, pipeline(false, small, channelStages(unorderedStage))},
		}},
		{"three stages, ordered, 20 µs of work each", 3000, 0, ordered(func(v int) int { compute(); return small(v) })},
	}
}

func ordered(f step) []contender {
	return []contender{
		{us, false, pipeline(true, f, ourStages(executor.Pipe[int, int]))},
		{"rill", false, pipeline(true, f, rillStages(rill.OrderedMap[int, int]))},
		{"channel", true, pipeline(true, f, channelStages(orderedStage))},
	}
}

// A step is what a stage does to an item. It gives what small does.
type step = func(int) int

// A pipe passes each number of in through f in every stage, and then to emit.
type pipe func(in iter.Seq[int], f step, emit func(int))

// pipeline times p, and checks its results.
func pipeline(inOrder bool, f step, p pipe) func(int) time.Duration {
	return func(ops int) time.Duration {
		in, out := make([]int, ops), make([]int, 0, ops)
		for i := range in {
			in[i] = i
		}
		d := timed(func() { p(slices.Values(in), f, func(v int) { out = append(out, v) }) })
		if !inOrder {
			slices.Sort(out)
		}
		expect(len(out), ops)
		for i, v := range out {
			expect(v, small(small(small(i))))
		}
		return d
	}
}

type numbers = iter.Seq2[int, error]

func ourStages(stage func(context.Context, executor.Executor, int, numbers, func(context.Context, int) (int, error)) numbers) pipe {
	return func(in iter.Seq[int], f step, emit func(int)) {
		p := executor.NewFixedPool(width)
		defer p.Close()
		seq := func(yield func(int, error) bool) { in(func(v int) bool { return yield(v, nil) }) }
		for _, n := range stages {
			seq = stage(bg, p, n, seq, func(_ context.Context, v int) (int, error) { return f(v), nil })
		}
		for v, err := range seq {
			must(err)
			emit(v)
		}
	}
}

func rillStages(stage func(<-chan rill.Try[int], int, func(int) (int, error)) <-chan rill.Try[int]) pipe {
	return func(in iter.Seq[int], f step, emit func(int)) {
		c := rill.FromSeq(in, nil)
		for _, n := range stages {
			c = stage(c, n, func(v int) (int, error) { return f(v), nil })
		}
		for result := range c {
			must(result.Error)
			emit(result.Value)
		}
	}
}

func channelStages(stage func(in <-chan int, n int, f step, out chan<- int)) pipe {
	return func(in iter.Seq[int], f step, emit func(int)) {
		source := make(chan int, stages[0])
		go func() {
			defer close(source)
			for v := range in {
				source <- v
			}
		}()
		c := source
		for _, n := range stages {
			in, out := c, make(chan int, n)
			go func() { stage(in, n, f, out); close(out) }()
			c = out
		}
		for v := range c {
			emit(v)
		}
	}
}

func unorderedStage(in <-chan int, n int, f step, out chan<- int) {
	together(n, func() {
		for v := range in {
			out <- f(v)
		}
	})
}

// orderedStage is what users write: a goroutine for each item, and a channel of their channels.
func orderedStage(in <-chan int, n int, f step, out chan<- int) {
	pending := make(chan chan int, n-1)
	var forwarder sync.WaitGroup
	forwarder.Go(func() {
		for result := range pending {
			out <- <-result
		}
	})
	for v := range in {
		result := make(chan int, 1)
		pending <- result
		go func() { result <- f(v) }()
	}
	close(pending)
	forwarder.Wait()
}
