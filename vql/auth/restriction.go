package auth

import (
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/vql/catalog"
)

// Restriction is a policy or a rule that vqload cannot enforce. It shuts users
// out until it is waived.
type Restriction struct {
	Name, Kind string
	// Users are names, since a user may be made later. There are none in a
	// restriction on everyone who is not an administrator.
	Users []string
	// WaivedFor names the accounts that are exempt.
	WaivedFor []string
}

// everyone is the user that is stored for a restriction with no Users.
const everyone = ""

// Restrict stores a restriction. Earlier waivers of its name lapse.
func (s *Store) Restrict(ctx context.Context, r Restriction) error {
	if len(r.Users) == 0 {
		r.Users = []string{everyone}
	}
	return s.storage.Transact(ctx, func(tx Storage) error {
		for _, user := range r.Users {
			if err := tx.AddRestriction(ctx, r.Name, r.Kind, user); err != nil {
				return err
			}
		}
		return tx.DeleteWaivers(ctx, r.Name)
	})
}

// Restrictions returns them all, by name.
func (s *Store) Restrictions(ctx context.Context) ([]Restriction, error) {
	all, err := s.storage.Restrictions(ctx)
	for i, r := range all {
		if slices.Contains(r.Users, everyone) {
			all[i].Users = []string{}
		}
	}
	return all, err
}

// RestrictionsOn returns those that shut a user out, unless it is an administrator.
func (s *Store) RestrictionsOn(ctx context.Context, account Account) ([]Restriction, error) {
	found, err := s.storage.Restrictions(ctx, everyone, account.Name)
	return slices.DeleteFunc(found, func(r Restriction) bool { return slices.Contains(r.WaivedFor, account.Name) }), err
}

// Waive lifts the restrictions of a name for one user, or for all when that is empty.
func (s *Store) Waive(ctx context.Context, name, user string) error {
	return s.storage.Transact(ctx, func(tx Storage) error {
		all, err := tx.Restrictions(ctx)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(all, func(r Restriction) bool { return r.Name == name }) {
			return fmt.Errorf("restriction %s %w; LIST RESTRICTIONS names those that do", name, catalog.ErrNotFound)
		}
		if user == everyone {
			return tx.DeleteRestrictions(ctx, name)
		}
		account, err := getAccount(ctx, tx, user)
		if err != nil {
			return err
		}
		return tx.AddWaiver(ctx, name, account.ID)
	})
}
