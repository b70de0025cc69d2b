// Package hdfs is the store for Hadoop's file system, reached over its own
// protocol with no Hadoop client installed.
package hdfs

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/colinmarc/hdfs/v2"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/internal/remote"
)

// Store is one cluster, as one user.
type Store struct {
	config  Config
	retrier *remote.Retrier

	// A client sends one request at a time. The first does all the work, except
	// that files which are opened at once take turns on all of them.
	connections   [4]connection
	opening, turn atomic.Int64

	// renaming joins "does it exist?" and the rename into one step within this
	// process. The client can only ask for a rename that replaces.
	renaming sync.Mutex

	// recent is the file that was opened last, unless something was described since.
	recent atomic.Pointer[pinnedFile]
}

var (
	_ storage.Store     = (*Store)(nil)
	_ storage.Abandoner = (*Store)(nil)
	_ storage.Walker    = (*Store)(nil)
	_ storage.Reopener  = (*Store)(nil)
)

// New returns a store that connects on first use.
func New(config Config) *Store {
	return &Store{config: config, retrier: remote.NewRetrier(config.patience, classify)}
}

// Close ends the connections. It does not wait for a server that hangs.
func (s *Store) Close() error {
	s.recent.Store(nil)
	for i := range s.connections {
		go s.connections[i].close()
	}
	return nil
}

// do retries an operation. A try that is under way is seen through, so that
// no change lands after its failure was reported.
func (s *Store) do(ctx context.Context, operation func(*hdfs.Client) error) error {
	return s.retrier.Do(ctx, func() error {
		client, err := interruptible(ctx, func() (*hdfs.Client, error) { return s.client(0) })
		if err != nil {
			return err
		}
		return operation(client)
	})
}

// ask retries a question, and stops waiting for the answer when ctx ends.
func ask[Answer any](ctx context.Context, s *Store, question func(*hdfs.Client) (Answer, error)) (answer Answer, err error) {
	err = s.do(ctx, func(client *hdfs.Client) (err error) {
		answer, err = interruptible(ctx, func() (Answer, error) { return question(client) })
		return err
	})
	return answer, err
}

