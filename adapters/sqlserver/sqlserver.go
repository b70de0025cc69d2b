// Package sqlserver loads SQL Server through the TDS bulk protocol, and reads it.
package sqlserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vqload/vqload/properties"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/worker"
)

const product = "SQL Server"

// Adapter returns the adapter for SQL Server.
func Adapter() adapters.Adapter {
	return adapters.Adapter{
		Name: "sqlserver", Schemes: []string{"sqlserver"}, Open: open, Query: queryDialect,
		Follows: []*properties.Declaration{
			properties.BulkBatchSize.Declaration, properties.BulkTableLock.Declaration,
			properties.BulkKeepNulls.Declaration, properties.BulkCheckConstraints.Declaration,
		},
	}
}

type database struct {
	*sqlbase.Database
	dialect
}

func open(_ context.Context, config adapters.Config) (adapters.Database, error) {
	login, place, err := readURI(config)
	if err != nil {
		return nil, err
	}
	d := &database{}
	d.Database = sqlbase.New(d, mssql.NewConnectorConfig(login), place, identityOf(login))
	return d, nil
}

// Connect bounds the wait for a lock: the server cannot see that a load waits
// for its own source.
func (d *database) Connect(ctx context.Context) (*sqlbase.Session, error) {
	return d.NewSession(ctx, "SET XACT_ABORT ON; SET NOCOUNT OFF; SET LOCK_TIMEOUT 600000")
}

func (*database) IsDenied(err error) bool {
	const onObject, inDatabase, inSchema = 229, 262, 2760
	failure, ok := errors.AsType[mssql.Error](err)
	return ok && (failure.Number == onObject || failure.Number == inDatabase || failure.Number == inSchema)
}

func (*database) Advise(err error) string {
	if _, refused := errors.AsType[mssql.Error](err); refused {
		return "check the user, the password and databaseName"
	}
	// The driver formats the error of a failed handshake with %v, so its type is lost.
	if strings.Contains(err.Error(), "x509:") {
		return "name the authority's PEM file with certificate=, or accept any with trustServerCertificate=true"
	}
	return ""
}

// dialect writes SQL.
type dialect struct{}

func (dialect) Quote(name string) string { return "[" + strings.ReplaceAll(name, "]", "]]") + "]" }

// Literal splits the text where a backslash would join two lines.
func (dialect) Literal(text string) string {
	literal := "N" + worker.Enclose(text, "'")
	if split := strings.NewReplacer("\\\n", "\\' + N'\n", "\\\r", "\\' + N'\r").Replace(literal); split != literal {
		return "(CONVERT(nvarchar(max), N'') + " + split + ")"
	}
	return literal
}

// system returns the name of a catalog view or procedure of the table's own database.
func (d *database) system(table adapters.TableName, name string) string {
	if table.Catalog == "" {
		return "sys." + name
	}
	return d.Quote(table.Catalog) + ".sys." + name
}

// databaseOf returns SQL for the name of the table's own database.
func (d *database) databaseOf(table adapters.TableName) string {
	if table.Catalog == "" {
		return "DB_NAME()"
	}
	return d.Literal(table.Catalog)
}

func (d *database) objectID(table adapters.TableName) string {
	return "OBJECT_ID(" + d.Literal(table.SQL(d)) + ")"
}

// resolve names the schema, so that work tables lie beside the table.
func (d *database) resolve(ctx context.Context, table adapters.TableName) (adapters.TableName, error) {
	if table.Schema != "" {
		return table, nil
	}
	table.Schema = "dbo"
	if table.Catalog != "" {
		return table, nil
	}
	query := "SELECT COALESCE(OBJECT_SCHEMA_NAME(" + d.objectID(adapters.TableName{Name: table.Name}) + "), SCHEMA_NAME(), N'dbo')"
	err := d.Row(ctx, query, &table.Schema)
	return table, err
}

// Resolve ignores letter case, as the default collation does.
func (d *database) Resolve(ctx context.Context, table adapters.TableName) (adapters.TableName, error) {
	table, err := d.resolve(ctx, table)
	table.Catalog = cmp.Or(table.Catalog, d.Identity().Login.Catalog)
	if err == nil && table.Catalog == "" {
		err = d.Row(ctx, "SELECT DB_NAME()", &table.Catalog)
	}
	return table.Lower(), err
}

func (d *database) CountTables(table adapters.TableName) string {
	return "SELECT COUNT(" + d.objectID(table) + ")"
}

// ListReferrers takes a key that the catalog hides from the user for one that
// cascades. OBJECTPROPERTY knows only the current database.
func (d *database) ListReferrers(table adapters.TableName) string {
	return fmt.Sprintf(`SELECT o.name, SIGN(k.delete_referential_action), IIF(k.parent_object_id = k.referenced_object_id, 1, 0)
FROM %[1]s k JOIN %[2]s o ON o.object_id = k.parent_object_id WHERE k.referenced_object_id = %[3]s
UNION ALL SELECT N'a table that this user cannot see', 1, 0 WHERE %[4]s = DB_NAME() AND OBJECTPROPERTY(%[3]s, 'TableHasForeignRef') = 1
AND NOT EXISTS (SELECT 1 FROM %[1]s WHERE referenced_object_id = %[3]s)`,
		d.system(table, "foreign_keys"), d.system(table, "objects"), d.objectID(table), d.databaseOf(table))
}

func (d *database) CreateMarker(table adapters.TableName) string {
	return "CREATE TABLE " + table.SQL(d) + " ([done] int NULL)"
}

func (d *database) DropTable(table adapters.TableName) string { return "DROP TABLE " + table.SQL(d) }

func (d *database) Rename(from, to adapters.TableName) string {
	within := adapters.TableName{Schema: from.Schema, Name: from.Name}
	return fmt.Sprintf("EXEC %s %s, %s, N'OBJECT'", d.system(from, "sp_rename"), d.Literal(within.SQL(d)), d.Literal(to.Name))
}

// Swap is not one batch, which would go on to commit after sp_rename failed.
func (d *database) Swap(fresh, table, old adapters.TableName) []string {
	return []string{"BEGIN TRANSACTION", d.Rename(table, old), d.Rename(fresh, table), "COMMIT TRANSACTION"}
}
