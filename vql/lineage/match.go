package lineage

import (
	"cmp"
	"context"
	"net"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/worker/load"
)

// placed is a table or a query on a connection.
type placed struct {
	adapters.Identity
	adapters.Relation
}

// mayName reports whether a relation may read a table, going by names alone.
// In doubt it says yes: a needless reload costs time, and a missed one rows.
func mayName(read adapters.Relation, table adapters.TableName) bool {
	if read.SQL != "" {
		return strings.Contains(strings.ToLower(read.SQL), strings.ToLower(table.Name))
	}
	mayEqual := func(a, b string) bool { return a == "" || b == "" || strings.EqualFold(a, b) }
	return strings.EqualFold(read.Table.Name, table.Name) && mayEqual(read.Table.Schema, table.Schema) && mayEqual(read.Table.Catalog, table.Catalog)
}

// reaches reports whether a relation may read a table, whoever connects to it.
func (r placed) reaches(table placed, addressesOf func(host string) []string) bool {
	from, to := r.Server, table.Server
	if from.Kind != to.Kind || from.Port != to.Port || from.Database != to.Database || !mayName(r.completed(), table.completed().Table) {
		return false
	}
	if from.Host == to.Host {
		return true
	}
	// Two names may be one server's.
	others := addressesOf(to.Host)
	return slices.ContainsFunc(addressesOf(from.Host), func(address string) bool { return slices.Contains(others, address) })
}

// completed takes what a table's name leaves out from the login. A catalog
// alone stays alone, since MySQL's drivers call its databases catalogs.
func (r placed) completed() adapters.Relation {
	if r.Table.Catalog == "" {
		r.Table.Catalog, r.Table.Schema = r.Login.Catalog, cmp.Or(r.Table.Schema, r.Login.Schema)
	}
	return r.Relation
}

// mayReadFile reports whether a file, a folder or a glob may take in what is
// written to a file or a folder.
func mayReadFile(read, written string) bool {
	read, written = plainPath(read), plainPath(written)
	if strings.HasPrefix(written+"/", read+"/") || strings.HasPrefix(read, written+"/") {
		return true
	}
	// A glob takes the files below a folder that it matches, and a written
	// folder holds Parquet parts.
	for at := written + "/part-00000.parquet"; len(at) > 1; at = path.Dir(at) {
		if matches, _ := doublestar.Match(read, at); matches {
			return true
		}
	}
	return false
}

func plainPath(uri string) string {
	scheme, rest, isURI := strings.Cut(uri, "://")
	scheme = strings.ToLower(scheme)
	if isURI && scheme != "file" {
		return path.Join("/", strings.NewReplacer("s3a", "s3", "abfss", "abfs", "wasbs", "abfs", "wasb", "abfs").Replace(scheme), rest)
	}
	if isURI {
		uri = rest
	}
	return resolved(filepath.Clean(uri))
}

// resolved follows the links in as much of a path as exists.
func resolved(local string) string {
	if target, err := filepath.EvalSymlinks(local); err == nil {
		return filepath.ToSlash(target)
	}
	if parent := filepath.Dir(local); parent != local {
		return path.Join(resolved(parent), filepath.Base(local))
	}
	return local
}

// IsSameDatabase reports whether two places, as caches store them, differ at
// most in who connects, and how.
func IsSameDatabase(a, b string) bool {
	return adapters.ServerAt(a) == adapters.ServerAt(b) && defaultsOf(a) == defaultsOf(b)
}

// defaultsOf returns the end of a place, which completes the names of its tables.
func defaultsOf(place string) string {
	_, address, _ := strings.Cut(place, "://")
	address, _, _ = strings.Cut(address, "#")
	return address[max(strings.IndexAny(address, "/;"), 0):]
}

// OriginOf gives a view that cannot be read yet an origin that matches nothing.
func (f *Finder) OriginOf(ctx context.Context, view catalog.View) catalog.Origin {
	at, _ := f.Locate(ctx, view)
	return at.Origin
}

// SharesTable reports whether an origin may read the table of another.
func (f *Finder) SharesTable(ctx context.Context, origin, table catalog.Origin) bool {
	if origin == table {
		return true
	}
	if !mayName(adapters.Relation{Table: origin.Table, SQL: origin.SQL}, table.Table) {
		return false
	}
	store, err := f.Connection(ctx, table.DataSource)
	return err == nil && f.MayRead(ctx, origin, load.Destination{Connection: &store, Table: table.Table})
}

// MayRead reports whether an origin may read what a load writes, under whatever
// data source or URI.
func (f *Finder) MayRead(ctx context.Context, origin catalog.Origin, into load.Destination) bool {
	relation := adapters.Relation{Table: origin.Table, SQL: origin.SQL}
	if into.Connection == nil {
		if relation != (adapters.Relation{}) {
			return false
		}
		endpoint, _ := f.Endpoint(ctx, origin.DataSource)
		return endpoint.Files != nil && mayReadFile(endpoint.Files.URI, into.URI)
	}
	table := into.Connection.Qualify(into.Table)
	if !mayName(relation, table) {
		return false
	}
	connection, err := f.Connection(ctx, origin.DataSource)
	if err != nil {
		// Nothing tells where the data source leads, and the names agree.
		return into.Connection.Name != load.EmbeddedName
	}
	from, errFrom := f.Runtime.Connect(ctx, connection)
	to, errTo := f.Runtime.Connect(ctx, *into.Connection)
	addressesOf := func(host string) []string {
		// No load reaches a host that has no address.
		addresses, _ := net.DefaultResolver.LookupHost(ctx, host)
		return addresses
	}
	return errFrom == nil && errTo == nil &&
		placed{from.Identity(), relation}.reaches(placed{to.Identity(), adapters.Relation{Table: table}}, addressesOf)
}
