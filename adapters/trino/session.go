package trino

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/trinodb/trino-go-client/trino"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// session is a set of session properties. They travel with each query, so no
// connection keeps them.
type session struct {
	*database
	properties map[string]string
	// startTime is how long a server that is starting is waited for.
	startTime time.Duration
}

// exact is the precision at which no Hive timestamp is rounded.
const exact = "NANOSECONDS"

func (d *database) newSession(ctx context.Context, settings *properties.Settings, precision string) (session, error) {
	parameters := lake.Parameters{
		Defaults: d.session, NoBroadcast: map[string]string{"join_distribution_type": "PARTITIONED"},
		BroadcastLimit: "join_max_broadcast_table_size", ByteUnit: "B",
	}
	s := session{database: d, properties: parameters.For(settings), startTime: properties.EngineStartTime.Of(settings)}
	known, err := s.knownCatalogs(ctx)
	if err != nil {
		return s, err
	}
	for _, property := range known.precise {
		s.properties[property] = precision
	}
	return s, nil
}

// plain is a session for statements that touch no value.
func (d *database) plain() session {
	return session{database: d, properties: d.session, startTime: properties.EngineStartTime.Of(nil)}
}

func (s session) arguments() []any {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(s.properties)) {
		pairs = append(pairs, name+"="+url.QueryEscape(s.properties[name]))
	}
	if pairs == nil {
		return nil
	}
	return []any{sql.Named("X-Trino-Session", strings.Join(pairs, ","))}
}

// watch makes a call that starts one query, and repeats it while the server is starting
// or has no worker. Such a query fails before it can commit anything. Notify may be nil.
func (s session) watch(ctx context.Context, notify acceptedFunc, call func(context.Context) error) error {
	isStarting := func(err error) bool { return failedWith(err, "NO_NODES_AVAILABLE", "SERVER_STARTING_UP") }
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, 5*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := s.watchOnce(ctx, notify, call)
		if !isStarting(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(s.startTime))
	if !isStarting(err) {
		return err
	}
	return &worker.Error{
		Code: worker.CodeUnavailable, Err: err, Retryable: true,
		Hint: worker.Hintf("the cluster is starting or has no workers; try again later, or raise '%s'", properties.EngineStartTime.Key),
	}
}

// watchOnce kills the query if the call fails for any reason but the query's own end.
func (s session) watchOnce(ctx context.Context, notify acceptedFunc, call func(context.Context) error) error {
	var id string
	err := call(context.WithValue(ctx, acceptedKey{}, acceptedFunc(func(accepted string) error {
		id = accepted
		if notify != nil {
			return notify(id)
		}
		return nil
	})))
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*trino.ErrTrino](err); ok {
		return s.failure(failure)
	}
	if id != "" {
		s.kill(ctx, id)
	}
	return cmp.Or(context.Cause(ctx), fmt.Errorf("%s: %w", s.Place(), err))
}

// killTime bounds the attempt to stop a query.
const killTime = 10 * time.Second

// kill ignores failure: the query may have ended, and otherwise the server
// gives it up when nobody asks for it.
func (d *database) kill(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTime)
	defer cancel()
	_, _ = d.pool.ExecContext(ctx, "CALL system.runtime.kill_query(query_id => "+d.Literal(id)+", message => 'stopped by vqload')")
}

func (s session) Exec(ctx context.Context, statement string) error {
	_, err := s.execWatched(ctx, statement, nil)
	return err
}

// execWatched returns the number of rows that the statement wrote.
func (s session) execWatched(ctx context.Context, statement string, notify acceptedFunc) (rows int64, err error) {
	err = s.watch(ctx, notify, func(ctx context.Context) error {
		result, err := s.pool.ExecContext(ctx, statement, s.arguments()...)
		if err == nil {
			rows, err = result.RowsAffected()
		}
		return err
	})
	return rows, err
}

func (s session) Rows(ctx context.Context, query string) (all [][]string, err error) {
	err = s.watch(ctx, nil, func(ctx context.Context) (err error) {
		all, err = lake.Texts(s.pool.QueryContext(ctx, query, s.arguments()...)) //nolint:rowserrcheck // Texts checks it.
		return err
	})
	return all, err
}