// interruptible leaves work behind when ctx ends, as the client knows no
// contexts. The stall timeout ends it later.
func interruptible[Result any](ctx context.Context, work func() (Result, error)) (Result, error) {
	var result, none Result
	done := make(chan error, 1)
	go func() {
		done <- storage.Safely(func() (err error) {
			result, err = work()
			return err
		})
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (s *Store) stat(ctx context.Context, path string) (fs.FileInfo, error) {
	return ask(ctx, s, func(client *hdfs.Client) (fs.FileInfo, error) { return client.Stat(path) })
}

// readDir lists a missing folder as empty.
func (s *Store) readDir(ctx context.Context, dir string) ([]fs.FileInfo, error) {
	children, err := ask(ctx, s, func(client *hdfs.Client) ([]fs.FileInfo, error) {
		folder, err := client.Open(dir)
		if err != nil || !folder.Stat().IsDir() {
			return nil, err
		}
		return folder.Readdir(0)
	})
	err = s.explain("list", dir, err)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return children, err
}

// Stat describes a file or a folder.
func (s *Store) Stat(ctx context.Context, path string) (storage.Entry, error) {
	info, err := s.stat(ctx, path)
	if err != nil {
		return storage.Entry{}, s.explain("read", path, err)
	}
	return s.describe(path, info), nil
}

func (s *Store) describe(path string, info fs.FileInfo) storage.Entry {
	// Whoever opens this entry must find out anew whether the file is being written.
	s.recent.Store(nil)
	entry := storage.EntryOf(path, info)
	entry.Version = versionOf(info)
	return entry
}

// List returns every file below dir.
func (s *Store) List(ctx context.Context, dir string) ([]storage.Entry, error) {
	return s.Walk(ctx, dir, func(string) bool { return true })
}

// Walk returns the wanted files below dir.
func (s *Store) Walk(ctx context.Context, dir string, want func(string) bool) ([]storage.Entry, error) {
	var entries []storage.Entry
	for folders := []string{dir}; len(folders) > 0; folders = folders[1:] {
		children, err := s.readDir(ctx, folders[0])
		if err != nil {
			return nil, err
		}
		for _, child := range children {
			switch below := path.Join(folders[0], child.Name()); {
			case !want(below):
			case child.IsDir():
				folders = append(folders, below)
			default:
				entries = append(entries, s.describe(below, child))
			}
		}
	}
	return storage.SortByPath(entries), nil
}

// Rename moves a file or a folder.
func (s *Store) Rename(ctx context.Context, from, to string) error {
	source, err := s.stat(ctx, from)
	if err != nil {
		return s.explain("move", from, err)
	}
	if !strings.HasPrefix(from, remote.Below(path.Dir(to))) {
		err = s.do(ctx, func(client *hdfs.Client) error {
			_, _, err := makeFolders(client, path.Dir(to), 0o777&^s.config.umask)
			return err
		})
	}
	if err == nil {
		err = s.rename(ctx, from, to, fileID(source), true)
	}
	return s.explain("move "+from+" to", to, err)
}

// rename knows a rename whose reply was lost by finding the file's ID at to.
func (s *Store) rename(ctx context.Context, from, to string, id uint64, exclusive bool) error {
	tried := false
	return s.do(ctx, func(client *hdfs.Client) error {
		s.renaming.Lock()
		defer s.renaming.Unlock()
		if exclusive || tried {
			switch existing, err := client.Stat(to); {
			case errors.Is(err, fs.ErrNotExist):
			case err != nil:
				return err
			case tried && fileID(existing) == id:
				return nil
			case exclusive:
				return fs.ErrExist
			}
		}
		tried = true
		return client.Rename(from, to)
	})
}

func fileID(info fs.FileInfo) uint64 {
	status, _ := info.Sys().(*hdfs.FileStatus)
	return status.GetFileId()
}

// isErasureCoded also holds for a folder whose new files will be. The client
// would take their stripes for whole blocks.
func isErasureCoded(info fs.FileInfo) bool {
	status, _ := info.Sys().(*hdfs.FileStatus)
	// Policy 0 is plain replication.
	return status.GetEcPolicy().GetId() != 0
}

// makeFolders goes level by level, as HDFS gives mode to the last level only.
// It describes the nearest folder that was there.
func makeFolders(client *hdfs.Client, dir string, mode fs.FileMode) (nearest fs.FileInfo, made bool, err error) {
	nearest, err = client.Stat(dir)
	if !errors.Is(err, fs.ErrNotExist) || dir == path.Dir(dir) {
		return nearest, false, err
	}
	nearest, _, err = makeFolders(client, path.Dir(dir), mode)
	if err != nil {
		return nil, false, err
	}
	return nearest, true, client.MkdirAll(dir, mode)
}

// Remove deletes a file or a folder, bypassing the trash.
func (s *Store) Remove(ctx context.Context, path string) error {
	err := s.explain("delete", path, s.do(ctx, func(client *hdfs.Client) error { return client.RemoveAll(path) }))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Abandon deletes the unfinished copies of target that carry tag, and that tag's lock.
func (s *Store) Abandon(ctx context.Context, target, tag string) error {
	siblings, err := s.startingWith(ctx, storage.UnfinishedPrefix(target, tag))
	for _, sibling := range siblings {
		err = errors.Join(err, s.Remove(ctx, sibling.Path))
	}
	return err
}

// startingWith returns the files and folders of one folder whose paths start with prefix.
func (s *Store) startingWith(ctx context.Context, prefix string) (entries []storage.Entry, _ error) {
	dir, start := path.Split(prefix)
	children, err := s.readDir(ctx, path.Clean(dir))
	for _, child := range children {
		if strings.HasPrefix(child.Name(), start) {
			entries = append(entries, storage.EntryOf(dir+child.Name(), child))
		}
	}
	return entries, err
}

// WithLock makes a claim as a folder, which takes one request. Each new folder
// within it gives it the NameNode's time.
func (s *Store) WithLock(ctx context.Context, target, tag string, do func(context.Context) error) error {
	claim := func(ctx context.Context, claim string) error {
		err := s.do(ctx, func(client *hdfs.Client) error { return client.MkdirAll(path.Join(claim, rand.Text()), 0o777) })
		return s.explain("lock", target, err)
	}
	return remote.Lock{Stat: s.Stat, Claim: claim, Claims: s.startingWith, Withdraw: s.Remove}.Hold(ctx, target, tag, do)
}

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
