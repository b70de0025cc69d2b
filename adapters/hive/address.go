package hive

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
)

// address is a JDBC URI of Apache's or Cloudera's driver, read.
type address struct {
	engine                 Engine
	scheme, host, database string
	user, password         string
	noSASL                 bool
	// httpPath is empty for the binary transport, and tls nil without TLS.
	httpPath string
	tls      *tls.Config
	// session is the URI's own configuration of every session.
	session map[string]string
	// options is as in adapters.Login.
	options string
}

// harmless are the JDBC parameters that have no bearing on this client.
var harmless = []string{"usenativequery", "loglevel", "logpath", "fetchsize", "rowsfetchedperblock", "sockettimeout", "retries", "applicationname", "cookieauth"}

// parseAddress reads jdbc:hive2://host:port/database;parameters?configuration#variables.
func parseAddress(config adapters.Config, engine Engine) (*address, error) {
	var configuration string
	config.URI, _, _ = strings.Cut(config.URI, "#")
	config.URI, configuration, _ = strings.Cut(config.URI, "?")
	u, err := adapters.ParseURI(config, adapters.SemicolonParameters)
	if err != nil {
		return nil, err
	}
	if u.Take("servicediscoverymode") != "" || strings.Contains(u.Hosts, ",") {
		return nil, errors.New("discovery through ZooKeeper is not supported; name one server, or a load balancer, in the database URI")
	}
	a := &address{
		engine: engine, scheme: u.Scheme, database: cmp.Or(u.Path, "default"), session: map[string]string{},
		user: cmp.Or(config.User, u.Take("uid"), u.User, lake.LoginName()), password: cmp.Or(config.Password, u.Take("pwd"), u.Password),
	}
	a.options = adapters.Digest(u.Options, configuration)
	for _, pair := range strings.FieldsFunc(configuration, func(r rune) bool { return r == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		a.session[name] = value
	}
	if err := a.takeTransport(&u); err != nil {
		return nil, err
	}
	u.Take(harmless...)
	return a, lake.RefuseUntaken(u)
}

func (a *address) takeTransport(u *adapters.URI) error {
	auth, mechanism := strings.ToLower(u.Take("auth")), u.Take("authmech")
	if u.Take("principal") != "" || mechanism == "1" || strings.HasPrefix(auth, "kerberos") {
		return errors.New("logging in to HiveServer2 with Kerberos is not supported; use a user and a password, through LDAP or a Knox gateway")
	}
	// Cloudera's driver for Impala speaks no SASL unless it is told to log in.
	a.noSASL = auth == "nosasl" || mechanism == "0" || a.scheme == "impala" && mechanism == "" && a.password == ""
	port, httpPort, path := "10000", "10001", u.Take("httppath")
	if a.engine == Impala {
		port, httpPort = "21050", "28000"
	}
	if strings.EqualFold(u.Take("transportmode"), "http") {
		port, a.httpPath = httpPort, "/"+strings.TrimPrefix(cmp.Or(path, "cliservice"), "/")
	}
	a.host = u.Address(port)
	config, err := lake.TakeTLS(u)
	if lake.IsOn(u.Take("ssl")) {
		a.tls = config
	}
	return err
}

func (a *address) identity() adapters.Identity {
	return adapters.Identity{
		Server: adapters.NewServer("hive2", a.host, ""),
		Login:  adapters.Login{User: a.user, Schema: a.database, Options: a.options},
	}
}

func (a *address) place() string { return fmt.Sprintf("hive2://%s@%s/%s", a.user, a.host, a.database) }
