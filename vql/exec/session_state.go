package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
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

// noteFailure keeps a failed statement, which need not have parsed, from changing
// the meaning of those after it. It returns the statement's error.
func noteFailure(ctx context.Context, s *Session, raw syntax.Raw, err error) error {
	definition, defines := raw.Defines()
	if defines && s.lost == (syntax.Switch{}) && !s.transaction.isReadOnly {
		err = withdraw(ctx, s, raw, definition, err)
	}
	meant := raw.Connects()
	if meant != (syntax.Switch{}) {
		noteFailedConnect(s, meant)
	} else if raw.Closes() && len(s.earlier) > 0 {
		s.lost = wholeLogin
	}
	return err
}

// definitions is what a session remembers of its CREATE statements.
type definitions struct {
	// isExport is true once a statement was skipped, as only an export's are.
	isExport bool
	// imported has the elements that an export made, and refused those that vqload could not support.
	imported, refused []catalog.Ref
}

func handleSkipped(_ *Session, st *syntax.Skipped) command {
	return housekeeping("SKIP", func(_ context.Context, r *request) error {
		r.outcome.Skipped = st.Kind
		r.definitions.isExport = true
		return nil
	})
}

// noteDefined follows a statement that has succeeded.
func (d *definitions) noteDefined(database string, raw syntax.Raw) {
	definition, defines := raw.Defines()
	if defines && d.isExport {
		d.imported = append(d.imported, definedRef(database, definition))
	}
}

func definedRef(database string, d syntax.Definition) catalog.Ref {
	// Each kind of definition names an element, so this cannot fail.
	ref, _ := elementRef(database, d.What, d.Name, "")
	return ref
}

// withdraw keeps an element from answering in place of a new definition that
// vqload cannot support. It returns the statement's error.
func withdraw(ctx context.Context, s *Session, raw syntax.Raw, d syntax.Definition, failure error) error {
	ref := definedRef(s.database, d)
	reason := s.definitions.reasonToWithdraw(raw, ref, failure)
	if reason == "" || ctx.Err() != nil || mayBeDryRun(raw) {
		return failure
	}
	if !slices.Contains(s.definitions.refused, ref) {
		s.definitions.refused = append(s.definitions.refused, ref)
	}
	old, err := findEntry(ctx, s.Catalog, ref, d.Kind)
	if err != nil || !d.Replace || ref == dataSourceRef(catalog.Embedded) {
		return failure
	}
	needs := administrators
	if old.Class == catalog.Derived {
		needs = viewCreators(ref.Name)
	}
	if s.CheckLogins(ctx) != nil || needs.check(ctx, s.login) != nil {
		return failure
	}
	err = newRequest(s, Discard{}).caches().Redefine(ctx, ref, func() error { return s.Catalog.Withdraw(ctx, ref, reason) })
	if err != nil {
		return errors.Join(failure, err)
	}
	return fmt.Errorf("%w\n%s gives no rows until it is defined again; DESC VQL shows its earlier definition", failure, ref)
}

// reasonToWithdraw is empty for a failure that may be a mistake in typing.
func (d *definitions) reasonToWithdraw(raw syntax.Raw, ref catalog.Ref, failure error) string {
	unsupported, isUnsupported := errors.AsType[syntax.Unsupported](failure)
	if isUnsupported {
		return string(unsupported)
	}
	if slices.Contains(d.imported, ref) && !errors.Is(failure, catalog.ErrExists) {
		// A program wrote the export, so it has no mistakes in typing.
		return "vqload could not take it from the export"
	}
	if !errors.Is(failure, catalog.ErrNotFound) {
		return ""
	}
	for _, refused := range d.refused {
		if refused != ref && raw.HasName(syntax.Name(refused.Name.Name)) {
			return "it needs " + refused.String() + ", which vqload does not support"
		}
	}
	return ""
}

// mayBeDryRun also has to judge a statement that does not parse.
func mayBeDryRun(raw syntax.Raw) bool {
	return raw.HasText(func(text string) bool {
		return strings.EqualFold(text, properties.DryRun.Alias) || strings.EqualFold(text, properties.DryRun.Key)
	})
}
