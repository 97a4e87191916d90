// Package executor runs functions on pools of goroutines. It is Java's
// ThreadPoolExecutor, with contexts, typed futures and errors in place of
// interrupts and exceptions.
//
// # Pools
//
// [New] makes a [Pool] with a core size, a maximum size, a [Queue] and a
// [RejectPolicy]. A task that arrives takes the first of four ways that is open:
//
//  1. With fewer than core workers, a new worker starts with it.
//  2. An idle worker or the queue takes it.
//  3. With fewer than max workers, a new worker starts with it.
//  4. The reject policy decides.
//
// [NewFixedPool], [NewCachedPool] and [NewSinglePool] are presets, each
// unbounded in one way. [NewScheduledPool] runs tasks later or repeatedly.
//
// For overload, [WithMaxWait] bounds a queue in time, [NewAdaptivePool] also finds
// its own size, and [NewFairQueue] shares either among tenants. [RetryAfter] says
// how long a caller that was refused should stay away.
//
// # Two ways to submit
//
// [Submit] and [Go] return a [Future] and are tied to their caller: when the
// caller's context ends, a queued task never starts and a running one sees its
// own context end. [Pool.Execute] is detached: the task has the context's values
// and outlives it. [Retry] is Submit that tries again, and a [Promise] is a future
// that you complete yourself.
//
// # Every task ends once
//
// A task runs once or is dropped with a reason. The end comes in this order: the
// function returns, [Hooks] and the error handler run, the totals in [Stats]
// move, the task's place is freed, [Task.OnDone] runs, the future is done,
// [Future.OnDone] runs. A panic or [runtime.Goexit] costs the pool no capacity
// and reaches the error handler, as does every error that no future or return
// value carries. Tasks live in memory and end with the process; the module
// contrib/riverexecutor has durable ones.
//
// # Composition
//
// [Map], [Stream], [Pipe], [Group], [InvokeAll] and [InvokeAny] fan work out on an
// [Executor]; [Limiter] and [Keyed] share one out. Each is a lane: it has at most
// so many tasks in its executor, keeps the rest in order, and sends every one to
// the executor as any other submitter would. So each passes through every wrapper
// once, and takes its turn in the pool's queue.
//
// A lane is idle until its executor has accepted a task, and busy until its last
// task ends. Only an idle lane's task meets the reject policy, so overload is shed
// at the door. A busy lane's tasks are owed: a pool never refuses them for lack of
// room, and finishes them while it drains. When the queue is full, one waits in
// line with the submitters under [Block], holding no goroutine. Once the pool is at
// max, a lane queues another task only while it has fewer queued than there are
// free places, which leaves room for others.
//
// A wrapper is any executor but a pool, [Pool.WithPolicy], a Limit or a key; a
// struct that embeds a pool is one. Its refusal is the task's error, except that
// [ErrSaturated] for an owed task is tried again, after at most 64 ms. It is called
// on the submitter's goroutine or on one of the lane's own, where nothing recovers
// a panic. Behind a wrapper, a lane's next task is sent only after the last one's
// worker has moved on, so a task of lower priority may come between them.
//
// A task that ends while it waits in a lane is seen by no hook, and is in no total of [Stats].
//
// # Nesting
//
// A running task has one place in its pool. By passing its own context to
// [Future.Join], [AsCompleted], a submission under [Block] or one of the fan-out
// helpers, it says that it is waiting, and lends that place to one run at a
// time. The call uses it to run its own work, never anybody else's, on the
// calling goroutine. So recursion finishes on a pool of one, and callers outside
// the pool add no concurrency. A task of a [Limiter] or key lends its slot in the
// same way, except to a submission.
//
// Recursion through Submit and Join needs room in the queue, Block or
// [CallerRuns], and is refused while the pool drains. The fan-out helpers need
// none of that and go on while it drains. A run in place sees the lender's
// [WorkerState], may overtake the queue, and is not cut short: the call that
// started it returns after it, and so does the lender.
//
// # Testing
//
// The package starts no goroutine until a task arrives, and everything in it
// works inside a [testing/synctest] bubble.
package executor
