package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"sync"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

// workerVariable gives a worker its database. An argument would show a password to everybody on the machine.
const workerVariable = "CHECKSUM_WORKER_DATABASE"

// withWorkers calls f while two workers run. f's context ends if they cannot.
func withWorkers(ctx context.Context, database string, f func(context.Context) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer fail(nil)
	for range 2 {
		workers.Go(func() { fail(keepWorker(ctx, database)) })
	}
	if err := f(ctx); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// work is a worker process. It drains at Ctrl-C, or when its standard input ends, as that does with its parent.
func work(ctx context.Context, database string) error {
	client, err := riverexecutor.Open(context.WithoutCancel(ctx), database)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithCancel(ctx)
	go func() { _, _ = io.Copy(io.Discard, os.Stdin); cancel() }()
	pool := executor.NewFixedPool(4)
	defer pool.Close()
	err = client.Serve(ctx, pool, 4, hashFolder, hasher(0))
	log.Printf("worker %d hashed %d files", os.Getpid(), hashed.Load())
	return err
}

// keepWorker runs a worker until ctx ends, and replaces one that is killed.
func keepWorker(ctx context.Context, database string) error {
	self, err := os.Executable()
	for err == nil && ctx.Err() == nil {
		cmd := exec.CommandContext(ctx, self)
		cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+database), os.Stderr
		var stdin io.Closer
		stdin, err = cmd.StdinPipe()
		if err == nil {
			cmd.Cancel = stdin.Close
			err = cmd.Start()
		}
		if err != nil {
			break
		}
		log.Printf("worker %d started", cmd.Process.Pid)
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() > 0 {
			return fmt.Errorf("a worker failed: %w", err)
		}
	}
	return err
}
