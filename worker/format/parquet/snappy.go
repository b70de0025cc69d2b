package parquet

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// In a page of numbers, or of texts of one length, a compressor finds little
// but the same few bytes of each value: the high ones, or the length. Knowing
// where they are, encodeRecords writes Snappy several times faster than a search.
//
// It is kept because a load of UUIDs takes 13% longer without it, and a file of
// timestamps is 18% larger.

const (
	minWindow = 4
	maxWindow = 8
	// maxRecordBytes is the longest literal that Snappy starts with one byte.
	maxRecordBytes = 60
	sampledRecords = 64
	// trustedPages is how long a trial against the general compressor holds.
	trustedPages = 31
	// The general compressor has to save more than one part in tolerance.
	tolerance = 16

	nearOffset = 1 << 11
	farOffset  = 1 << 16
	tableBits  = 10
)

// records says that a page, from start on, is values of one size. A wrong
// guess costs only compression.
type records struct{ start, size int }

// recordsOf guesses that values are of one size when their count divides their bytes.
func recordsOf(start, bytes, count int) records {
	if count == 0 || bytes%count != 0 {
		return records{}
	}
	return records{start, bytes / count}
}

// window is the bytes that tend to repeat. It may reach into the next record.
type window struct{ offset, size int }

// recordCompressor chooses, for one column, between encodeRecords and a search for matches.
type recordCompressor struct {
	general searcher
	// window is empty while the general compressor does better.
	window  window
	trusted int
	// maxBytes is what 1024 bytes may shrink to before there is a new trial.
	maxBytes int
}

func (c *recordCompressor) compress(buffer, page []byte, r records) []byte {
	if r.size <= minWindow || r.size > maxRecordBytes || len(page)-r.start < 2*sampledRecords*r.size {
		return c.general.compress(buffer, page)
	}
	c.trusted--
	if c.trusted >= 0 {
		if c.window.size == 0 || c.window.size >= r.size {
			return c.general.compress(buffer, page)
		}
		buffer = encodeRecords(buffer, page, r, c.window)
		if 1024*len(buffer) <= c.maxBytes*len(page) {
			return buffer
		}
	}
	*c = recordCompressor{general: c.general, trusted: trustedPages}
	best, least := window{}, len(page)
	for _, w := range likelyWindows(page[r.start:], r.size) {
		buffer = encodeRecords(buffer, page, r, w)
		if len(buffer) < least {
			best, least = w, len(buffer)
		}
	}
	buffer = c.general.compress(buffer, page)
	if least-least/tolerance <= len(buffer) {
		c.window, c.maxBytes = best, 1024*(least+least/tolerance)/len(page)+1
	}
	return buffer
}

// likelyWindows returns the longest stretch of bytes that hardly change from
// record to record, and that stretch with a byte more on either side.
func likelyWindows(values []byte, size int) []window {
	var changes [maxRecordBytes]int
	for i := range sampledRecords * size {
		if values[i] != values[i+size] {
			changes[i%size]++
		}
	}
	var steady window
	for offset := range size {
		length := 0
		for length < size && changes[(offset+length)%size] < sampledRecords/8 {
			length++
		}
		if length > steady.size {
			steady = window{offset, length}
		}
	}
	windows := []window{
		{steady.offset, min(steady.size, maxWindow)},
		{steady.offset, steady.size + 1},
		{(steady.offset + size - 1) % size, steady.size + 1},
	}
	return slices.DeleteFunc(windows, func(w window) bool { return w.size < minWindow || w.size > min(maxWindow, size-1) })
}

// encodeRecords writes each window as a copy of its last occurrence, and what
// lies between windows as a literal.
func encodeRecords(buffer, page []byte, r records, w window) []byte {
	const slack = 2 * copyBytes
	first := min(r.start+w.offset, len(page))
	out := binary.AppendUvarint(slices.Grow(buffer[:0], len(page)+2*len(page)/r.size+2*slack), uint64(len(page)))
	out = appendLiteral(out, page[:first])
	n, out := len(out), out[:cap(out)]

	var seen [1 << tableBits]struct {
		word uint64
		// past is the position plus farOffset, so that an unused slot is too far.
		past int
	}
	mask, rest := shortMasks[w.size][0], r.size-w.size
	nearTag, farTag := uint32(w.size-4)<<2|1, uint32(w.size-1)<<2|2
	at := first
	for ; at+slack <= len(page); at += r.size {
		from, to := (*[slack]byte)(page[at:at+slack]), (*[slack]byte)(out[n:n+slack])
		word := binary.LittleEndian.Uint64(from[:]) & mask
		slot := &seen[word*spread0>>(64-tableBits)]
		offset, known := uint32(at+farOffset-slot.past), slot.word == word
		slot.word, slot.past = word, at+farOffset

		tag, used := farTag|offset<<8, 3
		if near := nearTag | offset>>8<<5 | offset&0xFF<<8; offset < nearOffset {
			tag, used = near, 2
		}
		binary.LittleEndian.PutUint32(to[:], tag)
		if !known || offset >= farOffset {
			to[0], used = byte(w.size-1)<<2, 1+w.size
			binary.LittleEndian.PutUint64(to[1:], word)
		}
		used &= 15
		to[used] = byte(rest-1) << 2
		if rest <= 16 {
			*(*[16]byte)(to[used+1:]) = *(*[16]byte)(from[w.size&15:])
		} else {
			copyShort((*[copyBytes]byte)(to[used+1:]), (*[copyBytes]byte)(from[w.size&15:]))
		}
		n += used + 1 + rest
	}
	return appendLiteral(out[:n], page[at:])
}

func appendLiteral(to, literal []byte) []byte {
	// This tag says that the length follows in four bytes.
	const longLiteral = 63 << 2
	if len(literal) == 0 {
		return to
	}
	return append(binary.LittleEndian.AppendUint32(append(to, longLiteral), uint32(len(literal)-1)), literal...)
}

// A search for Snappy's matches spends its time waiting: it cannot look for the
// next until it knows where the last one ends. So encodeLanes cuts a page into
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
