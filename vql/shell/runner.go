// Package shell runs VQL for a person or a script: from files, from a pipe, or
// at a prompt with history and completion.
package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/vql/server/client"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
)

// Executor runs statements, one at a time. An *exec.Session is one.
type Executor interface {
	Execute(ctx context.Context, statement syntax.Raw, sink exec.Sink) (exec.Outcome, error)
	// Database names the current database.
	Database() string
}

// Runner runs scripts, prints what they yield and keeps count.
type Runner struct {
	Executor Executor
	Format   output.Format
	// Out gets results, and Monitor all else.
	Out     io.Writer
	Monitor *output.Monitor
	// Values fill ${...} placeholders. Nil means that none were given.
	Values          map[string]string
	ContinueOnError bool

	// Failed counts statements, and Rejected the rows that loads set aside.
	Failed, Rejected int64

	// interactive confirms each statement, and leaves out its line number.
	interactive bool
	skipped     map[string]int64
	printedRows bool
	// granted says that a statement has made or changed a user.
	granted bool
	// lost says that the session has ended with its server.
	lost bool
}

// runScript runs statements as they arrive, and prints their errors. It reports
// whether to go on to another script.
func (r *Runner) runScript(ctx context.Context, name string, script io.Reader) bool {
	// After a failure, a file that has granted something is still read for its restrictions.
	stopped := false
	for statement, err := range syntax.Split(name, script) {
		if err == nil && isExit(statement.Text) {
			return false
		}
		if stopped && !isRestriction(statement) {
			continue
		}
		if err == nil {
			err = r.runStatement(ctx, statement)
		}
		if err == nil {
			continue
		}
		r.Failed++
		r.Monitor.Print("error: " + r.explain(ctx, statement, err))
		r.lost = errors.Is(err, client.ErrLost)
		if r.lost || ctx.Err() != nil {
			return false
		}
		if !r.ContinueOnError && !stopped {
			// Only an export has statements to skip, and few have nothing that vqload lacks.
			if len(r.skipped) > 0 && !r.interactive {
				r.Monitor.Print("to take the rest of an export, add --continue-on-error")
			}
			// The grants that a file has made must not stand without the restrictions
			// that follow them. A pipe is not read on, since it may never end.
			if !r.granted || name == "" {
				return false
			}
			stopped = true
		}
	}
	return !stopped
}

func isRestriction(statement syntax.Raw) bool {
	parsed, _ := statement.Parse()
	_, is := parsed.(*syntax.Restriction)
	return is
}

func (r *Runner) explain(ctx context.Context, statement syntax.Raw, err error) string {
	if _, hasPlace := errors.AsType[*syntax.Error](err); hasPlace || statement.Text == "" {
		return err.Error()
	}
	message := err.Error()
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		message = "cancelled"
	}
	switch {
	case r.interactive:
		return message
	case statement.Pos.Filename == "":
		return fmt.Sprintf("line %d: %s", statement.Pos.Line, message)
	}
	return fmt.Sprintf("%s, line %d: %s", statement.Pos.Filename, statement.Pos.Line, message)
}

func (r *Runner) runStatement(ctx context.Context, statement syntax.Raw) error {
	statement, err := statement.Expand(r.lookUp)
	if err != nil {
		return r.reportUnfilled(ctx, statement.Unfilled(), err)
	}
	p := newPrinter(r)
	outcome, err := r.Executor.Execute(ctx, statement, p)
	r.Monitor.Clear()
	if err != nil {
		return err
	}
	r.Rejected += outcome.Rejected
	r.granted = r.granted || outcome.Command == "CREATE USER" || outcome.Command == "ALTER USER"
	switch {
	case outcome.Skipped != "":
		if r.skipped == nil {
			r.skipped = map[string]int64{}
		}
		r.skipped[outcome.Skipped]++
	case !r.interactive || p.reported:
	case p.hasRows:
		r.Monitor.Print("(" + worker.Count(outcome.Rows, "row") + ")")
	default:
		r.Monitor.Print(outcome.Command)
	}
	return nil
}

// reportUnfilled lets the session know of a failure, since a CONNECT or a restriction
// that fails matters to later statements.
func (r *Runner) reportUnfilled(ctx context.Context, statement syntax.Raw, cause error) error {
	_, err := r.Executor.Execute(ctx, statement, exec.Discard{})
	if isRestriction(statement) || errors.Is(err, client.ErrLost) {
		return err
	}
	return cause
}

