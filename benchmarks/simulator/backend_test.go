package simulator

import (
	"container/heap"
	"errors"
	"math"
	"sync"
)

type call struct {
	id            int
	arrived, work float64
	finish        float64 // on the backend's clock
	done          chan struct{}
	met           *float64 // counts it, if it is a quiet tenant's and meets its deadline
}

// calls is a heap, with the first to finish on top.
type calls []*call

func (h calls) Len() int      { return len(h) }
func (h calls) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *calls) Push(x any)   { *h = append(*h, x.(*call)) }

func (h calls) Less(i, j int) bool {
	if h[i].finish == h[j].finish {
		return h[i].id < h[j].id
	}
	return h[i].finish < h[j].finish
}

func (h *calls) Pop() any {
	c := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return c
}

// A backend finishes every call that it has begun, wanted or not.
type backend struct {
	most int // calls in flight, past which it refuses more

	mu       sync.Mutex
	clock    float64 // the work that a call in flight all along would have had
	inFlight calls
}

var errRefused = errors.New("the backend refused the call")

func (b *backend) serve(c *call) error {
	b.mu.Lock()
	if len(b.inFlight) >= b.most {
		b.mu.Unlock()
		return errRefused
	}
	c.finish, c.done = b.clock+c.work, make(chan struct{})
	heap.Push(&b.inFlight, c)
	b.mu.Unlock()
	<-c.done
	return nil
}

// advance moves the backend on from now, to until or to the first finish if that is no
// later. It returns the new time, and the call that finishes then, if one does.
func (b *backend) advance(now, until float64, work func(inFlight float64) float64) (float64, *call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	speed, finish := 0.0, math.Inf(1)
	if n := float64(len(b.inFlight)); n > 0 {
		speed = work(n) / n
		finish = now + max(0, b.inFlight[0].finish-b.clock)/speed
	}
	next := min(finish, until)
	b.clock += (next - now) * speed
	if next < finish {
		return next, nil
	}
	return next, heap.Pop(&b.inFlight).(*call)
}

func (b *backend) setMost(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.most = n
}

func (b *backend) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.most = 0
	for _, c := range b.inFlight {
		close(c.done)
	}
}
