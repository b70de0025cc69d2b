package postgresql

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"slices"

	"github.com/vqload/vqload/worker/column"
)

// mostBatchBytes ends a batch of long rows early.
const mostBatchBytes = 2 << 20

var errMalformed = errors.New("the server sent a row that is not in COPY's binary format")

// wireSizes are the lengths of values. It is 0 for those that vary.
var wireSizes = [wireTimestamp + 1]uint8{
	wireBool: 1, wireInt2: 2, wireInt4: 4, wireInt8: 8, wireFloat4: 4, wireFloat8: 8, wireUUID: 16, wireDate: 4, wireTimestamp: 8,
}

// field is a column that is read.
type field struct {
	wire   wire
	vector *column.Vector
	name   string
	// array is the type of a wireArray.
	array *sqlType
}

// decoder turns the messages of a binary COPY TO, which hold one row each, into batches.
type decoder struct {
	fields    []field
	batch     *column.Batch
	batchRows int
	emit      func(*column.Batch) error

	rows int
	// total counts the rows of this COPY that were emitted.
	total          int64
	started, ended bool
}

func (d *decoder) start(emit func(*column.Batch) error) {
	d.emit, d.rows, d.total, d.started, d.ended = emit, 0, 0, false, false
	d.batch.Reset(d.batchRows)
}

// Write takes one message.
func (d *decoder) Write(message []byte) (int, error) {
	data := message
	if !d.started {
		data, d.started = bytes.CutPrefix(data, []byte(copyHeader))
		if !d.started {
			return 0, errMalformed
		}
	}
	if len(data) == 0 || string(data) == copyTrailer {
		d.ended = len(data) > 0
		return len(message), nil
	}
	if !d.decodeRow(data) {
		return 0, errMalformed
	}
	d.rows++
	d.batch.Bytes += int64(len(data))
	if d.rows == d.batchRows || d.batch.Bytes >= mostBatchBytes {
		return len(message), d.flush()
	}
	return len(message), nil
}

func (d *decoder) flush() error {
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
func (d *decoder) decodeRow(data []byte) (ok bool) {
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
		size, v := be.Uint32(data), f.vector
		data = data[4:]
		if size == math.MaxUint32 {
			// Truncate counts the NULLs.
			v.Nulls[row>>6] |= 1 << (row & 63)
			continue
		}
		if fixed := wireSizes[f.wire]; uint(size) > uint(len(data)) || fixed != 0 && uint32(fixed) != size {
			return false
		}
		value := data[:size]
		data = data[size:]
		switch f.wire {
		case wireInt4:
			v.Ints[row] = int64(int32(be.Uint32(value)))
		case wireInt8:
			v.Ints[row] = int64(be.Uint64(value))
		case wireFloat8:
			v.Floats[row] = math.Float64frombits(be.Uint64(value))
		case wireBytes, wireNone:
			v.SetBytes(row, value)
		case wireDate:
			v.Ints[row] = heldDate(int32(be.Uint32(value)))
		case wireNumeric, wireWideNumeric, wireLongNumeric:
			if !d.setNumeric(f, value) {
				return false
			}
		default:
			d.setRare(f, value)
		}
	}
	return len(data) == 0
}

func (d *decoder) setNumeric(f *field, n numeric) (ok bool) {
	switch v := f.vector; {
	case !n.isWhole():
		return false
	case f.wire == wireLongNumeric:
		v.SetAppended(d.rows, n.appendText(v.Data))
	case n.sign() > signMinus:
		d.fault(f, string(n.appendText(nil)), "is not a number that a "+v.Type.String()+" holds; read the column in a query, cast to numeric or text")
	case f.wire == wireNumeric:
		v.Ints[d.rows] = n.unscaled(v.Type.Scale)
	default:
		v.Wides[d.rows] = n.wideUnscaled(v.Type.Scale)
	}
	return true
}

func (d *decoder) setRare(f *field, value []byte) {
	be, v, row := binary.BigEndian, f.vector, d.rows
	switch f.wire {
	case wireBool:
		v.Ints[row] = int64(value[0])
	case wireInt2:
		v.Ints[row] = int64(int16(be.Uint16(value)))
	case wireFloat4:
		v.Floats[row] = float64(math.Float32frombits(be.Uint32(value)))
	case wireArray:
		v.SetAppended(row, f.array.appendJSON(v.Data, value))
	case wireJSONB:
		v.SetBytes(row, bytes.TrimPrefix(value, []byte{jsonbFormat}))
	case wireUUID:
		text := hex.AppendEncode(v.Data, value[:4])
		for part := range slices.Chunk(value[4:10], 2) {
			text = hex.AppendEncode(append(text, '-'), part)
		}
		v.SetAppended(row, hex.AppendEncode(append(text, '-'), value[10:]))
	case wireTimestamp:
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

func (d *decoder) fault(f *field, value, reason string) {
	f.vector.SetNull(d.rows)
	d.batch.Faults = append(d.batch.Faults, column.Fault{Row: d.rows, Column: f.name, Value: value, Reason: reason})
}

func heldDate(days int32) int64 {
	switch days {
	case math.MaxInt32:
		return column.Infinity
	case math.MinInt32:
		return column.NegativeInfinity
	}
	return int64(days) + epochDays
}
