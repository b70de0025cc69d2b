package parquet

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/bits"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/vqload/vqload/worker/column"
)

const (
	usualHeaderBytes = 256
	// maxHeaderBytes allows for writers that put whole values in page statistics.
	maxHeaderBytes = 64 << 20
)

// pageHeader is format.PageHeader, except that it tells a checksum of 0 from none.
type pageHeader struct {
	Type       format.PageType             `thrift:"1,required"`
	RawBytes   int32                       `thrift:"2,required"`
	Bytes      int32                       `thrift:"3,required"`
	Checksum   thrift.Null[int32]          `thrift:"4,optional"`
	V1         format.DataPageHeader       `thrift:"5,optional"`
	Dictionary format.DictionaryPageHeader `thrift:"7,optional"`
	V2         format.DataPageHeaderV2     `thrift:"8,optional"`
}

func (h *pageHeader) values() int {
	if h.Type == format.DataPageV2 {
		return int(h.V2.NumValues)
	}
	return int(h.V1.NumValues)
}

// workspace is what the columns of one reader share.
type workspace struct {
	decompressor
	thrift  *thriftReader
	header  pageHeader
	indexes []uint32
	limits  *limits
	// stored and raw hold a page that is needed only until it is decompressed, or decoded.
	stored, raw []byte
}

// chunkReader goes through the pages of one leaf in one row group.
type chunkReader struct {
	*workspace
	leaf  *field
	meta  *chunkMeta
	input chunkInput
	// unread counts the values, NULLs too, of the pages after the open one.
	unread int64

	dictionary     pageValues
	dictionaryPage []byte
	longestEntry   int

	// The open page has left values to go, NULLs too.
	left                     int
	page                     []byte
	repetitions, definitions runReader
	// source is the dictionary, into which indexRuns point, or else own, of
	// which taken are used.
	source    *pageValues
	indexRuns runReader
	own       pageValues
	taken     int
	// plain is the rest of a page whose values go into own only as they are taken.
	plain []byte

	// These are for limits.admit.
	pageExcess, dictionaryExcess int
}

func (c *chunkReader) open(leaf *field, meta *chunkMeta, input chunkInput) {
	input.buffer = c.input.buffer
	c.leaf, c.meta, c.input, c.unread, c.left = leaf, meta, input, meta.Values, 0
	c.dictionary.count, c.longestEntry = 0, 0
}

func (c *chunkReader) isIndexed() bool { return c.source == &c.dictionary }

// nextPage opens a page that has values. It first passes over whole pages of
// up to skip values, and returns how many that were.
func (c *chunkReader) nextPage(skip int64) (skipped int64, err error) {
	for c.left == 0 && err == nil {
		if err := c.readHeader(); err != nil {
			return 0, err
		}
		switch values := int64(c.header.values()); {
		case c.header.Type == format.DictionaryPage:
			err = c.readDictionary()
		case c.header.Type != format.DataPage && c.header.Type != format.DataPageV2:
		case values < 0 || values > c.unread:
			err = damaged("a page has more values than its column")
		case values <= skip-skipped:
			skipped, c.unread = skipped+values, c.unread-values
		default:
			c.left, c.unread = int(values), c.unread-values
			err = c.readData()
		}
		c.input.discard(int(c.header.Bytes))
	}
	return skipped, err
}

func (c *chunkReader) readHeader() error {
	if c.input.left() <= 0 {
		return damaged("a column ends before its rows do")
	}
	for wanted := int64(usualHeaderBytes); ; wanted *= 8 {
		data, err := c.input.peek(int(min(wanted, c.input.left())))
		if err != nil {
			return err
		}
		c.header = pageHeader{}
		size, err := decodeThrift(c.thrift, data, &c.header)
		switch {
		case err == nil && (c.header.Bytes < 0 || c.header.RawBytes < 0):
			return damaged("a page has a negative size")
		case err == nil:
			c.input.discard(size)
			return nil
		case int64(len(data)) >= min(c.input.left(), maxHeaderBytes):
			return damaged("a page header cannot be read: %w", err)
		}
	}
}

// readBody returns the page, padded. Its first bytes may be stored uncompressed.
func (c *chunkReader) readBody(room *[]byte, uncompressed int) ([]byte, error) {
	size, buffer := int(c.header.Bytes), &c.stored
	asStored := c.meta.Codec == format.Uncompressed || uncompressed == size
	if asStored {
		buffer = room
	}
	stored, err := c.input.page(size, buffer)
	if err != nil {
		return nil, err
	}
	if sum, ok := c.header.Checksum.Get(); ok && uint32(sum) != crc32.ChecksumIEEE(stored) {
		return nil, damaged("the page at byte %d fails its checksum", c.input.offset)
	}
	if asStored {
		return stored, nil
	}
	if uncompressed > min(len(stored), int(c.header.RawBytes)) {
		return nil, errPageCutOff()
	}
	*room = padded(*room, int(c.header.RawBytes))
	if copy(*room, stored[:uncompressed]) == len(*room) {
		return *room, nil
	}
	return *room, c.decompress(c.meta.Codec, (*room)[uncompressed:], stored[uncompressed:])
}

