package fifo_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/fifo"
)

func TestListKeepsOrderAsItGrowsAndEmpties(t *testing.T) {
	var l fifo.List[int]
	random, pushed, popped := rand.New(rand.NewPCG(1, 2)), 0, 0
	for range 200 {
		for range random.IntN(1 << random.IntN(10)) {
			l.Push(pushed)
			pushed++
		}
		for range min(random.IntN(1<<random.IntN(10)), pushed-popped) {
			require.Equal(t, popped, l.Pop())
			popped++
		}
		require.Equal(t, pushed-popped, l.Len())
		if l.Len() == 0 {
			require.Zero(t, l)
		}
	}
}
