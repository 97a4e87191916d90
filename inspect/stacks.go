package inspect

import (
	"runtime"
	"strings"
)

// maxDump is the most bytes of stacks that are taken. Tasks beyond them have no
// stack.
const maxDump = 256 << 20

// allStacks stops the world once, or again for each time that the stacks do not
// fit.
func allStacks() string {
	for size := min(runtime.NumGoroutine()+32, maxDump>>11) << 11; ; size = min(4*size, maxDump) {
		buf := make([]byte, size)
		if n := runtime.Stack(buf, true); n < size || size == maxDump {
			return string(buf[:n])
		}
	}
}

// goroutineOf returns the ID from a stack that starts like "goroutine 7
// [select]:".
func goroutineOf(stack string) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(stack, "goroutine "), " ")
	return id
}

// byGoroutine splits a dump into its stacks.
func byGoroutine(dump string) map[string]string {
	stacks := map[string]string{}
	for stack := range strings.SplitSeq(dump, "\n\n") {
		stacks[goroutineOf(stack)] = stack
	}
	return stacks
}

const (
	module  = "github.com/executor/executor"
	library = module + "."
	caller  = library + "(*runner).perform" // the frame that calls every task's function
	worker  = library + "(*worker).loop"

	inTask = "task"
)

// asides are the frames through which a pool calls users' code that is no task.
var asides = map[string]string{
	library + "(*Pool).handleAt":    "error handler",
	library + "callAll":             "callback",
	library + "(*link).callBack":    "callback",
	library + "(*runner).beforeRun": "hook",
	library + "afterRun":            "hook",
	library + "(*Pool).notRun":      "hook",
	library + "(*repeat).consult":   "calendar",
	library + "(*worker).init":      "worker init",
	library + "(*worker).cleanUp":   "worker cleanup",
}

// A stack is where a goroutine is.
type stack struct {
	In       string `json:"in"`       // inTask, or one of asides
	State    string `json:"state"`    // such as "chan receive"
	Function string `json:"function"` // the user's, that the pool has called
	Frames   string `json:"stack"`    // innermost first, with no arguments
}

// ownStack returns the part of a goroutine's stack that a pool has called.
//
// On a worker, depth is zero. For a task on a caller's goroutine, depth is how
// many tasks that goroutine has, from this one inwards. The frames further out
// are the caller's, and are left out.
func ownStack(text string, depth int) stack {
	header, text, _ := strings.Cut(text, "\n")
	s := stack{In: inTask, State: stateIn(header)}
	var frames strings.Builder
	own, function, onCaller := 0, "", depth > 0
	for line := range strings.Lines(text) {
		line = withoutAddresses(strings.TrimSuffix(line, "\n"))
		elided := strings.HasPrefix(line, "...") // which may hide where the task begins
		if in := asides[line]; in != "" && s.In == inTask && function != "" {
			s.In, s.Function, own = in, function, frames.Len()
		}
		if elided || line == caller {
			own = frames.Len()
			depth--
			if s.In == inTask {
				s.Function = function
			}
		}
		if reached := depth == 0 || elided; onCaller && reached || line == worker {
			break
		}
		switch {
		case isRecording(line):
			function = ""
		case !elided && !strings.HasPrefix(line, "\t") && !strings.HasPrefix(line, library) && !strings.HasPrefix(line, module+"/batch."):
			function = line
		}
		frames.WriteString(line)
		frames.WriteByte('\n')
	}
	s.Frames = frames.String()[:own]
	return s
}

// isRecording reports whether a frame is part of recording a task for the page.
func isRecording(frame string) bool {
	return frame == module+"/inspect.startMonitor" ||
		strings.HasPrefix(frame, module+"/internal/monitor.") || strings.HasPrefix(frame, module+"/internal/clock.")
}

// stateIn returns "select" for a header like "goroutine 7 [select, 5
// minutes]:".
func stateIn(header string) string {
	_, state, _ := strings.Cut(header, "[")
	state, _, _ = strings.Cut(state, " labels:")
	if end := strings.IndexAny(state, ",]"); end >= 0 {
		state = state[:end]
	}
	return state
}

// withoutAddresses returns a line of a stack without what differs between
// goroutines that are at the same point.
func withoutAddresses(line string) string {
	if strings.HasPrefix(line, "\t") {
		line, _, _ = strings.Cut(line, " +0x")
	} else if strings.HasSuffix(line, ")") {
		line = line[:strings.LastIndexByte(line, '(')]
	}
	return line
}
