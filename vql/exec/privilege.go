package exec

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// Privilege is something that a user may be allowed.
type Privilege string

// The privileges.
const (
	// Administer is for all that reaches the server's files, secrets and settings.
	Administer Privilege = "ADMIN"
	Connect    Privilege = "CONNECT"
	Read       Privilege = "READ"
	Write      Privilege = "WRITE"
)

// Need is a privilege on a view or, when On has no Name, on a database.
// Administer is on nothing.
type Need struct {
	Privilege Privilege
	On        catalog.Name
}

// User is who runs a session.
type User interface {
	Name() string
	// Allow returns an error that says what is missing, unless the user has it.
	Allow(ctx context.Context, need Need) error
}

// Owner is whoever can write the home folder, and may do anything.
type Owner struct{}

// Name is the operating system's name for the user.
func (Owner) Name() string { return cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"), catalog.Admin) }

// Allow allows everything.
func (Owner) Allow(context.Context, Need) error { return nil }

var administer = Need{Privilege: Administer}

func (s *Session) demand(ctx context.Context, needs ...Need) error {
	for _, need := range needs {
		if err := s.user.Allow(ctx, need); err != nil {
			return err
		}
	}
	return nil
}

// needsOf says what a statement asks of its user. What is not listed is for
// administrators. Besides, a query needs Read on each view that it names, and
// procedures and CONTEXT keys declare what they need.
func (s *Session) needsOf(statement syntax.Statement) []Need {
	onDatabase := func(privilege Privilege, name string) []Need {
		return []Need{{privilege, catalog.Name{Database: cmp.Or(name, s.database)}}}
	}
	onView := func(privilege Privilege, view syntax.Ref) []Need { return []Need{{privilege, s.name(view)}} }
	switch st := statement.(type) {
	case *syntax.Select, *syntax.Help, *syntax.Close, *syntax.Skipped, *syntax.Transaction, *syntax.SetSession, *syntax.Show:
		return nil
	case *syntax.Explain:
		return s.needsOf(st.Inner.Statement)
	case *syntax.Connect, *syntax.CancelLoad, *syntax.CreateSchedule:
		// These ask when they know the new user, the load's user or the inner statement.
		return nil
	case *syntax.AlterUser:
		// It asks for more when the account is not the user's own.
		if len(st.Grants) == 0 {
			return onDatabase(Connect, "")
		}
	case *syntax.Insert:
		return onView(Write, st.Into)
	case *syntax.Refresh:
		return onView(Write, st.Name)
	case *syntax.CreateView:
		return onDatabase(Write, string(st.Name.Database))
	case *syntax.CreateFolder:
		return onDatabase(Write, "")
	case *syntax.AlterView:
		if len(st.SearchMethods) == 0 {
			return onView(Write, st.Name)
		}
	case *syntax.Drop:
		if st.What == "SCHEDULE" {
			return onDatabase(Connect, "")
		}
		// A cascade may reach into other databases.
		if st.What == "VIEW" && !st.Cascade {
			return onView(Write, st.Name)
		}
	case *syntax.List:
		if slices.Contains([]syntax.Keyword{"VIEWS", "FOLDERS", "DATABASES", "LOADS", "SCHEDULES"}, st.What) {
			return onDatabase(Connect, string(st.On))
		}
	case *syntax.Desc:
		if !st.VQL && (st.Load != "" || st.What == "SCHEDULE") {
			return onDatabase(Connect, "")
		}
		if st.VQL && st.What == "VIEW" {
			// It asks for more when the view is not the user's own.
			return onDatabase(Connect, "")
		}
		if !st.VQL && (st.What == "" || st.What == "VIEW" || st.What == "TABLE") {
			return onView(Read, st.Name)
		}
	}
	return []Need{administer}
}
