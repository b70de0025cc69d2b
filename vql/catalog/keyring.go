package catalog

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// KeyVariable names the environment variable that stands in for the key file.
const KeyVariable = "VQLOAD_SECRET_KEY"

// keyring is the path of the key file. The variable may hold that file's text.
type keyring string

func newCipher(key string) (cipher.AEAD, error) {
	derived, err := hkdf.Key(sha256.New, []byte(strings.TrimSpace(key)), nil, "vqload data sources", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (k keyring) seal(plain []byte, of Name) (sealed []byte, err error) {
	key := os.Getenv(KeyVariable)
	if key == "" {
		key, err = k.readOrMake()
		if err != nil {
			return nil, fmt.Errorf("the key of data source secrets: %w", err)
		}
	}
	aead, err := newCipher(key)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, plain, []byte(of.String())), nil
}

func (k keyring) readOrMake() (string, error) {
	// Were two processes to make a key each, one's secrets would be lost.
	lock := flock.New(string(k) + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	key, err := os.ReadFile(string(k))
	if errors.Is(err, fs.ErrNotExist) {
		key = []byte(rand.Text() + rand.Text() + "\n")
		err = renameio.WriteFile(string(k), key, 0o600)
	}
	return string(key), err
}

// open tries both keys, since the variable may be newer than a data source.
func (k keyring) open(sealed []byte, of Name) ([]byte, error) {
	saved, err := os.ReadFile(string(k))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, key := range []string{os.Getenv(KeyVariable), string(saved)} {
		aead, err := newCipher(key)
		if err != nil {
			return nil, err
		}
		if plain, err := aead.Open(nil, nil, sealed, []byte(of.String())); err == nil {
			return plain, nil
		}
	}
	return nil, fmt.Errorf("data source %s was encrypted with another key; put that key in %s or in %s, or define the data source again with CREATE OR REPLACE",
		of, KeyVariable, string(k))
}