func (s session) Query(ctx context.Context, query string) (sqlrows.Cursor, error) {
	c := &cursor{}
	remember := func(id string) error {
		c.kill = func() { s.kill(ctx, id) }
		return nil
	}
	err := s.watch(ctx, remember, func(ctx context.Context) (err error) {
		c.Cursor, err = sqlrows.Open(ctx, func(ctx context.Context) (*sql.Rows, error) {
			return s.pool.QueryContext(ctx, query, s.arguments()...)
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// cursor kills a query that is closed before its end, which the driver may leave running.
type cursor struct {
	sqlrows.Cursor
	kill  func()
	ended bool
}

func (c *cursor) Next(cells []sql.Scanner) error {
	err := c.Cursor.Next(cells)
	c.ended = pipeline.IsEnd(err)
	return err
}

func (c *cursor) Close() error {
	if !c.ended {
		c.kill()
	}
	return c.Cursor.Close()
}

func (session) Close() error { return nil }

func (s session) Exists(ctx context.Context, table adapters.TableName) (bool, error) {
	rows, err := s.Rows(ctx, "SELECT 1 FROM "+s.information("tables", table))
	return len(rows) > 0, err
}

func (s session) Siblings(ctx context.Context, table adapters.TableName) (names []string, err error) {
	rows, err := s.Rows(ctx, fmt.Sprintf("SHOW TABLES FROM %s LIKE 'vqload%%'", table.Sibling("").SQL(s)))
	for _, row := range rows {
		names = append(names, row[0])
	}
	return names, err
}

func (s session) hasSchema(ctx context.Context, table adapters.TableName) (bool, error) {
	const query = "SELECT 1 FROM %s.information_schema.schemata WHERE schema_name = %s"
	rows, err := s.Rows(ctx, fmt.Sprintf(query, s.Quote(table.Catalog), s.Literal(table.Schema)))
	return len(rows) > 0, err
}

// information is the SQL for the rows about one table in a view of information_schema.
func (s session) information(view string, table adapters.TableName) string {
	return fmt.Sprintf("%s.information_schema.%s WHERE table_schema = %s AND table_name = %s",
		s.Quote(table.Catalog), view, s.Literal(table.Schema), s.Literal(table.Name))
}

// failure words a server's error. A connector reports a store's failure as external, or else
// lets it through as internal. A location that it cannot find is an invalid property.
func (d *database) failure(cause *trino.ErrTrino) error {
	remedy := map[string]string{
		"HIVE_TOO_MANY_OPEN_PARTITIONS":    "; load fewer partitions at a time, or raise hive.max-partitions-per-writers on the server",
		"ICEBERG_TOO_MANY_OPEN_PARTITIONS": "; load fewer partitions at a time, or raise iceberg.max-partitions-per-writer on the server",
	}[cause.ErrorName]
	isExternal := cause.ErrorType == "EXTERNAL" && remedy == ""
	isUnexplained := slices.Contains([]string{"GENERIC_INTERNAL_ERROR", "INVALID_TABLE_PROPERTY", "NOT_SUPPORTED"}, cause.ErrorName)
	err := errors.New(d.product.name + ": " + cause.Message + remedy)
	return &lake.Failure{Err: err, Code: cause.ErrorName, MayConcernFiles: isExternal || isUnexplained}
}

func failedWith(err error, names ...string) bool {
	failed, ok := errors.AsType[*lake.Failure](err)
	return ok && slices.Contains(names, failed.Code)
}

// adviseStagingSchema explains a failure to make a temporary schema, which has nothing to do with the staged files.
func adviseStagingSchema(err error) error {
	if worker.HasCode(err, worker.CodeUnavailable) {
		return err
	}
	return &lake.Failure{Err: fmt.Errorf("%w; name a schema for staging tables in '%s'", err, properties.StagingSchema.Key)}
}

func adviseOverwrite(err error) error {
	failure, failed := errors.AsType[*lake.Failure](err)
	if !failed || !failure.MayConcernFiles {
		return err
	}
	return fmt.Errorf("%w (an external table is overwritten only on HDFS; on an object store, load a managed or an Iceberg table)", err)
}
