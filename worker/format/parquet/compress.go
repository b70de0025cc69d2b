package parquet

import (
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/compress/gzip"
	"github.com/parquet-go/parquet-go/format"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/format/parquet/lzo"
)

// cachedPageBytes lets a page be compressed while it is in the core's own cache.
const cachedPageBytes = 128 << 10

// codec compresses pages, on any number of goroutines.
type codec struct {
	id format.CompressionCodec
	// pageBytes is the size at which a page of plain values ends.
	pageBytes int
	// compress may use the memory of buffer. It is nil for no compression, and
	// for Snappy, which each column does in its own way.
	compress func(buffer, page []byte) ([]byte, error)
}

func codecNamed(name properties.Codec) (codec, error) {
	c := codec{pageBytes: cachedPageBytes}
	switch name {
	case properties.Uncompressed:
		c.id = format.Uncompressed
	case properties.Snappy:
		// Each lane of a page starts with nothing to match.
		c.id, c.pageBytes = format.Snappy, 3*cachedPageBytes
	case properties.Gzip:
		c.id, c.compress = format.Gzip, (&gzip.Codec{Level: gzip.DefaultCompression}).Encode
	case properties.Zstd:
		// Of the codecs, this alone finds matches far back.
		c.id, c.pageBytes, c.compress = format.Zstd, 4*cachedPageBytes, encodeZstd
	case properties.LZO:
		c.id, c.compress = format.LZO, func(buffer, page []byte) ([]byte, error) { return lzo.Append(buffer[:0], page), nil }
	default:
		return c, fmt.Errorf("there is no Parquet compression %q", name)
	}
	return c, nil
}

// zstdEncoder codes the bytes of a page even where it finds no matches, as in
// most pages of numbers. Pages have a checksum of their own.
var zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true),
		zstd.WithZeroFrames(true), zstd.WithEncoderCRC(false))
})

func encodeZstd(buffer, page []byte) ([]byte, error) {
	encoder, err := zstdEncoder()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(page, buffer[:0]), nil
}
