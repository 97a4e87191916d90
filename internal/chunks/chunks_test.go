package chunks_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/chunks"
)

func TestListAgreesWithASlice(t *testing.T) {
	type loan struct {
		values, want []int
		chunk        *chunks.Chunk[int]
	}
	random := rand.New(rand.NewPCG(1, 2))
	var l chunks.List[int]
	var want []int
	var loans []loan
	for range 3000 {
		for range random.IntN(300) {
			v := l.Push()
			require.Zero(t, *v)
			*v = random.Int()
			want = append(want, *v)
		}
		if len(want) > 0 && random.IntN(2) == 0 {
			front, chunk := l.Front(len(want))
			require.Equal(t, want[:len(front)], front)
			n := 1 + random.IntN(len(front))
			l.Skip(n)
			loans, want = append(loans, loan{front[:n], slices.Clone(want[:n]), chunk}), want[n:]
		}
		for len(loans) > 0 && random.IntN(3) == 0 {
			i := random.IntN(len(loans))
			require.Equal(t, loans[i].want, loans[i].values, "what is still in use is not written again")
			clear(loans[i].values)
			loans[i].chunk.Release(len(loans[i].values))
			loans = slices.Delete(loans, i, i+1)
		}
		for range min(random.IntN(300), len(want)) {
			v := l.Pop()
			require.Equal(t, want[0], *v)
			*v, want = 0, want[1:]
		}
	}
}

func TestAChunkIsUsedAgainOnceItsValuesAreReleased(t *testing.T) {
	var l chunks.List[int]
	var late *chunks.Chunk[int]
	require.Zero(t, testing.AllocsPerRun(1, func() {
		for range 10_000 {
			l.Push()
			_, chunk := l.Front(1)
			l.Skip(1)
			if late != nil { // so some are released after the head has left their chunk
				late.Release(1)
			}
			late = chunk
		}
	}))
}

func TestAReservedListNeverAllocates(t *testing.T) {
	const n = 1000
	var l chunks.List[int]
	l.Reserve(n)
	require.Zero(t, testing.AllocsPerRun(1, func() {
		for range 200 { // each round starts at another place in a chunk
			for range n {
				l.Push()
			}
			for range n {
				l.Pop()
				l.Push()
			}
			for range n {
				l.Pop()
			}
		}
	}))
}
