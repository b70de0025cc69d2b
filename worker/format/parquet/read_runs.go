package parquet

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// runReader reads levels or dictionary indexes from padded data.
type runReader struct {
	data  []byte
	width int

	// The current run has left values to go: repeats of value, or those from
	// position at in packed.
	left   int
	value  uint32
	packed []byte
	at     int
}

func (r *runReader) nextRun() error {
	header, n := binary.Uvarint(r.data)
	if n <= 0 || header > math.MaxUint32 {
		return errPageCutOff()
	}
	count, data := int(header>>1), r.data[n:]
	if header&1 == 1 && r.width > 0 {
		// Some writers leave out the padding of the last group.
		size := min(count*r.width, len(data))
		r.packed, r.data, r.at, r.left = data[:size], data[size:], 0, 8*size/r.width
		return nil
	}
	size := (r.width + 7) / 8
	if size > len(data) {
		return errPageCutOff()
	}
	r.value = binary.LittleEndian.Uint32(data[:4]) & (1<<(8*size) - 1)
	r.packed, r.data, r.left = nil, data[size:], count<<(3*(header&1))
	return nil
}

// take returns how many of the wanted values the current run gives.
func (r *runReader) take(wanted int) (int, error) {
	for r.left == 0 {
		if err := r.nextRun(); err != nil {
			return 0, err
		}
	}
	n := min(wanted, r.left)
	r.left -= n
	return n, nil
}

func (r *runReader) read(to []uint32) error {
	for len(to) > 0 {
		n, err := r.take(len(to))
		if err != nil {
			return err
		}
		if r.packed == nil {
			fill(to[:n], r.value)
		} else {
			r.readPacked(to[:n])
		}
		to = to[n:]
	}
	return nil
}

func fill[T any](slots []T, value T) {
	for i := range slots {
		slots[i] = value
	}
}

func (r *runReader) readPacked(to []uint32) {
	for ; r.at%8 != 0 && len(to) > 0; to = to[1:] {
		to[0] = uint32(r.bitsAt(r.at*r.width) & (1<<r.width - 1))
		r.at++
	}
	if len(to) > 0 {
		unpack(to, r.packed[r.at/8*r.width:], r.width)
		r.at += len(to)
	}
}

// bitsPerLoad is how many of the bits that bitsAt returns are always valid.
const bitsPerLoad = 56

func (r *runReader) bitsAt(bit int) uint64 {
	return binary.LittleEndian.Uint64(r.packed[bit/8:bit/8+8]) >> (bit % 8)
}

// readNulls turns the next levels of a flat column into the bits of rows from
// first on, and returns how many it set.
func (r *runReader) readNulls(nulls []uint64, first, rows int) (count int, err error) {
	for end := first + rows; first < end; {
		n, err := r.take(end - first)
		if err != nil {
			return 0, err
		}
		if r.packed == nil && r.value != 0 {
			first += n
			continue
		}
		for runEnd := first + n; first < runEnd; {
			step := min(runEnd-first, 64-first%64, bitsPerLoad)
			word := uint64(1)<<step - 1
			if r.packed != nil {
				word &^= r.bitsAt(r.at)
				r.at += step
			}
			nulls[first/64] |= word << (first % 64)
			first, count = first+step, count+bits.OnesCount64(word)
		}
	}
	return count, nil
}
