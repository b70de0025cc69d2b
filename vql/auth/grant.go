package auth

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// administratorRole is the one role of Denodo's that means something here.
const administratorRole = "serveradmin"

// Granter applies the GRANT and REVOKE clauses of one statement.
type Granter struct {
	// Database is the object of a clause that has no ON.
	Database string
	// CheckExists fails for a view or a database that the catalog lacks.
	CheckExists func(catalog.Ref) error
	Notice      func(text string)
}

// Apply changes an account. It returns the grants on views that were lost to a REVOKE on their database.
func (g Granter) Apply(account *Account, clauses []syntax.Grant) (lost []Grant, _ error) {
	for _, clause := range clauses {
		before := slices.Clone(account.Grants)
		apply := g.applyPrivileges
		if len(clause.Roles) > 0 {
			apply = g.applyRoles
		}
		if err := apply(account, clause); err != nil {
			return nil, err
		}
		for _, had := range before {
			if clause.View == "" && had.On.Name != "" && !slices.Contains(account.Grants, had) {
				lost = append(lost, had)
			}
		}
	}
	return slices.DeleteFunc(lost, func(had Grant) bool { return account.Has(had.Privilege, had.On) }), nil
}

func (g Granter) applyRoles(account *Account, clause syntax.Grant) error {
	for _, role := range clause.Roles {
		switch {
		case role != administratorRole:
			g.Notice(fmt.Sprintf("the role %s has no effect in vqload, whose only role is %s", role, administratorRole))
		case clause.Revoke && account.Name == Admin:
			return errors.New("the user admin is always an administrator")
		default:
			account.Admin = !clause.Revoke
		}
	}
	return nil
}

func (g Granter) applyPrivileges(account *Account, clause syntax.Grant) error {
	on := catalog.Name{Database: cmp.Or(string(clause.Database), g.Database), Name: string(clause.View)}
	ref := catalog.Ref{Kind: catalog.KindView, Name: on}
	if on.Name == "" {
		ref = catalog.DatabaseRef(on.Database)
	}
	if err := g.CheckExists(ref); err != nil {
		return fmt.Errorf("%w; a privilege is ON database or ON database.view", err)
	}
	for _, named := range clause.Privileges {
		if clause.Revoke {
			if err := checkNotIncluded(account, named, on); err != nil {
				return err
			}
		}
		privileges := privilegesOf(named, on)
		if privileges == nil {
			g.Notice(fmt.Sprintf("the privilege %s has no effect in vqload, which has CONNECT, READ and WRITE", named))
		}
		for _, privilege := range privileges {
			grant := Grant{Privilege: string(privilege), On: on}
			account.Grants = slices.DeleteFunc(account.Grants, func(had Grant) bool { return had == grant })
			if !clause.Revoke {
				account.Grants = append(account.Grants, grant)
			} else if err := revokeRest(account, grant); err != nil {
				return err
			}
		}
	}
	return nil
}

// revokeRest finishes a REVOKE. One on a database takes back the grants on its views
// too, and one on a view is refused while the database's grant still covers that view.
func revokeRest(account *Account, revoked Grant) error {
	database := revoked.On.Database
	if revoked.On.Name == "" {
		account.Grants = slices.DeleteFunc(account.Grants, func(had Grant) bool {
			return had.Privilege == revoked.Privilege && had.On.Database == database
		})
	}
	if !account.Admin && account.Has(revoked.Privilege, revoked.On) {
		return fmt.Errorf("%s has %s on all of %s; revoke that, and grant the other views one by one",
			account.Name, revoked.Privilege, database)
	}
	return nil
}

// privilegesOf translates one of Denodo's privileges. It returns nil if vqload has none like it.
func privilegesOf(named syntax.Privilege, on catalog.Name) []Privilege {
	// CONNECT is only granted on databases.
	connect := []Privilege{}
	if on.Name == "" {
		connect = append(connect, Connect)
	}
	switch named {
	case "CONNECT":
		return connect
	case "WRITE":
		return []Privilege{Write}
	case "READ", "EXECUTE":
		return []Privilege{Read}
	case "ALL":
		return append(connect, Read, Write)
	}
	return nil
}

// checkNotIncluded refuses to revoke one of Denodo's finer privileges while the
// account has the privilege that includes it, since that would take nothing away.
func checkNotIncluded(account *Account, named syntax.Privilege, on catalog.Name) error {
	var including Privilege
	switch named {
	case "INSERT", "UPDATE", "DELETE", "CREATE", "CREATE_VIEW", "CREATE_FOLDER":
		including = Write
	case "METADATA":
		including = Read
	case "ADMIN", "FILE", "CREATE_DATA_SOURCE":
		including = Administer
	}
	held := string(including)
	if held == "" || !account.Has(held, on) {
		return nil
	}
	if account.Admin {
		held = "ROLE " + administratorRole
	}
	return fmt.Errorf("%s has %s, which includes %s; revoke that instead", account.Name, held, named)
}

// FormatGrants lists grants for people.
func FormatGrants(grants []Grant) string {
	texts := make([]string, len(grants))
	for i, grant := range grants {
		texts[i] = grant.Privilege + " ON " + formatObject(grant.On)
	}
	return strings.Join(texts, ", ")
}
