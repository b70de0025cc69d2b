package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// administratorRole is the one role of Denodo's that means something here.
const administratorRole = "serveradmin"

func (x *execution) createUser(ctx context.Context, s *syntax.CreateUser) error {
	return x.putUser(ctx, string(s.Name), &s.Password, s.Grants, func(account *auth.Account) error {
		if account.ID != 0 && !s.Replace {
			return fmt.Errorf("user %s %w; change it with ALTER USER or CREATE OR REPLACE USER", account.Name, catalog.ErrExists)
		}
		account.Admin, account.Description, account.Grants = s.Admin, string(s.Description), nil
		return nil
	})
}

func (x *execution) alterUser(ctx context.Context, s *syntax.AlterUser) error {
	notAdministrator := x.demand(ctx, administer)
	return x.putUser(ctx, string(s.Name), s.Password, s.Grants, func(account *auth.Account) error {
		if notAdministrator != nil && account.ID != userID(x.user) {
			return notAdministrator
		}
		if account.ID == 0 {
			return fmt.Errorf("user %s %w", s.Name, catalog.ErrNotFound)
		}
		account.Description = cmp.Or(string(s.Description), account.Description)
		return nil
	})
}

func (x *execution) putUser(ctx context.Context, name string, password *syntax.Password, grants []syntax.Grant, prepare func(*auth.Account) error) error {
	store, err := x.Users()
	if err != nil {
		return err
	}
	var hash string
	if password != nil && password.Encrypted {
		x.sink.Notice(fmt.Sprintf("only Denodo can check an ENCRYPTED password; give %s one with ALTER USER %[1]s 'password'", name))
	} else if password != nil {
		hash, err = auth.Hash(string(password.Value))
		if err != nil {
			return err
		}
		x.passwords.chosen.Store(hash, true)
	}
	var swept []auth.Grant
	err = store.Put(ctx, name, func(account *auth.Account) error {
		if m, isMember := x.user.(member); isMember && m.id == account.ID {
			// The password may have changed while the new one was hashed.
			if err := x.checkPassword(m, *account); err != nil {
				return err
			}
		}
		if err := prepare(account); err != nil {
			return err
		}
		account.Hash = cmp.Or(hash, account.Hash)
		swept, err = x.applyGrants(ctx, account, grants)
		return err
	})
	if err == nil && len(swept) > 0 {
		x.sink.Notice(fmt.Sprintf("a REVOKE on a database covers its views, so %s has also lost %s", name, spellGrants(swept)))
	}
	return err
}

// applyGrants returns the grants on views that a REVOKE on their database has taken back.
func (x *execution) applyGrants(ctx context.Context, account *auth.Account, grants []syntax.Grant) (swept []auth.Grant, _ error) {
	for _, grant := range grants {
		before := slices.Clone(account.Grants)
		if err := x.applyGrant(ctx, account, grant); err != nil {
			return nil, err
		}
		for _, had := range before {
			if grant.View == "" && had.On.Name != "" && !slices.Contains(account.Grants, had) {
				swept = append(swept, had)
			}
		}
	}
	return slices.DeleteFunc(swept, func(g auth.Grant) bool { return account.Has(g.Privilege, g.On) }), nil
}

func spellGrants(grants []auth.Grant) string {
	spelt := make([]string, len(grants))
	for i, g := range grants {
		spelt[i] = g.Privilege + " ON " + grantedOn(g.On)
	}
	return strings.Join(spelt, ", ")
}

// privilegesOf is empty for those of Denodo's that nothing here matches.
func privilegesOf(named syntax.Privilege) []Privilege {
	switch named {
	case "CONNECT", "WRITE":
		return []Privilege{Privilege(named)}
	case "READ", "EXECUTE":
		return []Privilege{Read}
	case "ALL":
		return []Privilege{Connect, Read, Write}
	}
	return nil
}

// holderOf returns what includes one of Denodo's finer privileges, if anything does.
func holderOf(named syntax.Privilege) Privilege {
	switch named {
	case "INSERT", "UPDATE", "DELETE", "CREATE", "CREATE_VIEW", "CREATE_FOLDER":
		return Write
	case "METADATA":
		return Read
	case "ADMIN", "FILE", "CREATE_DATA_SOURCE":
		return Administer
	}
	return ""
}

