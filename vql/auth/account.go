package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vqload/vqload/vql/catalog"
)

// Admin is the first administrator, who cannot be dropped or demoted.
const Admin = "admin"

// Grant is a privilege on a view or, when On has no Name, on a whole database.
type Grant struct {
	Privilege string       `json:"privilege"`
	On        catalog.Name `json:"on"`
}

// Account is a user.
type Account struct {
	// ID is never reused, so a new user inherits nothing from one of the same name.
	ID          int64     `json:"-"`
	Name        string    `json:"-"`
	Admin       bool      `json:"admin,omitempty"`
	Description string    `json:"description,omitempty"`
	Created     time.Time `json:"created"`
	Grants      []Grant   `json:"grants,omitempty"`
	// Hash is empty while the user has no password, and so cannot log in.
	Hash string `json:"hash,omitempty"`
}

// Has reports whether a privilege was granted on a view or on its database.
func (a *Account) Has(privilege string, on catalog.Name) bool {
	return a.Admin || slices.Contains(a.Grants, Grant{privilege, on}) ||
		slices.Contains(a.Grants, Grant{privilege, catalog.Name{Database: on.Database}})
}

// Get finds a user by name, in any letter case.
func (s *Store) Get(ctx context.Context, name string) (Account, error) {
	return getAccount(ctx, s.storage, name)
}

func getAccount(ctx context.Context, storage Storage, name string) (Account, error) {
	account, found, err := storage.ByName(ctx, name)
	if err == nil && !found {
		err = fmt.Errorf("user %s %w", name, catalog.ErrNotFound)
	}
	return account, err
}

// Hashes returns each user's password hash, by ID.
func (s *Store) Hashes(ctx context.Context) (map[int64]string, error) {
	accounts, err := s.List(ctx)
	hashes := map[int64]string{}
	for _, account := range accounts {
		hashes[account.ID] = account.Hash
	}
	return hashes, err
}

// Put changes a user or makes one. For a new user, change gets an account with
// no ID. Change must not write any state.
func (s *Store) Put(ctx context.Context, name string, change func(*Account) error) error {
	return s.storage.Transact(ctx, func(tx Storage) error {
		account, found, err := tx.ByName(ctx, name)
		if err != nil {
			return err
		}
		if !found {
			account = Account{Name: name, Created: time.Now()}
		}
		if err := change(&account); err != nil {
			return err
		}
		account.Admin = account.Admin || account.Name == Admin
		return tx.SaveAccount(ctx, account)
	})
}

// Drop removes a user.
func (s *Store) Drop(ctx context.Context, account Account) error {
	if account.Name == Admin {
		return errors.New("the user admin cannot be dropped; give it a password that nobody knows instead")
	}
	return s.storage.DeleteAccount(ctx, account.ID)
}

// Forget revokes the grants on views and databases that were dropped, so that
// they do not pass to others of the same name.
func (s *Store) Forget(ctx context.Context, dropped []catalog.Ref) error {
	isGone := func(grant Grant) bool {
		view := catalog.Ref{Kind: catalog.KindView, Name: grant.On}
		return slices.Contains(dropped, view) || slices.Contains(dropped, catalog.DatabaseRef(grant.On.Database))
	}
	return s.storage.Transact(ctx, func(tx Storage) error {
		accounts, err := tx.List(ctx)
		for _, account := range accounts {
			if err == nil && slices.ContainsFunc(account.Grants, isGone) {
				account.Grants = slices.DeleteFunc(account.Grants, isGone)
				err = tx.SaveAccount(ctx, account)
			}
		}
		return err
	})
}
