package pgbinary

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

// Format is the pipeline.Format of COPY (FORMAT binary).
type Format struct {
	// Encodings has an entry for each column.
	Encodings []Encoding
	blocks    sync.Pool
}

// Extension implements pipeline.Format.
func (*Format) Extension() string { return ".pgcopy" }

// PartBytes implements pipeline.Format.
func (*Format) PartBytes() int64 { return pipeline.DefaultPartBytes }

// NewEncoder implements pipeline.Format.
func (f *Format) NewEncoder() pipeline.Encoder {
	return &encoder{format: f, block: f.newBlock(), columns: make([]batchColumn, len(f.Encodings))}
}

// NewFile implements pipeline.Format.
func (f *Format) NewFile(w io.Writer) pipeline.File {
	return &binaryFile{format: f, to: w, header: copyHeader}
}

type block struct{ data []byte }

func (b *block) Size() int64 { return int64(len(b.data)) }

func (f *Format) newBlock() *block {
	if b, ok := f.blocks.Get().(*block); ok {
		b.data = b.data[:0]
		return b
	}
	return &block{}
}

type binaryFile struct {
	format *Format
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

// encoder first lays out rows in which every field is NULL, and then fills them column
// by column. So a NULL costs next to nothing, and no inner loop branches on a type.
type encoder struct {
	format  *Format
	block   *block
	columns []batchColumn
	// all is 0, 1, 2 and so on, and serves as the rows of each column without NULLs.
	all []int32
	// ends has, for each row, the bytes of its values that vary, and then where they end so far.
	ends []int
}

// batchColumn is the working memory for one column of the current batch.
type batchColumn struct {
	// rows are those that have a value. They are kept in present when there are NULLs.
	rows, present []int32
	// encoded has the values whose length is known only once they are encoded, and sizes their lengths.
	encoded []byte
	sizes   []int32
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
			c.present = c.present[:0]
			for row := range v.Present {
				c.present = append(c.present, int32(row))
			}
			c.rows = c.present
		}
		common += 4 + c.measure(e.format.Encodings[at], v, e.ends)
	}
	e.layOut(common)
	to := e.block.data
	for at, v := range batch.Columns {
		to = to[4+e.columns[at].place(e.format.Encodings[at], v, to, e.ends):]
	}
	return len(e.block.data) >= blockBytes, nil
}

// measure adds each value's size to ends, or returns the one size of them all.
func (c *batchColumn) measure(encoding Encoding, v *column.Vector, ends []int) (common int) {
	switch encoding {
	case Int4, Int8, Float8, Date, Timestamp:
		size := int(fixedSizes[encoding])
		if v.NullCount == 0 {
			return size
		}
		for _, row := range c.rows {
			ends[row] += size
		}
	case Bytes:
		spans := v.Spans
		for _, row := range c.rows {
			ends[row] += int(spans[row].End - spans[row].Start)
		}
	default:
		encoded, sizes := c.encoded[:0], c.sizes[:0]
		for _, row := range c.rows {
			before := len(encoded)
			if encoding == Numeric {
				encoded = appendNumeric(encoded, v.Ints[row], v.Type.Scale)
			} else {
				encoded = appendValue(encoded, encoding, v, int(row))
			}
			sizes = append(sizes, int32(len(encoded)-before))
			ends[row] += len(encoded) - before
		}
		c.encoded, c.sizes = encoded, sizes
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

// place writes a column's fields. The slice to starts after the bytes that every row has
// for the earlier columns. The result is the number of bytes that every row has for this one.
func (c *batchColumn) place(encoding Encoding, v *column.Vector, to []byte, ends []int) (common int) {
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
	switch encoding {
	case Int4:
		for _, row := range c.rows {
			be.PutUint64(to[ends[row]:], 4<<32|uint64(uint32(ints[row])))
		}
	case Date:
		for _, row := range c.rows {
			be.PutUint64(to[ends[row]:], 4<<32|uint64(uint32(serverDate(ints[row]))))
		}
	case Int8:
		for _, row := range c.rows {
			put8(row, uint64(ints[row]))
		}
	case Float8:
		for _, row := range c.rows {
			put8(row, math.Float64bits(v.Floats[row]))
		}
	case Timestamp:
		for _, row := range c.rows {
			put8(row, uint64(serverTimestamp(ints[row])))
		}
	case Bytes:
		for _, row := range c.rows {
			put(row, v.Bytes(int(row)))
		}
		return 0
	default:
		encoded := c.encoded
		for at, row := range c.rows {
			put(row, encoded[:c.sizes[at]])
			encoded = encoded[c.sizes[at]:]
		}
		return 0
	}
	return c.measure(encoding, v, ends)
}

// appendValue appends a value without its length.
func appendValue(to []byte, encoding Encoding, v *column.Vector, row int) []byte {
	be := binary.BigEndian
	switch encoding {
	case Bool:
		return append(to, byte(v.Ints[row]))
	case Int2:
		return be.AppendUint16(to, uint16(v.Ints[row]))
	case Int4:
		return be.AppendUint32(to, uint32(v.Ints[row]))
	case Int8:
		return be.AppendUint64(to, uint64(v.Ints[row]))
	case Float4:
		return be.AppendUint32(to, math.Float32bits(float32(v.Floats[row])))
	case Float8:
		return be.AppendUint64(to, math.Float64bits(v.Floats[row]))
	case Numeric:
		return appendNumeric(to, v.Ints[row], v.Type.Scale)
	case WideNumeric:
		return appendWideNumeric(to, v.Wides[row], v.Type.Scale)
	case LongNumeric:
		return appendLongNumeric(to, v.Bytes(row))
	case Date:
		return be.AppendUint32(to, uint32(serverDate(v.Ints[row])))
	case Timestamp:
		return be.AppendUint64(to, uint64(serverTimestamp(v.Ints[row])))
	case JSONB:
		return append(append(to, jsonbFormat), v.Bytes(row)...)
	case UUID:
		// A check has passed it.
		id, _ := ParseUUID(v.Bytes(row))
		return append(to, id[:]...)
	}
	return append(to, v.Bytes(row)...)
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
