package adapters

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// Identity says which tables a connection reaches, and as whom.
type Identity struct {
	Server Server `json:"server"`
	Login  Login  `json:"login"`
}

// Server is a set of tables in which a resolved name means one table, whoever
// logs in. It holds no secret, and equal spellings of an address are equal here.
type Server struct {
	// Kind is the protocol, such as "postgresql" or "hive2". Adapters that can
	// reach each other's servers share it.
	Kind string `json:"kind"`
	Host string `json:"host,omitempty"`
	Port string `json:"port,omitempty"`
	// Database is set where no name reaches beyond it: PostgreSQL's database,
	// Oracle's service, SQL Server's named instance, and the file of an embedded database.
	Database string `json:"database,omitempty"`
}

// NewServer takes an address as host:port, or as a host alone.
func NewServer(kind, address, database string) Server {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = address
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	// A path is the folder of a Unix socket.
	if host == "127.0.0.1" || host == "::1" || host == "" || strings.HasPrefix(host, "/") {
		host = "localhost"
	}
	return Server{Kind: kind, Host: host, Port: port, Database: database}
}

// Login is who connects, and how.
type Login struct {
	// User is empty where only a token says who it is.
	User string `json:"user,omitempty"`
	// Catalog and Schema complete a table's name, where the URI gives them.
	Catalog string `json:"catalog,omitempty"`
	Schema  string `json:"schema,omitempty"`
	// Options is a Digest of the credentials and of all settings of the session.
	// It is never stored or shown, since a password could be guessed from it.
	Options string `json:"-"`
}

// Digest stands for values that may be secret, where only equality matters.
func Digest(values ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", values)))
}

// SessionKey is equal for two connections only if a query means the same on
// both. It is what pipeline.Delegable and pipeline.Delegate return.
func (i Identity) SessionKey(settings *properties.Settings) string {
	return Digest(fmt.Sprintf("%q %q %q", i.Server, i.Login, properties.EngineParameters.Of(settings)))
}

// TableID is one table, however a load writes its name and whoever logs in.
type TableID struct {
	Server Server `json:"server"`
	// Name is as Database.Resolve gives it.
	Name TableName `json:"name"`
}

// ServerAt returns the server of a Database.Place, for records that were stored without
// an Identity. The schemes below are those whose places name a database in such records.
func ServerAt(place string) Server {
	address, _, _ := strings.Cut(place, ";")
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		kind, path, _ := strings.Cut(place, ":")
		return Server{Kind: kind, Database: path}
	}
	path := strings.TrimPrefix(u.Path, "/")
	switch u.Scheme {
	case "postgresql":
		return NewServer(u.Scheme, u.Host, path)
	case "oracle", "sqlserver":
		return NewServer(u.Scheme, u.Host, strings.ToLower(path))
	}
	return NewServer(u.Scheme, u.Host, "")
}

// TableName is a table's name in parts, unquoted. Empty parts take the
// connection's defaults.
type TableName struct {
	Catalog string `json:"catalog,omitempty"`
	Schema  string `json:"schema,omitempty"`
	Name    string `json:"name"`
}

// ParseTableName reads [[catalog.]schema.]table. Double quotes keep dots in a part.
func ParseTableName(text string) (TableName, error) {
	parts, quoted := []string{""}, false
	for i := 0; i < len(text); i++ {
		switch {
		case quoted && strings.HasPrefix(text[i:], `""`):
			parts[len(parts)-1] += `"`
			i++
		case text[i] == '"':
			quoted = !quoted
		case text[i] == '.' && !quoted:
			parts = append(parts, "")
		default:
			parts[len(parts)-1] += text[i : i+1]
		}
	}
	if quoted || len(parts) > 3 || slices.Contains(parts, "") {
		return TableName{}, fmt.Errorf("%q is not a table name; write table, schema.table or catalog.schema.table", text)
	}
	parts = append(make([]string, 3-len(parts)), parts...)
	return TableName{Catalog: parts[0], Schema: parts[1], Name: parts[2]}, nil
}

// String formats the name as ParseTableName reads it.
func (n TableName) String() string {
	return n.join(func(part string) string {
		if strings.ContainsAny(part, `."`) {
			return worker.Enclose(part, `"`)
		}
		return part
	})
}

// SQL formats the name in a dialect.
func (n TableName) SQL(d Dialect) string { return n.join(d.Quote) }

// Sibling returns another table in the same schema.
func (n TableName) Sibling(name string) TableName {
	n.Name = name
	return n
}

// Lower returns the name in lower case, as a database keeps it that ignores case.
func (n TableName) Lower() TableName {
	return TableName{Catalog: strings.ToLower(n.Catalog), Schema: strings.ToLower(n.Schema), Name: strings.ToLower(n.Name)}
}

func (n TableName) join(quote func(string) string) string {
	var parts []string
	for _, part := range []string{n.Catalog, n.Schema, n.Name} {
		if part != "" {
			parts = append(parts, quote(part))
		}
	}
	return strings.Join(parts, ".")
}

// QuoteAll formats a list of names, separated by commas.
func QuoteAll(d Dialect, names []string) string { return EachName(d, names, "%s", ", ") }
