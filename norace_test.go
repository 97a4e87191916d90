//go:build !race

package executor_test

func scaled(n int) int { return n }
