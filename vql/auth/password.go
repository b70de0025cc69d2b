package auth

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
)

const (
	hashForm = "pbkdf2-sha256 %d %s %x"
	rounds   = 600_000
)

// Hash returns what is stored for a password.
func Hash(password string) (string, error) {
	if password == "" || strings.Contains(password, "\x00") {
		return "", errors.New("a password cannot be empty or hold a NUL character")
	}
	salt := rand.Text()
	key, err := pbkdf2.Key(sha256.New, password, []byte(salt), rounds, sha256.Size)
	return fmt.Sprintf(hashForm, rounds, salt, key), err
}

// Matches takes as long without a hash as with one, so its time does not tell
// which users exist.
func Matches(hash, password string) bool {
	cost, salt, stored := rounds, "", []byte(nil)
	_, unreadable := fmt.Sscanf(hash, hashForm, &cost, &salt, &stored)
	key, err := pbkdf2.Key(sha256.New, password, []byte(salt), cost, sha256.Size)
	return unreadable == nil && err == nil && subtle.ConstantTimeCompare(key, stored) == 1
}
