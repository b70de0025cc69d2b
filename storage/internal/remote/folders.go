package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/storage"
)

// Objects is a flat set of named objects. Its errors are ready for the user.
type Objects interface {
	// Head describes one object. IsDir marks one that stands for a folder.
	Head(ctx context.Context, path string) (storage.Entry, error)
	// Scan passes on the objects whose paths start with prefix, until visit returns false.
	Scan(ctx context.Context, prefix string, visit func(storage.Entry) bool) error
	Copy(ctx context.Context, from storage.Entry, to string) error
	// Touch writes an empty object, in one request.
	Touch(ctx context.Context, path string) error
	// Delete succeeds when the object is missing.
	Delete(ctx context.Context, path string) error
}

// Folders gives objects the Stat, List, Rename, Remove and WithLock of a storage.Store.
type Folders struct {
	Objects Objects
	// Root is the URI of the bucket or container.
	Root string
}

const parallelRequests = 16

// Below is how the path of everything in a folder starts.
func Below(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }

// Key is the name of the object at path.
func Key(path string) string { return strings.TrimPrefix(path, "/") }

// ErrNoRoot is wrapped when the bucket or container is missing. It does not match
// fs.ErrNotExist, which would pass for a file that is yet to be written.
var ErrNoRoot = errors.New("does not exist; create it, or check its name and the endpoint")

// UnlessNoRoot lets a clean-up succeed where nothing can have been written.
func UnlessNoRoot(err error) error {
	if errors.Is(err, ErrNoRoot) {
		return nil
	}
	return err
}

// Meanwhile starts a request, so that it shares a round trip with the next. It
// returns the way to wait for the answer.
func Meanwhile[Answer any](request func() (Answer, error)) func() (Answer, error) {
	answer := sync.OnceValues(func() (answer Answer, err error) {
		err = storage.Safely(func() (err error) {
			answer, err = request()
			return err
		})
		return answer, err
	})
	go func() { _, _ = answer() }()
	return answer
}

// Stat describes an object, or the folder that other objects imply.
func (f Folders) Stat(ctx context.Context, path string) (storage.Entry, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	holdsObjects := Meanwhile(func() (found bool, err error) {
		err = f.Objects.Scan(ctx, Below(path), func(storage.Entry) bool {
			found = true
			return false
		})
		return found, err
	})
	var missing error
	if Key(path) != "" {
		entry, err := f.Objects.Head(ctx, path)
		if !errors.Is(err, fs.ErrNotExist) {
			return entry, err
		}
		missing = err
	}
	found, err := holdsObjects()
	if err == nil && !found {
		err = missing
	}
	return storage.Entry{Path: path, IsDir: err == nil}, err
}

// List returns every file below dir.
func (f Folders) List(ctx context.Context, dir string) ([]storage.Entry, error) {
	entries, err := f.scan(ctx, dir)
	return slices.DeleteFunc(entries, isFolder), err
}

func isFolder(entry storage.Entry) bool { return entry.IsDir }

func (f Folders) scan(ctx context.Context, dir string) ([]storage.Entry, error) {
	var entries []storage.Entry
	err := f.Objects.Scan(ctx, Below(dir), func(entry storage.Entry) bool {
		entries = append(entries, entry)
		return true
	})
	if err != nil {
		return nil, err
	}
	return storage.SortByPath(entries), nil
}

// Rename copies everything before it deletes anything, so a failure loses nothing.
func (f Folders) Rename(ctx context.Context, from, to string) error {
	target := Meanwhile(func() (storage.Entry, error) { return f.Stat(ctx, to) })
	source, err := f.Stat(ctx, from)
	if err != nil {
		return err
	}
	_, err = target()
	if err == nil {
		return fmt.Errorf("cannot move %s to %s: %w", f.Root+from, f.Root+to, fs.ErrExist)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	entries := []storage.Entry{source}
	if source.IsDir {
		below, err := f.scan(ctx, from)
		if err != nil {
			return err
		}
		entries = append(entries, below...)
	}
	err = eachFile(ctx, entries, func(ctx context.Context, file storage.Entry) error {
		return f.Objects.Copy(ctx, file, to+strings.TrimPrefix(file.Path, from))
	})
	if err != nil {
		return err
	}
	return f.delete(ctx, entries)
}

// Remove deletes the object at path and all below it.
func (f Folders) Remove(ctx context.Context, path string) error {
	below := Meanwhile(func() ([]storage.Entry, error) { return f.scan(ctx, path) })
	var itself []storage.Entry
	// Deleting a missing object would leave a tombstone in a versioned bucket.
	if Key(path) != "" {
		if entry, err := f.Objects.Head(ctx, path); !errors.Is(err, fs.ErrNotExist) {
			itself = []storage.Entry{{Path: path, IsDir: entry.IsDir || err != nil}}
		}
	}
	entries, err := below()
	if err != nil {
		return UnlessNoRoot(err)
	}
	return f.delete(ctx, append(itself, entries...))
}

// delete takes folders last and deepest first, as real folders must be empty.
func (f Folders) delete(ctx context.Context, entries []storage.Entry) error {
	err := eachFile(ctx, entries, func(ctx context.Context, file storage.Entry) error {
		return f.Objects.Delete(ctx, file.Path)
	})
	for _, entry := range slices.Backward(entries) {
		if err == nil && entry.IsDir {
			err = f.Objects.Delete(ctx, entry.Path)
		}
	}
	return err
}

func eachFile(ctx context.Context, entries []storage.Entry, do func(context.Context, storage.Entry) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for _, entry := range entries {
		if !entry.IsDir {
			group.Go(func() error { return storage.Safely(func() error { return do(ctx, entry) }) })
		}
	}
	return group.Wait()
}
