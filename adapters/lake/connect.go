package lake

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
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

// RefuseUntaken fails when a URI has parameters that nobody read.
func RefuseUntaken(u adapters.URI) error {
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
