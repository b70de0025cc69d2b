// Package lzo compresses with LZO1X, in the framing that Hadoop's codec, and
// so Parquet, puts around it.
package lzo

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	golzo "github.com/anchore/go-lzo"
)

const (
	// blockBytes leaves room for growth in the 256 KiB buffers of Hadoop's reader.
	blockBytes = 128 << 10
	tableBits  = 14
	minMatch   = 4

	// LZO1X has an instruction for each of three ranges of distance.
	nearDistance   = 2048
	middleDistance = 16384
	farDistance    = 49151
	nearLength     = 8

	mostOpeningLiterals = 238
	endOfStream         = "\x11\x00\x00"
)

// Append compresses data. Each block is its length, its compressed length and
// one LZO1X stream.
func Append(to, data []byte) []byte {
	for len(data) > 0 {
		block := data[:min(len(data), blockBytes)]
		data = data[len(block):]
		to = append(binary.BigEndian.AppendUint32(to, uint32(len(block))), 0, 0, 0, 0)
		start := len(to)
		to = appendStream(to, block)
		binary.BigEndian.PutUint32(to[start-4:], uint32(len(to)-start))
	}
	return to
}

func appendStream(to, block []byte) []byte {
	var lastSeen [1 << tableBits]int32
	done := 0
	for at := 1; at+minMatch <= len(block); {
		word := binary.LittleEndian.Uint32(block[at:])
		slot := &lastSeen[word*0x9E3779B1>>(32-tableBits)]
		earlier := int(*slot)
		*slot = int32(at)
		if at-earlier > farDistance || binary.LittleEndian.Uint32(block[earlier:]) != word {
			// Ever longer steps get through incompressible data quickly.
			at += 1 + (at-done)>>5
			continue
		}
		length := minMatch + commonPrefix(block[at+minMatch:], block[earlier+minMatch:])
		to = appendLiterals(to, block[done:at], done == 0)
		to = appendMatch(to, at-earlier, length)
		at += length
		done = at
	}
	return append(appendLiterals(to, block[done:], done == 0), endOfStream...)
}

func commonPrefix(short, long []byte) int {
	n := 0
	for ; n+8 <= len(short); n += 8 {
		if differ := binary.LittleEndian.Uint64(short[n:]) ^ binary.LittleEndian.Uint64(long[n:]); differ != 0 {
			return n + bits.TrailingZeros64(differ)/8
		}
	}
	for n < len(short) && short[n] == long[n] {
		n++
	}
	return n
}

func appendLiterals(to, literals []byte, opening bool) []byte {
	switch n := len(literals); {
	case opening && n <= mostOpeningLiterals:
		to = append(to, byte(17+n))
	case n <= 3:
		// Every match leaves two bits free for the count of a short run.
		to[len(to)-2] |= byte(n)
	default:
		to = appendLength(to, 0, n-3, 15)
	}
	return append(to, literals...)
}

func appendMatch(to []byte, distance, length int) []byte {
	switch {
	case distance <= nearDistance && length <= nearLength:
		distance--
		return append(to, byte((length-1)<<5|distance&7<<2), byte(distance>>3))
	case distance <= middleDistance:
		distance--
		to = appendLength(to, 0x20, length-2, 31)
	default:
		distance -= middleDistance
		to = appendLength(to, byte(0x10|distance>>14<<3), length-2, 7)
	}
	return binary.LittleEndian.AppendUint16(to, uint16(distance<<2))
}

// appendLength puts a length in the instruction's low bits if it is at most
// inline. The rest of a longer one follows, with a zero byte for each 255.
func appendLength(to []byte, instruction byte, length, inline int) []byte {
	if length <= inline {
		return append(to, instruction|byte(length))
	}
	to = append(to, instruction)
	for length -= inline; length > 255; length -= 255 {
		to = append(to, 0)
	}
	return append(to, byte(length))
}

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
