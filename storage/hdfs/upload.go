package hdfs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/internal/remote"
)

const (
	partSize = 4 << 20
	// pieceSize keeps each write short, as the client notices a failed
	// acknowledgement only at the start of the next one.
	pieceSize = 128 << 10
	// tailSize is how much of what was sent is kept for sending again. It
	// covers one piece, and the eight packets of 64 KiB that may be on the way.
	tailSize = 1 << 20
)

var errRecovering = errors.New("the NameNode has not yet recovered the file's last block; check the DataNodes")

// Create writes to a hidden sibling of target, which Commit renames.
func (s *Store) Create(ctx context.Context, target string, options storage.CreateOptions) (storage.Writer, error) {
	u := &upload{store: s, target: target, temporary: storage.UnfinishedPath(target, options.Tag), options: options}
	if err := s.do(ctx, u.create); err != nil {
		return nil, u.Explain(err)
	}
	return remote.NewWriter(ctx, u, remote.Parts{Size: partSize, Underway: 5 * partSize, InOrder: true}), nil
}

type upload struct {
	store             *Store
	target, temporary string
	options           storage.CreateOptions
	published         bool

	// busy guards the rest against a try that is still running after its
	// context has ended.
	busy sync.Mutex
	file *hdfs.FileWriter // nil after a failure
	sent int64            // the length of the parts that were sent
	tail []byte           // their last bytes
}

func (u *upload) Explain(err error) error { return u.store.explain("write", u.target, err) }

func (u *upload) create(client *hdfs.Client) error {
	config := u.store.config
	fileMode, folderMode := 0o666&^config.umask, 0o777&^config.umask
	if u.options.Private {
		fileMode, folderMode = 0o600, 0o700
	}
	nearest, made, err := makeFolders(client, path.Dir(u.target), folderMode)
	switch {
	case err != nil:
		return err
	case isErasureCoded(nearest):
		return errErasureCoded
	case !made:
		switch old, err := client.Stat(u.target); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case old.IsDir():
			return storage.ErrIsFolder
		case !u.options.Private:
			fileMode = old.Mode().Perm()
		}
	}
	defaults, err := client.ServerDefaults()
	if err != nil {
		return err
	}
	replication, blockSize := cmp.Or(config.replication, defaults.Replication), cmp.Or(config.blockSize, defaults.BlockSize)
	u.file, err = client.CreateFile(u.temporary, replication, blockSize, fileMode)
	if errors.Is(err, fs.ErrExist) { // The name is random, so an earlier try made it.
		err = client.Remove(u.temporary)
		if err == nil {
			u.file, err = client.CreateFile(u.temporary, replication, blockSize, fileMode)
		}
	}
	return err
}

func (u *upload) Send(ctx context.Context, part remote.Part) error {
	_, err := ask(ctx, u.store, func(client *hdfs.Client) (struct{}, error) {
		u.busy.Lock()
		defer u.busy.Unlock()
		if err := u.write(ctx, client, part); err != nil {
			u.file = nil
			return struct{}{}, err
		}
		u.sent += int64(len(part.Data))
		u.tail = append(u.tail[:0], part.Data[max(0, len(part.Data)-tailSize):]...)
		return struct{}{}, nil
	})
	return err
}

func (u *upload) write(ctx context.Context, client *hdfs.Client, part remote.Part) (err error) {
	pending := [][]byte{part.Data}
	if u.file == nil {
		pending, err = u.resume(client, part)
		if err != nil {
			return err
		}
		if pending == nil {
			return nil
		}
	}
	for _, data := range pending {
		for piece := range slices.Chunk(data, pieceSize) {
			if _, err := u.file.Write(piece); err != nil {
				return err
			}
		}
	}
	if part.Last {
		return closeFile(ctx, u.file)
	}
	return nil
}

// resume mends a broken write pipeline. It has the NameNode close the file at
// the length that the DataNodes agree on, opens it for appending, and returns
// the bytes that are missing. A file that turns out whole stays closed.
func (u *upload) resume(client *hdfs.Client, part remote.Part) ([][]byte, error) {
	closed, err := client.RecoverLease(u.temporary)
	if err != nil {
		return nil, err
	}
	if !closed {
		return nil, errRecovering
	}
	info, err := client.Stat(u.temporary)
	if err != nil {
		return nil, err
	}
	kept := info.Size() - u.sent
	if kept < -int64(len(u.tail)) || kept > int64(len(part.Data)) {
		return nil, permanentError{
			fmt.Errorf("the DataNodes kept %d bytes of the %d that they had taken; check them and run the load again",
				info.Size(), u.sent)}
	}
	if part.Last && kept == int64(len(part.Data)) {
		return nil, nil
	}
	u.file, err = client.Append(u.temporary)
	if err != nil {
		return nil, err
	}
	if kept < 0 {
		return [][]byte{u.tail[int64(len(u.tail))+kept:], part.Data}, nil
	}
	return [][]byte{part.Data[kept:]}, nil
}

// closeFile waits while the DataNodes have the last block but have not yet
// told the NameNode. Until then the file is open and its length is wrong.
//
// It soon leaves the rest to resume. Only the first Close names the last block,
// and the NameNode drops that if the block before is unreported too. No later
// Close can then succeed.
func closeFile(ctx context.Context, file interface{ Close() error }) error {
	for pause := 2 * time.Millisecond; ; pause *= 2 {
		err := file.Close()
		if !hdfs.IsErrReplicating(err) || pause > time.Second/2 {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (u *upload) Publish(ctx context.Context) error {
	info, err := u.store.stat(ctx, u.temporary)
	if err != nil {
		return err
	}
	if info.Size() != u.sent {
		return fmt.Errorf("HDFS holds %d bytes of the %d that were written; check the DataNodes and run the load again",
			info.Size(), u.sent)
	}
	rename := func(ctx context.Context) error {
		err := u.checkVersion(ctx)
		if err == nil {
			err = u.store.rename(ctx, u.temporary, u.target, fileID(info), u.options.Exclusive)
		}
		u.published = err == nil
		return err
	}
	if !u.options.IsConditional() {
		return rename(ctx)
	}
	// HDFS has no rename with a condition.
	return u.store.WithLock(ctx, u.target, cmp.Or(u.options.Tag, rand.Text()), rename)
}

// checkVersion opens the file, since only that shows what another program is still appending.
func (u *upload) checkVersion(ctx context.Context) error {
	if u.options.IfVersion == "" {
		return nil
	}
	old, err := ask(ctx, u.store, func(client *hdfs.Client) (*pinnedFile, error) { return pin(client, u.target) })
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errErasureCoded) {
		// It can be replaced, though it cannot be read.
		old = &pinnedFile{}
		old.info, err = u.store.stat(ctx, u.target)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return u.options.Conflict("")
	}
	if err != nil {
		return err
	}
	return u.options.Conflict(versionOf(old.info))
}

func (u *upload) Discard(ctx context.Context) error {
	if u.published {
		return nil
	}
	go func() {
		u.busy.Lock()
		defer u.busy.Unlock()
		if u.file != nil {
			_ = storage.Safely(u.file.Abandon) // This only frees the connection to the DataNode.
		}
	}()
	return u.store.Remove(ctx, u.temporary)
}
