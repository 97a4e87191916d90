// Package executor runs functions on bounded pools of goroutines, with contexts
// and typed futures.
//
//	pool := executor.NewFixedPool(16)
//	defer pool.Close()
//
//	page := executor.Submit(ctx, pool, func(ctx context.Context) ([]byte, error) {
//		return fetch(ctx, url)
//	})
//	body, err := page.Get(ctx)
//
// Every task runs once, or fails with the reason why it did not run. A panic
// becomes a [PanicError].
//
// To make a pool:
//   - for a program that controls its own input: [NewFixedPool]
//   - for a server, which must reject overload: [NewAdaptivePool] or [New]
//   - shared fairly among tenants: add [NewFairQueue]
//   - for delayed and periodic tasks: [NewScheduledPool]
//
// To run work on a pool:
//   - one function, canceled with its caller: [Submit] or [Go]
//   - one function that outlives its caller: [Pool.Execute]
//   - one function, until it succeeds: [Retry]
//   - several functions, as with errgroup: [Group]
//   - a function on each element of a slice: [Map]
//   - on each item of a channel or iterator: [ForEach], or for results [Pipe]
//   - on messages that must stay in order for each key: [PipeKeyed]
//   - a subtask, from inside a task: Submit, then [Future.Join]
//
// To give some tasks their own concurrency limit or rate, put a [Limiter] in
// front of the pool, or a [Keyed] for a limit per key. To stop, call
// [Pool.Shutdown]. [Executor] defines the terms used here.
//
// Package batch groups single calls into bulk ones, and package inspect serves
// a page that says what is wrong. Tasks live in memory; the module
// contrib/riverexecutor has durable ones.
//
// A pool starts no goroutine until it gets a task, and works in
// [testing/synctest].
package executor
