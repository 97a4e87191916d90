// Benchmarks runs executor beside other Go pools and the JDK's, and prints the
// figures as Markdown. Run it in this folder, with nothing else running:
//
//	go run .         # print
//	go run . -write  # also rewrite the figures and the chart in ../docs
//
// With -against it races this checkout against other commits instead, and with
// -overload it runs the simulator of overload.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
)

var (
	runs     = flag.Int("runs", 5, "how many runs to take the median lead of")
	rounds   = flag.Int("rounds", 3, "how many times each contender is timed in a run")
	only     = flag.String("only", "", "measure only the workloads and tables that match this `regexp`")
	write    = flag.Bool("write", false, "rewrite the figures and the chart in ../docs")
	against  = flag.String("against", "", "race this checkout against these `commits`, separated by commas, in place of the other libraries")
	simulate = flag.Bool("overload", false, "run the simulator of overload, with -runs seeds, in place of the benchmarks")
	child    = flag.Bool("serve", false, "time one workload and contender for a parent process")
	peak     = flag.String("peak", "", "print the peak memory of one `library` for a parent process")
	computes = flag.Bool("compute", false, "keep every core busy for a parent process")
	profile  = flag.String("cpuprofile", "", "time executor alone, and write a CPU profile to this `file`")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal("benchmarks: ", err)
	}
}

func run() error {
	match, err := regexp.Compile(*only)
	switch {
	case *child:
		return serve(flag.Arg(0), flag.Arg(1))
	case *computes:
		return computeUntilEOF()
	case *peak != "":
		return printPeak(*peak)
	case err != nil:
		return fmt.Errorf("-only: %w", err)
	case *runs < 1 || *rounds < 1:
		return errors.New("-runs and -rounds must be at least 1")
	case *write && (*only != "" || *profile != "" || *against != ""):
		return errors.New("-write needs every figure, so it cannot go with -only, -against or -cpuprofile")
	case *simulate:
		return overload()
	}
	chosen := slices.DeleteFunc(workloads(), func(w workload) bool { return !match.MatchString(w.name) })
	if *profile != "" {
		return profileUs(chosen)
	}

	if *against != "" {
		return raceCommits(chosen, strings.Split(*against, ","))
	}

	var doc strings.Builder
	show := func(t table) {
		fmt.Print(t)
		doc.WriteString(t.String())
	}
	results := race(chosen, *runs, *rounds, inChild)
	if len(results) > 0 {
		show(leadTable(results))
		show(timesTable(results))
	}
	for _, m := range measurements {
		if match.MatchString(m.title) {
			show(table{m.title, m.rows()})
		}
	}
	show(versionsTable())
	if !*write {
		return nil
	}
	return errors.Join(writeFigures("../docs/benchmarks.md", doc.String()), writeChart("../docs/benchmarks.svg", results))
}

func profileUs(workloads []workload) error {
	file, err := os.Create(*profile)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	for _, w := range workloads {
		for range *runs * *rounds {
			w.contenders[0].run(w.ops)
		}
	}
	return nil
}
