// Package lineage follows the catalog from a base view to its table or files:
// to open them, and to tell which views a load changes.
package lineage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/worker/load"
)

// Finder looks up where rows are stored. It is safe for concurrent use.
type Finder struct {
	Runtime *load.Runtime
	Catalog *catalog.Catalog
	// environment holds the variables of the client that the Finder works for.
	environment map[string]string
}

// ForClient returns a Finder that looks up the ${env:NAME} of data sources in a
// client's variables first, and then in this process's own.
func (f *Finder) ForClient(environment map[string]string) *Finder {
	return &Finder{Runtime: f.Runtime, Catalog: f.Catalog, environment: environment}
}

// Endpoint is a data source, ready to use. One of its fields is set.
type Endpoint struct {
	Connection *load.Connection
	Files      *load.Files
}

// Endpoint readies a data source for use. It does not connect.
func (f *Finder) Endpoint(ctx context.Context, name catalog.Name) (Endpoint, error) {
	d, err := f.Catalog.DataSource(ctx, name)
	builtIn := name == catalog.Embedded || d.Adapter == load.EmbeddedName && strings.HasPrefix(d.URI, "jdbc:derby:")
	switch {
	case builtIn, name == catalog.DenodoCache && errors.Is(err, catalog.ErrNotFound):
		return Endpoint{Connection: new(f.Runtime.Embedded())}, nil
	case err != nil:
		return Endpoint{}, err
	case d.Usable() != nil:
		return Endpoint{}, d.Usable()
	case len(d.Undecipherable) > 0:
		remedy := "CREATE OR REPLACE DATASOURCE without ENCRYPTED, and"
		if slices.Equal(d.Undecipherable, []string{"USERPASSWORD"}) {
			remedy = "ALTER DATASOURCE JDBC " + name.InVQL().String() + " USERPASSWORD = '...'"
		}
		return Endpoint{}, fmt.Errorf("data source %s: %s is ENCRYPTED, and only the Denodo server that wrote it can read it; "+
			"run %s with the plain value or '${env:NAME}'", name, strings.Join(d.Undecipherable, " and "), remedy)
	}
	d, err = d.Expanded(f.lookUpEnv)
	if err != nil {
		return Endpoint{}, err
	}
	if d.Class == catalog.DF {
		return Endpoint{Files: &load.Files{
			URI: d.URI, Pattern: d.FilePattern, Hadoop: d.Hadoop, Properties: d.Properties, AnyDelimiter: d.AnyDelimiter,
		}}, nil
	}
	return Endpoint{Connection: &load.Connection{
		Name: name.Name, Adapter: d.Adapter,
		Config:  adapters.Config{URI: d.URI, User: d.User, Password: d.Password, Driver: d.Driver, Bulk: d.Bulk},
		Catalog: d.TargetCatalog, Schema: d.TargetSchema, Stage: d.Bulk[catalog.StageKey], WorkDir: d.Bulk[catalog.WorkDirKey],
		Hadoop: d.Hadoop, Properties: d.Properties,
	}}, nil
}

// Connection is Endpoint for a data source that must be a database.
func (f *Finder) Connection(ctx context.Context, name catalog.Name) (load.Connection, error) {
	endpoint, err := f.Endpoint(ctx, name)
	if err != nil {
		return load.Connection{}, err
	}
	if endpoint.Connection == nil {
		return load.Connection{}, fmt.Errorf("data source %s is files, and VQL writes only to databases; 'vqload load' writes files", name)
	}
	return *endpoint.Connection, nil
}

func (f *Finder) lookUpEnv(name string) (string, bool) {
	value, found := f.environment[name]
	if found {
		return value, true
	}
	return os.LookupEnv(name)
}
