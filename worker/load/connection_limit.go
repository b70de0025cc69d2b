package load

import (
	"context"
	"fmt"
	"io"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// gate caps the connections of one pool. A load or a scan reserves all that it
// needs in one step, so it never holds some while it waits for more.
type gate struct {
	place    string
	limit    int
	patience time.Duration
	free     *semaphore.Weighted
	used     atomic.Int64
}

func newGate(place string, settings *properties.Settings) *gate {
	limit := properties.MaxConnections.Of(settings)
	return &gate{place: place, limit: limit, patience: properties.ConnectionWait.Of(settings), free: semaphore.NewWeighted(int64(limit))}
}

// reserve waits for the least number of connections, and adds up to the most
// while a quarter of the limit stays free for others. Own is nil outside a load.
func (g *gate) reserve(ctx context.Context, own *reservation, least, most int) (granted int, release func(), err error) {
	taken := 0
	// A load's reservation already has the least that its own reading needs.
	if !own.isAt(g) || !own.isHeld.Load() {
		waiting, cancel := context.WithTimeoutCause(ctx, g.patience, g.busy())
		defer cancel()
		if g.free.Acquire(waiting, int64(least)) != nil {
			return 0, nil, context.Cause(waiting)
		}
		taken = least
		g.used.Add(int64(least))
	}
	for granted = least; granted < most && g.used.Load() < int64(g.limit-g.limit/4) && g.free.TryAcquire(1); granted++ {
		taken++
		g.used.Add(1)
	}
	return granted, sync.OnceFunc(func() {
		g.used.Add(-int64(taken))
		g.free.Release(int64(taken))
	}), nil
}

func (g *gate) busy() error {
	return &worker.Error{
		Code: worker.CodeUnavailable, Place: g.place, Retryable: true,
		Err:  fmt.Errorf("other loads and queries have used all %d connections for %s", g.limit, g.patience),
		Hint: worker.Hintf("try again later, or raise '%s' or '%s'", properties.MaxConnections.Key, properties.ConnectionWait.Key),
	}
}

// reservation is the connections that a load has at its target's gate.
type reservation struct {
	gate *gate
	// coversSource says that the load's source is behind the same gate.
	coversSource atomic.Bool
	// isHeld is set once the connections are taken, which is after the source is opened.
	isHeld atomic.Bool
}

func (r *reservation) isAt(g *gate) bool { return r != nil && r.gate == g }

// leastForScan is one reader, and the connection that holds the readers' snapshot.
const leastForScan = 2

// gatedSource reserves connections for each scan.
type gatedSource struct {
	pipeline.Source
	pipeline.Delegable
	gate        *gate
	reservation *reservation
	// release lets go of the pool.
	release func()
}

func (s *gatedSource) Scan(ctx context.Context, options pipeline.ScanOptions) (pipeline.Scan, error) {
	least, most := leastForScan, options.Readers+1
	if s.Info().OnePart {
		least, most = 1, 1
	}
	granted, release, err := s.gate.reserve(ctx, s.reservation, least, most)
	if err != nil {
		return nil, err
	}
	options.Readers = max(granted-1, 1)
	scan, err := s.Source.Scan(ctx, options)
	if err != nil {
		release()
		return nil, err
	}
	gated := &gatedScan{Scan: scan, release: release}
	gated.readersLeft.Store(int64(options.Readers))
	return gated, nil
}

func (s *gatedSource) Close() error {
	defer s.release()
	return s.Source.Close()
}

type gatedScan struct {
	pipeline.Scan
	release     func()
	readersLeft atomic.Int64
}

func (s *gatedScan) NewReader(ctx context.Context) (pipeline.Reader, error) {
	if s.readersLeft.Add(-1) < 0 {
		return idleReader{}, nil
	}
	return s.Scan.NewReader(ctx)
}

func (s *gatedScan) Close() error {
	defer s.release()
	return s.Scan.Close()
}

// idleReader leaves all parts to the readers that have a connection.
type idleReader struct{}

func (idleReader) NextPart(context.Context) (int, error)                     { return 0, io.EOF }
func (idleReader) ReadPart(context.Context, func(*column.Batch) error) error { return nil }
func (idleReader) Close() error                                              { return nil }

// reserveConnections takes the connections of a load whose source has been opened.
// When it gets fewer than the load would use, it lowers the load's concurrency.
func (l *loader) reserveConnections(ctx context.Context) error {
	c, concurrency := *l.Into.Connection, properties.Concurrency.Of(l.plan.Request.Settings)
	// One connection holds the load's transaction or lock, beside those that write.
	others, streams := 1, concurrency
	if l.adapter.StagesFiles {
		streams = 1
	}
	if l.reservation.coversSource.Load() {
		others += leastForScan
	}
	granted, release, err := l.reservation.gate.reserve(ctx, nil, others+1, others+streams)
	if err != nil {
		return err
	}
	l.releases = append(l.releases, release)
	l.reservation.isHeld.Store(true)
	if granted < others+streams {
		overrides := map[string]string{}
		maps.Copy(overrides, l.Overrides)
		overrides[properties.Concurrency.Key] = strconv.Itoa(granted - others)
		l.plan.Request.Settings, err = l.runtime.ConnectionSettings(c, overrides)
	}
	return err
}
