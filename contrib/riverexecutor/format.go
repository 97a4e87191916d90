package riverexecutor

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/executor/executor"
)

// This file is the stored format, which docs/durable.md describes. Every later
// release must read it.

const (
	version     = 2        // of the tasks that are submitted; those of version 1 are still served
	maxPayload  = 16 << 20 // bytes of JSON in an input or a result
	maxMessage  = 64 << 10 // bytes of an error's text, or of a stack
	maxAttempts = 3
)

// A task is the arguments of a River job. What users write is bytes, which JSON
// has as base64, or is hashed or quoted. PostgreSQL refuses a NUL in JSON, and
// with it every job in the same statement.
type task struct {
	Version  int           `json:"version"`
	Timeout  time.Duration `json:"timeout_ns"`
	Function string        `json:"function"` // for people; the queue is what counts
	Key      string        `json:"key,omitempty" river:"unique"`
	Input    []byte        `json:"input"`
	Trace    []byte        `json:"trace,omitempty"` // a JSON object of the propagator's fields
}

// Kind is the same for every function. It tells tasks from other jobs in the
// table.
func (task) Kind() string { return "executor" }

// maxWait is how long a claimed task may wait in an executor before it is given
// back.
func (t task) maxWait() time.Duration { return min(max(t.Timeout, 5*time.Second), time.Minute) }

// deadline is how long after its claim a worker that has no lease counts as
// lost.
func (t task) deadline() time.Duration { return t.maxWait() + t.Timeout + 5*time.Second }

func hash(s string) string { return fmt.Sprintf("%.20x", sha256.Sum256([]byte(s))) }

// queueOf returns the queue for a version, of the function whose name has that
// hash. A worker serves only the versions that it knows, and so leaves others
// alone.
func queueOf(version int, function string) string { return fmt.Sprintf("v%d_%s", version, function) }

// queuesOf returns all of a function's queues that this program knows.
func queuesOf(function string) []string { return []string{queueOf(1, function), queueOf(2, function)} }

// functionOf undoes queueOf.
func functionOf(queue string) string {
	_, function, _ := strings.Cut(queue, "_")
	return function
}

// metadata is our part of a job's metadata. A change adds the fields that are
// not zero.
type metadata struct {
	Nonce  string   `json:"nonce,omitempty"`
	Output *outcome `json:"output,omitempty"`

	Parent  ID  `json:"parent,omitempty"`
	Ordinal int `json:"ordinal,omitempty"` // among its step's children, from 1

	WaitsFor string   `json:"waits_for,omitempty"` // why it was last put aside
	Retries  int      `json:"retries,omitempty"`
	Error    *outcome `json:"error,omitempty"` // of the last attempt that was retried

	HasSteps bool `json:"steps,omitempty"`
}

// What a task can wait for.
const (
	forSteps   = "steps"
	forRetry   = "retry"
	forDecoder = "decoder"
)

// workerPrefix starts the name of every worker that has a lease. River's own
// names, which workers with no lease go by, have no slash.
const workerPrefix = "executor/"

// An ID identifies a task in every process, and is never reused. Pass it to
// [Func.Attach].
type ID string

// newID adds a nonce to a job's number, which a database may use again after a
// rollback or a restore.
func newID(job int64, nonce string) ID { return ID(strconv.FormatInt(job, 10) + "-" + nonce) }

// job returns the job's number, or 0, which no job has.
func (id ID) job() int64 {
	number, _, _ := strings.Cut(string(id), "-")
	job, _ := strconv.ParseInt(number, 10, 64)
	return job
}

// An outcome is how an attempt ended.
type outcome struct {
	Kind    string `json:"kind"`
	Value   []byte `json:"value,omitempty"`
	Message []byte `json:"message,omitempty"`
	Stack   []byte `json:"stack,omitempty"`
}

// The kinds of outcome.
const (
	succeeded = "succeeded"
	failed    = "failed"
	panicked  = "panicked"
	timedOut  = "timed_out"
	canceled  = "canceled"
	unfit     = "unfit" // a value could not be decoded, encoded or stored

	// These are never stored.
	undecoded = "undecoded" // the input waits for a worker that can decode it
	suspended = "suspended" // a step has returned ErrSuspended
)

// withMessage returns an outcome with the text of v. Package fmt survives a
// value whose methods panic.
func withMessage(kind string, v any) outcome {
	return outcome{Kind: kind, Message: clip([]byte(fmt.Sprint(v)))}
}

func outcomeOfPanic(value any, stack []byte) outcome {
	o := withMessage(panicked, value)
	o.Stack = clip(stack)
	return o
}

func clip(text []byte) []byte {
	if len(text) > maxMessage {
		return append(text[:maxMessage:maxMessage], "… (cut at 64 KiB)"...)
	}
	return text
}

// err returns the error that the outcome stands for, or nil.
func (o *outcome) err() error {
	switch message := string(o.Message); o.Kind {
	case succeeded:
		return nil
	case failed:
		return &Error{message}
	case panicked:
		return &executor.PanicError{Value: message, Stack: o.Stack}
	case timedOut:
		return fmt.Errorf("riverexecutor: the function ran for longer than %s: %w", message, context.DeadlineExceeded)
	case canceled:
		return context.Canceled
	case unfit:
		return invalid("%s", message)
	}
	return invalid("the task's outcome is of the unknown kind %.40q; upgrade this program", o.Kind)
}
