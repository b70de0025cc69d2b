package sqlite

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/google/renameio/v2"
	javaproperties "github.com/magiconair/properties"

	"github.com/vqload/vqload/properties"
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
