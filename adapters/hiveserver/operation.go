package hiveserver

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	tcli "github.com/beltran/gohive/hiveserver"

	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
)

const (
	fetchRows = 8192
	// maxPause spaces the polls of a server that answers them at once.
	maxPause = 250 * time.Millisecond
)

// operation is a statement on the server, and the cursor over its rows.
type operation struct {
	*conn
	ctx     context.Context
	handle  *tcli.TOperationHandle
	columns []pageColumn
	row     int
	// ahead brings the next page, which the server makes while this one is read.
	ahead chan page
}

type page struct {
	*tcli.TFetchResultsResp
	err error
}

// run starts a statement and waits for its end.
func (c *conn) run(ctx context.Context, statement string) (*operation, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	request := &tcli.TExecuteStatementReq{SessionHandle: c.handle, Statement: statement, RunAsync: true}
	started, err := call(ctx, c, c.client.ExecuteStatement, request)
	if _, refused := errors.AsType[refusal](err); refused {
		return nil, failure(err)
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	o := &operation{conn: c, ctx: ctx, handle: started.OperationHandle}
	if err := o.wait(); err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

// failure marks the server's verdict on a statement. The protocol has no code for its cause.
func failure(err error) error { return &lake.Failure{Err: err, MayConcernFiles: true} }

func (o *operation) wait() error {
	for pause := time.Millisecond; ; pause = min(2*pause, maxPause) {
		next := time.After(pause)
		status, err := call(o.ctx, o.conn, o.client.GetOperationStatus, &tcli.TGetOperationStatusReq{OperationHandle: o.handle})
		if err != nil {
			return cmp.Or(context.Cause(o.ctx), err)
		}
		switch state := status.GetOperationState(); state {
		case tcli.TOperationState_FINISHED_STATE:
			return nil
		case tcli.TOperationState_ERROR_STATE:
			return failure(o.serverError(status.GetErrorMessage()))
		case tcli.TOperationState_INITIALIZED_STATE, tcli.TOperationState_PENDING_STATE, tcli.TOperationState_RUNNING_STATE:
		default:
			return fmt.Errorf("%s stopped the statement (%s)", o.product.Name, state)
		}
		select {
		case <-next:
		case <-o.ctx.Done():
		}
		if err := context.Cause(o.ctx); err != nil {
			// Close follows, and stops the statement should this fail.
			_, _ = call(o.ctx, o.conn, o.client.CancelOperation, &tcli.TCancelOperationReq{OperationHandle: o.handle})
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
	_, _ = call(o.ctx, o.conn, o.client.CloseOperation, &tcli.TCloseOperationReq{OperationHandle: o.handle})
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

func newColumn(c *tcli.TColumn) pageColumn {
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
		fetched, err := call(o.ctx, o.conn, o.client.FetchResults, &tcli.TFetchResultsReq{OperationHandle: o.handle, MaxRows: fetchRows})
		ahead <- page{fetched, err}
	}()
}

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

func (c *conn) Query(ctx context.Context, query string) (sqlrows.Cursor, error) {
	o, err := c.run(ctx, query)
	if err != nil {
		return nil, err
	}
	return o, nil
}

func (c *conn) Exec(ctx context.Context, statement string) error {
	o, err := c.run(ctx, statement)
	if err != nil {
		return err
	}
	return o.Close()
}

func (c *conn) Rows(ctx context.Context, query string) (all [][]string, err error) {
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
			value := column.value(o.row)
			if value != nil {
				row[i] = fmt.Sprint(value)
			}
		}
		all = append(all, row)
	}
}

func (c *conn) DescribeQuery(ctx context.Context, query string) (columns [][]string, err error) {
	if c.product.DescribeQuery != "" {
		return c.Rows(ctx, c.product.DescribeQuery+" "+query)
	}
	o, err := c.run(ctx, "SELECT * FROM ("+query+"\n) q LIMIT 0")
	if err != nil {
		return nil, err
	}
	defer o.Close()
	described, err := call(ctx, c, c.client.GetResultSetMetadata, &tcli.TGetResultSetMetadataReq{OperationHandle: o.handle})
	if err != nil {
		return nil, err
	}
	for _, column := range described.GetSchema().GetColumns() {
		columns = append(columns, []string{column.ColumnName, typeOf(column.TypeDesc.Types[0].PrimitiveEntry)})
	}
	return columns, nil
}

func typeOf(entry *tcli.TPrimitiveTypeEntry) string {
	if entry == nil {
		return "string"
	}
	name := strings.ToLower(strings.TrimSuffix(entry.Type.String(), "_TYPE"))
	var sizes []string
	for _, qualifier := range []string{tcli.CHARACTER_MAXIMUM_LENGTH, tcli.PRECISION, tcli.SCALE} {
		if entry.TypeQualifiers != nil && entry.TypeQualifiers.Qualifiers[qualifier] != nil {
			sizes = append(sizes, fmt.Sprint(entry.TypeQualifiers.Qualifiers[qualifier].GetI32Value()))
		}
	}
	if sizes == nil {
		return name
	}
	return name + "(" + strings.Join(sizes, ",") + ")"
}
