package pgbinary

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"slices"

	"github.com/vqload/vqload/worker/column"
)

// MaxBatchBytes ends a batch of long rows early.
const MaxBatchBytes = 2 << 20

// ErrMalformed is the error for data that a Decoder cannot read.
var ErrMalformed = errors.New("the server sent a row that is not in COPY's binary format")

// Field is a column that is read.
type Field struct {
	Encoding Encoding
	// Vector is that of the decoder's batch, and Name is for its faults.
	Vector *column.Vector
	Name   string
	// Convert appends what a Converted text stands for.
	Convert func(to, text []byte) []byte
}

// Decoder turns the messages of a binary COPY TO, which hold one row each, into batches.
type Decoder struct {
	fields    []Field
	batch     *column.Batch
	batchRows int
	emit      func(*column.Batch) error

	rows int
	// total counts the rows of this COPY that were emitted.
	total          int64
	started, ended bool
}

// NewDecoder returns a decoder for one COPY. It fills a batch with up to so many rows, and passes it to emit.
func NewDecoder(fields []Field, batch *column.Batch, batchRows int, emit func(*column.Batch) error) *Decoder {
	batch.Reset(batchRows)
	return &Decoder{fields: fields, batch: batch, batchRows: batchRows, emit: emit}
}

// Emitted is the number of rows in the earlier batches.
func (d *Decoder) Emitted() int64 { return d.total }

// Finish emits the last rows, unless the data lacks its trailer or the number of rows that its sender reported.
func (d *Decoder) Finish(reported int64) error {
	if !d.ended || reported != d.total+int64(d.rows) {
		return ErrMalformed
	}
	return d.flush()
}

// Write takes one message.
func (d *Decoder) Write(message []byte) (int, error) {
	data := message
	if !d.started {
		data, d.started = bytes.CutPrefix(data, []byte(copyHeader))
		if !d.started {
			return 0, ErrMalformed
		}
	}
	if len(data) == 0 || string(data) == copyTrailer {
		d.ended = len(data) > 0
		return len(message), nil
	}
	if !d.decodeRow(data) {
		return 0, ErrMalformed
	}
	d.rows++
	d.batch.Bytes += int64(len(data))
	if d.rows == d.batchRows || d.batch.Bytes >= MaxBatchBytes {
		return len(message), d.flush()
	}
	return len(message), nil
}

func (d *Decoder) flush() error {
	if d.rows == 0 {
		return nil
	}
	d.batch.Truncate(d.rows)
	err := d.emit(d.batch)
	d.total, d.rows = d.total+int64(d.rows), 0
	d.batch.Reset(d.batchRows)
	return err
}

// decodeRow has the common types inline, since it runs for every value.
func (d *Decoder) decodeRow(data []byte) (ok bool) {
	be, row := binary.BigEndian, d.rows
	if len(data) < 2 || int(be.Uint16(data)) != len(d.fields) {
		return false
	}
	data = data[2:]
	for at := range d.fields {
		f := &d.fields[at]
		if len(data) < 4 {
			return false
		}
		size, v := be.Uint32(data), f.Vector
		data = data[4:]
		if size == math.MaxUint32 {
			// Truncate counts the NULLs.
			v.Nulls[row>>6] |= 1 << (row & 63)
			continue
		}
		if fixed := fixedSizes[f.Encoding]; uint(size) > uint(len(data)) || fixed != 0 && uint32(fixed) != size {
			return false
		}
		value := data[:size]
		data = data[size:]
		switch f.Encoding {
		case Int4:
			v.Ints[row] = int64(int32(be.Uint32(value)))
		case Int8:
			v.Ints[row] = int64(be.Uint64(value))
		case Float8:
			v.Floats[row] = math.Float64frombits(be.Uint64(value))
		case Bytes, None:
			v.SetBytes(row, value)
		case Date:
			v.Ints[row] = batchDate(int32(be.Uint32(value)))
		case Numeric, WideNumeric, LongNumeric:
			if !d.setNumeric(f, value) {
				return false
			}
		default:
			d.setRare(f, value)
		}
	}
	return len(data) == 0
}

func (d *Decoder) setNumeric(f *Field, n numeric) (ok bool) {
	v := f.Vector
	switch {
	case !n.isWhole():
		return false
	case f.Encoding == LongNumeric:
		v.SetAppended(d.rows, n.appendText(v.Data))
	case n.sign() > signMinus:
		reason := "is not a number that a " + v.Type.String() + " holds; read the column in a query, cast to numeric or text"
		d.fault(f, string(n.appendText(nil)), reason)
	case f.Encoding == Numeric:
		v.Ints[d.rows] = n.unscaled(v.Type.Scale)
	default:
		v.Wides[d.rows] = n.wideUnscaled(v.Type.Scale)
	}
	return true
}

func (d *Decoder) setRare(f *Field, value []byte) {
	be, v, row := binary.BigEndian, f.Vector, d.rows
	switch f.Encoding {
	case Bool:
		v.Ints[row] = int64(value[0])
	case Int2:
		v.Ints[row] = int64(int16(be.Uint16(value)))
	case Float4:
		v.Floats[row] = float64(math.Float32frombits(be.Uint32(value)))
	case Converted:
		v.SetAppended(row, f.Convert(v.Data, value))
	case JSONB:
		v.SetBytes(row, bytes.TrimPrefix(value, []byte{jsonbFormat}))
	case UUID:
		text := hex.AppendEncode(v.Data, value[:4])
		for part := range slices.Chunk(value[4:10], 2) {
			text = hex.AppendEncode(append(text, '-'), part)
		}
		v.SetAppended(row, hex.AppendEncode(append(text, '-'), value[10:]))
	case Timestamp:
		switch micros := int64(be.Uint64(value)); {
		case column.IsInfinite(micros):
			v.Ints[row] = micros
		case micros >= column.Infinity-epochMicros:
			d.fault(f, "", "is after the year 294246; read the column in a query, cast to text")
		default:
			v.Ints[row] = micros + epochMicros
		}
	}
}

func (d *Decoder) fault(f *Field, value, reason string) {
	f.Vector.SetNull(d.rows)
	d.batch.Faults = append(d.batch.Faults, column.Fault{Row: d.rows, Column: f.Name, Value: value, Reason: reason})
}

func batchDate(days int32) int64 {
	switch days {
	case math.MaxInt32:
		return column.Infinity
	case math.MinInt32:
		return column.NegativeInfinity
	}
	return int64(days) + epochDays
}
