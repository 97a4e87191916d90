package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/riverexecutor"
)

func printStatus(ctx context.Context, client *riverexecutor.Client) error {
	stats, err := client.Stats(ctx)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "function\tpaused\twaiting\tdelayed\tsuspended\trunning\tsucceeded\tfailed\toldest wait")
	for _, s := range stats {
		fmt.Fprintf(table, "%q\t%t\t%d\t%d\t%d\t%d\t%d\t%d\t%v\n",
			s.Name, s.Paused, s.Waiting, s.Delayed, s.Suspended, s.Running, s.Succeeded, s.Failed, s.OldestWait.Round(time.Second))
	}
	return table.Flush()
}

func printFailed(ctx context.Context, client *riverexecutor.Client) error {
	for task, err := range client.Tasks(ctx, folderName, executor.StatusFailed) {
		if err != nil {
			return err
		}
		fmt.Printf("%s  %s  %q\n", task.ID, task.Finished.Format(time.DateTime), task.Error)
	}
	return nil
}

func warnIfPaused(ctx context.Context, client *riverexecutor.Client) error {
	stats, err := client.Stats(ctx)
	if slices.ContainsFunc(stats, func(s riverexecutor.FuncStats) bool { return s.Name == hasherName && s.Paused }) {
		log.Print("hashing is paused; to go on, run: checksum resume")
	}
	return err
}

func resubmit(ctx context.Context, client *riverexecutor.Client, id riverexecutor.ID) error {
	if _, err := hashFolder.Attach(ctx, client, id); err != nil { // it must be a folder's
		return err
	}
	id, err := client.Resubmit(ctx, id)
	if err != nil {
		return err
	}
	f, err := hashFolder.Attach(ctx, client, id)
	if err != nil {
		return err
	}
	sums, err := f.Get(ctx)
	if err != nil {
		return err
	}
	unread := 0
	for _, s := range sums {
		unread += s.print(string(s.Path))
	}
	return errUnread(unread)
}
