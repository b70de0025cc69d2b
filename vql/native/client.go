package native

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// ErrLost ends a session: no later statement can succeed.
var ErrLost = errors.New("the connection to the server was lost")

// Client is a session in a server. It runs one statement at a time.
type Client struct {
	config   Config
	conn     net.Conn
	key      pgproto3.CancelRequest
	encoder  *gob.Encoder
	decoder  *gob.Decoder
	database string
	greeted  bool
}

// Close ends the session.
func (c *Client) Close() error { return c.conn.Close() }

// Database names the current database.
func (c *Client) Database() string { return c.database }

// printer is a sink built on a exec.Printer.
type printer interface {
	Printed() (exec.Style, io.Writer)
}

// Execute runs a statement in the server. Only a exec.Printer gets its rows.
func (c *Client) Execute(ctx context.Context, statement syntax.Raw, sink exec.Sink) (exec.Outcome, error) {
	asked, r := request{Statement: &statement}, &receiver{sink: sink}
	if p, ok := sink.(printer); ok {
		asked.Style = new(exec.Style)
		*asked.Style, r.out = p.Printed()
	}
	done, err := c.call(ctx, asked, r)
	return done.Outcome, err
}

// Transfer runs a load in the server, with this side's In and Out.
func (c *Client) Transfer(ctx context.Context, transfer exec.Transfer, sink exec.Sink) (history.Record, error) {
	r := &receiver{sink: sink, in: transfer.In, out: transfer.Out}
	transfer.In, transfer.Out = nil, nil
	done, err := c.call(ctx, request{Transfer: &transfer}, r)
	return done.Load, err
}

func (c *Client) call(ctx context.Context, asked request, r *receiver) (result, error) {
	if err := context.Cause(ctx); err != nil {
		return result{}, err
	}
	if !c.greeted {
		asked.Folder, asked.Environment, c.greeted = c.config.Folder, c.config.Environment, true
	}
	if err := c.encoder.Encode(asked); err != nil {
		return result{}, fmt.Errorf("%w before the statement was sent (%w)", ErrLost, err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer c.cancelWith(ctx)()
	r.encoder, r.loads = c.encoder, map[string]*pipeline.Progress{}
	// After a failure on this side the answer is still read, to keep in step.
	var own error
	for e := (event{}); ; {
		e = event{Output: e.Output[:0]}
		if err := c.decoder.Decode(&e); err != nil {
			return result{}, fmt.Errorf("%w before it answered (%w); in a new session, LIST LOADS shows what became of a load; "+
				"a server also hangs up on output that is not read within 'vqload.server.clientTimeout'", ErrLost, err)
		}
		if e.Done == nil {
			if own == nil {
				own = r.take(e)
				if own != nil {
					cancel(own)
				}
			}
			continue
		}
		c.database = e.Done.Database
		if own != nil || e.Done.Failure == nil {
			return *e.Done, own
		}
		e.Done.Failure.cause = context.Cause(ctx)
		return *e.Done, e.Done.Failure
	}
}

// cancelWith asks the server to cancel once a context ends. It keeps asking,
// since a cancel request may overtake its statement.
func (c *Client) cancelWith(ctx context.Context) (stop func()) {
	answered, stopped := make(chan struct{}), make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() {
		defer close(stopped)
		for c.cancel() == nil {
			select {
			case <-answered:
				return
			case <-time.After(250 * time.Millisecond):
			}
		}
		// Hanging up cancels too.
		_ = c.conn.Close()
	})
	return func() {
		close(answered)
		if !unwatch() {
			<-stopped
		}
	}
}

// receiver hands a request's events to its sink.
type receiver struct {
	sink    exec.Sink
	in      io.Reader
	out     io.Writer
	encoder *gob.Encoder
	loads   map[string]*pipeline.Progress
}

func (r *receiver) take(e event) (err error) {
	switch {
	case e.Notice != "":
		r.sink.Notice(e.Notice)
	case e.Ended != nil:
		delete(r.loads, e.Ended.ID)
		r.sink.Ended(*e.Ended)
	case e.Columns != nil:
		return r.sink.Columns(e.Columns)
	case len(e.Output) > 0 && r.out != nil:
		_, err = r.out.Write(e.Output)
	case e.WantsInput && r.in != nil:
		go r.sendInput()
	case e.WantsInput:
		return errors.New("there is no standard input")
	}
	for id, snapshot := range e.Progress {
		if r.loads[id] == nil {
			r.loads[id] = &pipeline.Progress{}
			r.sink.Started(id, r.loads[id])
		}
		r.loads[id].Mirror(snapshot)
	}
	return err
}

func (r *receiver) sendInput() {
	buffer := make([]byte, chunk)
	for {
		n, err := r.in.Read(buffer)
		if n > 0 && r.encoder.Encode(request{Input: &input{Data: buffer[:n]}}) != nil {
			return
		}
		if err != nil {
			last := input{End: true}
			if !errors.Is(err, io.EOF) {
				last.Failure = err.Error()
			}
			// A lost connection shows on the side that reads the answer.
			_ = r.encoder.Encode(request{Input: &last})
			return
		}
	}
}
