package hiveserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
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

	"github.com/vqload/vqload/adapters/lake"
)

// Conn is one HiveServer2 session. It calls gohive's generated client,
// because gohive's own cursor tells neither sizes of types nor SQL states.
type Conn struct {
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

// Connect is Open for a caller that needs only a lake.Conn.
func (s *Server) Connect(ctx context.Context, parameters map[string]string) (lake.Conn, error) {
	c, err := s.Open(ctx, parameters)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Open opens a session with these parameters.
func (s *Server) Open(ctx context.Context, parameters map[string]string) (*Conn, error) {
	c := &Conn{Server: s}
	c.life, c.cut = context.WithCancelCause(context.Background())
	if err := c.open(ctx, parameters); err != nil {
		c.cut(nil)
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("connect to %s: %w", s.Place(), err))
	}
	return c, nil
}

func (c *Conn) open(ctx context.Context, parameters map[string]string) error {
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
	response, err := call(ctx, c, c.client.OpenSession, &tcli.TOpenSessionReq{
		ClientProtocol: tcli.TProtocolVersion_HIVE_CLI_SERVICE_PROTOCOL_V6,
		Username:       &c.user, Configuration: c.configuration(parameters),
	})
	if err == nil {
		c.handle = response.SessionHandle
	}
	return err
}

func (c *Conn) configuration(parameters map[string]string) map[string]string {
	all := maps.Clone(c.session)
	maps.Copy(all, parameters)
	configuration := map[string]string{"use:database": c.database}
	for name, value := range all {
		configuration[c.product.ParameterPrefix+name] = value
	}
	return configuration
}

// secret is never empty, which servers refuse even when they check nothing.
func (s *Server) secret() string { return cmp.Or(s.password, "anonymous") }

func (c *Conn) dialSocket() (thrift.TTransport, error) {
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
	login := map[string]string{"username": c.user, "password": c.secret()}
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

func (c *Conn) dialHTTP() (thrift.TTransport, error) {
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
	client.SetHeader("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(c.user+":"+c.secret())))
	return transport, nil
}

// Refusal is a request that the server answered with an error.
type Refusal struct{ error }

type answer interface{ GetStatus() *tcli.TStatus }

// call makes one request, and turns an error status into an error.
func call[R any, A answer](ctx context.Context, c *Conn, method func(context.Context, R) (A, error), request R) (A, error) {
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
		return response, Refusal{c.serverError(cmp.Or(status.GetErrorMessage(), status.GetStatusCode().String()))}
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
func (c *Conn) Close() error {
	defer time.AfterFunc(graceTime, func() { c.cut(nil) }).Stop()
	_, _ = c.client.CloseSession(c.life, &tcli.TCloseSessionReq{SessionHandle: c.handle})
	c.cut(nil)
	return nil
}

// Describe returns the server's address, and the name that it gives for its software.
func (c *Conn) Describe(ctx context.Context) (address, software string, err error) {
	info, err := call(ctx, c, c.client.GetInfo, &tcli.TGetInfoReq{SessionHandle: c.handle, InfoType: tcli.TGetInfoType_CLI_DBMS_NAME})
	if err != nil {
		return "", "", err
	}
	return c.host, info.GetInfoValue().GetStringValue(), nil
}
