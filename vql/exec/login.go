package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// login is what CONNECT changes.
type login struct {
	user     auth.User
	database string
	// lost says what a failed CONNECT was meant to change. A failed CONNECT
	// counts as a login, so that its CLOSE closes no other.
	lost syntax.Switch
}

// require fails unless the user has all the privileges.
func (l login) require(ctx context.Context, needs ...auth.Need) error {
	for _, need := range needs {
		if err := l.user.Allow(ctx, need); err != nil {
			return err
		}
	}
	return nil
}

func (l login) may(ctx context.Context, need auth.Need) bool { return l.user.Allow(ctx, need) == nil }

func (l login) isAdministrator(ctx context.Context) bool { return auth.IsAdministrator(ctx, l.user) }

func (l login) check(ctx context.Context, elements *catalog.Catalog) error {
	if err := l.require(ctx, auth.Connect.OnDatabase(l.database)); err != nil {
		return err
	}
	_, err := elements.Database(ctx, l.database)
	return err
}

// checkNotLost refuses a statement that would run as another user, or in another
// database, than it was written for.
func (l login) checkNotLost(unneeded syntax.Switch) error {
	var clauses []string
	if l.lost.User && !unneeded.User {
		clauses = append(clauses, "USER name PASSWORD '...'")
	}
	if l.lost.Database && !unneeded.Database {
		clauses = append(clauses, "DATABASE name")
	}
	if clauses == nil {
		return nil
	}
	return fmt.Errorf("the statement did not run, since a CONNECT before it failed; run CONNECT %s, or CLOSE to go back",
		strings.Join(clauses, " "))
}

var wholeLogin = syntax.Switch{User: true, Database: true}

func setLogins(s *Session, earlier []login, current login) {
	s.earlier, s.login = earlier, current
	users := []auth.User{current.user}
	for _, l := range earlier {
		users = append(users, l.user)
	}
	s.loggedIn.Set(users)
}

// noteFailedConnect starts a login that lacks what the CONNECT was meant to change.
func noteFailedConnect(s *Session, meant syntax.Switch) {
	s.earlier = append(s.earlier, s.login)
	s.lost = syntax.Switch{User: meant.User || s.lost.User, Database: meant.Database || s.lost.Database}
}

// HasLostDatabase reports whether a CONNECT to another database has failed.
func (s *Session) HasLostDatabase() bool { return s.lost.Database }

// LoseDatabase carries HasLostDatabase over to a client's next session.
func (s *Session) LoseDatabase() { noteFailedConnect(s, syntax.Switch{Database: true}) }

func handleConnect(_ *Session, st *syntax.Connect) command {
	return command{
		name: "CONNECT", run: bind(connect, st), runsInReadOnly: true,
		needs:       anyUser, // The new user is asked once it is known.
		runsWithout: syntax.Switch{User: st.User != "", Database: true},
	}
}

func connect(ctx context.Context, r *request, st *syntax.Connect) (err error) {
	next := login{user: r.user, database: cmp.Or(string(st.Database), r.database)}
	next.lost.Database = r.lost.Database && st.Database == ""
	if st.User != "" {
		if r.KeepsUser {
			return errors.New("the console runs each script as the user who signed in; to be another user, sign out first")
		}
		next.user, err = r.Authenticate(ctx, r.Host, string(st.User), string(st.Password))
		if err != nil {
			return err
		}
	}
	if err := next.check(ctx, r.Catalog); err != nil {
		return err
	}
	setLogins(r.Session, append(r.earlier, r.login), next)
	return nil
}

func handleClose(*Session, *syntax.Close) command {
	return housekeeping("CLOSE", func(_ context.Context, r *request) error {
		// The first login stays, although exports close it too.
		last := len(r.earlier) - 1
		if last >= 0 {
			setLogins(r.Session, r.earlier[:last], r.earlier[last])
		}
		return nil
	})
}

// transaction follows BEGIN, COMMIT and ROLLBACK, which drivers send unasked.
// They do nothing, so a ROLLBACK must not pass for having undone a load.
type transaction struct{ isOpen, isReadOnly, hasLoaded bool }

var errReadOnly = fmt.Errorf("%w: the transaction is READ ONLY; end it with COMMIT first", auth.ErrDenied)

func (t *transaction) noteLoad() { t.hasLoaded = t.isOpen }

func handleTransaction(_ *Session, st *syntax.Transaction) command {
	return housekeeping(string(st.Kind), bind(markTransaction, st))
}

func markTransaction(_ context.Context, r *request, st *syntax.Transaction) error {
	t := &r.transaction
	if st.Kind == "BEGIN" {
		t.isOpen = true
		t.isReadOnly = t.isReadOnly || st.ReadOnly
		return nil
	}
	hasLoaded := t.hasLoaded
	*t = transaction{}
	if st.Kind != "ROLLBACK" {
		return nil
	}
	if hasLoaded {
		return errors.New("each statement commits on its own, so the rows that were loaded since BEGIN stay; " +
			"try a load with CONTEXT ('dry_run' = 'true') instead")
	}
	r.sink.Notice("each statement commits on its own, so ROLLBACK undoes nothing")
	return nil
}
