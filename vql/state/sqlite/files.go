package sqlite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	javaproperties "github.com/magiconair/properties"
	"github.com/zeebo/xxh3"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage/local"
)

// propertiesFile is read on each use, so an edit by hand holds for the next load.
type propertiesFile string

func (f propertiesFile) Location() string { return string(f) }

func (f propertiesFile) parse() (*javaproperties.Properties, error) {
	file, err := properties.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		file, err = javaproperties.NewProperties(), nil
		file.DisableExpansion = true
	}
	return file, err
}

func (f propertiesFile) Read() (map[string]string, error) {
	file, err := f.parse()
	if err != nil {
		return nil, err
	}
	return file.Map(), nil
}

// Update keeps the file's order and comments.
func (f propertiesFile) Update(change func(values map[string]string) error) error {
	return withFileLock(string(f), func() error {
		file, err := f.parse()
		if err != nil {
			return err
		}
		values := file.Map()
		if err := change(values); err != nil {
			return err
		}
		for _, name := range file.Keys() {
			_, isKept := values[name]
			if !isKept {
				file.Delete(name)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			file.MustSet(name, values[name])
		}
		var text bytes.Buffer
		if _, err := file.WriteComment(&text, "# ", javaproperties.UTF8); err != nil {
			return err
		}
		if err := renameio.WriteFile(string(f), text.Bytes(), 0o600); err != nil {
			return fmt.Errorf("save the properties: %w", err)
		}
		return nil
	})
}

type keyFile string

func (f keyFile) Location() string { return string(f) }

func (f keyFile) Read() (string, error) {
	key, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(key), err
}

func (f keyFile) ReadOrSet(key string) (string, error) {
	// If two processes each stored a key, the secrets of one would be lost.
	err := withFileLock(string(f), func() error {
		stored, err := os.ReadFile(string(f))
		if errors.Is(err, fs.ErrNotExist) {
			return renameio.WriteFile(string(f), []byte(key), 0o600)
		}
		key = string(stored)
		return err
	})
	return key, err
}

// lockFolder has a file for each lock. Releasing a lock removes its file,
// unless the lock was shared.
type lockFolder string

func (f lockFolder) path(name string) string {
	return filepath.Join(string(f), fmt.Sprintf("%x", xxh3.HashString128(name).Bytes()))
}

func (f lockFolder) Try(name string) (release func(), err error) { return local.TryLock(f.path(name)) }

func (f lockFolder) Wait(ctx context.Context, name string, waiting func()) (release func(), err error) {
	return poll(ctx, waiting, func() (func(), error) { return f.Try(name) })
}

func (f lockFolder) Share(ctx context.Context, name string) (release func(), err error) {
	return poll(ctx, func() {}, func() (func(), error) { return tryShare(f.path(name)) })
}

func tryShare(path string) (release func(), err error) {
	lock := flock.New(path)
	taken, err := lock.TryRLock()
	if !taken {
		return nil, err
	}
	// The last holder may have removed the file since it was opened.
	held, errHeld := lock.Stat()
	named, errNamed := os.Stat(path)
	if errHeld != nil || errNamed != nil || !os.SameFile(held, named) {
		return nil, lock.Close()
	}
	return func() { _ = lock.Close() }, nil
}

// poll calls try until it gets a lock, since a blocking flock cannot be cancelled.
func poll(ctx context.Context, waiting func(), try func() (func(), error)) (release func(), err error) {
	const pause, triesBeforeNotice = 10 * time.Millisecond, 50
	for tries := 0; ; tries++ {
		release, err := try()
		if release != nil || err != nil {
			return release, err
		}
		if tries == triesBeforeNotice {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// lockFile takes the lock that guards a file, which older versions take too.
func lockFile(path string) (*flock.Flock, error) {
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return lock, nil
}

func withFileLock(path string, run func() error) error {
	lock, err := lockFile(path)
	if err != nil {
		return err
	}
	defer lock.Close()
	return run()
}
