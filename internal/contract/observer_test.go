package contract

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

type observer struct {
	err   error
	added []executor.Stats
	pool  *executor.Pool
	runs  log[string]
}

func (o *observer) Hooks() executor.Hooks {
	return executor.Hooks{AfterRun: func(_ context.Context, t executor.TaskInfo, _ error) { o.runs.add(t.Pool) }}
}

func (o *observer) Add(p *executor.Pool) error {
	o.pool, o.added = p, append(o.added, p.Stats())
	return o.err
}

func TestEachObserverGetsTheFinishedPoolAndItsTasks(t *testing.T) {
	forEach(t, map[string]func(...executor.Option) *executor.Pool{
		"cached":    executor.NewCachedPool,
		"adaptive":  func(opts ...executor.Option) *executor.Pool { return executor.NewAdaptivePool(2, 50, opts...) },
		"scheduled": func(opts ...executor.Option) *executor.Pool { return executor.NewSingleScheduled(opts...).Pool },
	}, func(t *testing.T, build func(...executor.Option) *executor.Pool) {
		a, b := new(observer), new(observer)
		p := build(executor.WithObserver(a), executor.WithObserver(b), executor.WithName("mail"))
		atFirst := p.Stats()
		inside(t, p, nothing)
		require.NoError(t, p.Close())
		for _, o := range []*observer{a, b} {
			assert.Equal(t, []executor.Stats{atFirst}, o.added)
			assert.Equal(t, []string{"mail"}, o.runs.all())
		}
	})
}

func TestAnObserverThatFailsFailsTheConstructorAndEndsThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, broken, last := new(observer), &observer{err: errBoom}, new(observer)
		p, err := executor.New(1, 1, executor.WithObserver(first), executor.WithObserver(broken), executor.WithObserver(last))
		assert.Nil(t, p)
		assert.Equal(t, errBoom, err)
		assert.True(t, isClosed(first.pool.Done()))
		assert.Empty(t, last.added)
		assert.Equal(t, errBoom, recovered(func() { executor.NewFixedPool(1, executor.WithObserver(broken)) }))
		assert.ErrorIs(t, errOf(executor.New(1, 1, executor.WithObserver(nil))), executor.ErrInvalid)
	})
}
