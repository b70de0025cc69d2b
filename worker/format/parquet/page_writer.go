package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// mostPageBytes keeps both sizes of a page within their 32 bits.
const mostPageBytes = 3 << 29

// pageWriter compresses and frames the pages of all of one encoder's columns.
type pageWriter struct {
	codec codec
	slabs slabs
	// body is where the caller builds a page.
	body       []byte
	compressed []byte
	header     format.PageHeader
	encoded    bytes.Buffer
	thrift     *thrift.Encoder
}

func newPageWriter(codec codec) *pageWriter {
	w := &pageWriter{codec: codec}
	w.thrift = thrift.NewEncoder(compact.NewWriter(&w.encoded))
	return w
}

// write makes a page of body, and returns the size that it would have uncompressed.
func (w *pageWriter) write(to *pieces, header format.PageHeader, column *recordCompressor, values records) (size int64, err error) {
	body := w.body
	if len(body) > mostPageBytes {
		return 0, errors.New("a value is too large for a Parquet page")
	}
	stored := body
	if w.codec.id == format.Snappy {
		w.compressed = column.compress(w.compressed, body, values)
		stored = w.compressed
	} else if w.codec.compress != nil {
		w.compressed, err = w.codec.compress(w.compressed, body)
		if err != nil {
			return 0, fmt.Errorf("compress a page: %w", err)
		}
		stored = w.compressed
	}
	w.header = header
	w.header.UncompressedPageSize, w.header.CompressedPageSize = int32(len(body)), int32(len(stored))
	w.header.CRC = int32(crc32.ChecksumIEEE(stored))
	w.encoded.Reset()
	if err := w.thrift.Encode(&w.header); err != nil {
		return 0, fmt.Errorf("encode a page header: %w", err)
	}
	w.slabs.store(to, w.encoded.Bytes())
	w.slabs.store(to, stored)
	return int64(w.encoded.Len() + len(body)), nil
}
