package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/storage"
)

// served is a file that counts its streams, and has lost its bytes from lost on.
type served struct {
	content []byte
	lost    int64
	streams atomic.Int32
}

func newServed() *served {
	s := &served{content: make([]byte, (mostSegments+3)*segmentSize+17)}
	s.lost = int64(len(s.content))
	_, _ = rand.NewChaCha8([32]byte{}).Read(s.content)
	return s
}

func (s *served) open(t *testing.T, openEnded bool) storage.Reader {
	r := NewReader(t.Context(), File{
		Size: int64(len(s.content)), OpenEnded: openEnded,
		Retrier: NewRetrier(storage.Patience{}, func(error) Fault { return Permanent }),
		Explain: func(err error) error { return err },
		Stream: func(_ context.Context, offset, end int64) (io.ReadCloser, error) {
			s.streams.Add(1)
			if offset >= s.lost {
				return nil, storage.ErrChanged
			}
			return io.NopCloser(bytes.NewReader(s.content[offset:end])), nil
		},
	})
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

func TestReadingAheadGivesTheSameBytesInAnyOrder(t *testing.T) {
	file := newServed()
	for _, openEnded := range []bool{false, true} {
		r := file.open(t, openEnded)
		storage.ReadAhead(r, 1000)
		var readers sync.WaitGroup
		for seed := range uint64(4) {
			readers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 1))
				for offset := 0; offset < len(file.content); offset += random.IntN(3 * segmentSize) {
					got := make([]byte, 1+random.IntN(2*segmentSize))
					n, err := r.ReadAt(got, int64(offset))
					assert.Equal(t, min(len(got), len(file.content)-offset), n)
					assert.True(t, n == len(got) && err == nil || n < len(got) && errors.Is(err, io.EOF), err)
					assert.True(t, bytes.Equal(file.content[offset:offset+n], got[:n]), "%d bytes at %d", n, offset)
				}
			})
		}
		readers.Wait()
	}
}

func TestReadingAheadIsBoundedAndFetchesNothingTwice(t *testing.T) {
	for openEnded, want := range map[bool][2]int32{false: {mostSegments, mostSegments + 4}, true: {1, 1}} {
		synctest.Test(t, func(t *testing.T) {
			file := newServed()
			r := file.open(t, openEnded)
			storage.ReadAhead(r, 0)
			synctest.Wait()
			require.Equal(t, want[0], file.streams.Load())
			_, err := io.Copy(io.Discard, io.NewSectionReader(r, 0, r.Size()))
			require.NoError(t, err)
			require.Equal(t, want[1], file.streams.Load())
		})
	}
}

func TestFailureAheadReachesTheRead(t *testing.T) {
	file := newServed()
	file.lost = 2 * segmentSize
	r := file.open(t, false)
	storage.ReadAhead(r, 0)
	n, err := r.ReadAt(make([]byte, 3*segmentSize), 0)
	require.ErrorIs(t, err, storage.ErrChanged)
	require.EqualValues(t, file.lost, n)
}
