package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

func jdk() [][]string {
	version, err := exec.Command("java", "--version").Output()
	if err != nil {
		return [][]string{{"not measured"}, {"java is not installed"}}
	}
	name, _, _ := strings.Cut(string(version), "\n")
	rows := [][]string{{"ns a task", us, name, "its time ÷ ours"}}
	for _, c := range []struct {
		workload
		workers, producers, batch int
	}{{oneToTwo, 2, 1, 0}, {oneToMany, 64, 1, 0}, {manyToMany, 64, 64, 0}, {futures, 64, 1, 1000}, {roundTrip, 64, 1, 1}} {
		cmd := exec.Command("java", strings.Fields(fmt.Sprintln("Jdk.java", c.workers, c.producers, c.batch, c.ops))...)
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		must(err)
		theirs, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
		must(err)
		ours := medianTime(c.ops, c.contenders[0].run)
		rows = append(rows, []string{c.name, whole(ours), whole(theirs), ratio(theirs / ours)})
	}
	return rows
}
