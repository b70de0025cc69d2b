package pgwire

import (
	"context"
	"encoding/binary"
	"io"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/pgbinary"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// result is the sink of one statement.
type result struct {
	ctx context.Context
	*connection
	portal *portal
	// describes says that the client waits to be described the columns.
	extended, describes bool
	// fetch is the latest Execute, and fetched counts its rows.
	fetch   *pgproto3.Execute
	fetched uint32
	// abandoned says that the client wanted no more rows.
	abandoned bool
	encoders  []column.Printer
}

func (*result) Started(string, *pipeline.Progress) {}

func (r *result) Notice(text string) { r.notify(text) }

func (r *result) Ended(load history.Record) {
	for _, line := range output.Report(load) {
		r.notify(line)
	}
}

func (r *result) Columns(schema column.Schema) error {
	described := r.portal.described
	if r.describes || described == nil {
		described = schema
	}
	if len(described) != len(schema) {
		return errColumnsChanged
	}
	r.encoders = make([]column.Printer, len(schema))
	for i, field := range schema {
		// Text is sent the same way in both formats, and any value can be written as text.
		asText := described[i].Type.Kind == column.Text
		switch {
		case !asText && described[i].Type.Kind != field.Type.Kind:
			return errColumnsChanged
		case asText || formatOf(r.portal.formats, i) == pgproto3.TextFormat:
			r.encoders[i] = textEncoder(field.Type)
		default:
			r.encoders[i] = pgbinary.NewPrinter(field.Type)
		}
	}
	if r.describes {
		r.send(rowDescription(schema, r.portal.formats))
	}
	return nil
}

// errColumnsChanged has the code on which drivers prepare a statement again.
var errColumnsChanged = sessions.Errorf(sessions.Unsupported,
	"the columns are not those of the prepared statement; prepare it again, and CAST a parameter that is selected")

// Printing is for a client that takes all rows at once.
func (r *result) Printing() (pipeline.Format, io.Writer) {
	if r.fetch.MaxRows > 0 {
		return nil, nil
	}
	return output.ByRow(r.appendRow), r
}

// Write takes whole messages.
func (r *result) Write(messages []byte) (int, error) {
	return len(messages), r.write(func(to []byte) ([]byte, error) { return append(to, messages...), nil })
}

func (r *result) Rows(batch *column.Batch) error {
	for row := 0; row < batch.Rows; {
		if r.isFull() {
			if err := r.suspend(); err != nil {
				return err
			}
		}
		err := r.write(func(to []byte) ([]byte, error) {
			for ; row < batch.Rows && len(to) < flushAt && !r.isFull(); row++ {
				to = r.appendRow(to, batch, row)
				r.fetched++
			}
			return to, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *result) isFull() bool { return r.fetch.MaxRows > 0 && r.fetched >= r.fetch.MaxRows }

// appendRow is pgproto3.DataRow, with each value encoded in place.
func (r *result) appendRow(to []byte, batch *column.Batch, row int) []byte {
	start := len(to)
	to = binary.BigEndian.AppendUint16(append(to, 'D', 0, 0, 0, 0), uint16(len(r.encoders)))
	for i, v := range batch.Columns {
		to = append(to, 0xFF, 0xFF, 0xFF, 0xFF)
		if !v.IsNull(row) {
			at := len(to)
			to = r.encoders[i](to, v, row)
			binary.BigEndian.PutUint32(to[at-4:], uint32(len(to)-at))
		}
	}
	binary.BigEndian.PutUint32(to[start+1:], uint32(len(to)-start-1))
	return to
}

// suspend waits for the client to fetch more. Anything else ends the result.
func (r *result) suspend() error {
	defer r.session.AwaitFetch()()
	r.send(&pgproto3.PortalSuspended{})
	for {
		m, err := r.next(r.ctx)
		if more := m.executes(r.fetch.Portal); more != nil {
			r.fetch, r.fetched = more, 0
			return nil
		}
		if err == nil {
			switch m.body.(type) {
			case *pgproto3.Sync:
				err = r.ready()
			case *pgproto3.Flush:
				err = r.flush()
			default:
				r.putBack, err = &m, sessions.Cancellation("the client wants no more rows")
			}
		}
		if err != nil {
			// No message is waiting for an answer.
			r.abandoned = true
			return err
		}
	}
}
