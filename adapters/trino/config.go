package trino

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/trinodb/trino-go-client/trino"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
)

// address is what a JDBC URI says.
type address struct {
	driver trino.Config
	// authority is user@host:port.
	authority string
	identity  adapters.Identity
	// session holds the URI's session properties, which each query sends itself.
	session     map[string]string
	connections *http.Transport
}

// harmless are the JDBC parameters that have no bearing on this client.
var harmless = []string{
	"applicationnameprefix", "explicitprepare", "disablecompression", "encoding", "validateconnection", "timeout",
	"assumeliteralnamesinmetadatacallsfornonconformingclients", "assumeliteralunderscoreinmetadatacallsfornonconformingclients",
	"assumenullcatalogmeanscurrentcatalog", "ssltruststorepassword", "ssltruststoretype", "sslkeystoretype", "sslusesystemtruststore",
}

func parseAddress(config adapters.Config, p product) (address, error) {
	u, err := adapters.ParseURI(config, adapters.QueryParameters)
	if err != nil {
		return address{}, err
	}
	a := address{session: pairs(u.Take("sessionproperties")), driver: trino.Config{
		Source: cmp.Or(u.Take("source"), "vqload"), AccessToken: u.Take("accesstoken"),
		ClientInfo: u.Take("clientinfo"), TraceToken: u.Take("tracetoken"),
		ClientTags: strings.FieldsFunc(u.Take("clienttags"), func(r rune) bool { return r == ',' }),
		Roles:      pairs(u.Take("roles")), ExtraCredentials: pairs(u.Take("extracredentials")),
		// The driver reads timestamps in this zone, and any other has hours missing.
		TimeZone: "UTC",
	}}
	catalog, schema, _ := strings.Cut(strings.TrimSuffix(u.Path, "/"), "/")
	a.driver.Catalog, a.driver.Schema = cmp.Or(catalog, u.Take("catalog")), cmp.Or(schema, u.Take("schema"))
	takeKerberos(&u, &a.driver)

	server := url.URL{Scheme: "http", Host: u.Address("8080"), User: url.User(cmp.Or(u.User, lake.LoginName()))}
	ssl := u.Take("ssl")
	if strings.EqualFold(ssl, "true") || ssl == "" && strings.HasSuffix(u.Hosts, ":443") {
		server.Scheme, server.Host = "https", u.Address("443")
	}
	if u.Password != "" {
		if server.Scheme != "https" {
			return address{}, errors.New("a password is sent only over TLS; add SSL=true to the database URI, or leave the password out")
		}
		server.User = url.UserPassword(server.User.Username(), u.Password)
	}
	a.authority, a.driver.ServerURI = server.User.Username()+"@"+server.Host, server.String()
	a.identity = adapters.Identity{
		Server: adapters.NewServer(strings.ToLower(p.name), server.Host, ""),
		Login:  adapters.Login{User: server.User.Username(), Catalog: a.driver.Catalog, Schema: a.driver.Schema, Options: u.Options},
	}

	a.connections, err = takeTransport(&u)
	if err != nil {
		return address{}, err
	}
	a.driver.HTTPClient = &http.Client{Transport: transport{p.translate(a.connections)}}
	zone := u.Take("timezone", "timezoneid")
	if zone != "" && !strings.EqualFold(zone, "UTC") {
		return address{}, errors.New("sessions run in UTC, so that no timestamp is shifted; remove timezone from the database URI")
	}
	u.Take(harmless...)
	return a, lake.RefuseUntaken(u)
}

func takeKerberos(u *adapters.URI, driver *trino.Config) {
	driver.KerberosRemoteServiceName = u.Take("kerberosremoteservicename")
	driver.KerberosEnabled = driver.KerberosRemoteServiceName != ""
	driver.KerberosPrincipal, driver.KerberosRealm, _ = strings.Cut(u.Take("kerberosprincipal"), "@")
	driver.KerberosKeytabPath, driver.KerberosConfigPath = u.Take("kerberoskeytabpath"), u.Take("kerberosconfigpath")
	driver.KerberosCredentialCachePath = u.Take("kerberoscredentialcachepath")
	driver.KerberosServicePrincipalPattern = u.Take("kerberosserviceprincipalpattern")
	driver.KerberosDisableCanonicalHostname = strings.EqualFold(u.Take("kerberosusecanonicalhostname"), "false")
}

func takeTransport(u *adapters.URI) (*http.Transport, error) {
	options := trino.Config{SSLVerification: strings.ToUpper(u.Take("sslverification"))}
	// One PEM file holds the client's certificate and its key.
	options.SSLClientCertPath = u.Take("sslkeystorepath")
	options.SSLClientKeyPath = options.SSLClientCertPath
	trusted, err := lake.TrustStore(u.Take("ssltruststorepath"))
	if err != nil {
		return nil, err
	}
	options.SSLCert = string(trusted)
	base := lake.NewTransport()
	base.TLSClientConfig, err = options.TLSConfig()
	if err != nil {
		return nil, fmt.Errorf("read the TLS options of the database URI: %w", err)
	}
	for scheme, parameter := range map[string]string{"http": "httpproxy", "socks5": "socksproxy"} {
		host := u.Take(parameter)
		if host != "" {
			base.Proxy = http.ProxyURL(&url.URL{Scheme: scheme, Host: host})
		}
	}
	return base, nil
}

// pairs reads name:value;name:value.
func pairs(text string) map[string]string {
	values := map[string]string{}
	for _, pair := range strings.FieldsFunc(text, func(r rune) bool { return r == ';' }) {
		name, value, _ := strings.Cut(pair, ":")
		values[name] = value
	}
	return values
}
