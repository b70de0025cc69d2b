package server

import (
	"context"
	"net"
)

// handOver is a listener for the HTTP connections that arrive on the PostgreSQL port.
type handOver struct {
	address net.Addr
	conns   chan net.Conn
	open    context.Context
	close   context.CancelFunc
}

func newHandOver(address net.Addr) *handOver {
	open, cancel := context.WithCancel(context.Background())
	return &handOver{address, make(chan net.Conn), open, cancel}
}

func (h *handOver) offer(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.open.Done():
		_ = conn.Close()
	}
}

func (h *handOver) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.open.Done():
		return nil, net.ErrClosed
	}
}

func (h *handOver) Close() error {
	h.close()
	return nil
}

func (h *handOver) Addr() net.Addr { return h.address }
