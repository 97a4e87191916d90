package list_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/list"
)

type node struct {
	links list.Links[node]
	id    int
}

func (n *node) Links() *list.Links[node] { return &n.links }

func TestListAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var l list.List[node, *node]
	var want []*node
	for id := range 2000 {
		switch n := (&node{id: id}); {
		case random.IntN(4) == 0:
			l.PushFront(n)
			want = slices.Insert(want, 0, n)
		case random.IntN(3) == 0:
			l.PushBack(n)
			want = append(want, n)
		case len(want) == 0:
			require.Nil(t, l.PopFront())
		case random.IntN(2) == 0:
			require.Same(t, want[0], l.Front())
			require.Same(t, want[0], l.PopFront())
			want = want[1:]
		default:
			i := random.IntN(len(want))
			l.Remove(want[i])
			want = slices.Delete(want, i, i+1)
		}
		require.Equal(t, len(want), l.Len())
		require.True(t, slices.Equal(want, slices.Collect(l.All)))
	}
}
