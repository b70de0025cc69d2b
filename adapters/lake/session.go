package lake

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Session runs statements, one at a time. Ending a context cancels its
// statement on the server.
type Session interface {
	Exec(ctx context.Context, statement string) error
	// Rows returns a small result as text, with NULL as "".
	Rows(ctx context.Context, query string) ([][]string, error)
}

// Catalog is a session that can tell which tables there are.
type Catalog interface {
	Session
	adapters.Dialect
	Exists(ctx context.Context, table adapters.TableName) (bool, error)
	// Siblings names the tables in a table's schema, or at least those that start with vqload_.
	Siblings(ctx context.Context, table adapters.TableName) ([]string, error)
}

// Conn is a session that has a connection of its own, and can be a source.
type Conn interface {
	Session
	sqlrows.Conn
	// DescribeQuery returns a row for each column, with its name and its type.
	DescribeQuery(ctx context.Context, query string) ([][]string, error)
}

// Failure is a statement that the server reports as failed, as opposed to one
// whose end the client did not see.
type Failure struct {
	Err error
	// Code is the server's name for the error, if it has one.
	Code string
	// MayConcernFiles is false when the server has named a cause other than the files that it read.
	MayConcernFiles bool
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// definitionTime bounds a statement that only changes the catalog.
const definitionTime = 10 * time.Minute

// Define runs statements that change the catalog. Each runs to its end: an
// engine reports one as cancelled and then carries it out after all, which
// would leave a table behind the clean-up.
func Define(ctx context.Context, s Session, statements ...string) error {
	for _, statement := range statements {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		whole, cancel := context.WithTimeout(context.WithoutCancel(ctx), definitionTime)
		err := s.Exec(whole, statement)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

// Numbers runs a query for one row of whole numbers.
func Numbers(ctx context.Context, s Session, query string, into ...*int64) error {
	rows, err := s.Rows(ctx, query)
	if err != nil {
		return err
	}
	if len(rows) != 1 || len(rows[0]) < len(into) {
		return fmt.Errorf("the server did not answer with one row to %s", query)
	}
	for i, number := range into {
		*number, err = strconv.ParseInt(rows[0][i], 10, 64)
		if err != nil {
			return fmt.Errorf("read the answer to %s: %w", query, err)
		}
	}
	return nil
}

// Texts reads the answer to a query of database/sql as Session.Rows returns it.
func Texts(rows *sql.Rows, err error) (all [][]string, _ error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		columns, err := rows.Columns()
		if err != nil {
			return nil, err
		}
		cells, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range cells {
			into[i] = &cells[i]
		}
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = cell.String
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// DropTemporary drops a table that a load announced by its TableName.String.
func DropTemporary(ctx context.Context, c Catalog, name string) error {
	table, err := adapters.ParseTableName(name)
	if err != nil {
		return err
	}
	if !strings.HasPrefix(table.Name, "vqload_") {
		return fmt.Errorf("%s is not a temporary table", name)
	}
	return c.Exec(ctx, "DROP TABLE IF EXISTS "+table.SQL(c))
}

// NewAdapter returns what the adapters of all lake engines have in common.
func NewAdapter(name string, open func(context.Context, adapters.Config) (adapters.Database, error)) adapters.Adapter {
	follows := []*properties.Declaration{
		properties.EngineParameters.Declaration, properties.BroadcastJoins.Declaration,
		properties.BroadcastThreshold.Declaration, properties.SharedStaging.Declaration,
	}
	return adapters.Adapter{Name: name, Schemes: []string{name}, Follows: follows, Partitions: true, StagesFiles: true, Open: open}
}

// Parameters are an engine's session parameters.
type Parameters struct {
	// A load's settings may override the Defaults, but not the Fixed ones, which keep values exact.
	Defaults, Fixed map[string]string
	// NoBroadcast switches broadcast joins off.
	NoBroadcast map[string]string
	// BroadcastLimit names the parameter that takes a number of bytes, followed by ByteUnit.
	BroadcastLimit, ByteUnit string
}

// For returns the parameters of a load with these settings.
func (p Parameters) For(settings *properties.Settings) map[string]string {
	all := map[string]string{}
	maps.Copy(all, p.Defaults)
	maps.Copy(all, properties.EngineParameters.Of(settings))
	limit := properties.BroadcastThreshold.Of(settings)
	if limit > 0 {
		all[p.BroadcastLimit] = strconv.FormatInt(limit, 10) + p.ByteUnit
	}
	if !properties.BroadcastJoins.Of(settings) {
		maps.Copy(all, p.NoBroadcast)
	}
	maps.Copy(all, p.Fixed)
	return all
}

// AnswerTime is the longest wait for a server to answer one request. A long
// statement is polled, so it may take any time.
const AnswerTime = 15 * time.Minute

// NewTransport returns an HTTP transport with connections of its own.
func NewTransport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = AnswerTime
	return transport
}

// TrustStore reads the PEM certificates at a path, which may be empty.
func TrustStore(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	certificates, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the trust store: %w", err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("the trust store %s holds no PEM certificate; "+
			"convert a Java one with: keytool -list -rfc -keystore %[1]s > trusted.pem", path)
	}
	return certificates, nil
}

// TakeTLS reads the TLS options of Apache's, Cloudera's and Databricks' JDBC drivers.
func TakeTLS(u *adapters.URI) (*tls.Config, error) {
	u.Take("truststorepassword", "truststoretype", "ssltruststorepwd", "ssltruststoretype", "usesystemtruststore")
	certificates, err := TrustStore(u.Take("ssltruststore"))
	config := &tls.Config{InsecureSkipVerify: IsOn(u.Take("allowselfsignedcerts"))}
	if certificates != nil {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(certificates)
	}
	return config, err
}

// IsOn reads a switch of a JDBC URI.
func IsOn(value string) bool { return value == "1" || strings.EqualFold(value, "true") }

// RefuseUntaken fails when a URI has parameters that nobody read, other than the harmless ones.
func RefuseUntaken(u adapters.URI, harmless []string) error {
	u.Take(harmless...)
	left := u.Untaken()
	if len(left) > 0 {
		return fmt.Errorf("the database URI has parameters that are not supported: %s; remove them", strings.Join(left, ", "))
	}
	return nil
}

// LoginName is the user of a URI that names none.
func LoginName() string {
	current, err := user.Current()
	if err != nil {
		return "vqload"
	}
	return current.Username
}

// Endpoint is a server and a login, with the methods of adapters.Database that follow from them.
type Endpoint struct {
	// URI holds no secret.
	URI string
	ID  adapters.Identity
}

// Place implements adapters.Database.
func (e Endpoint) Place() string { return e.URI }

// Identity implements adapters.Database.
func (e Endpoint) Identity() adapters.Identity { return e.ID }

// SessionKey makes a database's tables a pipeline.Delegate.
func (e Endpoint) SessionKey(settings *properties.Settings) string { return e.ID.SessionKey(settings) }

// Complete gives a name the login's catalog and schema, where it lacks them.
func (e Endpoint) Complete(name adapters.TableName) adapters.TableName {
	name.Catalog, name.Schema = cmp.Or(name.Catalog, e.ID.Login.Catalog), cmp.Or(name.Schema, e.ID.Login.Schema)
	return name
}

// NewSource returns the rows of a spec. AsText gives the format of the
// expression to read instead of a column, or "".
func (e Endpoint) NewSource(spec sqlrows.Spec, asText func(column.Column) string) (pipeline.Source, error) {
	spec.Place, spec.SessionKey = e.URI, e.SessionKey(spec.Settings)
	spec.Select = make([]string, len(spec.Schema))
	for at, col := range spec.Schema {
		format := asText(col)
		if format == "" {
			continue
		}
		spec.Select[at] = fmt.Sprintf(format, spec.Dialect.Quote(col.Name))
		// These engines drop the order of a subquery.
		if spec.From.Ordered && spec.From.SQL != "" {
			return nil, fmt.Errorf("the column %s has the type %s; to keep the order of the rows, select %s instead",
				col.Name, Native(col), spec.Select[at])
		}
	}
	return sqlrows.New(spec)
}
