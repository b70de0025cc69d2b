package pipeline

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"golang.org/x/time/rate"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// WithTimeout applies a load's time limit. A caller with work to do before
// Execute starts the clock earlier by calling it too.
func WithTimeout(ctx context.Context, settings *properties.Settings) (context.Context, context.CancelFunc) {
	limit := properties.Timeout.Of(settings)
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limit, limitError(fmt.Sprintf("took longer than %s", limit), properties.Timeout.Declaration))
}

func limitError(what string, limit *properties.Declaration) error {
	return worker.Errorf(worker.CodeLimit, "the load %s, which is the limit", what).
		WithHint("raise '%s' to allow more", limit.Key)
}

// countBatch counts a batch, and holds the load to its limits.
func (p *pass) countBatch(ctx context.Context, in, good *column.Batch) error {
	p.progress.read.Add(int64(in.Rows))
	p.progress.filtered.Add(int64(in.Skipped))
	p.progress.sourceBytes.Add(in.Bytes)
	if written := p.progress.written.Add(int64(good.Rows)); p.mostRows > 0 && written > p.mostRows {
		return limitError(fmt.Sprintf("has more than %s rows", humanize.Comma(p.mostRows)), properties.MaxRows.Declaration)
	}
	if err := throttle(ctx, p.rows, int64(in.Rows)); err != nil {
		return err
	}
	return throttle(ctx, p.bytes, in.Bytes)
}

// newLimiter allows bursts of a tenth of a second. It is nil for no limit.
func newLimiter(perSecond int64) *rate.Limiter {
	if perSecond == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), int(perSecond/10+1))
}

func throttle(ctx context.Context, limiter *rate.Limiter, n int64) error {
	for limiter != nil && n > 0 {
		step := min(n, int64(limiter.Burst()))
		if limiter.WaitN(ctx, int(step)) != nil {
			// The limiter gives up early when it sees the deadline coming.
			<-ctx.Done()
			return context.Cause(ctx)
		}
		n -= step
	}
	return nil
}
