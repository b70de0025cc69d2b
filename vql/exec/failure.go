package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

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
