package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"

	"github.com/vqload/vqload/worker/format/parquet/lzo"
)

var errWrongSize = errors.New("the page has another size than its header says")

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

// decompressor fills buffers of a known size, for one goroutine. The codecs of
// parquet-go grow theirs without limit when a page is damaged.
type decompressor struct{ gzip gzip.Reader }

func (d *decompressor) decompress(codec format.CompressionCodec, to, stored []byte) (err error) {
	switch codec {
	case format.Snappy:
		err = decodeSnappy(to, stored)
	case format.Gzip:
		err = d.gzip.Reset(bytes.NewReader(stored))
		if err == nil {
			err = readWhole(&d.gzip, to)
		}
	case format.Zstd:
		err = decodeZstd(to, stored)
	case format.LZO:
		err = lzo.Decode(to, stored)
	case format.Brotli:
		err = readWhole(brotli.NewReader(bytes.NewReader(stored)), to)
	case format.Lz4:
		// Hadoop frames the pages of this codec, and other writers do not.
		if decodeHadoopLZ4(to, stored) != nil {
			err = decodeLZ4(to, stored)
		}
	case format.Lz4Raw:
		err = decodeLZ4(to, stored)
	default:
		return fmt.Errorf("the compression codec %d is not known; write the file with Snappy, gzip or zstd", codec)
	}
	if err != nil {
		return damaged("a %s page does not decompress: %w", codec, err)
	}
	return nil
}

func expectSize(to []byte, size int, err error) error {
	if err == nil && size != len(to) {
		return errWrongSize
	}
	return err
}

func decodeSnappy(to, stored []byte) error {
	size, err := s2.DecodedLen(stored)
	err = expectSize(to, size, err)
	if err == nil {
		_, err = s2.Decode(to, stored)
	}
	return err
}

func decodeZstd(to, stored []byte) error {
	decoder, err := zstdDecoder()
	if err != nil {
		return err
	}
	decoded, err := decoder.DecodeAll(stored, to[:0])
	if len(decoded) > 0 && &decoded[0] != &to[0] {
		copy(to, decoded)
	}
	return expectSize(to, len(decoded), err)
}

func decodeLZ4(to, stored []byte) error {
	size, err := lz4.UncompressBlock(stored, to)
	return expectSize(to, size, err)
}

// decodeHadoopLZ4 reads blocks that are a length, then pieces with theirs.
func decodeHadoopLZ4(to, stored []byte) error {
	for blockLeft := 0; len(to) > 0; {
		if blockLeft <= 0 && len(stored) >= lengthBytes {
			blockLeft, stored = int(binary.BigEndian.Uint32(stored)), stored[lengthBytes:]
		}
		if len(stored) < lengthBytes || blockLeft > len(to) {
			return errWrongSize
		}
		end := lengthBytes + int(binary.BigEndian.Uint32(stored))
		if end > len(stored) {
			return errWrongSize
		}
		size, err := lz4.UncompressBlock(stored[lengthBytes:end], to)
		if err != nil {
			return err
		}
		to, stored, blockLeft = to[size:], stored[end:], blockLeft-size
	}
	return nil
}

// readWhole reads on to the end, where a stream checks its checksum.
func readWhole(from io.Reader, to []byte) error {
	if _, err := io.ReadFull(from, to); err != nil {
		return err
	}
	more, err := io.Copy(io.Discard, io.LimitReader(from, 1))
	return expectSize(to, len(to)+int(more), err)
}
