// Package sqlbase is what MySQL, SQL Server and Oracle share as targets. A new
// table is filled under another name and renamed; one that exists changes in
// one transaction. Both leave evidence that settles a publish in doubt.
package sqlbase

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/pipeline"
)

// Family is what differs between the databases.
type Family interface {
	adapters.Dialect
	// Plan is pipeline.Target.Plan. It ends in Database.Load.
	Plan(ctx context.Context, table adapters.TableName, request pipeline.Request) (*pipeline.TargetPlan, error)
	// Connect opens a session, which ends on the server when ctx does.
	Connect(ctx context.Context) (*Session, error)
	// IsDenied reports whether a statement failed for want of a privilege.
	IsDenied(err error) bool
	// Advise says what to do about a failed login, or is empty.
	Advise(err error) string

	// CountTables is a query for 1 if the table exists, else 0.
	CountTables(table adapters.TableName) string
	// ListReferrers is a query for the foreign keys that point at the table:
	// their table, 1 if a delete changes that one, and 1 if it is the same.
	ListReferrers(table adapters.TableName) string
	// CreateMarker makes a transactional table with one integer column, done.
	CreateMarker(table adapters.TableName) string
	DropTable(table adapters.TableName) string
	Rename(from, to adapters.TableName) string
	// Swap puts fresh in the place of table, which may be left as old.
	Swap(fresh, table, old adapters.TableName) []string
}

// Database is the part of an adapters.Database that the families share.
type Database struct {
	family   Family
	pool     *sql.DB
	place    string
	identity adapters.Identity
	// warming is closed when Warm's connection is in the pool, or has failed.
	warming atomic.Pointer[chan struct{}]
}

// New returns the database behind a connector. It does not connect yet.
func New(family Family, connector driver.Connector, place string, identity adapters.Identity) *Database {
	return &Database{family: family, pool: sql.OpenDB(advising{connector, family}), place: place, identity: identity}
}

// Warm fills an empty pool in the background. After a failure the first use tries again.
func (d *Database) Warm() {
	done := make(chan struct{})
	if d.pool.Stats().OpenConnections > 0 || !d.warming.CompareAndSwap(nil, &done) {
		return
	}
	go func() {
		if conn, err := d.pool.Conn(context.Background()); err == nil {
			_ = conn.Close()
		}
		d.warming.Store(nil)
		close(done)
	}()
}

// warmed returns the pool once Warm is done, which is sooner than a second connection.
func (d *Database) warmed(ctx context.Context) *sql.DB {
	const patience = time.Second
	if done := d.warming.Load(); done != nil {
		select {
		case <-*done:
		case <-ctx.Done():
		case <-time.After(patience):
		}
	}
	return d.pool
}

// advising says what to do about a connection that fails.
type advising struct {
	driver.Connector
	family Family
}

func (a advising) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := a.Connector.Connect(ctx)
	if err == nil {
		return conn, nil
	}
	advice := a.family.Advise(err)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		advice = "check the host and the port, and that the server is running"
	}
	if advice == "" || ctx.Err() != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%w; %s", err, advice)
}

// Place names the database.
func (d *Database) Place() string { return d.place }

// Identity says which server this is, and who logs in.
func (d *Database) Identity() adapters.Identity { return d.identity }

// SessionKey makes the database's tables a pipeline.Delegate.
func (d *Database) SessionKey(settings *properties.Settings) string {
	return d.identity.SessionKey(settings)
}

// Close closes the pool.
func (d *Database) Close() error { return d.pool.Close() }

// Table returns a table as a target.
func (d *Database) Table(name adapters.TableName) pipeline.Target { return &target{d, name} }

// Exec runs one statement in a session of its own.
func (d *Database) Exec(ctx context.Context, statement string) error {
	session, err := d.family.Connect(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	return session.Exec(ctx, statement)
}

// EachRow runs a query, and calls visit after each row is scanned into fields.
func (d *Database) EachRow(ctx context.Context, query string, fields []any, visit func()) error {
	rows, err := d.warmed(ctx).QueryContext(ctx, query)
	if err != nil {
		return fmt.Errorf("%s: %w", d.place, err)
	}
	return scanEach(rows, fields, visit)
}

func scanEach(rows *sql.Rows, fields []any, visit func()) error {
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}

// Row runs a query for one row. When there is none, fields stay as they are.
func (d *Database) Row(ctx context.Context, query string, fields ...any) error {
	return d.EachRow(ctx, query, fields, func() {})
}

// Check has the server prepare a statement, without running it.
func (d *Database) Check(ctx context.Context, statement string) error {
	prepared, err := d.warmed(ctx).PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	return prepared.Close()
}

// ColumnTypes runs a query for its columns alone.
func (d *Database) ColumnTypes(ctx context.Context, query string) ([]*sql.ColumnType, error) {
	rows, err := d.warmed(ctx).QueryContext(ctx, query)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.place, err)
	}
	defer rows.Close()
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return rows.ColumnTypes()
}

// Exists reports whether there is such a table.
func (d *Database) Exists(ctx context.Context, table adapters.TableName) (bool, error) {
	var count int
	err := d.Row(ctx, d.family.CountTables(table), &count)
	return count > 0, err
}

// RefuseSecurityParameters fails for a parameter that was not taken and that
// may ask for protection. The rest only tune a JDBC driver.
func RefuseSecurityParameters(uri adapters.URI, instead string) error {
	secures := regexp.MustCompile(`ssl|tls|cert|trust|keystore|wallet|encrypt|crypto|auth|secur|token|kerberos`)
	for _, name := range uri.Untaken() {
		if secures.MatchString(name) {
			return fmt.Errorf("vqload cannot honour the URI parameter %s; remove it, and %s", name, instead)
		}
	}
	return nil
}
