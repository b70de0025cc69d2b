package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

func handleCreateUser(_ *Session, st *syntax.CreateUser) command {
	return command{name: "CREATE USER", run: bind(createUser, st)}
}

func createUser(ctx context.Context, r *request, st *syntax.CreateUser) error {
	return putUser(ctx, r, string(st.Name), &st.Password, st.Grants, func(account *auth.Account) error {
		if account.ID != 0 && !st.Replace {
			return fmt.Errorf("user %s %w; change it with ALTER USER or CREATE OR REPLACE USER", account.Name, catalog.ErrExists)
		}
		account.Admin, account.Description, account.Grants = st.Admin, string(st.Description), nil
		return nil
	})
}

func handleAlterUser(s *Session, st *syntax.AlterUser) command {
	c := command{name: "ALTER USER", run: bind(alterUser, st)}
	if len(st.Grants) == 0 {
		// alterUser asks for more when the account is not the user's own.
		c.needs = usersWith(auth.Connect.OnDatabase(s.database))
	}
	return c
}

func alterUser(ctx context.Context, r *request, st *syntax.AlterUser) error {
	errNoAdministrator := auth.RequireAdministrator(ctx, r.user)
	return putUser(ctx, r, string(st.Name), st.Password, st.Grants, func(account *auth.Account) error {
		if errNoAdministrator != nil && account.ID != auth.IDOf(r.user) {
			return errNoAdministrator
		}
		if account.ID == 0 {
			return fmt.Errorf("user %s %w", st.Name, catalog.ErrNotFound)
		}
		account.Description = cmp.Or(string(st.Description), account.Description)
		return nil
	})
}

// putUser makes or changes an account. The password may be nil. Change gets an account with no ID if there is none yet.
func putUser(
	ctx context.Context, r *request, name string, password *syntax.Password, grants []syntax.Grant, change func(*auth.Account) error,
) (err error) {
	var hash string
	if password != nil && password.Encrypted {
		r.sink.Notice(fmt.Sprintf("only Denodo can check an ENCRYPTED password; give %s one with ALTER USER %[1]s 'password'", name))
	} else if password != nil {
		hash, err = auth.Hash(string(password.Value))
		if err != nil {
			return err
		}
		r.loggedIn.NoteOwnPassword(hash)
	}
	granter := auth.Granter{Database: r.database, Notice: r.sink.Notice, CheckExists: func(ref catalog.Ref) error {
		_, err := r.Catalog.Entry(ctx, ref)
		return err
	}}
	var lost []auth.Grant
	err = r.Users.Put(ctx, name, func(account *auth.Account) error {
		// The user's own password may have changed while the new one was hashed.
		if err := r.loggedIn.CheckPassword(r.user, *account); err != nil {
			return err
		}
		if err := change(account); err != nil {
			return err
		}
		account.Hash = cmp.Or(hash, account.Hash)
		lost, err = granter.Apply(account, grants)
		return err
	})
	if err == nil && len(lost) > 0 {
		r.sink.Notice(fmt.Sprintf("a REVOKE on a database covers its views, so %s has also lost %s", name, auth.FormatGrants(lost)))
	}
	return err
}

func dropUser(ctx context.Context, r *request, name string) error {
	account, err := r.Users.Get(ctx, name)
	if err != nil {
		return err
	}
	if err := r.Users.Drop(ctx, account); err != nil {
		return err
	}
	return noticeOrphans(ctx, r, account.ID)
}

// noticeOrphans names the views and the schedules that a dropped user leaves behind.
func noticeOrphans(ctx context.Context, r *request, dropped int64) error {
	views, err := r.Catalog.OwnedBy(ctx, dropped)
	if len(views) > 0 {
		r.sink.Notice("what the user owned is closed: " + catalog.Enumerate(views) + "; for each, " + auth.ClosedViewAdvice("name"))
	}
	schedules, errSchedules := visibleSchedules(ctx, r, "")
	var names []string
	for _, s := range schedules {
		if s.UserID == dropped {
			names = append(names, s.Name)
		}
	}
	if len(names) > 0 {
		r.sink.Notice("each run of the user's schedules fails until DROP SCHEDULE or CREATE OR REPLACE SCHEDULE: " + strings.Join(names,
			", "))
	}
	return errors.Join(err, errSchedules)
}

// listUsers lists one user, or all when the name is empty.
func listUsers(ctx context.Context, r *request, name string) (_ *listing, err error) {
	accounts := make([]auth.Account, 1)
	if name == "" {
		accounts, err = r.Users.List(ctx)
	} else {
		accounts[0], err = r.Users.Get(ctx, name)
	}
	list := newListing("name text, administrator boolean, grants text, description text")
	for _, a := range accounts {
		list.add(a.Name, strconv.FormatBool(a.Admin), auth.FormatGrants(a.Grants), a.Description)
	}
	return list, err
}
