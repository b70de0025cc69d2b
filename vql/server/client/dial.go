package client

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/server/api"
	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/worker"
)

// timeout bounds a login or a cancel. It covers the longest pause after failed logins.
const timeout = 30 * time.Second

var errNoTLS = errors.New("it does not offer TLS, so the password is not sent; start it with --tls-cert and --tls-key")

var errOtherProgram = errors.New("it is another version of vqload, or not vqload serve; use the same version on both sides")

// errStatus comes with the status of an answer that is not vqload's, such as a proxy's.
var errStatus = errors.New("it answers")

// Config says how to reach a server.
type Config struct {
	Address                  string
	User, Password, Database string
	// TLS checks the server's certificate. Nil trusts the system's authorities, and lets a server on loopback do without.
	TLS *tls.Config
	// SkipTLS says that the server is known to have none.
	SkipTLS bool
	// Folder is where relative paths start, for a server on loopback or one that gets the Environment.
	Folder string
	// Environment is a list of NAME=VALUE, which only the owner of the home folder may give.
	Environment []string

	passwordInAddress bool
}

// Dial logs in, and starts a session that must be closed.
func Dial(config Config) (*Client, error) {
	c := &Client{dial: (&net.Dialer{Timeout: timeout}).DialContext}
	err := c.open(config)
	if err == nil {
		return c, nil
	}
	network, _ := errors.AsType[*net.OpError](err)
	isUnreachable := c.alive.Err() != nil || network != nil && network.Op == "dial"
	c.Close()
	refusal, isRefusal := errors.AsType[*api.Error](err)
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case isRefusal && refusal.Code == sessions.BadPassword && config.passwordInAddress:
		const advice = "in --server a colon starts the password, so write one within a user's name as %3A"
		return nil, fmt.Errorf("log in to the server at %s: %w; %s", config.Address, err, advice)
	case isRefusal:
		return nil, fmt.Errorf("log in to the server at %s: %w", config.Address, err)
	case isUntrusted:
		err = fmt.Errorf("%w; name the certificate to trust with --server-ca", err)
	case isUnreachable:
		err = fmt.Errorf("%w; check that vqload serve runs, and the address of its --listen", err)
	case errors.Is(err, errStatus):
		err = fmt.Errorf("%w, so %w", err, errOtherProgram)
	case !errors.Is(err, errNoTLS) && !errors.Is(err, api.ErrOtherCertificate):
		err = errOtherProgram
	}
	return nil, fmt.Errorf("connect to the server at %s: %w", config.Address, err)
}

// open tries TLS first, and does without only if the server answers in plain HTTP from this machine.
func (c *Client) open(config Config) error {
	c.alive, c.Close = context.WithCancel(context.Background())
	defer time.AfterFunc(timeout, c.Close).Stop()
	c.host, c.address, c.database = config.Address, config.Address, cmp.Or(config.Database, catalog.Admin)
	if config.SkipTLS {
		return c.logIn(config)
	}
	c.tls = cmp.Or(config.TLS, &tls.Config{}).Clone()
	c.tls.ServerName, _, _ = net.SplitHostPort(config.Address)
	err := c.logIn(config)
	plain, isPlain := errors.AsType[tls.RecordHeaderError](err)
	if !isPlain || string(plain.RecordHeader[:]) != "HTTP/" {
		return err
	}
	if config.TLS != nil || !isLoopback(plain.Conn) {
		return errNoTLS
	}
	c.tls = nil
	return c.logIn(config)
}

func isLoopback(conn net.Conn) bool {
	at, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	return isTCP && at.IP.IsLoopback()
}

func (c *Client) logIn(config Config) error {
	conn, err := c.connect(c.alive)
	if err != nil {
		return err
	}
	// A host name may have several addresses, and only this one has the session.
	c.address = conn.RemoteAddr().String()
	form := url.Values{"env": config.Environment}
	if isLoopback(conn) || config.Environment != nil {
		form.Set("folder", config.Folder)
	}
	// The user's name is in the query, since that of basic authentication cannot hold a colon.
	query := url.Values{"user": {config.User}, "database": {c.database}}
	c.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(":"+config.Password))
	answer, err := c.post(conn, "/api/session?"+query.Encode(), strings.NewReader(form.Encode())) //nolint:bodyclose // Close ends it.
	if err != nil {
		return err
	}
	var first api.Session
	c.sessionLines = json.NewDecoder(answer.Body)
	err = c.sessionLines.Decode(&first)
	c.authorization = "Bearer " + first.Token
	return err
}

