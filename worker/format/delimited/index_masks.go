package delimited

import (
	"encoding/binary"
	"math/bits"
)

// blockSize is the bytes of text that one word of a mask stands for.
const blockSize = 64

// blockMasks has a bit for each byte of a block, the first byte's lowest.
type blockMasks struct {
	// separators are the delimiters and the line feeds.
	separators, lineFeeds, quotes uint64
}

// routines are the inner loops, which have a version in assembly.
type routines struct {
	classify       func(masks []blockMasks, text []byte, delimiter, quote byte)
	listSeparators func(positions []uint32, masks []blockMasks) (separators, lineFeeds int)
}

var (
	portable = routines{classifyPortably, listSeparatorsPortably}
	native   = nativeRoutines()
)

// positionSlack is how many entries listSeparators may write past the last.
const positionSlack = blockSize

// classifyPortably fills masks from as many whole blocks of text.
func classifyPortably(masks []blockMasks, text []byte, delimiter, quote byte) {
	for i := range masks {
		var m blockMasks
		for at := 0; at < blockSize; at += 8 {
			word := binary.LittleEndian.Uint64(text[i*blockSize+at:])
			m.separators |= matches(word, delimiter) << at
			m.lineFeeds |= matches(word, '\n') << at
			m.quotes |= matches(word, quote) << at
		}
		m.separators |= m.lineFeeds
		masks[i] = m
	}
}

// matches has a bit for each of a word's bytes that equals b.
func matches(word uint64, b byte) uint64 {
	const everyByte, low = 0x0101010101010101, 0x7F7F7F7F7F7F7F7F
	word ^= uint64(b) * everyByte
	return ^(word&low + low | word | low) * 0x0002040810204081 >> 56
}

// listSeparatorsPortably writes the positions of the separators, and counts
// them and the line feeds.
func listSeparatorsPortably(positions []uint32, masks []blockMasks) (separators, lineFeeds int) {
	for i, m := range masks {
		lineFeeds += bits.OnesCount64(m.lineFeeds & m.separators)
		for left := m.separators; left != 0; left &= left - 1 {
			positions[separators] = uint32(i*blockSize + bits.TrailingZeros64(left))
			separators++
		}
	}
	return separators, lineFeeds
}

// quoteUse says how much care the quotes of some rows need.
type quoteUse uint8

const (
	noQuotes quoteUse = iota
	// outerQuotes stand only around fields.
	outerQuotes
	innerQuotes
)

// hideQuoted clears the separators that lie inside quotes, and reports whether a line feed was among them.
// It leaves the delimiters that it cleared in place of the quotes.
func hideQuoted(masks []blockMasks) (use quoteUse, multiline bool) {
	// The carries say whether the last byte of the block before was inside
	// quotes (all bits), and whether it was a separator or a closing quote.
	var inside, closed, seen, inner, hidden uint64
	separated := uint64(1)
	for i := range masks {
		m := &masks[i]
		if m.quotes|inside == 0 {
			separated, closed = m.separators>>63, 0
			continue
		}
		seen |= m.quotes
		for quotes := m.quotes; ; {
			within := runningParity(quotes) ^ inside
			closers := quotes &^ within
			afterCloser := closers<<1 | closed
			unexpected := quotes & within &^ (m.separators<<1 | separated)
			inner |= unexpected
			// A quote that neither starts a field nor doubles one is ordinary text.
			if stray := unexpected &^ afterCloser; stray != 0 {
				quotes &^= stray & -stray
				continue
			}
			m.quotes = m.separators & within &^ m.lineFeeds
			m.separators &^= within
			hidden |= m.lineFeeds & within
			inside, separated, closed = uint64(int64(within)>>63), m.separators>>63, closers>>63
			break
		}
	}
	switch {
	case inner != 0:
		use = innerQuotes
	case seen != 0:
		use = outerQuotes
	}
	return use, hidden != 0
}

// runningParity sets each bit that has an odd number of set bits at or below it.
func runningParity(x uint64) uint64 {
	x ^= x << 1
	x ^= x << 2
	x ^= x << 4
	x ^= x << 8
	x ^= x << 16
	return x ^ x<<32
}
