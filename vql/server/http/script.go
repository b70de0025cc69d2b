package http

import (
	"encoding/json"
	"errors"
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

// stream writes one JSON document as it comes about.
type stream struct {
	w       http.ResponseWriter
	text    []byte
	started bool
}

func (s *stream) put(text string) { s.text = append(s.text, text...) }

// putJSON is for values that always have a JSON form.
func putJSON[T any](s *stream, value T) {
	text, _ := json.Marshal(value)
	s.text = append(s.text, text...)
}

func (s *stream) flush() error {
	_, err := s.w.Write(s.text)
	s.text, s.started = s.text[:0], true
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
	out := &stream{w: c.w}
	out.put(`{"results":[`)
	err = c.runStatements(given.VQL, given.MaxRows, out)
	out.put(`],"database":`)
	putJSON(out, c.session.Database())
	if c.session.HasLostDatabase() {
		out.put(`,"lostDatabase":true`)
	}
	if err != nil {
		out.put(`,"error":`)
		putJSON(out, briefError(err))
	}
	isLate := out.started
	out.put("}\n")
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

func (c call) runStatements(script string, maxRows int64, out *stream) error {
	separator := ""
	for statement, err := range syntax.Split("", strings.NewReader(script)) {
		if err != nil {
			return err
		}
		out.put(separator + "{")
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
	out           *stream
	printers      []column.Printer
	rows, maxRows int64
	hasRows       bool

	mu sync.Mutex
	summary
}

func (*result) Started(string, *pipeline.Progress) {}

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
	r.printers = make([]column.Printer, len(schema))
	for i, col := range schema {
		columns[i], r.printers[i] = column.Column{Name: col.Name, Type: col.Type}, output.NewJSONPrinter(col.Type)
	}
	r.out.put(`"columns":`)
	putJSON(r.out, columns)
	r.out.put(`,"rows":[`)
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
		r.rows, text = r.rows+1, r.appendRow(text[:0], batch, row)
		if _, err := r.Write(text); err != nil {
			return err
		}
	}
	return nil
}

// appendRow puts a comma before every row.
func (r *result) appendRow(to []byte, batch *column.Batch, row int) []byte {
	to = append(to, ',')
	before := byte('[')
	for i, v := range batch.Columns {
		to, before = append(to, before), ','
		if v.IsNull(row) {
			to = append(to, "null"...)
		} else {
			to = r.printers[i](to, v, row)
		}
	}
	return append(to, ']')
}

// Write takes whole rows, and drops the first one's comma.
func (r *result) Write(rows []byte) (n int, err error) {
	n = len(rows)
	if !r.hasRows {
		rows, r.hasRows = rows[1:], true
	}
	r.out.text = append(r.out.text, rows...)
	if len(r.out.text) >= flushAt {
		err = r.out.flush()
	}
	return n, err
}

func (r *result) end(outcome exec.Outcome, err error) {
	if r.printers != nil {
		r.out.put("],")
	}
	r.Command, r.RowCount, r.Rejected, r.Failed = outcome.Command, outcome.Rows, outcome.Rejected, err != nil
	if outcome.Queued != "" {
		r.Loads = append(r.Loads, outcome.Queued)
	}
	// The summary's fields join those of the object that is open.
	at := len(r.out.text)
	putJSON(r.out, r.summary)
	r.out.text = append(r.out.text[:at], r.out.text[at+1:]...)
}
