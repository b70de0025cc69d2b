package auth_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// fakeAccounts is an auth.Accounts in memory. Its restrictions hold for everyone.
type fakeAccounts struct {
	byID         map[int64]auth.Account
	restrictions []auth.Restriction
}

func (f *fakeAccounts) Get(_ context.Context, name string) (auth.Account, error) {
	for _, account := range f.byID {
		if account.Name == name {
			return account, nil
		}
	}
	return auth.Account{}, catalog.ErrNotFound
}

func (f *fakeAccounts) ByID(_ context.Context, id int64) (auth.Account, bool, error) {
	account, found := f.byID[id]
	return account, found, nil
}

func (f *fakeAccounts) RestrictionsOn(context.Context, auth.Account) ([]auth.Restriction, error) {
	return f.restrictions, nil
}

func newAccounts() *fakeAccounts { return &fakeAccounts{byID: map[int64]auth.Account{}} }

// alter applies the clauses of ALTER USER to an account, which it makes if need be.
func (f *fakeAccounts) alter(t *testing.T, id int64, name, clauses string) (lost []auth.Grant, _ error) {
	statement, err := syntax.Parse("ALTER USER " + name + " " + clauses)
	require.NoError(t, err)
	account := f.byID[id]
	account.ID, account.Name = id, name
	granter := auth.Granter{Database: "shop", CheckExists: func(catalog.Ref) error { return nil }, Notice: func(string) {}}
	lost, err = granter.Apply(&account, statement.(*syntax.AlterUser).Grants)
	f.byID[id] = account
	return lost, err
}

func (f *fakeAccounts) grant(t *testing.T, id int64, name, clauses string) auth.Member {
	_, err := f.alter(t, id, name, clauses)
	require.NoError(t, err)
	return auth.NewMember(f, f.byID[id])
}

func inShop(view string) catalog.Name { return catalog.Name{Database: "shop", Name: view} }

func TestWhatGrantsAllow(t *testing.T) {
	read, write := auth.Read.On(inShop("v")), auth.Write.On(inShop("v"))
	administer := auth.Need{Privilege: auth.Administer}
	for _, c := range []struct {
		clauses         string
		allowed, denied []auth.Need
	}{
		{"GRANT READ ON shop.v", nil, []auth.Need{read}},
		{"GRANT ALL ON shop.v", nil, []auth.Need{read}},
		{"GRANT CONNECT GRANT EXECUTE ON shop.v", []auth.Need{read}, []auth.Need{write, auth.Read.On(inShop("other"))}},
		{"GRANT ALL PRIVILEGES ON shop", []auth.Need{read, write}, []auth.Need{administer, auth.Connect.OnDatabase("far")}},
		{"GRANT CONNECT, ADMIN, INSERT GRANT ROLE other", nil, []auth.Need{administer, write}},
		{"GRANT ALL REVOKE WRITE", []auth.Need{read}, []auth.Need{write}},
		{"GRANT ROLE serveradmin", []auth.Need{administer, write}, nil},
	} {
		user := newAccounts().grant(t, 1, "u", c.clauses)
		for _, need := range c.allowed {
			require.NoError(t, user.Allow(t.Context(), need), c.clauses)
		}
		for _, need := range c.denied {
			require.ErrorIs(t, user.Allow(t.Context(), need), auth.ErrDenied, c.clauses)
		}
	}
}

func TestARevokeThatTakesNothingAwayIsRefused(t *testing.T) {
	for clauses, want := range map[string]string{
		"GRANT READ ON shop REVOKE READ ON shop.v": "u has READ on all of shop",
		"GRANT WRITE ON shop REVOKE INSERT":        "u has WRITE, which includes INSERT",
		"GRANT ROLE serveradmin REVOKE FILE":       "u has ROLE serveradmin, which includes FILE",
	} {
		_, err := newAccounts().alter(t, 1, "u", clauses)
		require.ErrorContains(t, err, want)
	}
}

