package pipeline

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/vqload/vqload/worker/column"
)

// NewValues returns rows in memory as a source. Each value is its text, as a
// Printer writes it, or nil for NULL.
func NewValues(name string, schema column.Schema, rows [][]*string) Source {
	return &values{name, schema, rows}
}

type values struct {
	name   string
	schema column.Schema
	rows   [][]*string
}

func (v *values) Info() SourceInfo {
	return SourceInfo{Name: v.name, Schema: v.schema, Ordered: true, Rows: int64(len(v.rows))}
}

func (v *values) Scan(_ context.Context, options ScanOptions) (Scan, error) {
	return &valuesScan{values: v, partRows: options.BatchRows}, nil
}

func (v *values) Close() error { return nil }

// valuesScan makes a part of each batch.
type valuesScan struct {
	*values
	partRows int
	claimed  atomic.Int64
}

func (s *valuesScan) NewReader(context.Context) (Reader, error) {
	return &valuesReader{valuesScan: s, batch: column.NewBatch(s.schema)}, nil
}

type valuesReader struct {
	*valuesScan
	batch *column.Batch
	first int
}

func (r *valuesReader) NextPart(context.Context) (int, error) {
	part := int(r.claimed.Add(1) - 1)
	r.first = part * r.partRows
	if r.first >= len(r.rows) {
		return 0, io.EOF
	}
	return part, nil
}

func (r *valuesReader) ReadPart(_ context.Context, emit func(*column.Batch) error) error {
	rows := r.rows[r.first:min(r.first+r.partRows, len(r.rows))]
	r.batch.Reset(len(rows))
	r.batch.Origin = r
	for at, col := range r.schema {
		cast, err := column.NewCast(column.Type{Kind: column.Text}, col.Type)
		if err != nil {
			return err
		}
		text := r.batch.Columns[at]
		if cast != nil {
			text = &column.Vector{}
			text.Reset(column.Type{Kind: column.Text}, len(rows))
		}
		for row, cells := range rows {
			if cells[at] == nil {
				text.SetNull(row)
			} else {
				text.SetString(row, *cells[at])
			}
		}
		r.batch.Bytes += int64(len(text.Data))
		if cast != nil {
			cast(text, r.batch.Columns[at], func(row int, reason string) {
				r.batch.Faults = append(r.batch.Faults, column.Fault{Row: row, Column: col.Name, Value: *rows[row][at], Reason: reason})
			})
		}
	}
	return emit(r.batch)
}

func (r *valuesReader) Place(row int) string { return fmt.Sprintf("%s, row %d", r.name, r.first+row+1) }
