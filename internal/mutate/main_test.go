package main

import (
	"go/parser"
	"go/token"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A change to the library must take the list along.
func TestEachMutationStillApplies(t *testing.T) {
	t.Chdir("../..")
	mutations, err := load()
	require.NoError(t, err)
	for _, m := range mutations {
		source, err := m.apply()
		if assert.NoError(t, err, m.heading) {
			_, err = parser.ParseFile(token.NewFileSet(), m.file, source, 0)
			assert.NoError(t, err, m.heading)
		}
	}
}
