package catalog

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
)

// KeyVariable names the environment variable that takes the place of the stored key.
const KeyVariable = "VQLOAD_SECRET_KEY"

// keyring encrypts with the key in KeyVariable, or else with the stored one.
// Each secret is bound to its owner's name, so it cannot be copied to another.
type keyring struct{ stored KeyStorage }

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

func (k keyring) encrypt(plain []byte, owner Name) (_ []byte, err error) {
	key := os.Getenv(KeyVariable)
	if key == "" {
		key, err = k.stored.ReadOrSet(rand.Text() + rand.Text() + "\n")
		if err != nil {
			return nil, fmt.Errorf("the key of data source secrets: %w", err)
		}
	}
	aead, err := newCipher(key)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, plain, []byte(owner.String())), nil
}

// decrypt tries both keys, since the variable may be newer than a data source.
func (k keyring) decrypt(sealed []byte, owner Name) ([]byte, error) {
	stored, err := k.stored.Read()
	if err != nil {
		return nil, err
	}
	for _, key := range []string{os.Getenv(KeyVariable), stored} {
		aead, err := newCipher(key)
		if err != nil {
			return nil, err
		}
		plain, err := aead.Open(nil, nil, sealed, []byte(owner.String()))
		if err == nil {
			return plain, nil
		}
	}
	return nil, k.wrongKey("data source "+owner.String(), "define the data source again with CREATE OR REPLACE")
}

func (k keyring) wrongKey(what, remedy string) error {
	const message = "%s was encrypted with another key; put that key in %s or in %s, or %s"
	return fmt.Errorf(message, what, KeyVariable, k.stored.Location(), remedy)
}

// sealedStatement cannot be the name of a data source, which has a database.
var sealedStatement = Name{Name: "statement"}

// Seal encrypts a statement that is kept for later, with the key of data sources.
func (c *Catalog) Seal(plain []byte) ([]byte, error) { return c.keys.encrypt(plain, sealedStatement) }

// Unseal undoes Seal.
func (c *Catalog) Unseal(sealed []byte) ([]byte, error) {
	plain, err := c.keys.decrypt(sealed, sealedStatement)
	if err != nil {
		return nil, c.keys.wrongKey("the statement", "give the statement again")
	}
	return plain, nil
}
