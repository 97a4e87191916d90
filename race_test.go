//go:build race

package executor_test

// scaled is the size of a long loop. The race detector makes each step ten times
// dearer, and finds its faults in few of them.
func scaled(n int) int { return n / 20 }
