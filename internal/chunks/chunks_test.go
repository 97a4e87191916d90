package chunks_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/chunks"
)

func TestListAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var l chunks.List[int]
	var want []int
	for range 300 {
		for range random.IntN(1000) {
			v := random.Int()
			l.Push(v)
			want = append(want, v)
		}
		if random.IntN(4) == 0 {
			l.Filter(len(want), func(v int) bool { return v%2 == 0 })
			want = slices.DeleteFunc(want, func(v int) bool { return v%2 != 0 })
		}
		for range random.IntN(len(want) + 1) {
			require.Equal(t, want[0], l.Pop())
			want = want[1:]
		}
	}
}

func TestAReservedListNeverAllocates(t *testing.T) {
	const n = 1000
	var l chunks.List[int]
	l.Reserve(n)
	require.Zero(t, testing.AllocsPerRun(1, func() {
		for range 200 { // each round starts at another place in a chunk
			for i := range n {
				l.Push(i)
			}
			l.Filter(n, func(int) bool { return true })
			for range n {
				l.Pop()
			}
		}
	}))
}
