package riverexecutor

import (
	"context"
	"strconv"
	"time"
)

// Call runs f on in as a step of the served function whose context is ctx, and
// returns f's result. That function, the parent, holds no worker while it
// waits.
//
//	files, err := list.Call(ctx, "list", month)
//	if err != nil {
//		return 0, err // which may be ErrSuspended
//	}
//
// The parent runs more than once. The first call of a step submits a task, the
// child, and returns [ErrSuspended], which the parent should return. When the
// child has ended, the parent runs again from its top, and the same call
// returns the child's result or error. So the code between steps must be safe
// to repeat.
//
// Once a step has returned ErrSuspended, the run is suspended, whatever the
// parent does next. It may start more steps, from any of its goroutines. They
// run side by side, and the parent runs again when all have ended. A suspended
// run uses no attempt. A step that cannot reach the database also suspends the
// run.
//
// step names the step within its parent. The child is submitted once, whichever
// process dies, and the first input counts. When the parent ends, its
// unfinished children are canceled.
//
// If no process serves f, the parent waits until one does. [Timeout] limits
// each run of the parent, not the time between runs.
//
// Call returns [executor.ErrInvalid]:
//   - outside a served function;
//   - if step has been used in this run, or earlier for another function or
//     number of inputs;
//   - if the input cannot be encoded;
//   - if the step was started after an ErrSuspended, and its input now differs.
//     The first input was then probably made from the zero result of a
//     suspended step.
func (f *Func[In, Out]) Call(ctx context.Context, step string, in In) (out Out, err error) {
	results, err := f.Map(ctx, step, []In{in})
	if err != nil {
		return out, err
	}
	return results[0], nil
}

// Map is [Func.Call] for many inputs, which may be 256 MiB together. It submits
// a child for each, all or none, and returns their results in the order of in.
//
// When a child fails for good, the rest are canceled, and Map returns that
// child's error without waiting for them to stop. The error has only the
// child's text, so have the child name its input.
func (f *Func[In, Out]) Map(ctx context.Context, step string, in []In) ([]Out, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	children, err := takeStep(ctx, step, plan{callee: f.hash, size: len(in), jobs: func() ([]submission, error) { return f.jobs(ctx, in) }})
	if err != nil {
		return nil, err
	}
	out := make([]Out, len(children))
	for i := range children {
		out[i], err = resultOf[Out](&children[i])
		if err != nil {
			return nil, err
		}
	}
	return out, nil
}

// Sleep is a step that ends after d, on the database's clock: see [Func.Call].
// It returns [ErrSuspended] until then, and nil afterwards. With no time to
// sleep, it returns nil at once.
func Sleep(ctx context.Context, step string, d time.Duration) error {
	_, err := takeStep(ctx, step, plan{sleep: max(d, 0), jobs: func() ([]submission, error) { return nil, nil }})
	return err
}

// A plan is what a call asks of a step.
type plan struct {
	callee string // the hash of the function's name; empty for a sleep
	size   int
	sleep  time.Duration
	jobs   func() ([]submission, error)
}

// digest returns a hash of the plan's input, whose jobs are given.
func (p plan) digest(jobs []submission) string {
	digest := hash(strconv.FormatInt(int64(p.sleep), 10))
	for _, job := range jobs {
		digest = hash(digest + string(job.Input))
	}
	return digest
}

var errNoParent = invalid("a step needs the context of a served function that is running")

// takeStep returns the children of a step that has ended, or else the one that
// failed. It starts a step that is new.
func takeStep(ctx context.Context, name string, p plan) ([]row, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	a := attemptOf(ctx)
	if a == nil {
		return nil, errNoParent
	}
	key := hash(string(a.pass.id) + "/" + name)
	stored, isGuess, err := a.steps.use(key, name)
	switch {
	case err != nil:
		return nil, err
	case stored == nil && p.size == 0 && p.sleep == 0:
		return nil, nil
	case stored == nil:
		return nil, a.startStep(key, p, isGuess)
	case stored.callee != p.callee || stored.size != p.size:
		return nil, invalid("the step %.60q has another function or number of inputs than in an earlier run; give each step a name of its own", name)
	case stored.input != "":
		jobs, err := p.jobs()
		if err != nil {
			return nil, err
		}
		if p.digest(jobs) != stored.input {
			return nil, invalid("the step %.60q was started after an ErrSuspended, and its input has changed since; return that error before you use the result", name)
		}
	}
	if !stored.ended {
		return nil, a.steps.suspend(func() error { return nil })
	}
	return stored.children, nil
}

// A newStep is the first argument of startSQL.
type newStep struct {
	ticket
	Queue   string `json:"new_queue"` // the parent's, which a worker of version 1 must no longer serve
	Step    string `json:"step"`
	Callee  string `json:"callee"`
	Size    int    `json:"size"`
	Input   string `json:"input"`
	SleepMS int64  `json:"sleep_ms"`
}

// startStep stores a step and its children, and suspends the run. isGuess says
// that the input may have been made from the result of a suspended step.
func (a *attempt) startStep(key string, p plan, isGuess bool) error {
	jobs, err := p.jobs()
	if err != nil {
		return err
	}
	for i := range jobs {
		jobs[i].metadata.Parent, jobs[i].metadata.Ordinal = a.pass.id, i+1
	}
	step := newStep{ticket: a.ticket, Queue: a.latestQueue(), Step: key, Callee: p.callee, Size: p.size}
	if p.sleep > 0 {
		step.SleepMS = p.sleep.Milliseconds() + 1
	}
	if isGuess {
		step.Input = p.digest(jobs)
	}
	return a.steps.suspend(func() error {
		// The function's time-out does not cut this short, or a large step
		// might never start.
		ctx, cancel := context.WithTimeout(a.storing, maxPatience)
		defer cancel()
		err := a.db.transact(ctx, a.db.startSQL, asJSON(step), asRows(jobs...))
		if err != nil && a.storing.Err() == nil {
			a.log.Warn("riverexecutor: a step cannot be started; its task will run again", "task", a.pass.id, "error", err)
		}
		a.pollNow.send()
		return err
	})
}

// latestQueue is the queue of the attempt's function in today's format.
func (a *attempt) latestQueue() string { return queueOf(version, functionOf(a.queueName)) }
