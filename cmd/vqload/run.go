package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/vql/shell"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
)

// runCommand is `vqload run`.
type runCommand struct {
	Files   []string `arg:"" optional:"" name:"file" help:"VQL scripts, or - for standard input, which is also the default."`
	Execute []string `short:"e" sep:"none" placeholder:"VQL" help:"Statements to run after the files."`
	scriptFlags
}

// scriptFlags are the flags that run and shell share.
type scriptFlags struct {
	Format          output.Format `enum:"table,csv,json" default:"table" help:"How results are printed: ${enum}."`
	ContinueOnError bool          `help:"Go on after a statement that fails."`
	Properties      string        `placeholder:"FILE" help:"Java properties file with the values of an export's placeholders."`
	serverFlags
}

// Help adds examples to --help.
func (*runCommand) Help() string {
	return `Examples:

	vqload run nightly.vql
	vqload run -e 'SELECT * FROM orders LIMIT 10' --format json
	vqload run export.vql --properties export.properties --continue-on-error`
}

// Run runs the scripts in one session.
func (c *runCommand) Run(g *globals) error {
	// A misspelt name should not show only after the first script has run.
	var scripts []shell.Script
	for _, name := range c.Files {
		if name == "-" {
			scripts = append(scripts, shell.Script{Text: os.Stdin})
			continue
		}
		file, err := os.Open(name)
		if errors.Is(err, os.ErrNotExist) {
			// The name may be a statement, with a password in it.
			return fmt.Errorf("there is no script %s; check the path, or give statements with -e", syntax.Mask(name))
		}
		if err != nil {
			return err
		}
		defer file.Close()
		scripts = append(scripts, shell.Script{Name: name, Text: file})
	}
	for _, text := range c.Execute {
		scripts = append(scripts, shell.Script{Text: strings.NewReader(text)})
	}
	if len(scripts) == 0 {
		if shell.IsTerminal(os.Stdin) {
			return worker.Misuse("name a script or give -e VQL; vqload shell is for typing statements")
		}
		scripts = append(scripts, shell.Script{Text: os.Stdin})
	}
	return c.withRunner(g, func(runner *shell.Runner) error { return runScripts(runner, scripts) })
}

func runScripts(runner *shell.Runner, scripts []shell.Script) error {
	runner.Run(interruptible(), scripts)
	switch {
	case runner.Failed > 0:
		return exitStatus(exitFailed)
	case runner.Rejected > 0:
		return exitStatus(exitRejected)
	}
	return nil
}

// withRunner opens a session for as long as use runs.
func (f *scriptFlags) withRunner(g *globals, use func(*shell.Runner) error) error {
	runner := &shell.Runner{Format: f.Format, Out: os.Stdout, Monitor: output.NewMonitor(os.Stderr), ContinueOnError: f.ContinueOnError}
	if f.Properties != "" {
		values, err := properties.ReadFile(f.Properties)
		if err != nil {
			return err
		}
		runner.Values = values.Map()
	}
	return f.withSession(g, false, func(s executor) error {
		runner.Executor = s
		return use(runner)
	})
}

// shellCommand is `vqload shell`.
type shellCommand struct{ scriptFlags }

// Run prompts on a terminal, and else runs its input as a script.
func (c *shellCommand) Run(g *globals) error {
	return c.withRunner(g, func(runner *shell.Runner) error {
		if !shell.IsTerminal(os.Stdin) || !shell.IsTerminal(os.Stdout) {
			return runScripts(runner, []shell.Script{{Text: os.Stdin}})
		}
		return g.withEngine(func(engine *exec.Engine) error {
			runtime := engine.Runtime
			return runner.Prompt(context.Background(), filepath.Join(runtime.Home, "shell_history"), runtime.Properties.Keys())
		})
	})
}
