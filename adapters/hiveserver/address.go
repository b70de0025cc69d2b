// Package hiveserver is a client of the HiveServer2 protocol, which Spark, Hive
// and Impala speak. It knows their JDBC URIs, and none of their SQL.
package hiveserver

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
)

// Product is what a kind of server has of its own in the protocol.
type Product struct {
	// Name starts the server's messages.
	Name string
	// Port and HTTPPort are the default ports of the two transports.
	Port, HTTPPort string
	// ParameterPrefix goes before the name of each session parameter.
	ParameterPrefix string
}

// Standard returns a product that keeps the defaults of Apache's server.
func Standard(name string) Product {
	return Product{Name: name, Port: "10000", HTTPPort: "10001", ParameterPrefix: "set:hiveconf:"}
}

// Server is how to reach one server, as a JDBC URI of Apache's or Cloudera's driver gives it.
type Server struct {
	product                Product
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
var harmless = []string{
	"usenativequery", "loglevel", "logpath", "fetchsize", "rowsfetchedperblock", "sockettimeout", "retries", "applicationname",
	"cookieauth",
}

// NewServer reads jdbc:hive2://host:port/database;parameters?configuration#variables.
func NewServer(config adapters.Config, product Product) (*Server, error) {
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
	s := &Server{
		product: product, scheme: u.Scheme, database: cmp.Or(u.Path, "default"), session: map[string]string{},
		user: cmp.Or(config.User, u.Take("uid"), u.User, lake.LoginName()), password: cmp.Or(config.Password, u.Take("pwd"), u.Password),
	}
	s.options = adapters.Digest(u.Options, configuration)
	for _, pair := range strings.FieldsFunc(configuration, func(r rune) bool { return r == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		s.session[name] = value
	}
	if err := s.takeTransport(&u); err != nil {
		return nil, err
	}
	u.Take(harmless...)
	return s, lake.RefuseUntaken(u)
}

func (s *Server) takeTransport(u *adapters.URI) error {
	auth, mechanism := strings.ToLower(u.Take("auth")), u.Take("authmech")
	if u.Take("principal") != "" || mechanism == "1" || strings.HasPrefix(auth, "kerberos") {
		return errors.New("logging in to HiveServer2 with Kerberos is not supported; " +
			"use a user and a password, through LDAP or a Knox gateway")
	}
	// Cloudera's driver for Impala speaks no SASL unless it is told to log in.
	s.noSASL = auth == "nosasl" || mechanism == "0" || s.scheme == "impala" && mechanism == "" && s.password == ""
	port, path := s.product.Port, u.Take("httppath")
	if strings.EqualFold(u.Take("transportmode"), "http") {
		port, s.httpPath = s.product.HTTPPort, "/"+strings.TrimPrefix(cmp.Or(path, "cliservice"), "/")
	}
	s.host = u.Address(port)
	config, err := lake.TakeTLS(u)
	if lake.IsOn(u.Take("ssl")) {
		s.tls = config
	}
	return err
}

// Identity is as in adapters.Database.
func (s *Server) Identity() adapters.Identity {
	return adapters.Identity{
		Server: adapters.NewServer("hive2", s.host, ""),
		Login:  adapters.Login{User: s.user, Schema: s.database, Options: s.options},
	}
}

// Place is as in adapters.Database.
func (s *Server) Place() string { return fmt.Sprintf("hive2://%s@%s/%s", s.user, s.host, s.database) }
