package executor

import (
	"cmp"
	"context"
	"sync"
)

// Limit returns an executor that runs at most n of its tasks at once on e, and
// starts them in order. With n = 1 they are serial: each happens before the next.
// Up to capacity more may wait, which may be 0 or [Unbounded]; past that it gives
// [ErrSaturated]. Limits and keys can be stacked.
//
// A waiting task holds no goroutine and no worker, and while the pool's queue has
// room, other work gets in between a busy Limit's tasks. After [Pool.Shutdown] it
// finishes what it has and refuses more.
//
// A slot is never lent, so a task that waits for a subtask on the same Limit
// deadlocks when the slots run out, as they do at once with n = 1.
//
// Limit panics with [ErrInvalid] if e is nil, n < 1 or capacity < 0.
func Limit(e Executor, n, capacity int) Executor {
	check(checkLimit(e, n, capacity))
	l := new(limit)
	l.spec.init(e, n, capacity)
	l.lane.init(&l.spec, &l.mu)
	return l
}

func checkLimit(e Executor, n, capacity int) error {
	if e == nil {
		return errNilExecutor
	}
	return cmp.Or(atLeast("n", n, 1), atLeast("capacity", capacity, 0))
}

type limit struct {
	spec laneSpec
	mu   sync.Mutex
	lane lane
}

func (l *limit) Execute(ctx context.Context, fn func(context.Context)) error {
	l.mu.Lock()
	sown := l.lane.sowLocked(seed{ctx, fn})
	if l.mu.Unlock(); sown {
		return nil
	}
	return execute(ctx, l, fn)
}

func (l *limit) ExecuteTask(t Task) error { return submitToLane(t, &l.lane) }
