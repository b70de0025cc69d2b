package exec

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// emit sends a source's rows as the result, and closes the source.
func emit(ctx context.Context, r *request, source pipeline.Source) error {
	defer source.Close()
	if err := pipeline.Settled(ctx, source); err != nil {
		return err
	}
	info := source.Info()
	for _, notice := range info.Notices {
		r.sink.Notice(notice)
	}
	if err := r.sink.Columns(info.Schema); err != nil {
		return err
	}
	format, out := r.sink.Printing()
	if format != nil {
		settings, err := settingsWith(r, properties.Concurrency.Key)
		if err == nil {
			r.outcome.Rows, err = pipeline.Show(ctx, source, format, out, properties.Concurrency.Of(settings))
		}
		return err
	}
	r.outcome.Rows = 0
	return pipeline.Each(ctx, source, func(batch *column.Batch) error {
		r.outcome.Rows += int64(batch.Rows)
		return r.sink.Rows(batch)
	})
}

// listing is a small result in memory.
type listing struct {
	schema column.Schema
	rows   [][]*string
}

type lister = func(context.Context, *request) (*listing, error)

// newListing takes columns as column.ParseSchema does.
func newListing(columns string) *listing {
	schema, err := column.ParseSchema(columns)
	if err != nil {
		panic(err)
	}
	return &listing{schema: schema}
}

// newDetails returns a listing of names and values, for addDetails.
func newDetails() *listing { return newListing("name text, value text") }

// add takes a row of values as text. Empty text is NULL, except in a text column.
func (l *listing) add(values ...string) {
	row := make([]*string, len(values))
	for at := range values {
		if values[at] != "" || l.schema[at].Type.Kind == column.Text {
			row[at] = &values[at]
		}
	}
	l.rows = append(l.rows, row)
}

// addDetails takes names and values in turn, and leaves out the empty values.
func (l *listing) addDetails(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			l.add(pair...)
		}
	}
}

func (l *listing) source() pipeline.Source { return pipeline.NewValues("the result", l.schema, l.rows) }

// scriptColumn is the one column of a result that is text to read or to save,
// such as a script or a plan, rather than data.
var scriptColumn = column.Column{Name: "vqload_text", Type: column.Type{Kind: column.Text}}

func scriptSchema() column.Schema { return column.Schema{scriptColumn} }

// IsScript reports whether a result is best printed as plain lines.
func IsScript(schema column.Schema) bool { return len(schema) == 1 && schema[0] == scriptColumn }

func scriptListing(r *request, lines []string) *listing {
	script := &listing{schema: scriptSchema()}
	for _, line := range r.guard.Script(lines) {
		script.add(line)
	}
	return script
}

func formatInt(n int64) string { return strconv.FormatInt(n, 10) }

func formatSeconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) }

// formatTime drops the fraction of a second. The zero time is NULL.
func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return string(column.AppendTimestamp(nil, t.Truncate(time.Second).UnixMicro(), "+00:00"))
}
