package hiveql

import (
	"maps"
	"sync"
	"time"

	"github.com/vqload/vqload/adapters/lake"
)

// spareTime is enough to get from one step of a load to the next, and too
// short for the session to expire.
const spareTime = 5 * time.Second

// spare keeps one session for a moment, since a new one is slow to start. It is
// no pool: Spark remembers a table's files for as long as a session lasts, so
// one that has read or written a user's table is never kept.
type spare struct {
	mu         sync.Mutex
	conn       lake.Conn
	parameters map[string]string
	expiry     *time.Timer
}

// take returns nil unless the session has just these parameters.
func (s *spare) take(parameters map[string]string) (conn lake.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil && maps.Equal(s.parameters, parameters) {
		s.expiry.Stop()
		conn, s.conn = s.conn, nil
	}
	return conn
}

// keep replaces the session, or with nil only closes it.
func (s *spare) keep(conn lake.Conn, parameters map[string]string) {
	s.mu.Lock()
	old := s.conn
	if old != nil {
		s.expiry.Stop()
	}
	s.conn, s.parameters = conn, parameters
	if conn != nil {
		s.expiry = time.AfterFunc(spareTime, func() { s.keep(nil, nil) })
	}
	s.mu.Unlock()
	if old != nil {
		// It is idle, so nothing is lost if this fails.
		_ = old.Close()
	}
}
