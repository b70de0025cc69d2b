package faults

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// tripwire counts the requests that pass its proxies, and acts at one of them.
// That reaches moments, such as a commit, which are too short for a timer.
type tripwire struct {
	mu          sync.Mutex
	requests    int
	at          int
	late        bool
	act         func()
	connections []net.Conn
}

// arm acts at a request: before the server gets it or, when late, after the
// server has answered but before the client hears of it.
func (w *tripwire) arm(at int, late bool, act func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests, w.at, w.late, w.act = 0, at, late, act
}

// disarm returns the number of requests since it was last armed or disarmed.
func (w *tripwire) disarm() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.requests
	w.requests, w.act = 0, nil
	return seen
}

func (w *tripwire) count() (act func(), late bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests++
	if w.requests == w.at {
		return w.act, w.late
	}
	return nil, false
}

// cut closes every connection.
func (w *tripwire) cut() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, connection := range w.connections {
		_ = connection.Close()
	}
	w.connections = nil
}

// before returns the address of a proxy in front of a server.
func (w *tripwire) before(t *testing.T, server string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = listener.Close()
		w.cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go w.relay(client, server)
		}
	}()
	return listener.Addr().String()
}

func (w *tripwire) relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	w.mu.Lock()
	w.connections = append(w.connections, client, server)
	w.mu.Unlock()

	// A request starts where the client speaks after the server.
	var midRequest atomic.Bool
	var pending atomic.Pointer[func()]
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, tap{server, func() {
			midRequest.Store(false)
			if act := pending.Swap(nil); act != nil {
				(*act)()
			}
		}})
	}()
	_, _ = io.Copy(server, tap{client, func() {
		if midRequest.Swap(true) {
			return
		}
		if act, late := w.count(); act != nil && late {
			pending.Store(&act)
		} else if act != nil {
			act()
		}
	}})
}

// tap calls a function before it hands on what it read.
type tap struct {
	from io.Reader
	call func()
}

func (t tap) Read(p []byte) (int, error) {
	n, err := t.from.Read(p)
	if n > 0 {
		t.call()
	}
	return n, err
}
