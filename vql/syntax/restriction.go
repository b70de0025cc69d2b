package syntax

import (
	"slices"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
)

// Restriction is a statement that limits what users see or may do, in a way
// that vqload cannot enforce. The rest of the statement need not parse, and the
// node holds no secret.
type Restriction struct {
	statement
	// Kind is a noun, such as "row restriction".
	Kind string
	// Name is the policy's, rule's, user's, role's or database's. It is never empty.
	Name Name
	// Users are those whom it restricts. None means everyone who is no administrator.
	Users []Name
}

// Waive lets in those whom a Restriction has shut out: one User, or all.
type Waive struct {
	statement
	Name Name `parser:"'WAIVE' 'RESTRICTION' @Name"`
	User Name `parser:"( 'FOR' 'USER' @Name )?"`
}

// restriction looks at a whole statement, since one that lacks its semicolon
// swallows the next.
func (r Raw) restriction() *Restriction {
	w := wordsOf(r.Text)
	var found *Restriction
	for start := 0; start < len(w); {
		end := start + 1
		for end < len(w) && !w.startsDefinition(end) {
			end++
		}
		if w.startsDefinition(start) {
			found = found.with(w[start+1 : end].restriction())
		}
		start = end
	}
	if found != nil && found.Name == "" {
		found.Name = "unnamed"
	}
	return found
}

// startsDefinition is true of the last word of CREATE [OR REPLACE] or ALTER,
// before something that may restrict.
func (w words) startsDefinition(at int) bool {
	return w.is(at, "CREATE REPLACE ALTER") &&
		w.is(at+1, "GLOBAL_SECURITY_POLICY GLOBAL_SECURITY_POLICIES RESOURCE_MANAGER USER ROLE DATABASE")
}

// with merges two restrictions, of which either may be nil.
func (s *Restriction) with(other *Restriction) *Restriction {
	switch {
	case s == nil:
		return other
	case other == nil:
	case len(s.Users) == 0, len(other.Users) == 0:
		s.Users = nil
	default:
		s.Users = append(s.Users, other.Users...)
	}
	return s
}

// restriction reads what follows CREATE or ALTER.
func (w words) restriction() *Restriction {
	switch {
	case w.is(0, "GLOBAL_SECURITY_POLICY GLOBAL_SECURITY_POLICIES") && w.is(1, "("):
		return &Restriction{Kind: "global security policy", Name: w.name(2)}
	case w.is(0, "GLOBAL_SECURITY_POLICY GLOBAL_SECURITY_POLICIES"):
		return &Restriction{Kind: "global security policy", Name: w.name(1)}
	case w.is(0, "RESOURCE_MANAGER") && w.is(1, "PLAN"):
		// A plan holds for nobody until a rule names it.
		return nil
	case w.is(0, "RESOURCE_MANAGER"):
		return &Restriction{Kind: "resource manager rule", Name: w.name(2)}
	case w.is(0, "DATABASE"):
		return w.revokeOnDatabase()
	}
	kind := w.partialGrant()
	if kind == "" {
		return nil
	}
	found := &Restriction{Kind: kind, Name: w.name(1)}
	if w.is(1, "ADMIN LDAP EXTERNAL") && w.name(2) != "" && !w.is(2, "WITH PASSWORD GRANT REVOKE") {
		found.Name = w.name(2)
	}
	// Nothing records who has a role.
	if w.is(0, "USER") && found.Name != "" {
		found.Users = []Name{found.Name}
	}
	return found
}

// partialGrant names the first grant that shows only some rows or columns.
func (w words) partialGrant() (kind string) {
	first := slices.IndexFunc(w, func(token lexer.Token) bool { return strings.EqualFold(token.Value, "GRANT") })
	for at := first + 1; first >= 0 && at < len(w); at++ {
		switch {
		case w.is(at, "("):
			return "column privilege"
		case w.is(at-1, "ON DATABASE ROLE . ,"):
			// After those, a word is a name.
		case w.is(at, "WHEN MASKING"):
			return "row restriction"
		case w.is(at, "CUSTOM"):
			return "custom policy"
		}
	}
	return ""
}

// revokeOnDatabase reads REVOKE privileges TO [ROLE] name.
func (w words) revokeOnDatabase() (found *Restriction) {
	revoking := false
	for at := range w {
		if w.is(at, "GRANT REVOKE") {
			revoking = w.is(at, "REVOKE")
		}
		// A role gives nothing in vqload, so there is nothing to take from it.
		if !revoking || !w.is(at, "TO FROM") || w.is(at+1, "ROLE") {
			continue
		}
		revoke := &Restriction{Kind: "revoke on a database", Name: w.name(1)}
		if user := w.name(at + 1); user != "" {
			revoke.Users = []Name{user}
		}
		found = found.with(revoke)
	}
	return found
}
