package parquet

import (
	"context"
	"sync"

	"github.com/vqload/vqload/storage"
)

// inputs opens a file once for all the readers of a scan that are in it, so
// that they share what is fetched ahead.
type inputs struct {
	ctx   context.Context
	mutex sync.Mutex
	open  map[*storedFile]*sharedInput
}

type sharedInput struct {
	reader func() (storage.Reader, error)
	users  int
}

// take returns the open file, which must then be released.
func (in *inputs) take(file *storedFile) (storage.Reader, error) {
	in.mutex.Lock()
	shared := in.open[file]
	if shared == nil {
		shared = &sharedInput{reader: sync.OnceValues(func() (storage.Reader, error) { return file.Open(in.ctx) })}
		in.open[file] = shared
	}
	shared.users++
	in.mutex.Unlock()
	return shared.reader()
}

func (in *inputs) release(file *storedFile) error {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	shared := in.open[file]
	shared.users--
	if shared.users > 0 {
		return nil
	}
	delete(in.open, file)
	reader, _ := shared.reader() // Only a file that did open is released.
	return reader.Close()
}
