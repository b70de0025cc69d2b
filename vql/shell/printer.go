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
)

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