func (c *chunkReader) readDictionary() error {
	if c.unread < c.meta.Values {
		return damaged("a dictionary comes after values")
	}
	entries := max(int(c.header.Dictionary.NumValues), 0)
	if err := c.admitPage(&c.dictionaryExcess, entries, entries*decodedValueBytes); err != nil {
		return err
	}
	room, keepsPage := &c.raw, c.leaf.result.Layout() == column.InSpans
	if keepsPage {
		room = &c.dictionaryPage
	}
	page, err := c.readBody(room, 0)
	if err != nil {
		return err
	}
	if keepsPage && c.meta.Codec == format.Uncompressed {
		// The input's window will move on.
		c.dictionaryPage = append(padded(c.dictionaryPage, len(page))[:0], page...)
		page = c.dictionaryPage
	}
	if err := c.dictionary.decode(&c.leaf.leafType, format.Plain, page, entries); err != nil {
		return err
	}
	if keepsPage {
		// Encoders are faster with values that do not lie at the very end.
		c.dictionary.Data = c.dictionary.Data[:min(len(c.dictionary.Data)+padBytes, cap(c.dictionary.Data))]
		for _, span := range c.dictionary.Spans[:c.dictionary.count] {
			c.longestEntry = max(c.longestEntry, int(span.End-span.Start))
		}
	}
	return nil
}

func (c *chunkReader) readData() error {
	if err := c.admitPage(&c.pageExcess, c.left, 0); err != nil {
		return err
	}
	if c.header.Type == format.DataPageV2 {
		return c.readDataV2(&c.header.V2)
	}
	header := &c.header.V1
	page, err := c.readBody(&c.page, 0)
	if err != nil {
		return err
	}
	c.repetitions, page, err = cutLevels(page, c.leaf.repetition, header.RepetitionLevelEncoding)
	if err != nil {
		return err
	}
	c.definitions, page, err = cutLevels(page, c.leaf.definition, header.DefinitionLevelEncoding)
	if err != nil {
		return err
	}
	return c.openValues(header.Encoding, page)
}

func (c *chunkReader) readDataV2(header *format.DataPageHeaderV2) error {
	repetitions, definitions := int(header.RepetitionLevelsByteLength), int(header.DefinitionLevelsByteLength)
	levels := repetitions + definitions
	if repetitions < 0 || definitions < 0 || levels > int(c.header.Bytes) {
		return errPageCutOff()
	}
	uncompressed := levels
	if compressed, ok := header.IsCompressed.Get(); ok && !compressed {
		uncompressed = int(c.header.Bytes)
	}
	page, err := c.readBody(&c.page, uncompressed)
	if err != nil {
		return err
	}
	c.repetitions = runReader{data: page[:repetitions], width: bits.Len32(c.leaf.repetition)}
	c.definitions = runReader{data: page[repetitions:levels], width: bits.Len32(c.leaf.definition)}
	return c.openValues(header.Encoding, page[levels:])
}

// cutLevels takes runs that follow their length off the front of a page.
func cutLevels(page []byte, highest uint32, encoding format.Encoding) (_ runReader, rest []byte, _ error) {
	switch {
	case highest == 0:
		return runReader{}, page, nil
	case encoding != format.RLE:
		return runReader{}, nil, fmt.Errorf("levels in the encoding %s are not supported; write the file with a newer library", encoding)
	case len(page) < lengthBytes || int(binary.LittleEndian.Uint32(page)) > len(page)-lengthBytes:
		return runReader{}, nil, errPageCutOff()
	}
	end := lengthBytes + int(binary.LittleEndian.Uint32(page))
	return runReader{data: page[lengthBytes:end], width: bits.Len32(highest)}, page[end:], nil
}

func (c *chunkReader) openValues(encoding format.Encoding, data []byte) (err error) {
	c.source, c.taken, c.plain = &c.own, 0, nil
	switch {
	case len(data) == 0:
		return c.own.decode(&c.leaf.leafType, encoding, nil, 0)
	case encoding == format.RLEDictionary || encoding == plainDictionary:
		if data[0] > 32 {
			return damaged("a page has indexes of %d bits", data[0])
		}
		c.source, c.indexRuns = &c.dictionary, runReader{data: data[1:], width: int(data[0])}
		return nil
	case encoding == format.Plain && c.leaf.physical != format.Boolean:
		c.plain = data
		return nil
	case encoding == format.RLE && c.leaf.physical == format.Boolean:
		// Runs of booleans are indexes into false and true.
		c.dictionary.Ints, c.dictionary.count, c.dictionary.faults = append(c.dictionary.Ints[:0], 0, 1), 2, nil
		c.source = &c.dictionary
		c.indexRuns, _, err = cutLevels(data, 1, encoding)
		return err
	}
	c.own.admit = func(textBytes int) error {
		return c.admitPage(&c.pageExcess, c.left, c.left*decodedValueBytes+textBytes)
	}
	if err := c.own.admit(0); err != nil {
		return err
	}
	return c.own.decode(&c.leaf.leafType, encoding, data, c.left)
}

// take returns where the next values that are not NULL are in source: at the
// indexes, or, if those are nil, from first on.
func (c *chunkReader) take(n int) (indexes []uint32, first int, err error) {
	if c.isIndexed() {
		c.indexes = resized(c.indexes, n)
		return c.indexes, 0, c.indexRuns.read(c.indexes)
	}
	if c.plain != nil {
		if err := c.own.decode(&c.leaf.leafType, format.Plain, c.plain, n); err != nil {
			return nil, 0, err
		}
		c.plain, c.taken = c.plain[c.own.plainBytes:], 0
	}
	c.taken += n
	if c.taken > c.own.count {
		return nil, 0, errPageCutOff()
	}
	return nil, c.taken - n, nil
}

func errWrongIndex() error { return damaged("a page points past the end of its dictionary") }
