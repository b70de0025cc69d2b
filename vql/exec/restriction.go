package exec

import (
	"context"
	"fmt"
	"strings"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
)

// restrict refuses a restriction, and shuts out those whom it is meant for:
// their grants alone would give them more than its author wants.
func (x *execution) restrict(ctx context.Context, s *syntax.Restriction) error {
	store, err := x.Users()
	if err != nil {
		return err
	}
	restriction := auth.Restriction{Name: string(s.Name), Kind: s.Kind, Users: texts(s.Users)}
	if err := store.Restrict(context.WithoutCancel(ctx), restriction); err != nil {
		return err
	}
	return &worker.Error{
		Code: worker.CodeRefused,
		Err:  fmt.Errorf("vqload cannot enforce the %s %s, so it shuts out %s", s.Kind, s.Name.Quoted(), audienceOf(restriction)),
		Hint: worker.Hintf("grant only views that hold what they may see, and then run WAIVE RESTRICTION %s", s.Name.Quoted()),
	}
}

func audienceOf(r auth.Restriction) string {
	if len(r.Users) == 0 {
		return "everyone who is no administrator"
	}
	return strings.Join(r.Users, ", ")
}

// checkRestrictions denies a user whom a restriction shuts out.
func (m member) checkRestrictions(ctx context.Context, account auth.Account) error {
	restrictions, err := m.store.RestrictionsOn(ctx, account)
	if err != nil || len(restrictions) == 0 {
		return err
	}
	name := syntax.Name(restrictions[0].Name).Quoted()
	waiver := fmt.Sprintf("WAIVE RESTRICTION %s FOR USER %s", name, syntax.Name(m.name).Quoted())
	return fmt.Errorf("%w: vqload cannot enforce the %s %s, so %s is shut out until an administrator runs %s",
		ErrDenied, restrictions[0].Kind, name, m.name, waiver)
}

func (x *execution) waive(ctx context.Context, s *syntax.Waive) error {
	store, err := x.Users()
	if err != nil {
		return err
	}
	return store.Waive(ctx, string(s.Name), string(s.User))
}

func (x *execution) listRestrictions(ctx context.Context) error {
	store, err := x.Users()
	if err != nil {
		return err
	}
	restrictions, err := store.Restrictions(ctx)
	if err != nil {
		return err
	}
	list := newListing("name text, kind text, shuts_out text, waived_for text")
	for _, r := range restrictions {
		list.add(r.Name, r.Kind, audienceOf(r), strings.Join(r.WaivedFor, ", "))
	}
	return x.emit(ctx, list.source())
}
