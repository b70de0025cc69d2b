// Package hiveserver is a client of the HiveServer2 protocol, which Spark, Hive
// and Impala speak. It knows their JDBC URIs, and none of their SQL.
package hiveserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"time"

	"github.com/apache/thrift/lib/go/thrift"
	"github.com/beltran/gohive"
	tcli "github.com/beltran/gohive/hiveserver"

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
	// DescribeQuery starts the statement that lists a query's columns, if the protocol's metadata will not do.
	DescribeQuery string
	// Check, if set, may refuse a server by its address and the name that it gives for its software.
	Check func(address, software string) error
}

// Standard returns a product that keeps the defaults of Apache's server.
func Standard(name string) Product {
	return Product{Name: name, Port: "10000", HTTPPort: "10001", ParameterPrefix: "set:hiveconf:"}
}

// Server is how to reach one server, as a JDBC URI of Apache's or Cloudera's driver gives it.
type Server struct {
	lake.Endpoint
	product                Product
	scheme, host, database string
	user, password         string
	noSASL                 bool
	// httpPath is empty for the binary transport, and tls nil without TLS.
	httpPath string
	tls      *tls.Config
	// session is the URI's own configuration of every session.
	session map[string]string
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
	for _, pair := range strings.FieldsFunc(configuration, func(r rune) bool { return r == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		s.session[name] = value
	}
	if err := s.takeTransport(&u); err != nil {
		return nil, err
	}
	// Servers refuse an empty password even when they check nothing.
	s.password = cmp.Or(s.password, "anonymous")
	s.URI = fmt.Sprintf("hive2://%s@%s/%s", s.user, s.host, s.database)
	s.ID.Server = adapters.NewServer("hive2", s.host, "")
	s.ID.Login = adapters.Login{User: s.user, Schema: s.database, Options: adapters.Digest(u.Options, configuration)}
	return s, lake.RefuseUntaken(u, harmless)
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

// conn is one HiveServer2 session. It calls gohive's generated client,
// because gohive's own cursor tells neither sizes of types nor SQL states.
type conn struct {
	*Server
	client *tcli.TCLIServiceClient
	handle *tcli.TSessionHandle
	// life ends when the connection is cut, which fails the call in flight.
	life context.Context
	cut  context.CancelCauseFunc
}

const (
	dialTime = 30 * time.Second
	// graceTime lets a call end after its context has, so that the connection
	// can still carry the cancel.
	graceTime = 10 * time.Second
)

var errSilent = errors.New("the server does not answer")

// Connect opens a session with these parameters.
func (s *Server) Connect(ctx context.Context, parameters map[string]string) (lake.Conn, error) {
	c, err := s.connect(ctx, parameters)
	if _, refused := errors.AsType[refusal](err); refused && s.product.Check != nil {
		// Another product may forbid this one's parameters.
		plain, failure := s.connect(ctx, nil)
		if failure == nil {
			defer plain.Close()
			return nil, cmp.Or(plain.checkProduct(ctx), err)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := c.checkProduct(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (s *Server) connect(ctx context.Context, parameters map[string]string) (*conn, error) {
	c := &conn{Server: s}
	c.life, c.cut = context.WithCancelCause(context.Background())
	if err := c.open(ctx, parameters); err != nil {
		c.cut(nil)
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("connect to %s: %w", s.Place(), err))
	}
	return c, nil
}

func (c *conn) open(ctx context.Context, parameters map[string]string) error {
	// There is nothing to cancel on the server yet.
	defer context.AfterFunc(ctx, func() { c.cut(nil) })()
	dial := c.dialSocket
	if c.httpPath != "" {
		dial = c.dialHTTP
	}
	transport, err := dial()
	if err != nil {
		return err
	}
	protocol := thrift.NewTBinaryProtocolFactoryConf(&thrift.TConfiguration{MaxMessageSize: math.MaxInt32})
	c.client = tcli.NewTCLIServiceClientFactory(transport, protocol)
	configuration := map[string]string{"use:database": c.database}
	for _, layer := range []map[string]string{c.session, parameters} {
		for name, value := range layer {
			configuration[c.product.ParameterPrefix+name] = value
		}
	}
	response, err := call(ctx, c, c.client.OpenSession, &tcli.TOpenSessionReq{
		ClientProtocol: tcli.TProtocolVersion_HIVE_CLI_SERVICE_PROTOCOL_V6,
		Username:       &c.user, Configuration: configuration,
	})
	if err == nil {
		c.handle = response.SessionHandle
	}
	return err
}

func (c *conn) dialSocket() (thrift.TTransport, error) {
	defer time.AfterFunc(dialTime, func() { c.cut(errSilent) }).Stop()
	dial := (&net.Dialer{}).DialContext
	if c.tls != nil {
		dial = (&tls.Dialer{Config: c.tls}).DialContext
	}
	socket, err := dial(c.life, "tcp", c.host)
	if err != nil {
		return nil, cmp.Or(context.Cause(c.life), err)
	}
	context.AfterFunc(c.life, func() { _ = socket.Close() })
	stream := thrift.NewStreamTransportRW(socket)
	if c.noSASL {
		return stream, nil
	}
	login := map[string]string{"username": c.user, "password": c.password}
	sasl, err := gohive.NewTSaslTransport(stream, c.host, "PLAIN", login, math.MaxInt32)
	if err == nil {
		err = sasl.Open()
	}
	if err != nil {
		return nil, fmt.Errorf("log in as %s: %w; check the password, and ssl, auth and transportMode in the database URI",
			c.user, cmp.Or(context.Cause(c.life), err))
	}
	return sasl, nil
}

func (c *conn) dialHTTP() (thrift.TTransport, error) {
	endpoint, base := url.URL{Scheme: "http", Host: c.host, Path: c.httpPath}, lake.NewTransport()
	if c.tls != nil {
		endpoint.Scheme, base.TLSClientConfig = "https", c.tls.Clone()
	}
	context.AfterFunc(c.life, base.CloseIdleConnections)
	// A load balancer keeps a session on one server by a cookie.
	jar, err := cookiejar.New(nil)
	if err != nil {
		return nil, err
	}
	options := thrift.THttpClientOptions{Client: &http.Client{Transport: base, Jar: jar}}
	transport, err := thrift.NewTHttpClientWithOptions(endpoint.String(), options)
	if err != nil {
		return nil, err
	}
	client := transport.(*thrift.THttpClient)
	// A server's filters against forged requests ask for these.
	client.SetHeader("X-XSRF-HEADER", "true")
	client.SetHeader("X-CSRF-TOKEN", "true")
	client.SetHeader("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(c.user+":"+c.password)))
	return transport, nil
}

// refusal is a request that the server answered with an error.
type refusal struct{ error }

type answer interface{ GetStatus() *tcli.TStatus }

// call makes one request, and turns an error status into an error.
func call[R any, A answer](ctx context.Context, c *conn, method func(context.Context, R) (A, error), request R) (A, error) {
	deadline := time.AfterFunc(lake.AnswerTime, func() { c.cut(errSilent) })
	shortened := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		deadline.Reset(graceTime)
		close(shortened)
	})
	response, err := method(c.life, request)
	if !stop() {
		<-shortened
	}
	deadline.Stop()
	if err != nil {
		// Half an answer may be left in the stream.
		c.cut(fmt.Errorf("the connection to %s failed: %w", c.host, err))
		return response, context.Cause(c.life)
	}
	status := response.GetStatus()
	if status.GetStatusCode() >= tcli.TStatusCode_ERROR_STATUS {
		return response, refusal{c.serverError(cmp.Or(status.GetErrorMessage(), status.GetStatusCode().String()))}
	}
	return response, nil
}

// serverError drops the Java names and the stack trace around a server's message.
func (s *Server) serverError(message string) error {
	message, _, _ = strings.Cut(message, "\n\tat ")
	message = strings.TrimPrefix(message, "org.apache.hive.service.cli.HiveSQLException: ")
	return fmt.Errorf("%s: %s", s.product.Name, strings.TrimSpace(strings.TrimPrefix(message, "Error running query: ")))
}

// Close does not report a failure: the server ends the session of a
// connection that is gone, and every statement has been answered.
func (c *conn) Close() error {
	defer time.AfterFunc(graceTime, func() { c.cut(nil) }).Stop()
	_, _ = c.client.CloseSession(c.life, &tcli.TCloseSessionReq{SessionHandle: c.handle})
	c.cut(nil)
	return nil
}

func (c *conn) checkProduct(ctx context.Context) error {
	if c.product.Check == nil {
		return nil
	}
	info, err := call(ctx, c, c.client.GetInfo, &tcli.TGetInfoReq{SessionHandle: c.handle, InfoType: tcli.TGetInfoType_CLI_DBMS_NAME})
	if err != nil {
		return err
	}
	return c.product.Check(c.host, info.GetInfoValue().GetStringValue())
}
