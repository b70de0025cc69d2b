package load

import (
	"context"
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/history"
)

// identify notes which table the load writes to, and as whom. If the server
// cannot say, the load fails when it would open its source. Until then it can
// still be recorded, or turn out to be done already.
func (l *loader) identify(ctx context.Context) {
	if l.database == nil {
		return
	}
	name, err := l.database.Resolve(ctx, l.Into.Connection.Qualify(l.Into.Table))
	if err != nil {
		l.unreachable = err
		return
	}
	identity := l.database.Identity()
	l.record.Table, l.record.Login = &adapters.TableID{Server: identity.Server, Name: name}, identity.Login
}

// lockName is the lock that a load holds for as long as it lives. There is one
// per target, so whoever has it knows that other loads into it are dead. It
// ignores letter case, which not every server tells apart.
func lockName(r *history.Record) string {
	switch {
	case r.Place == standardOutput:
		return r.Trace.Tag
	case r.Table != nil:
		return fmt.Sprintf("%q %q", r.Table.Server, r.Table.Name.Lower())
	}
	return storage.Canonical(r.Place) + "\x00" + strings.ToLower(storage.Canonical(r.Target))
}

func haveSamePlace(a, b *history.Record) bool {
	return storage.Canonical(a.Place) == storage.Canonical(b.Place)
}

// haveSameTarget goes by the spelling for files, and for a record that has no resolved table.
func haveSameTarget(a, b *history.Record) bool {
	if a.Table != nil && b.Table != nil {
		return *a.Table == *b.Table
	}
	return haveSamePlace(a, b) && storage.Canonical(a.Target) == storage.Canonical(b.Target)
}

// mayShareTarget reports whether two loads may write to one target. When the other's
// table was not resolved, the same server and the same last name are enough.
func mayShareTarget(own, other *history.Record) bool {
	if own.Table == nil || other.Table != nil {
		return lockName(own) == lockName(other)
	}
	name, err := adapters.ParseTableName(other.Target)
	return err == nil && adapters.ServerAt(other.Place) == own.Table.Server && strings.EqualFold(name.Name, own.Table.Name.Name)
}

// haveSameLogin reports whether one load sees the tables that another has left, and under
// the same names. Some databases name temporary tables from the login's own catalog.
func haveSameLogin(a, b *history.Record) bool {
	if a.Table == nil || b.Table == nil {
		return haveSamePlace(a, b)
	}
	return a.Table.Server == b.Table.Server && a.Login.User == b.Login.User && a.Login.Catalog == b.Login.Catalog
}
