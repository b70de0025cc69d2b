package remote

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// recorder is a store that takes one part at a time.
type recorder struct {
	parts                []string
	published, discarded bool
	release              chan struct{}
}

func (r *recorder) Send(_ context.Context, part Part) error {
	if r.release != nil {
		<-r.release
	}
	r.parts = append(r.parts, string(part.Data))
	return nil
}

func (r *recorder) Publish(context.Context) error { r.published = true; return nil }
func (r *recorder) Discard(context.Context) error { r.discarded = true; return nil }
func (r *recorder) Explain(err error) error       { return err }

func TestFileThatJustFitsTheLimit(t *testing.T) {
	store := &recorder{}
	w := NewWriter(t.Context(), store, Parts{Size: 2, Underway: 4, InOrder: true, Limit: 3})
	_, err := w.Write([]byte("aabbcc"))
	require.NoError(t, err)
	require.NoError(t, w.Commit())
	require.Equal(t, &recorder{parts: []string{"aa", "bb", "cc"}, published: true, discarded: true}, store)
}

func TestOneBytePastTheLimitIsDiscarded(t *testing.T) {
	store := &recorder{}
	w := NewWriter(t.Context(), store, Parts{Size: 2, Underway: 4, InOrder: true, Limit: 3})
	_, err := w.Write([]byte("aabbccd"))
	require.ErrorContains(t, err, "limit of 3 parts")
	require.Error(t, w.Commit())
	require.True(t, store.discarded)
	require.False(t, store.published)
}

func TestPartsGrowToHoldTheLargestObject(t *testing.T) {
	parts, total := Parts{Size: 8 << 20, Limit: 10_000}, 0
	for number := 1; number <= parts.Limit; number++ {
		total += parts.size(number)
	}
	require.Equal(t, 8<<20, parts.size(1000))
	require.Less(t, parts.size(parts.Limit), 5<<30)
	require.Greater(t, total, 5<<40)
}

func TestWriteReturnsWhileAPartIsOnItsWay(t *testing.T) {
	store := &recorder{release: make(chan struct{})}
	w := NewWriter(t.Context(), store, Parts{Size: 2, Underway: 4, InOrder: true})
	_, err := w.Write([]byte("aabb"))
	require.NoError(t, err)
	close(store.release)
	require.NoError(t, w.Commit())
	require.Equal(t, []string{"aa", "bb"}, store.parts)
}

// slowServer acts on the request that makes the file appear even if the client has hung up.
type slowServer struct {
	recorder
	wholeFile bool
	cancel    context.CancelFunc
	appeared  atomic.Bool
}

func (s *slowServer) Send(ctx context.Context, part Part) error {
	s.wholeFile = part.IsWholeFile()
	if s.wholeFile {
		return s.conclude(ctx)
	}
	return nil
}

func (s *slowServer) Publish(ctx context.Context) error {
	if s.wholeFile {
		return nil
	}
	return s.conclude(ctx)
}

func (s *slowServer) conclude(ctx context.Context) error {
	s.cancel()
	replied := make(chan struct{})
	time.AfterFunc(time.Second, func() {
		s.appeared.Store(true)
		close(replied)
	})
	select {
	case <-replied:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestCancelDuringTheLastRequestStillLearnsItsOutcome(t *testing.T) {
	for _, content := range []string{"a", "aabbc"} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			store := &slowServer{cancel: cancel}
			w := NewWriter(ctx, store, Parts{Size: 2, Underway: 4, InOrder: true})
			_, err := w.Write([]byte(content))
			require.NoError(t, err)
			err = w.Commit()
			time.Sleep(time.Minute)
			require.True(t, store.appeared.Load())
			require.NoError(t, err, "the file appeared after its failure was reported")
		})
	}
}

func TestWriteWaitsWhenTheStoreFallsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &recorder{release: make(chan struct{})}
		w := NewWriter(t.Context(), store, Parts{Size: 1, Underway: 3, InOrder: true})
		var taken atomic.Int32
		go func() {
			for _, letter := range []byte("abcdefgh") {
				if _, err := w.Write([]byte{letter}); err == nil {
					taken.Add(1)
				}
			}
		}()
		synctest.Wait()
		require.EqualValues(t, 4, taken.Load())
		close(store.release)
		synctest.Wait()
		require.NoError(t, w.Commit())
		require.Equal(t, "abcdefgh", strings.Join(store.parts, ""))
	})
}
