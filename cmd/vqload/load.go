package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// monitorSink is a sink for a load, which yields no rows. The monitor's methods hide those that the printer embeds.
type monitorSink struct {
	*output.Monitor
	exec.Printer
}

// Run loads.
func (c *loadCommand) Run(g *globals) error {
	transfer, err := c.transfer()
	if err != nil {
		return err
	}
	// A reader that leaves early, such as head, must not kill a load before it clears up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	monitor := output.NewMonitor(os.Stderr)
	if c.isRemote() && strings.ContainsAny(c.Source+c.Target+c.Stage, "./") {
		monitor.Notice("the server opens paths and URIs on its own machine, with its own credentials; pipe a file from here to -")
	}
	ownFiles := exec.IsOwnStream(c.Source) || exec.IsOwnStream(c.Target)
	return c.withSession(g, ownFiles, func(s executor) error {
		return c.report(s.Transfer(interruptible(), transfer, &monitorSink{Monitor: monitor}))
	})
}

// report turns a load's end into an exit status, with the flag that would help.
func (c *loadCommand) report(record history.Record, err error) error {
	isUsage := worker.HasCode(err, worker.CodeUsage)
	exists := errors.Is(err, pipeline.ErrExists)
	switch {
	case exists && looksExpanded(c.Source, c.Target):
		// Whoever only followed the advice on modes would write one of the files over the other.
		return fmt.Errorf("%w, and is the target; %s, or to write into it give --mode append or --mode replace", err, quotePattern)
	case isUsage && looksExpanded(c.Source, c.Target):
		return fmt.Errorf("%w; %s", err, quotePattern)
	case isUsage && (c.Target == "true" || c.Target == "false"):
		return worker.Misuse("%s was taken for the target; a switch such as --header stands alone, or as --header=%[1]s", c.Target)
	case exists:
		return fmt.Errorf("%w; say what to do with it: --mode append, --mode replace or, in a database, --mode upsert", err)
	case record.Status == history.Cancelled && c.Target != "-":
		return fmt.Errorf("%w; the load was rolled back, and the target is unchanged", err)
	case err != nil:
		return err
	}
	if record.Status == history.DryRun {
		for _, statement := range record.Statements {
			fmt.Println(statement + ";")
		}
	}
	if record.Rejected > 0 {
		return exitStatus(exitRejected)
	}
	return nil
}
