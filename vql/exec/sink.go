package exec

import (
	"io"

	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// Sink takes what a statement yields. Started, Notice and Ended may be called
// from any goroutine.
type Sink interface {
	load.Observer
	// Ended follows each load that was asked for, however it went.
	Ended(record history.Record)
	// Columns starts the statement's one result, if it has any.
	Columns(schema column.Schema) error
	// Printing follows Columns. With a format, the rows are encoded on all cores
	// and written in order. With none, they go to Rows.
	Printing() (pipeline.Format, io.Writer)
	Rows(batch *column.Batch) error
}

// Outcome sums up a statement.
type Outcome struct {
	// Command is such as "SELECT" or "CREATE VIEW".
	Command string `json:"command,omitempty"`
	// Rows were returned, or else loaded. Rejected were set aside as bad.
	Rows     int64 `json:"rows"`
	Rejected int64 `json:"rejected,omitempty"`
	// Skipped names the kind of a statement that has no bearing on loads.
	Skipped string `json:"skipped,omitempty"`
	// Queued is the execution ID of a load that goes on in the background.
	Queued string `json:"queued,omitempty"`
}

// Discard is a Sink that drops everything. Other sinks may embed it.
type Discard struct{}

// Started does nothing.
func (Discard) Started(string, *pipeline.Progress) {}

// Notice does nothing.
func (Discard) Notice(string) {}

// Ended does nothing.
func (Discard) Ended(history.Record) {}

// Columns does nothing.
func (Discard) Columns(column.Schema) error { return nil }

// Printing has no format.
func (Discard) Printing() (pipeline.Format, io.Writer) { return nil, nil }

// Rows does nothing.
func (Discard) Rows(*column.Batch) error { return nil }

// Style is how a command prints results.
type Style struct {
	Format     output.Format
	OnTerminal bool
}

// Printer is a Sink that prints its result, and drops all else.
type Printer struct {
	Discard
	Style
	Out    io.Writer
	format pipeline.Format
}

// Columns chooses the encoding.
func (p *Printer) Columns(schema column.Schema) (err error) {
	if p.Format == output.Table && IsScript(schema) {
		p.format = output.Lines(p.OnTerminal)
		return nil
	}
	p.format, err = p.Format.For(schema)
	return err
}

// Printing returns that encoding.
func (p *Printer) Printing() (pipeline.Format, io.Writer) { return p.format, p.Out }

// Printed lets a server print for a client.
func (p *Printer) Printed() (Style, io.Writer) { return p.Style, p.Out }
