package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/vqload/vqload/storage"
)

// Part is a piece of a file. Only the one part of an empty file is empty.
type Part struct {
	// Number counts from 1.
	Number int
	// Data is valid until Send returns.
	Data []byte
	Last bool
}

// IsWholeFile reports whether there is no other part. Such a part is only
// sent on Commit.
func (p Part) IsWholeFile() bool { return p.Number == 1 && p.Last }

// Upload takes one file to a store.
type Upload interface {
	Send(ctx context.Context, part Part) error
	// Publish makes the file appear, after every Send has succeeded.
	Publish(ctx context.Context) error
	// Discard removes what was sent or, after Publish, what is left beside the
	// file. No Send is running.
	Discard(ctx context.Context) error
	// Explain turns a failure into the error that the user sees.
	Explain(err error) error
}

// Parts says how a file is cut up.
type Parts struct {
	Size int
	// Underway is how many bytes may wait for the store while the next part
	// fills. Two parts always may.
	Underway int64
	// InOrder sends one part at a time.
	InOrder bool
	// Limit is the most parts that the store takes, or zero. The length of a
	// file is not known ahead, so parts double after each tenth of the limit.
	Limit int
}

func (p Parts) size(number int) int {
	const largest = 4000 << 20 // Within what both S3 and Azure take.
	if p.Limit < 10 {
		return p.Size
	}
	return min(p.Size<<((number-1)/(p.Limit/10)), largest)
}

// NewWriter returns a writer that sends full parts while the next one fills.
func NewWriter(ctx context.Context, upload Upload, parts Parts) storage.Writer {
	w := &writer{ctx: ctx, upload: upload, parts: parts, number: 1, room: semaphore.NewWeighted(parts.Underway)}
	w.sending, w.stop = context.WithCancelCause(ctx)
	w.spare = make(chan []byte, parts.Underway/int64(parts.Size)+3)
	return w
}

type writer struct {
	ctx    context.Context
	upload Upload
	parts  Parts

	sending context.Context // ends with the first failure as its cause
	stop    context.CancelCauseFunc
	senders sync.WaitGroup
	room    *semaphore.Weighted
	latest  chan struct{} // is closed when the latest part has gone
	spare   chan []byte

	number   int
	filling  []byte
	finished bool
	// untidy is why something was left behind.
	untidy error
}

func (w *writer) failure() error {
	switch {
	case w.finished:
		return w.upload.Explain(storage.ErrFinished)
	case w.ctx.Err() != nil:
		return w.ctx.Err()
	case w.sending.Err() != nil:
		return w.upload.Explain(context.Cause(w.sending))
	}
	return nil
}

func (w *writer) Write(p []byte) (int, error) {
	for written := 0; ; {
		if err := w.failure(); err != nil || written == len(p) {
			return written, err
		}
		// A full part waits for one more byte, so that a file that just fits
		// the limit needs no further part.
		room := w.parts.size(w.number) - len(w.filling)
		switch {
		case room > 0:
			n := min(room, len(p)-written)
			w.reserve(n)
			w.filling = append(w.filling, p[written:written+n]...)
			written += n
		case w.number == w.parts.Limit:
			w.stop(fmt.Errorf("the file needs more than the store's limit of %d parts; write several smaller files", w.parts.Limit))
		default:
			w.send(false)
			w.startPart()
		}
	}
}

// reserve grows the buffer in large steps, since small ones leave several
// times its size as garbage.
func (w *writer) reserve(n int) {
	const step = 8 << 20
	if needed := len(w.filling) + n; needed > cap(w.filling) {
		w.filling = append(make([]byte, 0, min(max(2*needed, step), w.parts.size(w.number))), w.filling...)
	}
}

// send waits for room. A failure shows in w.failure.
func (w *writer) send(last bool) {
	part := Part{Number: w.number, Data: w.filling, Last: last}
	weight := min(int64(w.parts.size(w.number)), w.parts.Underway/2)
	if w.room.Acquire(w.sending, weight) != nil {
		return
	}
	before, gone := w.latest, make(chan struct{})
	w.latest = gone
	w.senders.Go(func() {
		defer close(gone)
		defer w.room.Release(weight)
		if w.parts.InOrder && before != nil {
			<-before
		}
		if w.sending.Err() != nil {
			return
		}
		if err := storage.Safely(func() error { return w.upload.Send(w.sending, part) }); err != nil {
			w.stop(err)
		}
		w.spare <- part.Data[:0]
	})
}

func (w *writer) startPart() {
	w.number++
	select {
	case w.filling = <-w.spare:
	default:
		w.filling = nil
	}
	w.reserve(w.parts.size(w.number))
}

func (w *writer) Commit() error {
	if w.failure() == nil && w.number > 1 {
		w.send(true)
		w.senders.Wait()
	}
	if err := w.failure(); err != nil {
		return errors.Join(err, w.Abort())
	}
	if err := w.finishUpload(); err != nil {
		return errors.Join(w.upload.Explain(err), w.Abort())
	}
	_ = w.Abort() // The file is in place. What is left is hidden, and a later Abort reports it.
	return nil
}

// finishUpload lets the requests that make the file appear outlive a cancellation
// for a moment. Cut off, they could still take effect after the clean-up.
func (w *writer) finishUpload() error {
	ctx, cancel := Linger(w.ctx)
	defer cancel()
	if w.number == 1 {
		if err := w.upload.Send(ctx, Part{Number: 1, Data: w.filling, Last: true}); err != nil {
			return err
		}
	}
	return w.upload.Publish(ctx)
}

func (w *writer) Abort() error {
	if w.finished {
		return w.untidy
	}
	w.stop(storage.ErrFinished)
	w.senders.Wait()
	w.finished, w.filling, w.spare = true, nil, nil
	ctx, cancel := CleanUpContext(w.ctx)
	defer cancel()
	if err := w.upload.Discard(ctx); err != nil {
		w.untidy = w.upload.Explain(fmt.Errorf("its unfinished copy could not be removed: %w", err))
	}
	return w.untidy
}
