package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/vqload/vqload/storage"
)

// Create writes to a hidden sibling of path, which Commit renames. A file that
// is replaced keeps its permission bits, and a symbolic link is written through.
func (Store) Create(ctx context.Context, path string, options storage.CreateOptions) (storage.Writer, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	fileMode, folderMode := fs.FileMode(0o666), fs.FileMode(0o777)
	if options.Private {
		fileMode, folderMode = 0o600, 0o700
	}
	path = followLink(path)
	old, err := os.Stat(path)
	replaces := err == nil
	switch {
	case replaces && old.IsDir():
		return nil, explain("write", path, storage.ErrIsFolder)
	case replaces && !old.Mode().IsRegular():
		return nil, explain("write", path, errors.New("it is a pipe or a device; name a regular file"))
	case replaces && !options.Private:
		fileMode = old.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(path), folderMode); err != nil {
		return nil, explain("create the folder", filepath.Dir(path), err)
	}
	file, err := os.OpenFile(storage.UnfinishedPath(path, options.Tag), os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return nil, explain("write", path, err)
	}
	w := &writer{ctx: ctx, file: file, path: path, options: options}
	if replaces {
		// The umask may have cleared some of the old bits.
		if err := file.Chmod(fileMode); err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, fs.ErrPermission) {
			return nil, errors.Join(explain("write", path, err), w.Abort())
		}
	}
	return w, nil
}

func followLink(path string) string {
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			return target
		}
	}
	return path
}

const writebackStep = 4 << 20

type writer struct {
	ctx      context.Context
	file     *os.File
	path     string
	options  storage.CreateOptions
	failure  error // the first failed write, which also fails Commit
	finished bool
	// written and started count the bytes taken, and those that the disk was told of.
	written, started int64
}

func (w *writer) usable() error {
	switch {
	case w.finished:
		return explain("write", w.path, storage.ErrFinished)
	case w.failure != nil:
		return w.failure
	}
	return w.ctx.Err()
}

func (w *writer) Write(p []byte) (int, error) {
	if err := w.usable(); err != nil {
		return 0, err
	}
	n, err := w.file.Write(p)
	if err != nil {
		w.failure = explain("write", w.path, err)
	}
	w.written += int64(n)
	// Whole steps only: a page that is on its way to the disk can hold up the next write to it.
	if end := w.written &^ (writebackStep - 1); end > w.started && !w.options.Scratch {
		startWriteback(w.file, w.started, end-w.started)
		w.started = end
	}
	return n, w.failure
}

func (w *writer) Commit() error {
	if err := w.usable(); err != nil {
		return errors.Join(err, w.Abort())
	}
	if err := w.publish(); err != nil {
		return errors.Join(explain("write", w.path, err), w.Abort())
	}
	w.finished = true
	if w.options.Scratch {
		return nil
	}
	return syncFolder(filepath.Dir(w.path))
}

func (w *writer) publish() error {
	if !w.options.Scratch {
		if err := w.file.Sync(); err != nil {
			return err
		}
	}
	if err := w.file.Close(); err != nil {
		return err
	}
	if w.options.Exclusive {
		return renameExclusive(w.file.Name(), w.path)
	}
	if w.options.IfVersion != "" {
		return Store{}.WithLock(w.ctx, w.path, w.options.Tag, w.replaceVersion)
	}
	return os.Rename(w.file.Name(), w.path)
}

// replaceVersion needs the lock. Other programs do not take that, so it looks at the last moment.
func (w *writer) replaceVersion(ctx context.Context) error {
	if err := awaitClose(ctx, w.path); err != nil {
		return err
	}
	old, err := Store{}.Stat(ctx, w.path)
	if err != nil && !isMissing(err) {
		return err
	}
	if err := w.options.Conflict(old.Version); err != nil {
		return err
	}
	return os.Rename(w.file.Name(), w.path)
}

func (w *writer) Abort() error {
	if w.finished {
		return nil
	}
	w.finished = true
	_ = w.file.Close() // Its content no longer matters.
	if err := os.Remove(w.file.Name()); err != nil && !isMissing(err) {
		return explain("delete", w.file.Name(), err)
	}
	return nil
}

// renameByLink refuses to replace to. A hard link does that in one step; for
// folders, and on file systems without links, it has to look first.
func renameByLink(from, to string) error {
	if err := os.Link(from, to); err == nil {
		return os.Remove(from)
	}
	if _, err := os.Lstat(to); err == nil {
		return fs.ErrExist
	}
	return os.Rename(from, to)
}

// syncFolder makes a rename survive a power cut, where the folder allows it:
// some file systems cannot flush one, and a drop box cannot be opened.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err == nil {
		err = errors.Join(folder.Sync(), folder.Close())
	}
	if err == nil || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return explain("flush the folder", path, err)
}
