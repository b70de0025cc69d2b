package shell

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// printer is the sink of one statement.
type printer struct {
	exec.Printer
	runner *Runner
	// reported says that the statement needs no further confirmation.
	hasRows, reported bool
}

func newPrinter(r *Runner) *printer {
	return &printer{Printer: exec.Printer{Style: exec.Style{Format: r.Format, OnTerminal: IsTerminal(r.Out)}, Out: r.Out}, runner: r}
}

func (p *printer) Started(id string, progress *pipeline.Progress) {
	p.runner.Monitor.Started(id, progress)
}
func (p *printer) Notice(text string) { p.runner.Monitor.Notice(text) }

func (p *printer) Ended(load history.Record) {
	p.runner.Monitor.Ended(load)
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
