// Package lake holds what the engines over Hive-style tables share: Parquet
// staged on a store that they can read, and publishing by renaming.
package lake

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
)

// Session runs statements, one at a time. Ending a context cancels its
// statement on the server.
type Session interface {
	Exec(ctx context.Context, statement string) error
	// Rows returns a small result as text, with NULL as "".
	Rows(ctx context.Context, query string) ([][]string, error)
}

// definitionTime bounds a statement that only changes the catalog.
const definitionTime = 10 * time.Minute

// Define runs statements that change the catalog. Each runs to its end: an
// engine reports one as cancelled and then carries it out after all, which
// would leave a table behind the clean-up.
func Define(ctx context.Context, s Session, statements ...string) error {
	for _, statement := range statements {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		whole, cancel := context.WithTimeout(context.WithoutCancel(ctx), definitionTime)
		err := s.Exec(whole, statement)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

// Numbers runs a query for one row of whole numbers.
func Numbers(ctx context.Context, s Session, query string, into ...*int64) error {
	rows, err := s.Rows(ctx, query)
	if err != nil {
		return err
	}
	if len(rows) != 1 || len(rows[0]) < len(into) {
		return fmt.Errorf("the server did not answer with one row to %s", query)
	}
	for i, number := range into {
		*number, err = strconv.ParseInt(rows[0][i], 10, 64)
		if err != nil {
			return fmt.Errorf("read the answer to %s: %w", query, err)
		}
	}
	return nil
}

// Querier is a pool or a connection of database/sql.
type Querier interface {
	QueryContext(ctx context.Context, query string, arguments ...any) (*sql.Rows, error)
}

// Texts runs a query, and returns what Session.Rows does.
func Texts(ctx context.Context, q Querier, query string, arguments ...any) (all [][]string, err error) {
	rows, err := q.QueryContext(ctx, query, arguments...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		columns, err := rows.Columns()
		if err != nil {
			return nil, err
		}
		cells, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range cells {
			into[i] = &cells[i]
		}
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = cell.String
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// DropTemporary drops a table that a load announced by its TableName.String.
func DropTemporary(ctx context.Context, s Session, d adapters.Dialect, name string) error {
	table, err := adapters.ParseTableName(name)
	if err != nil {
		return err
	}
	if !strings.HasPrefix(table.Name, "vqload_") {
		return fmt.Errorf("%s is not a temporary table", name)
	}
	return s.Exec(ctx, "DROP TABLE IF EXISTS "+table.SQL(d))
}

// Broadcast names the session parameters by which an engine steers broadcast joins.
type Broadcast struct {
	// Off are the parameters that switch them off.
	Off map[string]string
	// Threshold takes a number of bytes, followed by Unit.
	Threshold, Unit string
}

// Parameters returns the session parameters that a load's settings ask for.
func (b Broadcast) Parameters(settings *properties.Settings) map[string]string {
	parameters := properties.EngineParameters.Of(settings)
	if bytes := properties.BroadcastThreshold.Of(settings); bytes > 0 {
		parameters[b.Threshold] = strconv.FormatInt(bytes, 10) + b.Unit
	}
	if !properties.BroadcastJoins.Of(settings) {
		maps.Copy(parameters, b.Off)
	}
	return parameters
}
