package exec

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// precedents is what a session's earlier statements mean for its later ones.
type precedents struct {
	// lost says what the failed CONNECTs were to change, by the number of earlier
	// logins. A failed CONNECT counts as a login, so that its CLOSE closes no other.
	lost map[int]syntax.Switch
	// readOnly is true from BEGIN READ ONLY to the end of the transaction.
	readOnly bool
	// isExport is true once a statement was skipped, as only an export's are.
	isExport bool
	// defined has the elements that the session made, and refused those that vqload could not support.
	defined, refused map[catalog.Ref]bool
}

// Parse parses a statement that the session is to run. One that does not parse
// counts as failed.
func (s *Session) Parse(ctx context.Context, raw syntax.Raw) (syntax.Statement, error) {
	statement, err := raw.Parse()
	if err != nil {
		return nil, s.noteFailure(ctx, raw, err)
	}
	return statement, nil
}

// checkPrecedents refuses a statement that would not mean what it was written for.
func (s *Session) checkPrecedents(statement syntax.Statement) error {
	lost := s.precedents.lost[len(s.earlier)]
	reads := true
	switch st := statement.(type) {
	case *syntax.Close, *syntax.Help, *syntax.Skipped, *syntax.Transaction, *syntax.Restriction:
		return nil
	case *syntax.Connect:
		// One that names only a user keeps the lack of a database.
		lost = syntax.Switch{User: lost.User && st.User == ""}
	case *syntax.CreateDatabase:
		lost.Database, reads = false, false
	case *syntax.List:
		lost.Database = lost.Database && st.IsOfDatabase()
	case *syntax.Select:
		reads = !isPreload(st)
	case *syntax.Desc, *syntax.Explain, *syntax.SetSession, *syntax.Show, *syntax.CancelLoad:
	default:
		reads = false
	}
	const notRun = "the statement did not run, since a CONNECT before it failed; run CONNECT %s, or CLOSE to go back"
	switch {
	case lost.User && lost.Database:
		return fmt.Errorf(notRun, "USER name PASSWORD '...' DATABASE name")
	case lost.User:
		return fmt.Errorf(notRun, "USER name PASSWORD '...'")
	case lost.Database:
		return fmt.Errorf(notRun, "DATABASE name")
	case s.precedents.readOnly && !reads:
		return errReadOnly
	}
	return nil
}

var errReadOnly = fmt.Errorf("%w: the transaction is READ ONLY; end it with COMMIT first", ErrDenied)

// noteOutcome remembers how a statement ended. It returns the statement's error.
func (s *Session) noteOutcome(ctx context.Context, raw syntax.Raw, statement syntax.Statement, err error) error {
	p := &s.precedents
	if mark, isMark := statement.(*syntax.Transaction); isMark {
		p.readOnly = mark.Kind == "BEGIN" && (mark.ReadOnly || p.readOnly)
	}
	if err != nil {
		return s.noteFailure(ctx, raw, err)
	}
	switch st := statement.(type) {
	case *syntax.Skipped:
		p.isExport = true
	case *syntax.Connect:
		if st.Database == "" && p.lost[len(s.earlier)-1].Database {
			p.lost[len(s.earlier)] = syntax.Switch{Database: true}
		}
	case *syntax.Close:
		delete(p.lost, len(s.earlier)+1)
	}
	if definition, defines := raw.Defines(); defines && p.isExport {
		p.defined = with(p.defined, s.refOf(definition), true)
	}
	return nil
}

func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

func (s *Session) noteFailure(ctx context.Context, raw syntax.Raw, err error) error {
	p := &s.precedents
	before := p.lost[len(s.earlier)]
	if definition, defines := raw.Defines(); defines && before == (syntax.Switch{}) && !p.readOnly {
		err = s.withdraw(ctx, raw, definition, err)
	}
	if meant := raw.Connects(); meant != (syntax.Switch{}) {
		s.earlier = append(s.earlier, s.login)
		p.lost = with(p.lost, len(s.earlier), syntax.Switch{User: meant.User || before.User, Database: meant.Database || before.Database})
	} else if raw.Closes() && len(s.earlier) > 0 {
		p.lost = with(p.lost, len(s.earlier), syntax.Switch{User: true, Database: true})
	}
	return err
}

func (s *Session) refOf(d syntax.Definition) catalog.Ref {
	// Each kind of definition names an element.
	ref, _ := s.elementRef(d.What, d.Name, "")
	return ref
}

// withdraw sees to it that an element does not answer in place of a definition
// that vqload cannot support. It returns the statement's error.
func (s *Session) withdraw(ctx context.Context, raw syntax.Raw, d syntax.Definition, failure error) error {
	ref := s.refOf(d)
	reason := s.precedents.reasonToWithdraw(raw, ref, failure)
	if reason == "" || ctx.Err() != nil || mayBeDryRun(raw) {
		return failure
	}
	s.precedents.refused = with(s.precedents.refused, ref, true)
	old, err := s.entry(ctx, ref, d.Kind)
	if err != nil || !d.Replace || ref.Kind == catalog.KindDataSource && ref.Name == catalog.Embedded {
		return failure
	}
	needs := []Need{administer}
	if old.Class == catalog.Derived {
		needs = s.needsOf(&syntax.CreateView{Creation: syntax.Creation{Replace: true}, Name: d.Name})
	}
	if s.CheckLogins(ctx) != nil || s.demand(ctx, needs...) != nil {
		return failure
	}
	x := &execution{Session: s, sink: Discard{}}
	if err := x.caches().Redefine(ctx, ref, func() error { return s.Catalog.Withdraw(ctx, ref, reason) }); err != nil {
		return errors.Join(failure, err)
	}
	return fmt.Errorf("%w\n%s gives no rows until it is defined again; DESC VQL shows its earlier definition", failure, ref)
}

// reasonToWithdraw is empty for a failure that may be a mistake in typing.
func (p *precedents) reasonToWithdraw(raw syntax.Raw, ref catalog.Ref, failure error) string {
	if unsupported, is := errors.AsType[syntax.Unsupported](failure); is {
		return string(unsupported)
	}
	if p.defined[ref] && !errors.Is(failure, catalog.ErrExists) {
		// A program wrote the export, so it has no mistakes in typing.
		return "vqload could not take it from the export"
	}
	if !errors.Is(failure, catalog.ErrNotFound) {
		return ""
	}
	for refused := range p.refused {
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