func TestARevokeOnADatabaseCoversItsViews(t *testing.T) {
	lost, err := newAccounts().alter(t, 1, "u", "GRANT READ, WRITE ON shop.v GRANT READ ON far.v REVOKE READ ON shop")
	require.NoError(t, err)
	require.Equal(t, "READ ON shop.v", auth.FormatGrants(lost))
}

func TestARestrictionLeavesOnlyConnect(t *testing.T) {
	accounts := newAccounts()
	user := accounts.grant(t, 1, "u", "GRANT ALL")
	accounts.restrictions = []auth.Restriction{{Name: "rule", Kind: "row restriction"}}
	require.NoError(t, user.Allow(t.Context(), auth.Connect.OnDatabase("shop")))
	require.ErrorContains(t, user.Allow(t.Context(), auth.Read.On(inShop("v"))), "WAIVE RESTRICTION rule FOR USER u")
}

func TestANewUserOfAnOldNameGivesTheOldOneNothing(t *testing.T) {
	accounts := newAccounts()
	old := accounts.grant(t, 1, "u", "GRANT ALL")
	delete(accounts.byID, 1)
	accounts.grant(t, 2, "u", "GRANT ALL")
	require.ErrorContains(t, old.Allow(t.Context(), auth.Connect.OnDatabase("shop")), "the present one inherits nothing")
}

func TestAChangedPasswordEndsOnlyOtherSessions(t *testing.T) {
	accounts := newAccounts()
	user := auth.NewMember(accounts, auth.Account{ID: 1, Name: "u", Hash: "first"})
	var own, other auth.SessionUsers
	own.Set([]auth.User{user})
	other.Set([]auth.User{auth.Owner{}, user})
	own.NoteOwnPassword("second")
	accounts.byID[1] = auth.Account{ID: 1, Name: "u", Hash: "second"}
	require.NoError(t, own.Check(t.Context()))
	require.ErrorIs(t, other.Check(t.Context()), auth.ErrDenied)
}

func TestAViewHasTheRightsOfItsOwner(t *testing.T) {
	accounts := newAccounts()
	accounts.grant(t, 1, "lower", "GRANT CONNECT GRANT READ ON shop.base")
	accounts.grant(t, 2, "upper", "GRANT CONNECT GRANT READ ON shop.middle")
	reader := accounts.grant(t, 3, "reader", "GRANT CONNECT")
	writer := accounts.grant(t, 4, "writer", "GRANT CONNECT, WRITE")
	derived := func(name string, owner *catalog.Owner, reads string) catalog.View {
		return catalog.View{Header: catalog.Header{Name: inShop(name), Class: catalog.Derived}, Owner: owner, Reads: []catalog.Name{inShop(reads)}}
	}
	views := map[string]catalog.View{"middle": derived("middle", &catalog.Owner{ID: 1, Name: "lower"}, "base")}
	top := derived("top", &catalog.Owner{ID: 2, Name: "upper"}, "middle")
	rule := auth.Ownership{
		View: func(_ context.Context, name catalog.Name) (catalog.View, error) { return views[name.Name], nil },
		UserOf: func(id int64, name string) auth.User {
			return auth.NewMember(accounts, auth.Account{ID: id, Name: name})
		},
	}
	require.NoError(t, rule.Check(t.Context(), top, reader))

	// A view with no recorded owner gives nothing to a user who could have written it.
	unowned := derived("unowned", nil, "base")
	require.NoError(t, rule.Check(t.Context(), unowned, reader))
	require.ErrorContains(t, rule.Check(t.Context(), unowned, writer), "has no recorded owner")

	accounts.grant(t, 1, "lower", "REVOKE READ ON shop.base")
	require.ErrorContains(t, rule.Check(t.Context(), top, reader), "has the rights of its owner, lower")
	isClosed, err := rule.IsClosed(t.Context(), top)
	require.NoError(t, err)
	require.True(t, isClosed)
}
