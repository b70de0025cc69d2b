package auth

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// The IDs that belong to no account.
const (
	// OwnerID stands for the Owner of the home folder.
	OwnerID = 0
	// NoAccountID stands for a user who did not exist when a view was given to them.
	NoAccountID = -1
)

// Accounts is what a Member needs of the store.
type Accounts interface {
	Get(ctx context.Context, name string) (Account, error)
	ByID(ctx context.Context, id int64) (Account, bool, error)
	RestrictionsOn(ctx context.Context, account Account) ([]Restriction, error)
}

// Member is a user with an account. Its privileges are looked up each time, so
// a change holds at once in open sessions and in queued statements.
type Member struct {
	accounts Accounts
	id       int64
	name     string
	// hash is that of the password that it logged in with. It is empty for the owner of a view or a job.
	hash string
}

// NewMember returns the user of an account, of which it keeps the ID, the name and the hash.
func NewMember(accounts Accounts, account Account) Member {
	return Member{accounts, account.ID, account.Name, account.Hash}
}

// IDOf returns the ID of a user's account, or OwnerID.
func IDOf(user User) int64 {
	member, _ := user.(Member)
	return member.id
}

// Name is the account's name.
func (m Member) Name() string { return m.name }

// Account returns the account as it is now. It fails with ErrDenied once that is dropped.
func (m Member) Account(ctx context.Context) (Account, error) {
	account, found, err := m.accounts.ByID(ctx, m.id)
	switch {
	case err != nil || found:
		return account, err
	case m.id == NoAccountID:
		return account, fmt.Errorf("%w: the view was given to %s when there was no such user", ErrDenied, m.name)
	}
	if _, err := m.accounts.Get(ctx, m.name); err == nil {
		return account, fmt.Errorf("%w: an earlier user named %s has been dropped, and the present one inherits nothing", ErrDenied, m.name)
	}
	return account, fmt.Errorf("%w: the user %s has been dropped", ErrDenied, m.name)
}

// Allow asks for CONNECT on the database besides the privilege itself.
func (m Member) Allow(ctx context.Context, need Need) error {
	account, err := m.Account(ctx)
	if err != nil || account.Admin {
		return err
	}
	if need.Privilege == Administer {
		return fmt.Errorf("%w: this is for administrators, and %s is not one", ErrDenied, m.name)
	}
	for _, each := range []Need{Connect.OnDatabase(need.On.Database), need} {
		if !account.Has(string(each.Privilege), each.On) {
			return fmt.Errorf("%w: an administrator can allow this with ALTER USER %s GRANT %s ON %s",
				ErrDenied, m.name, each.Privilege, formatObject(each.On))
		}
	}
	if need.Privilege == Connect {
		// A user whom a restriction shuts out can still log in and learn why.
		return nil
	}
	return m.checkRestrictions(ctx, account)
}

func (m Member) checkRestrictions(ctx context.Context, account Account) error {
	restrictions, err := m.accounts.RestrictionsOn(ctx, account)
	if err != nil || len(restrictions) == 0 {
		return err
	}
	name := syntax.Name(restrictions[0].Name).Quoted()
	waiver := fmt.Sprintf("WAIVE RESTRICTION %s FOR USER %s", name, syntax.Name(m.name).Quoted())
	return fmt.Errorf("%w: vqload cannot enforce the %s %s, so %s is shut out until an administrator runs %s",
		ErrDenied, restrictions[0].Kind, name, m.name, waiver)
}

func formatObject(name catalog.Name) string {
	return strings.TrimSuffix(name.Database+"."+name.Name, ".")
}

// SessionUsers are the users that one session has logged in as. It is safe for
// concurrent use, so that a server can check a session while a statement runs.
type SessionUsers struct {
	users atomic.Pointer[[]User]
	// ownHashes has the hashes of the passwords that the session has set itself.
	ownHashes sync.Map
}

// Set replaces the users.
func (s *SessionUsers) Set(users []User) { s.users.Store(&users) }

// NoteOwnPassword keeps a password that the session sets from ending that session.
func (s *SessionUsers) NoteOwnPassword(hash string) { s.ownHashes.Store(hash, true) }

// Check fails once a user is dropped, or another session has changed its password.
func (s *SessionUsers) Check(ctx context.Context) error {
	for _, user := range *s.users.Load() {
		member, isMember := user.(Member)
		if !isMember {
			continue
		}
		account, err := member.Account(ctx)
		if err != nil {
			return err
		}
		if err := s.CheckPassword(member, account); err != nil {
			return err
		}
	}
	return nil
}

// CheckPassword fails if the account is the user's, and another session has changed its password.
func (s *SessionUsers) CheckPassword(user User, account Account) error {
	member, _ := user.(Member)
	_, isOwn := s.ownHashes.Load(account.Hash)
	if member.id != account.ID || isOwn || member.hash == "" || member.hash == account.Hash {
		return nil
	}
	return fmt.Errorf("%w: the password of %s has changed, so this session has ended; log in again", ErrDenied, member.name)
}
