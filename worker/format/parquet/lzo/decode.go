package lzo

import (
	"encoding/binary"
	"errors"
	"fmt"

	golzo "github.com/anchore/go-lzo"
)

var errFraming = errors.New("the lengths of the LZO blocks do not add up")

// Decode fills to, which has the size of the original data. A block may hold
// several streams, as Hadoop writes them.
func Decode(to, framed []byte) error {
	for len(to) > 0 {
		size, rest, ok := cutLength(framed)
		if !ok || size == 0 || size > len(to) {
			return errFraming
		}
		var err error
		framed, err = decodeBlock(to[:size], rest)
		if err != nil {
			return err
		}
		to = to[size:]
	}
	return nil
}

func decodeBlock(to, framed []byte) (rest []byte, err error) {
	for len(to) > 0 {
		size, stream, ok := cutLength(framed)
		if !ok || size > len(stream) {
			return nil, errFraming
		}
		n, err := golzo.Decompress(stream[:size], to)
		if err != nil {
			return nil, fmt.Errorf("decompress LZO: %w", err)
		}
		to, framed = to[n:], stream[size:]
	}
	return framed, nil
}

func cutLength(framed []byte) (length int, rest []byte, ok bool) {
	if len(framed) < 4 {
		return 0, nil, false
	}
	return int(binary.BigEndian.Uint32(framed)), framed[4:], true
}
