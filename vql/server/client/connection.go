package client

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/vqload/vqload/vql/server/api"
)

// connection carries requests one after another, in the caller's goroutine. An http.Transport would pass each
// through two more goroutines, which slows a script of short statements by a tenth or more.
type connection struct {
	net.Conn
	buffer *bufio.ReadWriter
}

// connect returns a connection that is closed when ctx ends.
func (c *Client) connect(ctx context.Context) (*connection, error) {
	tcp, err := c.dial(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = tcp.Close() })
	conn := tcp
	if c.tls != nil {
		conn = tls.Client(tcp, c.tls)
	}
	return &connection{conn, bufio.NewReadWriter(bufio.NewReaderSize(conn, 256<<10), bufio.NewWriterSize(conn, 64<<10))}, nil
}

// post returns an *api.Error for a refusal.
func (c *Client) post(conn *connection, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequest(http.MethodPost, "http://"+c.host+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", c.authorization)
	if err := cmp.Or(request.Write(conn.buffer.Writer), conn.buffer.Flush()); err != nil {
		return nil, err
	}
	answer, err := http.ReadResponse(conn.buffer.Reader, request)
	if err != nil || answer.StatusCode == http.StatusOK {
		return answer, err
	}
	defer answer.Body.Close()
	var refusal api.Session
	if json.NewDecoder(answer.Body).Decode(&refusal) != nil || refusal.Error == nil {
		return nil, errors.New(answer.Status)
	}
	return nil, refusal.Error
}

// postAside sends a request while a statement has the usual connection. Its answer holds nothing.
func (c *Client) postAside(ctx context.Context, path string, body io.Reader) error {
	conn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	answer, err := c.post(conn, path, body)
	if err != nil {
		return err
	}
	return answer.Body.Close()
}