// HomeConfig logs in as the owner of the home folder, with this process's folder and environment.
func HomeConfig(server api.Announcement) (Config, error) {
	folder, err := os.Getwd()
	return Config{
		Address: server.Address, User: auth.Owner{}.Name(), Password: server.Token,
		TLS: server.TLS(), SkipTLS: server.Certificate == nil, Folder: folder, Environment: os.Environ(),
	}, err
}

// ParseConfig reads [USER[:PASSWORD]@]HOST[:PORT][/DATABASE], and the certificate to trust if a file is named.
// It reads no PG variable and no password file, since those are meant for real databases.
func ParseConfig(server, certificateFile string) (Config, error) {
	if !strings.Contains(server, "://") {
		server = "postgres://" + server
	}
	// The parser's own message would repeat a password.
	address, err := url.Parse(server)
	if err != nil || address.Hostname() == "" || address.RawQuery != "" || !strings.HasPrefix(address.Scheme, "postgres") {
		return Config{}, worker.Misuse("--server takes [USER@]HOST[:PORT][/DATABASE], with the port of the server's --listen")
	}
	config := Config{
		Address:  net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "9996")),
		User:     cmp.Or(address.User.Username(), auth.Admin),
		Database: strings.Trim(address.Path, "/"),
	}
	config.Password, config.passwordInAddress = address.User.Password()
	config.Folder, err = os.Getwd()
	if err != nil || certificateFile == "" {
		return config, err
	}
	trusted, err := os.ReadFile(certificateFile)
	config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	if err == nil && !config.TLS.RootCAs.AppendCertsFromPEM(trusted) {
		err = worker.Misuse("--server-ca: %s holds no PEM certificate", certificateFile)
	}
	return config, err
}

// connection carries requests one after another, in the caller's goroutine. An http.Transport would pass each
// through two more goroutines, which slows a script of short statements by a tenth or more.
type connection struct {
	net.Conn
	buffer *bufio.ReadWriter
}

// connect returns a connection that is closed when ctx ends.
func (c *Client) connect(ctx context.Context) (*connection, error) {
	tcp, err := c.dial(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = tcp.Close() })
	conn := tcp
	if c.tls != nil {
		conn = tls.Client(tcp, c.tls)
	}
	return &connection{conn, bufio.NewReadWriter(bufio.NewReaderSize(conn, 256<<10), bufio.NewWriterSize(conn, 64<<10))}, nil
}

// post returns an *api.Error for a refusal.
func (c *Client) post(conn *connection, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequest(http.MethodPost, "http://"+c.host+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", c.authorization)
	if err := cmp.Or(request.Write(conn.buffer.Writer), conn.buffer.Flush()); err != nil {
		return nil, err
	}
	answer, err := http.ReadResponse(conn.buffer.Reader, request)
	if err != nil || answer.StatusCode == http.StatusOK {
		return answer, err
	}
	defer answer.Body.Close()
	var refusal api.Session
	if json.NewDecoder(answer.Body).Decode(&refusal) != nil || refusal.Error == nil {
		return nil, fmt.Errorf("%w %s", errStatus, answer.Status)
	}
	return nil, refusal.Error
}

// postAside sends a request while a statement has the usual connection. Its answer holds nothing.
func (c *Client) postAside(ctx context.Context, path string, body io.Reader) error {
	conn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	answer, err := c.post(conn, path, body)
	refusal, isRefusal := errors.AsType[*api.Error](err)
	if isRefusal && refusal.Code == sessions.NotFound {
		// The statement has just ended, and its result says how.
		return nil
	}
	if err != nil {
		return err
	}
	return answer.Body.Close()
}
