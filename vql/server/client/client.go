// Package client is how vqload's own commands work in a server, through the sessions of its HTTP API.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/server/api"
	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/history"
)

// ErrLost says that the session has ended, so no later statement can succeed.
var ErrLost = errors.New("the connection to the server was lost")

// Client is a session in a server. It runs one statement at a time.
type Client struct {
	transport *http.Transport
	baseURL   string
	database  string
	token     string
	// sessionLines reads the answer that holds the session open.
	sessionLines *json.Decoder
	// alive is the context of every request, so hangUp ends them all.
	alive  context.Context
	hangUp context.CancelFunc
}

// Close ends the session, and cancels its statement.
func (c *Client) Close() {
	c.hangUp()
	c.transport.CloseIdleConnections()
}

// Database names the current database.
func (c *Client) Database() string { return c.database }

// printer is a sink that is built on an exec.Printer.
type printer interface {
	Printed() (exec.Style, io.Writer)
}

// Execute runs a statement. The server prints the rows, so only a sink that is built on an exec.Printer gets them.
func (c *Client) Execute(ctx context.Context, statement syntax.Raw, sink exec.Sink) (exec.Outcome, error) {
	at := statement.Pos
	query := url.Values{"file": {at.Filename}, "line": {strconv.Itoa(at.Line)}, "column": {strconv.Itoa(at.Column)}}
	to := &receiver{sink: sink, out: io.Discard}
	if p, prints := sink.(printer); prints {
		style, out := p.Printed()
		query.Set("format", string(style.Format))
		query.Set("terminal", strconv.FormatBool(style.OnTerminal))
		to.out = out
	}
	result, err := c.call(ctx, "execute?"+query.Encode(), statement.Text, to)
	return result.Outcome, err
}

// Transfer runs a load, with this process's In and Out.
func (c *Client) Transfer(ctx context.Context, transfer exec.Transfer, sink exec.Sink) (history.Record, error) {
	to := &receiver{sink: sink, in: transfer.In, out: transfer.Out}
	result, err := c.call(ctx, "load", api.EncodeTransfer(transfer).Encode(), to)
	if result.Load == nil {
		return history.Record{}, err
	}
	return result.Load.Restore(), err
}

// call waits for the server's result even when ctx ends, so that the caller learns whether a load was rolled back.
func (c *Client) call(ctx context.Context, path, body string, to *receiver) (api.Result, error) {
	if ctx.Err() != nil {
		return api.Result{}, context.Cause(ctx)
	}
	answer, err := c.post(c.alive, "/api/session/"+path, strings.NewReader(body))
	if err != nil {
		return api.Result{}, c.explain(err)
	}
	defer answer.Body.Close()
	location := answer.Header.Get("Location")
	running, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(running, func() { c.cancel(location) })()
	to.cancel = cancel
	to.upload = func() error { return c.notify(running, location+"/input", to) }
	result, err := to.receive(answer)
	if err != nil {
		return result, c.explain(err)
	}
	c.database = result.Database
	switch {
	case to.sinkErr != nil || result.Error == nil:
		return result, to.sinkErr
	case result.SessionEnded:
		return result, withCause{result.Error, ErrLost}
	case result.Error.Code != sessions.Cancelled || running.Err() == nil:
		return result, result.Error
	case ctx.Err() == nil:
		// The upload failed, which says more than that the load was cancelled for it.
		return result, context.Cause(running)
	}
	return result, withCause{result.Error, context.Cause(ctx)}
}

// withCause is the server's error, with a cause that only this side knows.
type withCause struct {
	error
	cause error
}

func (e withCause) Unwrap() []error { return []error{e.error, e.cause} }

// explain words the failure of a request that has no result.
func (c *Client) explain(err error) error {
	refusal, isRefusal := errors.AsType[*api.Error](err)
	if isRefusal && refusal.Code != sessions.BadPassword {
		return err
	}
	var last api.Session
	if isRefusal && c.sessionLines.Decode(&last) == nil && last.Error != nil {
		return withCause{last.Error, ErrLost}
	}
	c.Close()
	if isRefusal || isDialError(err) {
		return fmt.Errorf("%w before the statement was sent (%w)", ErrLost, err)
	}
	return fmt.Errorf("%w before it answered (%w); in a new session, LIST LOADS shows what became of a load; "+
		"a server also hangs up on output that is not read within 'vqload.server.clientTimeout'", ErrLost, err)
}

func isDialError(err error) bool {
	failure, found := errors.AsType[*net.OpError](err)
	return found && failure.Op == "dial"
}

// cancel falls back on hanging up, which cancels too.
func (c *Client) cancel(location string) {
	ctx, release := context.WithTimeout(c.alive, timeout)
	defer release()
	if c.notify(ctx, location+"/cancel", nil) != nil {
		c.Close()
	}
}

// notify sends a request whose answer holds nothing.
func (c *Client) notify(ctx context.Context, path string, body io.Reader) error {
	answer, err := c.post(ctx, path, body)
	if err != nil {
		return err
	}
	return answer.Body.Close()
}

func (c *Client) post(ctx context.Context, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.baseURL+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	return c.send(request)
}

// send returns an *api.Error for a refusal. It follows no redirect and uses no proxy, so a password goes only where it is meant to.
func (c *Client) send(request *http.Request) (*http.Response, error) {
	answer, err := c.transport.RoundTrip(request)
	if err != nil || answer.StatusCode < http.StatusMultipleChoices {
		return answer, err
	}
	defer answer.Body.Close()
	var refusal api.Session
	if json.NewDecoder(answer.Body).Decode(&refusal) != nil || refusal.Error == nil {
		return nil, errors.New(answer.Status)
	}
	return nil, refusal.Error
}
