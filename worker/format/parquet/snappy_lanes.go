package parquet

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// A search for Snappy's matches spends its time waiting: it cannot look for the
// next until it knows where the last one ends. This file cuts a page into
// lanes and searches them side by side, which fills those waits.
//
// It is kept because a load of text into Parquet takes about 20% longer with the
// library's encoder alone, and one of mixed columns 7%. Its pages of text are 8% larger.

const (
	laneCount = 8
	// laneBytes keeps every position within 16 bits.
	laneBytes = 1<<16 - 1
	// minLanedBytes is the smallest page whose lanes are worth searching apart.
	minLanedBytes = laneCount << 13
	// minTrialBytes is near the usual page. Short lanes would not be judged fairly.
	minTrialBytes = 2 * cachedPageBytes
	laneTableBits = 13
	shortestMatch = 4
	longestMatch  = 32
	// The library has to save more than one part in laneTolerance.
	laneTolerance = 8
)

// match passes from findMatches to writeMatches, which lay it out.
type match uint64

type lane struct {
	found uint64
	// seen is where the bytes with each hash last stood.
	seen [1 << laneTableBits]uint16
	// text has room for loads past its end, and keeps the lanes in different sets of a cache.
	text    [laneBytes + 1 + 5*64 - 8]byte
	matches [laneBytes/shortestMatch + 1]match
}

type lanes [laneCount]lane

var spareLanes = sync.Pool{New: func() any { return new(lanes) }}

// searcher compresses one column's pages by a search for matches.
type searcher struct {
	suitsLanes bool
	// trusted counts the pages until the next trial.
	trusted int
}

// compress now and then encodes a page both ways, and keeps to the better. The library is
// faster where matches are rare, and makes the smaller page where they are long or far apart.
// Without these trials and those of recordCompressor, floats take 22% longer, and files of
// mixed columns are 14% larger.
func (s *searcher) compress(buffer, page []byte) []byte {
	if !hasLanes || len(page) < minLanedBytes {
		return encodeSnappy(buffer, page)
	}
	s.trusted--
	if s.trusted >= 0 || len(page) < minTrialBytes {
		if s.suitsLanes {
			return encodeLanes(buffer, page)
		}
		return encodeSnappy(buffer, page)
	}
	buffer = encodeLanes(buffer, page)
	laned := len(buffer)
	buffer = encodeSnappy(buffer, page)
	*s = searcher{suitsLanes: laned <= len(buffer)+len(buffer)/laneTolerance && laned < len(page)/3*2, trusted: 4 * trustedPages}
	return buffer
}

func encodeSnappy(buffer, page []byte) []byte {
	return s2.EncodeSnappy(resized(buffer, s2.MaxEncodedLen(len(page))), page)
}

func encodeLanes(buffer, page []byte) []byte {
	all := spareLanes.Get().(*lanes)
	defer spareLanes.Put(all)
	out := binary.AppendUvarint(buffer[:0], uint64(len(page)))
	for rounds := len(page)/(laneCount*laneBytes) + 1; rounds > 0; rounds-- {
		size := len(page) / rounds / laneCount
		for i := range all {
			all[i].found = 0
			clear(all[i].seen[:])
			page = page[copy(all[i].text[:size], page):]
		}
		findMatches(all, size-longestMatch)
		for i := range all {
			out = all[i].appendTo(out, size)
		}
	}
	return appendLiteral(out, page)
}

// appendTo writes the lane's first size bytes as literals and copies.
func (l *lane) appendTo(out []byte, size int) []byte {
	out = slices.Grow(out, size+size/4+4*longestMatch)
	written, end := writeMatches(out[len(out):cap(out)], l.text[:], l.matches[:l.found])
	return appendLiteral(out[:len(out)+written], l.text[end:size])
}
