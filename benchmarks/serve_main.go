//go:build ignore

// This is the main function of the programs that against.go builds. With no
// arguments, it prints the names of its workloads.
package main

import (
	"fmt"
	"os"
)

func main() {
	if len(os.Args) > 1 {
		must(serve(os.Args[1], us))
		return
	}
	for _, w := range workloads() {
		fmt.Println(w.name)
	}
}
