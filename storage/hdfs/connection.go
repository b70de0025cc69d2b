package hdfs

import (
	"runtime"
	"sync"

	"github.com/colinmarc/hdfs/v2"

	"github.com/vqload/vqload/storage"
)

// connection is a client that is made on first use.
type connection struct {
	mutex   sync.Mutex
	client  *hdfs.Client
	cleanup runtime.Cleanup
}

func (s *Store) client(turn int64) (*hdfs.Client, error) {
	c := &s.connections[turn%int64(len(s.connections))]
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.client == nil {
		client, err := s.config.connect()
		if err != nil {
			return nil, err
		}
		// A store that a cache has dropped may still be in use, so nobody else
		// knows when to end its connection.
		c.client, c.cleanup = client, runtime.AddCleanup(s, func(client *hdfs.Client) { go hangUp(client) }, client)
	}
	return c.client, nil
}

func (c *connection) close() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.client != nil {
		c.cleanup.Stop()
		hangUp(c.client)
		c.client = nil
	}
}

// hangUp ignores the error of a connection that was already cut.
func hangUp(client *hdfs.Client) { _ = storage.Safely(client.Close) }
