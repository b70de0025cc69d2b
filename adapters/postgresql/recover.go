package postgresql

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
)

// serverLife changes with a crash or a failover, since both reset the statistics.
const serverLife = `coalesce(extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time())::text, 'new')`

// receipt names the transaction that publishes a load.
type receipt struct {
	Transaction int64 `json:"transaction"`
	// ServerLife is the value of serverLife at that time.
	ServerLife string `json:"serverLife"`
}

var receipts = adapters.ReceiptCodec[receipt]{Kind: adapterName, Version: 1, Unversioned: unversionedReceipt}

// askReceipt returns the step that fills in the receipt of the current transaction.
func askReceipt(r *receipt) adapters.Step {
	step := reading("SELECT txid_current(), "+serverLife, func(found row) error {
		*r = receipt{Transaction: found.number(0), ServerLife: found.text(1)}
		return nil
	})
	step.Internal = true
	return step
}

const recoveryTime = 30 * time.Second

var errInProgress = errors.New("its transaction has not ended yet")

// Recover asks the server what became of the transaction.
func (t *target) Recover(ctx context.Context, text string) (pipeline.Outcome, error) {
	r, err := receipts.Decode(text)
	if errors.Is(err, adapters.ErrForeignReceipt) {
		return pipeline.Unknown, nil
	}
	if err != nil {
		return pipeline.Unknown, err
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 10*time.Millisecond, 2*time.Second
	return backoff.Retry(ctx, func() (pipeline.Outcome, error) { return t.outcome(ctx, r) },
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(recoveryTime))
}

func (t *target) outcome(ctx context.Context, r receipt) (pipeline.Outcome, error) {
	s, err := t.db.connect(ctx)
	if err != nil {
		return pipeline.Unknown, err
	}
	defer s.release()
	found, err := s.query(ctx, fmt.Sprintf("SELECT txid_status(%d), %s, pg_is_in_recovery()", r.Transaction, serverLife))
	switch {
	case hasCode(err, invalidParameter):
		// The number is yet to be given out, so nothing of the transaction is on this server.
		// A standby may only be behind, though.
		standby, err := s.query(ctx, "SELECT pg_is_in_recovery()")
		if err != nil || standby.flag(0) {
			return pipeline.Unknown, err
		}
		return pipeline.NotPublished, nil
	case err != nil:
		return pipeline.Unknown, err
	case found.text(0) == "aborted" && !found.flag(2):
		return pipeline.NotPublished, nil
	case found.text(0) == "" || found.text(1) != r.ServerLife:
		// It is too old to ask about, or a crash may have given its number to another.
		return pipeline.Unknown, nil
	case found.text(0) == "committed":
		return pipeline.Published, nil
	}
	// Its session has lost its client without noticing, and would hold the table's lock for long.
	const terminate = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_xid = '%d' AND state = 'idle in transaction'"
	_, err = s.exec(ctx, fmt.Sprintf(terminate, uint32(r.Transaction)))
	return pipeline.Unknown, errors.Join(errInProgress, err)
}

func (t *target) Discard(ctx context.Context, name string) error {
	table, err := adapters.ParseTableName(name)
	if err != nil || !strings.HasPrefix(table.Name, "vqload_") {
		return fmt.Errorf("%s is not a temporary table of vqload", name)
	}
	return t.db.Exec(ctx, "DROP TABLE IF EXISTS "+table.SQL(t.db))
}
