package pipeline

import (
	"context"
	"errors"
	"sync"
)

// queuedBlock is a block on its way to a file, or just the end of a part.
type queuedBlock struct {
	block      Block
	rows, size int64
	part       int
	endsPart   bool
}

// An encoder may run so many parts ahead of the output, and so many bytes.
const (
	queuedPartsPerWorker = 3
	queuedBytesPerWorker = 12 << 20
)

// blockQueue carries pieces from the encoders to the files, in bounded memory
// and, when ordered, by part.
type blockQueue struct {
	ordered bool
	room    int64

	mu      sync.Mutex
	changed chan struct{}
	waiting map[int][]queuedBlock
	held    int64
	next    int
	closed  bool
}

func newBlockQueue(ordered bool, workers int, format Format) *blockQueue {
	return &blockQueue{
		ordered: ordered, room: int64(workers) * min(queuedBytesPerWorker, queuedPartsPerWorker*format.PartBytes()),
		changed: make(chan struct{}), waiting: map[int][]queuedBlock{},
	}
}

func (q *blockQueue) put(ctx context.Context, p queuedBlock) error {
	if !q.ordered {
		p.part = 0
	}
	return q.when(ctx, func() bool {
		// The piece that the output waits for always gets in.
		wanted := p.part == q.next && len(q.waiting[p.part]) == 0
		if !wanted && q.held+p.size > q.room {
			return false
		}
		q.waiting[p.part] = append(q.waiting[p.part], p)
		q.held += p.size
		return true
	})
}

// take returns the next piece. More is false after the last one.
func (q *blockQueue) take(ctx context.Context) (p queuedBlock, more bool, err error) {
	err = q.when(ctx, func() bool {
		pieces := q.waiting[q.next]
		more = len(pieces) > 0
		if !more {
			return q.closed
		}
		p, pieces[0] = pieces[0], queuedBlock{}
		q.waiting[q.next] = pieces[1:]
		q.held -= p.size
		if p.endsPart {
			delete(q.waiting, q.next)
			q.next++
		}
		return true
	})
	if err == nil && !more && q.isStuck() {
		err = errPartMissing
	}
	return p, more, err
}

var errPartMissing = errors.New("the source skipped a part")

// isStuck reports whether pieces wait behind a part that never came.
func (q *blockQueue) isStuck() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.held > 0
}

// close says that every piece has been put.
func (q *blockQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.announce()
}

// when waits until try, which runs under the lock, succeeds.
func (q *blockQueue) when(ctx context.Context, try func() bool) error {
	for ctx.Err() == nil {
		q.mu.Lock()
		done, changed := try(), q.changed
		if done {
			q.announce()
		}
		q.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (q *blockQueue) announce() {
	close(q.changed)
	q.changed = make(chan struct{})
}
