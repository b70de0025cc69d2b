package exec

import (
	"context"
	"strings"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
)

func handleRestriction(_ *Session, st *syntax.Restriction) command {
	// A restriction must take effect even after a failed CONNECT, or it would fail open.
	return command{name: "RESTRICT", run: bind(restrict, st), runsInReadOnly: true, runsWithout: wholeLogin}
}

// restrict refuses a restriction, and shuts out those whom it is meant for:
// their grants alone would give them more than its author wants.
func restrict(ctx context.Context, r *request, st *syntax.Restriction) error {
	restriction := auth.Restriction{Name: string(st.Name), Kind: st.Kind, Users: texts(st.Users)}
	if err := r.Users.Restrict(context.WithoutCancel(ctx), restriction); err != nil {
		return err
	}
	name := st.Name.Quoted()
	return worker.Errorf(worker.CodeRefused, "vqload cannot enforce the %s %s, so it shuts out %s",
		st.Kind, name, whoIsShutOut(restriction)).
		WithHint("grant only views that hold what they may see, and then run WAIVE RESTRICTION %s", name)
}

func whoIsShutOut(r auth.Restriction) string {
	if len(r.Users) == 0 {
		return "everyone who is no administrator"
	}
	return strings.Join(r.Users, ", ")
}

func handleWaive(_ *Session, st *syntax.Waive) command {
	return command{name: "WAIVE RESTRICTION", run: func(ctx context.Context, r *request) error {
		return r.Users.Waive(ctx, string(st.Name), string(st.User))
	}}
}

func listRestrictions(ctx context.Context, r *request) (*listing, error) {
	restrictions, err := r.Users.Restrictions(ctx)
	list := newListing("name text, kind text, shuts_out text, waived_for text")
	for _, each := range restrictions {
		list.add(each.Name, each.Kind, whoIsShutOut(each), strings.Join(each.WaivedFor, ", "))
	}
	return list, err
}
