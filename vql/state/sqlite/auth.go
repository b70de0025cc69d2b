package sqlite

import (
	"context"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/auth"
)

type authStorage struct{ session }

const selectAccounts = "SELECT id, name, account FROM users "

func accountColumns(a *auth.Account) []any { return []any{&a.ID, &a.Name, asJSON{a}} }

func changeColumns(c *auth.PropertyChange) []any {
	return []any{asTime{&c.At, time.Microsecond}, &c.User, &c.Key, &c.Old, &c.New}
}

func restrictionColumns(r *auth.Restriction) []any {
	return []any{&r.Name, &r.Kind, asJSON{&r.Users}, asJSON{&r.WaivedFor}}
}

func (s authStorage) Transact(ctx context.Context, run func(auth.Storage) error) error {
	return s.transact(ctx, func(tx session) error { return run(authStorage{tx}) })
}

func (s authStorage) ByID(ctx context.Context, id int64) (auth.Account, bool, error) {
	return one(ctx, s.session, accountColumns, selectAccounts+"WHERE id = ?", id)
}

func (s authStorage) ByName(ctx context.Context, name string) (auth.Account, bool, error) {
	return one(ctx, s.session, accountColumns, selectAccounts+"WHERE name = ?", name)
}

func (s authStorage) List(ctx context.Context) ([]auth.Account, error) {
	return all(ctx, s.session, accountColumns, selectAccounts+"ORDER BY name")
}

func (s authStorage) SaveAccount(ctx context.Context, account auth.Account) error {
	const upsert = "INSERT INTO users (name, account) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET account = ?2"
	return s.exec(ctx, upsert, account.Name, asJSON{account})
}

func (s authStorage) DeleteAccount(ctx context.Context, id int64) error {
	return s.exec(ctx, "DELETE FROM users WHERE id = ?", id)
}

func (s authStorage) AddChange(ctx context.Context, change auth.PropertyChange) error {
	return s.exec(ctx, "INSERT INTO property_changes VALUES (NULL, ?, ?, ?, ?, ?)", changeColumns(&change)...)
}

func (s authStorage) Changes(ctx context.Context, most int) ([]auth.PropertyChange, error) {
	return all(ctx, s.session, changeColumns, "SELECT at, user, key, old, new FROM property_changes ORDER BY id DESC LIMIT ?", most)
}

func (s authStorage) Restrictions(ctx context.Context, users ...string) ([]auth.Restriction, error) {
	query := `SELECT name, kind, json_group_array(user),
		(SELECT json_group_array(users.name) FROM waivers JOIN users ON id = user_id WHERE waivers.name = r.name)
		FROM restrictions r`
	var arguments []any
	for _, user := range users {
		arguments = append(arguments, user)
	}
	if len(users) > 0 {
		query += " WHERE user IN (?" + strings.Repeat(", ?", len(users)-1) + ")"
	}
	return all(ctx, s.session, restrictionColumns, query+" GROUP BY name, kind ORDER BY name, kind", arguments...)
}

func (s authStorage) AddRestriction(ctx context.Context, name, kind, user string) error {
	return s.exec(ctx, "INSERT OR IGNORE INTO restrictions VALUES (?, ?, ?)", name, kind, user)
}

func (s authStorage) DeleteRestrictions(ctx context.Context, name string) error {
	return s.exec(ctx, "DELETE FROM restrictions WHERE name = ?", name)
}

func (s authStorage) AddWaiver(ctx context.Context, name string, account int64) error {
	return s.exec(ctx, "INSERT OR IGNORE INTO waivers VALUES (?, ?)", name, account)
}

func (s authStorage) DeleteWaivers(ctx context.Context, name string) error {
	return s.exec(ctx, "DELETE FROM waivers WHERE name = ?", name)
}
