package main

import (
	"bytes"
	"io"
	"net"
	"sync"
	"time"
)

// distance is a proxy that holds back what a server sends. It limits no bandwidth.
type distance struct {
	server string
	delay  time.Duration
	// from and to, if set, are texts of one length. The first becomes the second in each reply.
	from, to string
}

// listen serves until the benchmark ends, and returns the proxy's address.
func (b *bench) listen(address string, d distance) string {
	listener, err := net.Listen("tcp", address)
	b.must(err)
	b.Cleanup(func() { b.must(listener.Close()) })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go d.relay(client)
		}
	}()
	return listener.Addr().String()
}

type packet struct {
	buffer [256 << 10]byte
	data   []byte
	due    time.Time
}

var packets = sync.Pool{New: func() any { return new(packet) }}

func (d distance) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", d.server)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	underWay := make(chan *packet, 256)
	go func() {
		defer close(underWay)
		for {
			p := packets.Get().(*packet)
			n, err := server.Read(p.buffer[:])
			p.data, p.due = p.buffer[:n], time.Now().Add(d.delay)
			if d.from != "" {
				p.data = bytes.ReplaceAll(p.data, []byte(d.from), []byte(d.to))
			}
			underWay <- p
			if err != nil {
				return
			}
		}
	}()
	for p := range underWay {
		time.Sleep(time.Until(p.due))
		// A client that has gone ends the server's side too.
		_, _ = client.Write(p.data)
		packets.Put(p)
	}
}
