package fair

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor/internal/list"
)

type element struct {
	links         list.Links[element]
	name          string
	weight, turns int
}

func (e *element) Links() *list.Links[element] { return &e.links }

func TestSharesHoldAtExtremeWeightsAndWhenTheClockIsRewound(t *testing.T) {
	for _, weights := range [][2]int{{1, 3}, {MaxWeight / 3, MaxWeight}} {
		q := Queue[element, *element]{clock: rewindAt - 100*int64(time.Second)*scale/int64(weights[0])}
		a, b := []element{{name: "a", weight: weights[0]}, {name: "b", weight: weights[1]}}, make([]element, 2)
		copy(b, a)
		for i := range a {
			q.Push(a[i].name, a[i].weight, &a[i], 0)
			q.Push(b[i].name, b[i].weight, &b[i], 0)
		}
		for range 4000 {
			e := q.Pop()
			e.turns++
			q.Finish(q.Start(e.name, e.weight, 0), time.Second, true, 0)
			q.Push(e.name, e.weight, e, 0)
		}
		assert.InDelta(t, 1000, a[0].turns+b[0].turns, 1)
		assert.Less(t, q.clock, int64(rewindAt/2))
	}
}
