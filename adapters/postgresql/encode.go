package postgresql

import (
	"encoding/binary"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

const (
	// copyHeader is the signature, no flags and no extension.
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
	nullField   = "\xff\xff\xff\xff"
	jsonbFormat = 1

	blockBytes = 64 << 10
)

// binaryFormat is the format of COPY (FORMAT binary).
type binaryFormat struct {
	wires  []wire
	blocks sync.Pool
}

func (*binaryFormat) Extension() string { return ".pgcopy" }
func (*binaryFormat) PartBytes() int64  { return pipeline.DefaultPartBytes }

func (f *binaryFormat) NewEncoder() pipeline.Encoder {
	return &encoder{format: f, block: f.newBlock(), columns: make([]batchColumn, len(f.wires))}
}

func (f *binaryFormat) NewFile(w io.Writer) pipeline.File {
	return &binaryFile{format: f, to: w, header: copyHeader}
}

type block struct{ data []byte }

func (b *block) Size() int64 { return int64(len(b.data)) }

func (f *binaryFormat) newBlock() *block {
	if b, ok := f.blocks.Get().(*block); ok {
		b.data = b.data[:0]
		return b
	}
	return &block{}
}

type binaryFile struct {
	format *binaryFormat
	to     io.Writer
	// header is empty once it is written.
	header string
}

func (f *binaryFile) Append(b pipeline.Block) error {
	if f.header != "" {
		if _, err := io.WriteString(f.to, f.header); err != nil {
			return err
		}
		f.header = ""
	}
	defer f.format.blocks.Put(b)
	_, err := f.to.Write(b.(*block).data)
	return err
}

func (f *binaryFile) Finish() error {
	_, err := io.WriteString(f.to, f.header+copyTrailer)
	return err
}

// encoder makes rows that are all NULL, and fills them column by column. So a
// NULL costs next to nothing, and the processor has no types to guess.
type encoder struct {
	format  *binaryFormat
	block   *block
	columns []batchColumn
	// all counts from 0, for the columns without NULLs.
	all []int32
	// ends has, for each row, the bytes of its values that vary, and then where they end so far.
	ends []int
}

// batchColumn is one of the batch at hand.
type batchColumn struct {
	// rows are those that have a value. Some is their memory when there are NULLs.
	rows, some []int32
	// spelt has the values whose length is known only once they are encoded, and sizes their lengths.
	spelt []byte
	sizes []int32
}

func (e *encoder) Cut() (pipeline.Block, error) {
	cut := e.block
	e.block = e.format.newBlock()
	return cut, nil
}

func (e *encoder) Encode(batch *column.Batch) (full bool, err error) {
	for len(e.all) < batch.Rows {
		e.all = append(e.all, int32(len(e.all)))
	}
	e.ends = append(e.ends[:0], make([]int, batch.Rows)...)
	common := 0
	for at, v := range batch.Columns {
		c := &e.columns[at]
		c.rows = e.all[:batch.Rows]
		if v.NullCount > 0 {
			c.some = c.some[:0]
			for row := range v.Present {
				c.some = append(c.some, int32(row))
			}
			c.rows = c.some
		}
		common += 4 + c.measure(e.format.wires[at], v, e.ends)
	}
	e.layOut(common)
	to := e.block.data
	for at, v := range batch.Columns {
		to = to[4+e.columns[at].place(e.format.wires[at], v, to, e.ends):]
	}
	return len(e.block.data) >= blockBytes, nil
}

// measure adds each value's size to ends, or returns the one size of them all.
func (c *batchColumn) measure(w wire, v *column.Vector, ends []int) (common int) {
	switch w {
	case wireInt4, wireInt8, wireFloat8, wireDate, wireTimestamp:
		size := int(wireSizes[w])
		if v.NullCount == 0 {
			return size
		}
		for _, row := range c.rows {
			ends[row] += size
		}
	case wireBytes:
		spans := v.Spans
		for _, row := range c.rows {
			ends[row] += int(spans[row].End - spans[row].Start)
		}
	default:
		spelt, sizes := c.spelt[:0], c.sizes[:0]
		for _, row := range c.rows {
			before := len(spelt)
			if w == wireNumeric {
				spelt = appendNumeric(spelt, v.Ints[row], v.Type.Scale)
			} else {
				spelt = appendValue(spelt, w, v, int(row))
			}
			sizes = append(sizes, int32(len(spelt)-before))
			ends[row] += len(spelt) - before
		}
		c.spelt, c.sizes = spelt, sizes
	}
	return 0
}

// layOut appends rows of the right sizes, in which every field is NULL.
func (e *encoder) layOut(common int) {
	start := len(e.block.data)
	end := start
	for row, size := range e.ends {
		e.ends[row], end = end+2, end+2+common+size
	}
	to := slices.Grow(e.block.data, end-start)[:end]
	for rows, done := to[start:], copy(to[start:], nullField); done < len(rows); {
		done += copy(rows[done:], rows[:min(done, 8<<10)])
	}
	for _, first := range e.ends {
		binary.BigEndian.PutUint16(to[first-2:], uint16(len(e.columns)))
	}
	e.block.data = to
}

// place writes the fields. To starts after what all rows have in common so far,
// and the result is what this column adds to that.
func (c *batchColumn) place(w wire, v *column.Vector, to []byte, ends []int) (common int) {
	be, ints := binary.BigEndian, v.Ints
	put8 := func(row int32, value uint64) {
		field := to[ends[row]:][:12]
		be.PutUint32(field, 8)
		be.PutUint64(field[4:], value)
	}
	put := func(row int32, value []byte) {
		field := to[ends[row]:]
		ends[row] += len(value)
		be.PutUint32(field, uint32(len(value)))
		copy(field[4:], value)
	}
	switch w {
	case wireInt4:
		for _, row := range c.rows {
			be.PutUint64(to[ends[row]:], 4<<32|uint64(uint32(ints[row])))
		}
	case wireDate:
		for _, row := range c.rows {
			be.PutUint64(to[ends[row]:], 4<<32|uint64(uint32(serverDate(ints[row]))))
		}
	case wireInt8:
		for _, row := range c.rows {
			put8(row, uint64(ints[row]))
		}
	case wireFloat8:
		for _, row := range c.rows {
			put8(row, math.Float64bits(v.Floats[row]))
		}
	case wireTimestamp:
		for _, row := range c.rows {
			put8(row, uint64(serverTimestamp(ints[row])))
		}
	case wireBytes:
		for _, row := range c.rows {
			put(row, v.Bytes(int(row)))
		}
		return 0
	default:
		spelt := c.spelt
		for at, row := range c.rows {
			put(row, spelt[:c.sizes[at]])
			spelt = spelt[c.sizes[at]:]
		}
		return 0
	}
	return c.measure(w, v, ends)
}

// appendValue appends a value without its length.
func appendValue(to []byte, w wire, v *column.Vector, row int) []byte {
	be := binary.BigEndian
	switch w {
	case wireBool:
		return append(to, byte(v.Ints[row]))
	case wireInt2:
		return be.AppendUint16(to, uint16(v.Ints[row]))
	case wireInt4:
		return be.AppendUint32(to, uint32(v.Ints[row]))
	case wireInt8:
		return be.AppendUint64(to, uint64(v.Ints[row]))
	case wireFloat4:
		return be.AppendUint32(to, math.Float32bits(float32(v.Floats[row])))
	case wireFloat8:
		return be.AppendUint64(to, math.Float64bits(v.Floats[row]))
	case wireNumeric:
		return appendNumeric(to, v.Ints[row], v.Type.Scale)
	case wireWideNumeric:
		return appendWideNumeric(to, v.Wides[row], v.Type.Scale)
	case wireLongNumeric:
		return appendLongNumeric(to, v.Bytes(row))
	case wireDate:
		return be.AppendUint32(to, uint32(serverDate(v.Ints[row])))
	case wireTimestamp:
		return be.AppendUint64(to, uint64(serverTimestamp(v.Ints[row])))
	case wireJSONB:
		return append(append(to, jsonbFormat), v.Bytes(row)...)
	case wireUUID:
		// A check has passed it.
		id, _ := parseUUID(v.Bytes(row))
		return append(to, id[:]...)
	}
	return append(to, v.Bytes(row)...)
}

// BinaryPrinter prints values in PostgreSQL's binary format, for whoever speaks its protocol.
func BinaryPrinter(t column.Type) column.Printer {
	w := plainType(t).wire()
	return func(to []byte, v *column.Vector, row int) []byte { return appendValue(to, w, v, row) }
}

// serverDate gives the ends of its range for the infinities.
func serverDate(days int64) int32 {
	switch days {
	case column.Infinity:
		return math.MaxInt32
	case column.NegativeInfinity:
		return math.MinInt32
	}
	return int32(days - epochDays)
}

func serverTimestamp(micros int64) int64 {
	if column.IsInfinite(micros) {
		return micros
	}
	return micros - epochMicros
}
