package stores

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/azure"
	"github.com/vqload/vqload/storage/hdfs"
	"github.com/vqload/vqload/storage/s3"
)

const defaultCacheSize = 20

// Pool caches the clients of remote stores. A process needs one.
type Pool struct {
	s3    cache[s3.Config]
	hdfs  cache[hdfs.Config]
	azure cache[azure.Config]
}

// NewPool returns an empty pool. It connects to nothing until it is asked to.
func NewPool() *Pool { return &Pool{} }

// Close drops every connection.
func (p *Pool) Close() error { return errors.Join(p.s3.close(), p.hdfs.close(), p.azure.close()) }

type client interface {
	storage.Store
	io.Closer
}

// cache keeps the clients that were used last. One that drops out stays usable
// by whoever holds it, and lets go of its connections by itself.
type cache[Config comparable] struct {
	mutex   sync.Mutex
	entries []entry[Config] // the latest comes first
}

type entry[Config comparable] struct {
	config Config
	client client
}

func (c *cache[Config]) get(config Config, size int, open func() (client, error)) (storage.Store, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	found := entry[Config]{config: config}
	if i := slices.IndexFunc(c.entries, func(e entry[Config]) bool { return e.config == config }); i >= 0 {
		found = c.entries[i]
		c.entries = slices.Delete(c.entries, i, i+1)
	} else {
		var err error
		found.client, err = open()
		if err != nil {
			return nil, err
		}
	}
	c.entries = slices.Insert(c.entries, 0, found)
	c.entries = slices.Delete(c.entries, min(max(size, 0), len(c.entries)), len(c.entries))
	return found.client, nil
}

func (c *cache[Config]) close() (err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, e := range c.entries {
		err = errors.Join(err, e.client.Close())
	}
	c.entries = nil
	return err
}