// errStillHeld refuses a REVOKE that would take nothing away.
func errStillHeld(account *auth.Account, named syntax.Privilege, holder Privilege) error {
	what := string(holder)
	if account.Admin {
		what = "ROLE " + administratorRole
	}
	return fmt.Errorf("%s has %s, which includes %s; revoke that instead", account.Name, what, named)
}

func (x *execution) applyGrant(ctx context.Context, account *auth.Account, grant syntax.Grant) error {
	if len(grant.Roles) > 0 {
		return x.applyRoles(account, grant)
	}
	on := catalog.Name{Database: cmp.Or(string(grant.Database), x.database), Name: string(grant.View)}
	ref := catalog.Ref{Kind: catalog.KindView, Name: on}
	if on.Name == "" {
		ref = catalog.DatabaseRef(on.Database)
	}
	if _, err := x.Catalog.Entry(ctx, ref); err != nil {
		return fmt.Errorf("%w; a privilege is ON database or ON database.view", err)
	}
	for _, named := range grant.Privileges {
		privileges := privilegesOf(named)
		if holder := holderOf(named); grant.Revoke && holder != "" && account.Has(string(holder), on) {
			return errStillHeld(account, named, holder)
		}
		if privileges == nil {
			x.sink.Notice(fmt.Sprintf("the privilege %s has no effect in vqload, which has CONNECT, READ and WRITE", named))
		}
		for _, privilege := range privileges {
			if privilege == Connect && on.Name != "" {
				continue
			}
			given := auth.Grant{Privilege: string(privilege), On: on}
			// A REVOKE on a database takes back the grants on its views too.
			account.Grants = slices.DeleteFunc(account.Grants, func(g auth.Grant) bool {
				return g == given || grant.Revoke && on.Name == "" && g.Privilege == given.Privilege && g.On.Database == on.Database
			})
			if !grant.Revoke {
				account.Grants = append(account.Grants, given)
			} else if !account.Admin && account.Has(given.Privilege, on) {
				return fmt.Errorf("%s has %s on all of %s; revoke that, and grant the other views one by one", account.Name, privilege, on.Database)
			}
		}
	}
	return nil
}

func (x *execution) applyRoles(account *auth.Account, grant syntax.Grant) error {
	for _, role := range grant.Roles {
		switch {
		case role != administratorRole:
			x.sink.Notice(fmt.Sprintf("the role %s has no effect in vqload, whose only role is %s", role, administratorRole))
		case grant.Revoke && account.Name == auth.Admin:
			return errors.New("the user admin is always an administrator")
		default:
			account.Admin = !grant.Revoke
		}
	}
	return nil
}

func (x *execution) dropUser(ctx context.Context, name string) error {
	store, err := x.Users()
	if err != nil {
		return err
	}
	account, err := store.Get(ctx, name)
	if err != nil {
		return err
	}
	if err := store.Drop(ctx, account); err != nil {
		return err
	}
	return x.noteOrphans(ctx, account.ID)
}

func (x *execution) forgetGrants(ctx context.Context, dropped []catalog.Ref) error {
	store, err := x.Users()
	if err != nil {
		return err
	}
	return store.Forget(context.WithoutCancel(ctx), dropped)
}

// listUsers lists one user, or all when the name is empty.
func (x *execution) listUsers(ctx context.Context, name string) error {
	store, err := x.Users()
	if err != nil {
		return err
	}
	accounts := make([]auth.Account, 1)
	if name == "" {
		accounts, err = store.List(ctx)
	} else {
		accounts[0], err = store.Get(ctx, name)
	}
	if err != nil {
		return err
	}
	list := newListing("name text, administrator boolean, grants text, description text")
	for _, a := range accounts {
		list.add(a.Name, strconv.FormatBool(a.Admin), spellGrants(a.Grants), a.Description)
	}
	return x.emit(ctx, list.source())
}
