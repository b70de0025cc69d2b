package auth

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/vqload/vqload/vql/catalog"
)

// ErrLogin does not say which of the two was wrong.
var ErrLogin = errors.New("the user name or the password is wrong")

// The pause after a failed login doubles from the first to the longest. An
// origin that stays away for long enough starts afresh.
const (
	firstPause   = 250 * time.Millisecond
	longestPause = 8 * time.Second
	resetAfter   = 15 * time.Minute
)

// origin is a user name, as tried from one host. The name is hashed, since a
// stranger chooses its length.
type origin struct {
	host string
	user [sha256.Size]byte
}

// attempts lets an origin try one password at a time, so that more
// connections do not guess faster.
type attempts struct {
	turn *semaphore.Weighted
	// logins.mu guards seen. Whoever has the turn may use the other fields.
	seen      time.Time
	pause     time.Duration
	notBefore time.Time
}

type logins struct {
	// hashing leaves cores for loads, however many try to log in.
	hashing *semaphore.Weighted
	key     string

	mu      sync.Mutex
	origins map[origin]*attempts
	swept   time.Time
	// verified has a quick hash of each account's last correct password. The HTTP
	// API sends the password with each request, and the stored hash is slow.
	verified map[int64][]byte
}

func newLogins() *logins {
	return &logins{
		hashing: semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2))), key: rand.Text(),
		origins: map[origin]*attempts{}, verified: map[int64][]byte{},
	}
}

// Authenticate checks a password that came from a host.
func (s *Store) Authenticate(ctx context.Context, host, name, password string) (Account, error) {
	tries := s.logins.attemptsOf(origin{host, sha256.Sum256([]byte(strings.ToLower(name)))})
	if err := tries.turn.Acquire(ctx, 1); err != nil {
		return Account{}, err
	}
	defer tries.turn.Release(1)
	if err := sleepUntil(ctx, tries.notBefore); err != nil {
		return Account{}, err
	}
	account, err := s.Get(ctx, name)
	if err != nil && !errors.Is(err, catalog.ErrNotFound) {
		return Account{}, err
	}
	isRight, err := s.logins.verify(ctx, account, password)
	if err != nil {
		return Account{}, err
	}
	if isRight {
		tries.pause = 0
		return account, nil
	}
	tries.pause = min(max(firstPause, 2*tries.pause), longestPause)
	tries.notBefore = time.Now().Add(tries.pause)
	// A client that hangs up during this pause waits before its next attempt instead.
	_ = sleepUntil(ctx, tries.notBefore)
	return Account{}, ErrLogin
}

func sleepUntil(ctx context.Context, moment time.Time) error {
	select {
	case <-time.After(time.Until(moment)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *logins) attemptsOf(from origin) *attempts {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if now.Sub(l.swept) > time.Minute {
		maps.DeleteFunc(l.origins, func(_ origin, a *attempts) bool { return now.Sub(a.seen) > resetAfter })
		l.swept = now
	}
	if l.origins[from] == nil {
		l.origins[from] = &attempts{turn: semaphore.NewWeighted(1)}
	}
	l.origins[from].seen = now
	return l.origins[from]
}

func (l *logins) verify(ctx context.Context, account Account, password string) (bool, error) {
	mac := hmac.New(sha256.New, []byte(l.key))
	mac.Write([]byte(account.Hash + "\x00" + password))
	digest := mac.Sum(nil)
	l.mu.Lock()
	known := hmac.Equal(l.verified[account.ID], digest)
	l.mu.Unlock()
	if known {
		return true, nil
	}
	if err := l.hashing.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer l.hashing.Release(1)
	if !Matches(account.Hash, password) {
		return false, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.verified[account.ID] = digest
	return true, nil
}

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
