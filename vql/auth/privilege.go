package auth

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/vqload/vqload/vql/catalog"
)

// Privilege is something that a user may be allowed.
type Privilege string

// The privileges.
const (
	// Administer covers everything that reaches the server's files, secrets and settings.
	Administer Privilege = "ADMIN"
	Connect    Privilege = "CONNECT"
	Read       Privilege = "READ"
	Write      Privilege = "WRITE"
)

// Need is a privilege on a view or, when On has no Name, on a database. Administer has no object.
type Need struct {
	Privilege Privilege
	On        catalog.Name
}

// On returns the need for the privilege on a view.
func (p Privilege) On(view catalog.Name) Need { return Need{p, view} }

// OnDatabase returns the need for the privilege on a whole database.
func (p Privilege) OnDatabase(name string) Need { return Need{p, catalog.Name{Database: name}} }

// ErrDenied is wrapped by the error for a missing privilege.
var ErrDenied = errors.New("permission denied")

// User is who runs a session.
type User interface {
	Name() string
	// Allow returns nil if the user has the privilege, and else an error that says what is missing.
	Allow(ctx context.Context, need Need) error
}

// RequireAdministrator fails unless a user may do anything.
func RequireAdministrator(ctx context.Context, user User) error {
	return user.Allow(ctx, Need{Privilege: Administer})
}

// IsAdministrator reports whether a user may do anything.
func IsAdministrator(ctx context.Context, user User) bool {
	return RequireAdministrator(ctx, user) == nil
}

// Owner is whoever can write the home folder. It has no account, and may do anything.
type Owner struct {
	// Alias is its name in the history. The default is the operating system's name for the user.
	Alias string
}

// Name is for the history.
func (o Owner) Name() string {
	return cmp.Or(o.Alias, os.Getenv("USER"), os.Getenv("USERNAME"), Admin)
}

// Allow allows everything.
func (Owner) Allow(context.Context, Need) error { return nil }
