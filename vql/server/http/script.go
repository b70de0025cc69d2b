package http

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// flushAt is how much of an answer is held back. An error within it still sets
// the status.
const flushAt = 64 << 10

var errEnoughRows = errors.New("the client wants no more rows")

// document is a JSON answer that is sent as it grows.
type document struct {
	bytes.Buffer
	w       http.ResponseWriter
	started bool
}

// toJSON is for values that always have a JSON form.
func toJSON[T any](value T) []byte {
	text, _ := json.Marshal(value)
	return text
}

func (d *document) flush() error {
	d.started = true
	_, err := d.WriteTo(d.w)
	return err
}

func (c call) runScript() error {
	given, err := readJSON[struct {
		VQL     string `json:"vql"`
		MaxRows int64  `json:"maxRows"`
		// LostDatabase repeats the last answer's, since each request is a session of its own.
		LostDatabase bool `json:"lostDatabase"`
	}](c.r, maxBody)
	if err != nil {
		return err
	}
	if given.LostDatabase {
		c.session.LoseDatabase()
	}
	out := &document{w: c.w}
	out.WriteString(`{"results":[`)
	err = c.runStatements(given.VQL, given.MaxRows, out)
	fmt.Fprintf(out, `],"database":%s`, toJSON(c.session.Database()))
	if c.session.HasLostDatabase() {
		out.WriteString(`,"lostDatabase":true`)
	}
	if err != nil {
		fmt.Fprintf(out, `,"error":%s`, toJSON(briefError(err)))
	}
	out.WriteString("}\n")
	isLate := out.started
	if !isLate {
		c.w.WriteHeader(statusOf(err))
	}
	// A client that has gone cannot be told so.
	_ = out.flush()
	_, _, isAPI := c.r.BasicAuth()
	if isAPI && isLate && err != nil {
		// The status said 200, so only a broken transfer stops a client that trusts it.
		_ = http.NewResponseController(c.w).Flush()
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (c call) runStatements(script string, maxRows int64, out *document) error {
	separator := ""
	for statement, err := range syntax.Split("", strings.NewReader(script)) {
		if err != nil {
			return err
		}
		out.WriteString(separator + "{")
		separator = ","
		r := &result{out: out, maxRows: maxRows, summary: summary{Line: statement.Pos.Line}}
		outcome, err := c.session.Execute(c.r.Context(), statement, r)
		r.Truncated = errors.Is(err, errEnoughRows)
		if r.Truncated {
			outcome.Rows, err = r.rows, nil
		}
		r.end(outcome, err)
		if err != nil {
			return err
		}
	}
	return nil
}

// summary follows a result's rows.
type summary struct {
	Line      int      `json:"line"`
	Command   string   `json:"command,omitempty"`
	RowCount  int64    `json:"rowCount"`
	Rejected  int64    `json:"rejected,omitempty"`
	Truncated bool     `json:"truncated,omitempty"`
	Failed    bool     `json:"failed,omitempty"`
	Notices   []string `json:"notices,omitempty"`
	// Loads are the execution IDs of what the statement ran or queued.
	Loads []string `json:"loads,omitempty"`
}

// result is the sink of one statement.
type result struct {
	exec.Discard
	out           *document
	appendRow     output.RowPrinter
	rows, maxRows int64
	hasRows       bool

	mu sync.Mutex
	summary
}

func (r *result) Notice(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Notices = append(r.Notices, text)
}

func (r *result) Ended(load history.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Loads = append(r.Loads, load.ID)
}

func (r *result) Columns(schema column.Schema) error {
	columns := make(column.Schema, len(schema))
	for i, field := range schema {
		columns[i] = column.Column{Name: field.Name, Type: field.Type}
	}
	r.appendRow = output.JSONArrays(schema)
	fmt.Fprintf(r.out, `"columns":%s,"rows":[`, toJSON(columns))
	return nil
}

// Printing is for a client that takes all rows.
func (r *result) Printing() (pipeline.Format, io.Writer) {
	if r.maxRows > 0 {
		return nil, nil
	}
	return output.ByRow(r.appendRow), r
}

func (r *result) Rows(batch *column.Batch) error {
	var text []byte
	for row := range batch.Rows {
		if r.rows == r.maxRows {
			return errEnoughRows
		}
		r.rows++
		text = r.appendRow(text[:0], batch, row)
		if _, err := r.Write(text); err != nil {
			return err
		}
	}
	return nil
}

// Write takes whole rows, and drops the first one's comma.
func (r *result) Write(rows []byte) (n int, err error) {
	n = len(rows)
	if !r.hasRows {
		rows, r.hasRows = rows[1:], true
	}
	r.out.Write(rows)
	if r.out.Len() >= flushAt {
		err = r.out.flush()
	}
	return n, err
}

func (r *result) end(outcome exec.Outcome, err error) {
	if r.appendRow != nil {
		r.out.WriteString("],")
	}
	r.Command, r.RowCount, r.Rejected, r.Failed = outcome.Command, outcome.Rows, outcome.Rejected, err != nil
	if outcome.Queued != "" {
		r.Loads = append(r.Loads, outcome.Queued)
	}
	// The summary's fields join those of the object that is open.
	r.out.Write(toJSON(r.summary)[1:])
}
