package parquet

import "sync"

const slabBytes = 1 << 20

type slab [slabBytes]byte

var spareSlabs = sync.Pool{New: func() any { return new(slab) }}

// slabs holds the pages of a row group in the order they were made. Unlike a
// growing buffer it leaves no garbage, and it passes to the block uncopied.
type slabs struct {
	used []*slab
	free []byte
}

// pieces are bytes that lie in slabs.
type pieces struct {
	list [][]byte
	size int64
}

func (s *slabs) store(to *pieces, data []byte) {
	to.size += int64(len(data))
	for len(data) > 0 {
		if len(s.free) == 0 {
			next := spareSlabs.Get().(*slab)
			s.used, s.free = append(s.used, next), next[:]
		}
		n := copy(s.free, data)
		to.add(s.free[:n])
		s.free, data = s.free[n:], data[n:]
	}
}

func (s *slabs) release() {
	for _, used := range s.used {
		spareSlabs.Put(used)
	}
	*s = slabs{}
}

// add joins a piece to the last if it follows that in memory, which saves a write.
func (p *pieces) add(piece []byte) {
	if n := len(p.list); n > 0 {
		if last := p.list[n-1]; len(last) < cap(last) && &last[:len(last)+1][len(last)] == &piece[0] {
			p.list[n-1] = last[:len(last)+len(piece)]
			return
		}
	}
	p.list = append(p.list, piece)
}

// take moves the pieces of another to the end.
func (p *pieces) take(from *pieces) {
	for _, piece := range from.list {
		p.add(piece)
	}
	p.size += from.size
	clear(from.list)
	*from = pieces{list: from.list[:0]}
}
