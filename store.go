package executor

import (
	"fmt"
)

// A Store holds and orders the tasks of a queue made by [NewQueue]. The queue
// does all the locking, counting and blocking. A task that goes straight to a
// worker is never stored. A canceled task may stay in the Store, beyond the
// queue's capacity, until the next call of DeleteFunc.
//
// The methods are called one at a time, with the pool locked, so they must be
// quick. They may call [Task.Context], but must not call the pool or
// [runtime.Goexit].
//
// If a method panics, or Pop returns false while the Store has tasks, no task
// is lost. The error handler is called, and the queue becomes first in, first
// out.
type Store interface {
	// Push adds a task.
	Push(Task)
	// Pop removes the task that is to run next. It returns false only when
	// empty.
	Pop() (Task, bool)
	// DeleteFunc removes every task for which del returns true.
	DeleteFunc(del func(Task) bool)
}

// A storeOrder is a user's Store as an order.
type storeOrder struct {
	store Store // nil once it has failed
	queue *Queue
	live  jobList // in order of arrival, for when the store fails
	dead  int
}

func (s *storeOrder) all(yield func(*job) bool) { s.live.All(yield) }

func (s *storeOrder) push(j *job) {
	s.live.PushBack(j)
	s.try(func() error {
		s.store.Push(Task{job: j}.exposed())
		return nil
	})
}

func (s *storeOrder) pop() *job {
	j := s.live.Front()
	s.try(func() error {
		for ; s.dead >= 0; s.dead-- {
			t, ok := s.store.Pop()
			if !ok || t.job == nil {
				break
			}
			if s.queue.holds(t.job) {
				j = t.job
				return nil
			}
		}
		return invalid("Pop did not return a task that Push was given")
	})
	s.live.Remove(j)
	s.tidy()
	return j
}

func (s *storeOrder) remove(j *job) {
	s.live.Remove(j)
	j.marks |= leftEntry
	s.dead++
	s.tidy()
}

func (s *storeOrder) tidy() {
	if s.dead > deadLimit(s.live.Len()) {
		s.dead = 0
		s.try(func() error {
			s.store.DeleteFunc(func(t Task) bool { return !s.queue.holds(t.job) })
			return nil
		})
	}
}

// try calls the store, and gives it up if that fails.
func (s *storeOrder) try(call func() error) {
	if s.store == nil {
		return
	}
	if err := protect(call); err != nil {
		s.store = nil
		s.queue.pool.reportLocked(
			fmt.Errorf("executor: the queue's Store failed, so tasks now run in order of arrival: %w", err))
	}
}