// lookUp leaves alone what is not a placeholder of an export: a reference to
// the environment, or plain text that only looks like one.
func (r *Runner) lookUp(key string) (string, error) {
	value, found := r.Values[key]
	switch {
	case found:
		return value, nil
	case strings.HasPrefix(key, "env:"):
	case r.Values != nil:
		return "", fmt.Errorf("${%s} has no value in the properties file", key)
	case strings.HasPrefix(key, "databases."), strings.HasPrefix(key, "config."), strings.HasPrefix(key, "users."):
		return "", fmt.Errorf("${%s} has no value; give the export's properties file with --properties", key)
	}
	return "${" + key + "}", nil
}

// summarize says what was skipped and, where that did not end the run, how
// much failed.
func (r *Runner) summarize() {
	var total int64
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(r.skipped)) {
		total += r.skipped[kind]
		kinds = append(kinds, fmt.Sprintf("%s (%d)", kind, r.skipped[kind]))
	}
	clear(r.skipped)
	if total > 0 {
		r.Monitor.Print(fmt.Sprintf("Skipped %s with no bearing on loads: %s", worker.Count(total, "statement"), strings.Join(kinds, ", ")))
	}
	if r.ContinueOnError && r.Failed > 0 {
		r.Monitor.Print(worker.Count(r.Failed, "statement") + " failed")
	}
}

// Script is VQL to run. Only a file has a name.
type Script struct {
	Name string
	Text io.Reader
}

// lookahead is an Executor that can share work between statements if it is shown them first.
type lookahead interface {
	Foresee(statement syntax.Raw)
	EndScript() error
}

// Run runs scripts in order, and then prints their summary.
func (r *Runner) Run(ctx context.Context, scripts []Script) {
	defer r.summarize()
	if executor, looksAhead := r.Executor.(lookahead); looksAhead {
		for _, script := range scripts {
			r.preview(executor, script)
		}
		defer func() {
			if err := executor.EndScript(); err != nil {
				r.Monitor.Print("the next load will drop a scratch table that was left: " + err.Error())
			}
		}()
	}
	for _, script := range scripts {
		if !r.runScript(ctx, script.Name, cancellable(ctx, script.Text)) {
			return
		}
	}
}

// preview leaves out a pipe, which cannot be read twice. It reports no error, since each shows when its statement runs.
func (r *Runner) preview(executor lookahead, script Script) {
	whole, canReread := script.Text.(io.ReaderAt)
	if !canReread || script.Text == os.Stdin {
		return
	}
	for statement, err := range syntax.Split(script.Name, io.NewSectionReader(whole, 0, math.MaxInt64)) {
		if err == nil {
			statement, err = statement.Expand(r.lookUp)
		}
		if err == nil {
			executor.Foresee(statement)
		}
	}
}

// cancellable lets a signal end the wait for a pipe that stays open.
func cancellable(ctx context.Context, input io.Reader) io.Reader {
	from, to := io.Pipe()
	context.AfterFunc(ctx, func() { to.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(to, input)
		to.CloseWithError(err)
	}()
	return from
}

// printer is the sink of one statement. The monitor shows its notices and loads.
type printer struct {
	*output.Monitor
	exec.Printer
	runner *Runner
	// reported says that the statement needs no further confirmation.
	hasRows, reported bool
}

func newPrinter(r *Runner) *printer {
	style := exec.Style{Format: r.Format, OnTerminal: IsTerminal(r.Out)}
	return &printer{Monitor: r.Monitor, Printer: exec.Printer{Style: style, Out: r.Out}, runner: r}
}

func (p *printer) Ended(load history.Record) {
	p.Monitor.Ended(load)
	p.reported = true
}

func (p *printer) Columns(schema column.Schema) error {
	r := p.runner
	if r.Format == output.Table && exec.IsScript(schema) {
		p.reported = true
	} else {
		if r.Format == output.Table && r.printedRows && !r.interactive {
			fmt.Fprintln(r.Out)
		}
		p.hasRows, r.printedRows = true, true
	}
	return p.Printer.Columns(schema)
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream io.Writer) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
