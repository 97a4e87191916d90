// Package serial calls functions on other goroutines, in order for each key.
package serial

import (
	"sync"

	"github.com/executor/executor/internal/fifo"
)

// Queues has a goroutine for each key that has functions waiting or running.
// The zero Queues is ready to use.
type Queues struct {
	mu      sync.Mutex
	waiting map[any]*fifo.List[func()]
}

// Go arranges for f to be called after the earlier functions of key, which must
// be comparable.
func (q *Queues) Go(key any, f func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting == nil {
		q.waiting = map[any]*fifo.List[func()]{}
	}
	if q.waiting[key] == nil {
		q.waiting[key] = new(fifo.List[func()])
		go q.callAll(key)
	}
	q.waiting[key].Push(f)
}

func (q *Queues) callAll(key any) {
	finished := false
	defer func() {
		if !finished {
			go q.callAll(key) // a function has called Goexit
		}
	}()
	for f := q.next(key); f != nil; f = q.next(key) {
		f()
	}
	finished = true
}

func (q *Queues) next(key any) func() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if waiting := q.waiting[key]; waiting.Len() > 0 {
		return waiting.Pop()
	}
	delete(q.waiting, key)
	return nil
}
