package statetest

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/auth"
)

func (s subject) addAccount(name string) int64 {
	s.ok(s.store.Auth().SaveAccount(s.Context(), auth.Account{Name: name}))
	return found(s.other.Auth().ByName(s.Context(), name)).ID
}

func (s subject) accounts() {
	ctx, writer, reader := s.Context(), s.store.Auth(), s.other.Auth()
	for _, name := range []string{"carol", "alice"} {
		require.Positive(s, s.addAccount(name))
	}
	id := s.addAccount("Bob")
	require.Equal(s, "alice Bob carol", names(must(reader.List(ctx)), func(a auth.Account) string { return a.Name }))

	bob := auth.Account{ID: id, Name: "Bob", Hash: "h", Created: minute(1)}
	bob.Grants = []auth.Grant{{Privilege: "READ", On: viewRef("v").Name}}
	s.ok(writer.SaveAccount(ctx, bob))
	require.Equal(s, &bob, found(reader.ByName(ctx, "bOB")))
	require.Equal(s, &bob, found(reader.ByID(ctx, id)))

	s.ok(writer.DeleteAccount(ctx, id))
	require.Nil(s, found(reader.ByName(ctx, "Bob")))
	require.NotEqual(s, id, s.addAccount("Bob"))
	require.Nil(s, found(reader.ByID(ctx, id)))
}

func (s subject) restrictions() {
	ctx, writer := s.Context(), s.store.Auth()
	list := func(users ...string) string {
		return names(must(s.other.Auth().Restrictions(ctx, users...)), func(r auth.Restriction) string {
			return fmt.Sprint(r.Name, "/", r.Kind, r.Users, r.WaivedFor)
		})
	}
	for _, r := range [][3]string{
		{"q", "rule", ""}, {"p", "rule", "bob"}, {"p", "policy", "ann"}, {"p", "policy", "bob"}, {"p", "rule", "BOB"},
	} {
		s.ok(writer.AddRestriction(ctx, r[0], r[1], r[2]))
	}
	require.Equal(s, "p/policy[ann bob] [] p/rule[bob] [] q/rule[] []", list())
	require.Equal(s, "p/policy[ann] [] q/rule[] []", list("", "ANN"))

	ann := s.addAccount("Ann")
	for _, name := range []string{"p", "p", "q"} {
		s.ok(writer.AddWaiver(ctx, name, ann))
	}
	s.ok(writer.DeleteWaivers(ctx, "q"))
	require.Equal(s, "p/policy[ann] [Ann] q/rule[] []", list("", "ann"))

	s.ok(writer.DeleteAccount(ctx, ann))
	s.addAccount("Ann")
	s.ok(writer.DeleteRestrictions(ctx, "q"))
	require.Equal(s, "p/policy[ann] []", list("", "ann"))
}

func (s subject) propertyChanges() {
	at := minute(1).Add(time.Microsecond)
	for _, key := range []string{"a", "b", "c"} {
		s.ok(s.store.Auth().AddChange(s.Context(), auth.PropertyChange{At: at, User: "ann", Key: key, New: new("")}))
	}
	changes := must(s.other.Auth().Changes(s.Context(), 2))
	require.Equal(s, "c b", names(changes, func(c auth.PropertyChange) string { return c.Key }))
	changes[0].At = changes[0].At.UTC()
	require.Equal(s, auth.PropertyChange{At: at, User: "ann", Key: "c", New: new("")}, changes[0])
}
