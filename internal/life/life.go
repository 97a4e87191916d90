// Package life lets this project's other packages hear that a pool has ended,
// with no goroutine that waits for it and no addition to the pool's API.
package life

import (
	"context"
	"errors"
)

// ErrNotMade is why the context ends of a pool whose constructor has failed.
var ErrNotMade = errors.New("executor: the pool's constructor failed")

// A Holder is embedded in a pool. It has no exported method for the pool to
// inherit.
type Holder struct{ ctx context.Context }

// Hold returns a Holder of a context that ends when the pool stops or
// terminates.
func Hold(ctx context.Context) Holder { return Holder{ctx} }

func (h Holder) held() context.Context { return h.ctx }

// Of returns the context that a pool holds.
func Of(pool interface{ held() context.Context }) context.Context { return pool.held() }
