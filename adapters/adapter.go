// Package adapters defines what vqload asks of a database, and holds what the
// adapters share. Each database family is a package below it.
package adapters

import (
	"context"
	"errors"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Adapter is one DATABASENAME.
type Adapter struct {
	// Name is the DATABASENAME in lower case.
	Name string
	// Schemes are the URI schemes that choose this adapter when no
	// DATABASENAME is given, without "jdbc:".
	Schemes []string
	// Defaults are the adapter's built-in property values, by key.
	Defaults map[string]string
	// Follows are the properties that only some adapters use, and this one does. The others refuse them.
	Follows []*properties.Declaration
	// Partitions is true when new tables follow properties.PartitionBy.
	Partitions bool
	// StagesFiles is true when rows reach the server in files, and not over several connections.
	StagesFiles bool
	// Open reads the configuration. It need not connect yet.
	Open func(ctx context.Context, config Config) (Database, error)
	// Query declares what the planner may push down. Without it, only columns and comparisons of numbers are.
	Query func() QueryDialect
}

// ForProperties describes adapters to a store of properties.
func ForProperties(all []Adapter) []properties.Adapter {
	described := make([]properties.Adapter, len(all))
	for i, adapter := range all {
		described[i] = properties.Adapter{Name: adapter.Name, Follows: adapter.Follows}
	}
	return described
}

// Config says how to reach a database.
type Config struct {
	// URI is as the user typed it, and may hold a password.
	URI string
	// User and Password, when set, beat those in the URI.
	User, Password string
	// Driver holds a data source's PROPERTIES, which count as URI parameters.
	Driver map[string]string
	// Bulk holds a data source's BULK_LOAD_CONFIGURATION by upper-case key,
	// such as SQLLDR_EXECUTABLE_LOCATION.
	Bulk map[string]string
}

// ErrNoTable is wrapped by the error for a table that does not exist.
var ErrNoTable = errors.New("does not exist")

// Database is a pool of connections. It is safe for concurrent use, and keeps
// passwords out of its errors.
type Database interface {
	Dialect
	// Place names the database for people, such as "postgresql://db:5432/sales".
	// It holds no secret, and is the Place of its targets.
	Place() string
	// Identity does not connect.
	Identity() Identity
	// Resolve returns the one name that all spellings of a table share on its
	// Server. The table need not exist. It asks the server only if it must.
	Resolve(ctx context.Context, name TableName) (TableName, error)
	// Table returns a table, which need not exist, as a target.
	Table(name TableName) pipeline.Target
	// Read opens a table or a query as a source, which is pipeline.Delegable.
	Read(ctx context.Context, from Relation, settings *properties.Settings) (pipeline.Source, error)
	// Exec runs one statement. Ending ctx cancels it on the server.
	Exec(ctx context.Context, sql string) error
	Close() error
}

// EarlyConnector is a Database that is slow to open, and can do so while its caller does other work.
type EarlyConnector interface {
	// ConnectEarly returns at once. A failure is left to the first use.
	ConnectEarly()
}

// Relation is a table, or a query when SQL is set.
type Relation struct {
	Table TableName
	SQL   string
	// Ordered keeps the order of the query's rows, by reading it as one part.
	Ordered bool
	// Whole refuses a table of which the login sees only a part, unless properties.VisibleOnly is set.
	Whole bool
}

// Dialect writes SQL for one database.
type Dialect interface {
	// Quote quotes a name.
	Quote(name string) string
	// Literal returns a text as an SQL literal.
	Literal(text string) string
	// TypeName is the column type that holds every value of a type.
	TypeName(t column.Type) string
}

// AsksForFiles reports whether the user wants the rows to pass through staged delimited files.
func AsksForFiles(request pipeline.Request) bool {
	return request.Stage != "" || properties.DelimitedIsSet(request.Settings)
}

// Checks returns tests as the checks of the column at a position.
func Checks(at int, tests ...column.Test) (checks []pipeline.Check) {
	for _, test := range tests {
		checks = append(checks, pipeline.Check{Column: at, Test: test})
	}
	return checks
}

// RefusePartitions is for a target that cannot follow properties.PartitionBy.
func RefusePartitions(target string, settings *properties.Settings) error {
	if len(properties.PartitionBy.Of(settings)) == 0 {
		return nil
	}
	return worker.Misuse("'%s' is for tables on Spark, Hive and Trino, not for %s; leave it out", properties.PartitionBy.Key, target)
}
