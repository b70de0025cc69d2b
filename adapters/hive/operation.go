package hive

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/beltran/gohive/hiveserver"

	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
)

const (
	fetchRows = 8192
	// mostPause spaces the polls of a server that answers them at once.
	mostPause = 250 * time.Millisecond
)

// operation is a statement on the server, and the cursor over its rows.
type operation struct {
	*connection
	ctx     context.Context
	handle  *hiveserver.TOperationHandle
	columns []pageColumn
	row     int
	// ahead brings the next page, which the server makes while this one is read.
	ahead chan page
}

type page struct {
	*hiveserver.TFetchResultsResp
	err error
}

// run starts a statement and waits for its end.
func (c *connection) run(ctx context.Context, statement string) (*operation, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	started, err := call(ctx, c, c.client.ExecuteStatement, &hiveserver.TExecuteStatementReq{SessionHandle: c.handle, Statement: statement, RunAsync: true})
	if err != nil {
		if _, refused := errors.AsType[refusal](err); refused {
			return nil, &Failure{err}
		}
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	o := &operation{connection: c, ctx: ctx, handle: started.OperationHandle}
	if err := o.wait(); err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

func (o *operation) wait() error {
	for pause := time.Millisecond; ; pause = min(2*pause, mostPause) {
		next := time.After(pause)
		status, err := call(o.ctx, o.connection, o.client.GetOperationStatus, &hiveserver.TGetOperationStatusReq{OperationHandle: o.handle})
		if err != nil {
			return cmp.Or(context.Cause(o.ctx), err)
		}
		switch state := status.GetOperationState(); state {
		case hiveserver.TOperationState_FINISHED_STATE:
			return nil
		case hiveserver.TOperationState_ERROR_STATE:
			return &Failure{fmt.Errorf("%s: %s", o.engine, brief(status.GetErrorMessage()))}
		case hiveserver.TOperationState_INITIALIZED_STATE, hiveserver.TOperationState_PENDING_STATE, hiveserver.TOperationState_RUNNING_STATE:
		default:
			return fmt.Errorf("%s stopped the statement (%s)", o.engine, state)
		}
		select {
		case <-next:
		case <-o.ctx.Done():
		}
		if err := context.Cause(o.ctx); err != nil {
			// Close follows, and stops the statement should this fail.
			_, _ = call(o.ctx, o.connection, o.client.CancelOperation, &hiveserver.TCancelOperationReq{OperationHandle: o.handle})
			return err
		}
	}
}

// Close does not report a failure, since the end of the session closes too.
func (o *operation) Close() error {
	if o.ahead != nil {
		<-o.ahead
		o.ahead = nil
	}
	_, _ = call(o.ctx, o.connection, o.client.CloseOperation, &hiveserver.TCloseOperationReq{OperationHandle: o.handle})
	return nil
}

// pageColumn is one column of a fetched page.
type pageColumn struct {
	rows  int
	value func(row int) any
}

func columnOf[T any](values []T, nulls []byte) pageColumn {
	return pageColumn{len(values), func(row int) any {
		if row/8 < len(nulls) && nulls[row/8]>>(row%8)&1 != 0 {
			return nil
		}
		return values[row]
	}}
}

func newColumn(c *hiveserver.TColumn) pageColumn {
	switch {
	case c.BoolVal != nil:
		return columnOf(c.BoolVal.Values, c.BoolVal.Nulls)
	case c.ByteVal != nil:
		return columnOf(c.ByteVal.Values, c.ByteVal.Nulls)
	case c.I16Val != nil:
		return columnOf(c.I16Val.Values, c.I16Val.Nulls)
	case c.I32Val != nil:
		return columnOf(c.I32Val.Values, c.I32Val.Nulls)
	case c.I64Val != nil:
		return columnOf(c.I64Val.Values, c.I64Val.Nulls)
	case c.DoubleVal != nil:
		return columnOf(c.DoubleVal.Values, c.DoubleVal.Nulls)
	case c.BinaryVal != nil:
		return columnOf(c.BinaryVal.Values, c.BinaryVal.Nulls)
	case c.StringVal != nil:
		return columnOf(c.StringVal.Values, c.StringVal.Nulls)
	}
	return pageColumn{}
}

// advance makes o.row the next row, if there is one.
func (o *operation) advance() (more bool, err error) {
	for o.row++; len(o.columns) == 0 || o.row >= o.columns[0].rows; {
		if err := context.Cause(o.ctx); err != nil {
			return false, err
		}
		if o.ahead == nil {
			o.fetch()
		}
		page := <-o.ahead
		o.ahead = nil
		if page.err != nil {
			return false, page.err
		}
		o.columns, o.row = o.columns[:0], 0
		if page.Results != nil {
			for _, c := range page.Results.Columns {
				o.columns = append(o.columns, newColumn(c))
			}
		}
		// Hive and Spark never say that more will come, and Impala may send an empty page first.
		if (len(o.columns) == 0 || o.columns[0].rows == 0) && !page.GetHasMoreRows() {
			return false, nil
		}
		o.fetch()
	}
	return true, nil
}

func (o *operation) fetch() {
	ahead := make(chan page, 1)
	o.ahead = ahead
	go func() {
		fetched, err := call(o.ctx, o.connection, o.client.FetchResults, &hiveserver.TFetchResultsReq{OperationHandle: o.handle, MaxRows: fetchRows})
		ahead <- page{fetched, err}
	}()
}

// Next implements sqlrows.Cursor.
func (o *operation) Next(cells []sql.Scanner) error {
	if more, err := o.advance(); !more {
		return cmp.Or(err, io.EOF)
	}
	for i, cell := range cells {
		if len(cells) != len(o.columns) || o.row >= o.columns[i].rows {
			return errors.New("the rows do not have the columns that were described; did the table change?")
		}
		if err := cell.Scan(o.columns[i].value(o.row)); err != nil {
			return err
		}
	}
	return nil
}

func (c *connection) Query(ctx context.Context, query string) (sqlrows.Cursor, error) {
	o, err := c.run(ctx, query)
	if err != nil {
		return nil, err
	}
	return o, nil
}

func (c *connection) Exec(ctx context.Context, statement string) error {
	o, err := c.run(ctx, statement)
	if err != nil {
		return err
	}
	return o.Close()
}

func (c *connection) Rows(ctx context.Context, query string) (all [][]string, err error) {
	o, err := c.run(ctx, query)
	if err != nil {
		return nil, err
	}
	defer o.Close()
	for {
		if more, err := o.advance(); !more {
			return all, err
		}
		row := make([]string, len(o.columns))
		for i, column := range o.columns {
			if value := column.value(o.row); value != nil {
				row[i] = fmt.Sprint(value)
			}
		}
		all = append(all, row)
	}
}

// DescribeQuery implements Conn. Only Spark's own statement tells its two
// timestamps apart; the others have no such statement.
func (c *connection) DescribeQuery(ctx context.Context, query string) (columns [][]string, err error) {
	if c.engine == Spark {
		return c.Rows(ctx, "DESCRIBE QUERY "+query)
	}
	o, err := c.run(ctx, "SELECT * FROM ("+query+"\n) q LIMIT 0")
	if err != nil {
		return nil, err
	}
	defer o.Close()
	described, err := call(ctx, c, c.client.GetResultSetMetadata, &hiveserver.TGetResultSetMetadataReq{OperationHandle: o.handle})
	if err != nil {
		return nil, err
	}
	for _, column := range described.GetSchema().GetColumns() {
		columns = append(columns, []string{column.ColumnName, typeOf(column.TypeDesc.Types[0].PrimitiveEntry)})
	}
	return columns, nil
}

func typeOf(entry *hiveserver.TPrimitiveTypeEntry) string {
	if entry == nil {
		return "string"
	}
	name := strings.ToLower(strings.TrimSuffix(entry.Type.String(), "_TYPE"))
	var sizes []string
	for _, qualifier := range []string{hiveserver.CHARACTER_MAXIMUM_LENGTH, hiveserver.PRECISION, hiveserver.SCALE} {
		if entry.TypeQualifiers != nil && entry.TypeQualifiers.Qualifiers[qualifier] != nil {
			sizes = append(sizes, fmt.Sprint(entry.TypeQualifiers.Qualifiers[qualifier].GetI32Value()))
		}
	}
	if sizes == nil {
		return name
	}
	return name + "(" + strings.Join(sizes, ",") + ")"
}
