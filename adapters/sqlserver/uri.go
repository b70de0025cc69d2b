package sqlserver

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
)

// driverNames has the driver's name for each JDBC parameter that it shares.
var driverNames = map[string]string{
	"encrypt": msdsn.Encrypt, "trustservercertificate": msdsn.TrustServerCertificate,
	"hostnameincertificate": msdsn.HostNameInCertificate, "servercertificate": msdsn.ServerCertificate,
	"certificate": msdsn.Certificate, "applicationname": msdsn.AppName, "applicationintent": msdsn.ApplicationIntent,
	"logintimeout": msdsn.DialTimeout, "multisubnetfailover": msdsn.MultiSubnetFailover,
	"failoverpartner": msdsn.FailoverPartner, "packetsize": msdsn.PacketSize,
}

func readURI(config adapters.Config) (login msdsn.Config, place string, err error) {
	style := adapters.SemicolonParameters
	if address, _, _ := strings.Cut(config.URI, ";"); strings.Contains(address, "?") {
		style = adapters.QueryParameters
	}
	uri, err := adapters.ParseURI(config, style)
	if err != nil {
		return login, "", err
	}
	// Like the JDBC driver, encrypt and verify unless told otherwise.
	query := url.Values{msdsn.Encrypt: {"true"}, msdsn.AppName: {"vqload"}, msdsn.PacketSize: {"16000"}}
	for name, driverName := range driverNames {
		if value := uri.Take(name); value != "" {
			query.Set(driverName, value)
		}
	}
	// JDBC then checks no certificate, but the driver would: the login is encrypted all the same.
	if slices.Contains([]string{"false", "no", "optional"}, strings.ToLower(query.Get(msdsn.Encrypt))) {
		query.Set(msdsn.TrustServerCertificate, "true")
	}
	// The driver ignores any other spelling.
	if strings.EqualFold(query.Get(msdsn.ApplicationIntent), "ReadOnly") {
		query.Set(msdsn.ApplicationIntent, "ReadOnly")
	}
	if version, ok := strings.CutPrefix(uri.Take("sslprotocol"), "TLSv"); ok {
		query.Set(msdsn.TLSMin, version)
	}
	query.Set(msdsn.Database, cmp.Or(uri.Take("databasename", "database"), uri.Path))
	address := serverOf(&uri)
	user, err := userOf(&uri)
	if err == nil {
		err = sqlbase.RefuseSecurityParameters(uri, "log in with a password; name a PEM file with certificate=, for an authority, "+
			"or serverCertificate=")
	}
	if err != nil {
		return login, "", err
	}
	place = address.String() + ";databaseName=" + query.Get(msdsn.Database)
	// The password stays out of what the driver may quote in an error.
	address.RawQuery = query.Encode()
	login, err = msdsn.Parse(address.String())
	login.User, login.Password = user, uri.Password
	return login, place, err
}

func identityOf(login msdsn.Config) adapters.Identity {
	address := login.Host
	if login.Instance == "" {
		address = net.JoinHostPort(login.Host, strconv.FormatUint(login.Port, 10))
	}
	options := adapters.Digest(login.Password, login.AppName, login.FailOverPartner, strconv.FormatBool(login.ReadOnlyIntent))
	return adapters.Identity{
		Server: adapters.NewServer("sqlserver", address, strings.ToLower(login.Instance)),
		Login:  adapters.Login{User: login.User, Catalog: login.Database, Options: options},
	}
}

// serverOf reads host\instance:port. A port beats an instance, as in JDBC.
func serverOf(uri *adapters.URI) *url.URL {
	server, port, err := net.SplitHostPort(uri.Hosts)
	if err != nil {
		server = strings.Trim(uri.Hosts, "[]")
	}
	host, instance, _ := strings.Cut(server, `\`)
	host, instance = cmp.Or(uri.Take("servername"), host, "localhost"), cmp.Or(uri.Take("instancename"), instance)
	port = cmp.Or(port, uri.Take("portnumber", "port"))
	if port == "" && instance != "" {
		return &url.URL{Scheme: "sqlserver", Host: host, Path: instance}
	}
	return &url.URL{Scheme: "sqlserver", Host: net.JoinHostPort(host, cmp.Or(port, "1433"))}
}

// userOf formats a domain's user as the driver wants it for NTLM.
func userOf(uri *adapters.URI) (string, error) {
	user, domain := cmp.Or(uri.User, uri.Take("username")), uri.Take("domain")
	method := strings.ToLower(uri.Take("authentication"))
	integrated, scheme := strings.EqualFold(uri.Take("integratedsecurity"), "true"), uri.Take("authenticationscheme")
	if method != "" && method != "sqlpassword" && method != "notspecified" || integrated && !strings.EqualFold(scheme, "NTLM") {
		return "", fmt.Errorf("vqload logs in to %s with a password only; use a SQL login, or authenticationScheme=NTLM with domain=",
			product)
	}
	if integrated && domain != "" {
		return domain + `\` + user, nil
	}
	return user, nil
}
