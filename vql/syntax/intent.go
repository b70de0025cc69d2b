package syntax

import (
	"slices"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
)

// This file tells what a statement was meant to do, whether or not it parses.

// words are a statement's tokens, which need not be valid.
type words []lexer.Token

func wordsOf(text string) words { return firstWords(text, len(text)) }

func firstWords(text string, most int) (w words) {
	for token := scan(text, 0); token.kind != lexer.EOF && len(w) < most; token = scan(text, token.end) {
		w = append(w, lexer.Token{Type: token.kind, Value: text[token.start:token.end]})
	}
	return w
}

func (w words) is(at int, set wordSet) bool { return 0 <= at && at < len(w) && set.has(w[at].Value) }

// name is empty where there is none, or only a placeholder.
func (w words) name(at int) Name {
	if at >= len(w) || w[at].Type != nameToken || strings.Contains(w[at].Value, "${") {
		return ""
	}
	return nameOf(w[at].Value)
}

func (w words) connectsAt(at int) bool { return w.is(at, "CONNECT") && w.is(at+1, "DATABASE USER") }

// swallowsStatement is true where a semicolon is missing before a statement
// that must not be passed over.
func (w words) swallowsStatement() bool {
	for at := 1; at < len(w); at++ {
		if w.connectsAt(at) || w.is(at, "CREATE") && w.is(at+1, "OR") && w.is(at+2, "REPLACE") {
			return true
		}
	}
	return false
}

// Switch is the parts of a session that a statement changes.
type Switch struct{ User, Database bool }

// Connects says what a statement would change as a CONNECT. One that is
// misspelt, or that lacks the semicolon before it, counts too.
func (r Raw) Connects() (s Switch) {
	w := wordsOf(r.Text)
	start := 0
	if len(w) > 0 && !w.is(0, "USE") && nearest(w[0].Value, []string{"CONNECT"}) == "" {
		for start < len(w) && !w.connectsAt(start) {
			start++
		}
	}
	if start == len(w) {
		return s
	}
	for at := start + 1; at < len(w); at++ {
		// After those, a word is a name.
		if !w.is(at-1, "DATABASE USER") {
			s.User = s.User || w.is(at, "USER PASSWORD")
			s.Database = s.Database || w.is(at, "DATABASE")
		}
	}
	// CONNECT USER name PASSWORD 'text' has five words, and more may be a garbled database.
	s.Database = s.Database || !s.User || len(w)-start > 5 && w[start+5].Type == nameToken
	return s
}

// Closes reports whether a statement starts as CLOSE does.
func (r Raw) Closes() bool {
	head := headOf(r.Text)
	return len(head) > 0 && head[0] == "CLOSE"
}

// Definition is the element that a CREATE names.
type Definition struct {
	Replace bool
	// What is VIEW for any kind of view, DATASOURCE or WRAPPER. Kind is the word after the last two.
	What, Kind Keyword
	Name       Ref
}

// Defines returns the view, data source or wrapper that a statement would make.
func (r Raw) Defines() (d Definition, found bool) {
	const longest = 8 // CREATE OR REPLACE WRAPPER DF database . name
	w := firstWords(r.Text, longest)
	if !w.is(0, "CREATE") {
		return d, false
	}
	at := 1
	if w.is(1, "OR") && w.is(2, "REPLACE") {
		d.Replace, at = true, 3
	}
	if w.is(at, "SUMMARY INTERFACE MATERIALIZED") {
		at++
	}
	switch {
	case w.is(at, "VIEW TABLE"):
		d.What, at = "VIEW", at+1
	case w.is(at, "DATASOURCE WRAPPER") && at+1 < len(w):
		d.What, d.Kind, at = Keyword(strings.ToUpper(w[at].Value)), Keyword(strings.ToUpper(w[at+1].Value)), at+2
	default:
		return d, false
	}
	d.Name.Name = w.name(at)
	if w.is(at+1, ".") {
		d.Name = Ref{Database: d.Name.Name, Name: w.name(at + 2)}
	}
	return d, d.Name.Name != ""
}

// HasName reports whether a statement has a name anywhere.
func (r Raw) HasName(name Name) bool {
	return slices.ContainsFunc(wordsOf(r.Text), func(token lexer.Token) bool {
		return token.Type == nameToken && nameOf(token.Value) == name
	})
}

// Unfilled returns a statement that cannot run, in place of one whose
// placeholders lack their values. A session still learns what it was meant to do.
func (r Raw) Unfilled() Raw { return Raw{Text: r.Text + " ${value}", Pos: r.Pos} }

// HasText reports whether a statement has a text in quotes that passes a test.
func (r Raw) HasText(test func(text string) bool) bool {
	return slices.ContainsFunc(wordsOf(r.Text), func(token lexer.Token) bool {
		return token.Type == stringToken && test(unquote(token.Value))
	})
}

// IsDenodoFunction is true of the functions that Denodo has and vqload lacks.
func IsDenodoFunction(name string) bool {
	return wordSet("ACOS ARRAY_TO_STRING ASCII ASIN ATAN ATAN2 BASE64_TO_BLOB CHAR CONTEXTUALSUMMARY CONVERT_TIMEZONE COS COT " +
		"CREATETYPEFROMXML DECRYPT DEGREES ENCRYPT ENDWITH FIRST FIRSTDAYOFWEEK FORMATNUMBER GETMILLISECOND GETSESSION " +
		"GETTIMEFROMMILLIS GETTIMEINMILLIS GETVAR GETWEEK GROUP_CONCAT HASH IS_PROJECTED_FIELD JSONPATH LAST LASTDAYOFWEEK LIST " +
		"LISTAGG MAP MEDIAN NEST NEXTWEEKDAY PI PREVIOUSWEEKDAY PROPERCASE RADIANS RAND REGEXP_COUNT REGISTER REPLACEMAP ROWNUM " +
		"SIMILARITY SIN SPLIT STARTWITH TAN TEXTCONSTANT XMLQUERY XPATH XSLT").has(name)
}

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
