package trino

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/worker/pipeline"
)

// receipt has a Swap or a Change.
type receipt struct {
	Change *change `json:"change,omitempty"`
	lake.Receipt
}

var receipts = adapters.ReceiptCodec[receipt]{Kind: "trino", Version: 1, Unversioned: adapters.PlainJSON[receipt]}

// change is one query that writes to the target.
type change struct {
	Table   adapters.TableName `json:"table"`
	Iceberg bool               `json:"iceberg,omitempty"`
	Acid    bool               `json:"acid,omitempty"`
	Rows    int64              `json:"rows"`
	// Query is the query's ID. Until that is recorded, the query cannot begin.
	Query string `json:"query,omitempty"`
}

func (t *target) Recover(ctx context.Context, text string) (pipeline.Outcome, error) {
	r, err := receipts.Decode(text)
	if err != nil {
		return pipeline.Unknown, err
	}
	return r.Recover(ctx, t.plain(), func() (pipeline.Outcome, error) { return r.Change.recover(ctx, t.plain()) })
}

func (c *change) recover(ctx context.Context, s session) (pipeline.Outcome, error) {
	if c == nil || c.Query == "" {
		return pipeline.NotPublished, nil
	}
	state, err := s.stopQuery(ctx, c.Query)
	switch {
	case err != nil:
		return pipeline.Unknown, err
	case state == finished:
		return pipeline.Published, nil
	case c.Acid:
		// The files of a transactional table do not bear the query's ID.
		return pipeline.Unknown, nil
	}
	return c.findInTable(ctx, s, state == failed)
}

// The states in which a query ends.
const (
	finished = "FINISHED"
	failed   = "FAILED"
)

const (
	stopTime = time.Minute
	// commitTime is granted to a commit that a query began before it was stopped.
	commitTime = 2 * time.Second
)

// stopQuery stops a query and waits for its end. The state is empty for a query
// that the server does not know.
func (s session) stopQuery(ctx context.Context, id string) (string, error) {
	query := `SELECT state, date_diff('millisecond', "end", now()) FROM system.runtime.queries WHERE query_id = ` + s.Literal(id)
	return backoff.Retry(ctx, func() (string, error) {
		rows, err := s.Rows(ctx, query)
		if err != nil || len(rows) == 0 {
			return "", backoff.Permanent(err)
		}
		switch state := rows[0][0]; state {
		case finished:
			return state, nil
		case failed:
			since, _ := time.ParseDuration(rows[0][1] + "ms")
			if since >= commitTime {
				return state, nil
			}
		default:
			s.kill(ctx, id)
		}
		return "", errors.New("the query " + id + " has not ended")
	}, backoff.WithBackOff(backoff.NewConstantBackOff(commitTime/4)), backoff.WithMaxElapsedTime(stopTime))
}

// findInTable looks in the table for the query's ID, since a query can fail after its
// commit: Iceberg has it in a snapshot, and Hive in the names of files. Its
// absence counts only if maintenance cannot have removed it since.
func (c *change) findInTable(ctx context.Context, s session, isRecent bool) (pipeline.Outcome, error) {
	known, err := s.knownCatalogs(ctx)
	if err != nil {
		return pipeline.Unknown, err
	}
	modified := `"$file_modified_time"`
	if s.dialectOf(known).digits == 0 {
		// A server whose times take no precision has it as a number of milliseconds.
		modified = "from_unixtime(" + modified + " / 1000)"
	}
	// An ID starts with its time in UTC. The minute allows for clocks that differ.
	began := fmt.Sprintf("date_parse(substr(%s, 1, 15), '%%Y%%m%%d_%%H%%i%%s') + INTERVAL '1' MINUTE", s.Literal(c.Query))
	query, whole := fmt.Sprintf(`SELECT count_if(strpos("$path", %s) > 0), count_if(%s > %s) FROM %s`,
		s.Literal(c.Query), modified, began, c.Table.SQL(s)), c.Rows
	if c.Iceberg {
		query, whole = fmt.Sprintf("SELECT count_if(contains(map_values(summary), %s)), if(min(committed_at) > %s, 1, 0) FROM %s",
			s.Literal(c.Query), began, c.Table.Sibling(c.Table.Name+"$snapshots").SQL(s)), 1
	}
	var marked, newer int64
	err = lake.Numbers(ctx, s, query, &marked, &newer)
	switch {
	case failedWith(err, "TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND", "SYNTAX_ERROR"):
		// The table is gone, or this Presto lacks a hidden column.
		return pipeline.Unknown, nil
	case err != nil:
		return pipeline.Unknown, err
	case marked > 0 && marked >= whole:
		return pipeline.Published, nil
	case marked > 0, newer > 0 && !isRecent, c.Iceberg && s.product.mayOmitQueryID:
		return pipeline.Unknown, nil
	}
	return pipeline.NotPublished, nil
}
