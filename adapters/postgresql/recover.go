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

// receiptQuery gives the transaction's number and the server's life.
const receiptQuery = `SELECT txid_current() || ' ' || ` + serverLife

const recoveryTime = 30 * time.Second

var errInProgress = errors.New("its transaction has not ended yet")

// Recover asks the server what became of the transaction.
func (t *target) Recover(ctx context.Context, receipt string) (pipeline.Outcome, error) {
	var id uint64
	var life string
	if _, err := fmt.Sscan(receipt, &id, &life); err != nil {
		return pipeline.Unknown, nil
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 10*time.Millisecond, 2*time.Second
	return backoff.Retry(ctx, func() (pipeline.Outcome, error) { return t.outcome(ctx, id, life) },
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(recoveryTime))
}

func (t *target) outcome(ctx context.Context, id uint64, life string) (pipeline.Outcome, error) {
	s, err := t.db.connect(ctx)
	if err != nil {
		return pipeline.Unknown, err
	}
	defer s.release()
	found, err := s.query(ctx, fmt.Sprintf("SELECT txid_status(%d), %s, pg_is_in_recovery()", id, serverLife))
	switch {
	case hasCode(err, invalidParameter):
		// The number is yet to be given out, so nothing of the transaction is on this server.
		return t.outcomeOfUnseen(ctx, s)
	case err != nil:
		return pipeline.Unknown, err
	case found.text(0) == "aborted" && !found.flag(2):
		return pipeline.NotPublished, nil
	case found.text(0) == "" || found.text(1) != life:
		// It is too old to ask about, or a crash may have given its number to another.
		return pipeline.Unknown, nil
	case found.text(0) == "committed":
		return pipeline.Published, nil
	}
	// Its session has lost its client without noticing, and would hold the table's lock for long.
	_, err = s.exec(ctx, fmt.Sprintf("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_xid = '%d' AND state = 'idle in transaction'", uint32(id)))
	return pipeline.Unknown, errors.Join(errInProgress, err)
}

// outcomeOfUnseen does not take a standby's word, since it may only be behind.
func (t *target) outcomeOfUnseen(ctx context.Context, s *session) (pipeline.Outcome, error) {
	standby, err := s.query(ctx, "SELECT pg_is_in_recovery()")
	if err != nil || standby.flag(0) {
		return pipeline.Unknown, err
	}
	return pipeline.NotPublished, nil
}

func (t *target) Discard(ctx context.Context, name string) error {
	table, err := adapters.ParseTableName(name)
	if err != nil || !strings.HasPrefix(table.Name, "vqload_") {
		return fmt.Errorf("%s is not a temporary table of vqload", name)
	}
	return t.db.Exec(ctx, "DROP TABLE IF EXISTS "+table.SQL(t.db))
}
