package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/server/api"
)

// timeout bounds a login or a cancel. It covers the longest pause after failed logins.
const timeout = 30 * time.Second

var errNoTLS = errors.New("it does not offer TLS, so the password is not sent; start it with --tls-cert and --tls-key")

// Config says how to reach a server.
type Config struct {
	Address                  string
	User, Password, Database string
	// TLS checks the server's certificate. Nil trusts the system's authorities, and lets a server on loopback do without.
	TLS *tls.Config
	// SkipTLS says that the server is known to have none.
	SkipTLS bool
	// Folder is where relative paths start.
	Folder string
	// Environment is a list of NAME=VALUE, which only the owner of the home folder may give.
	Environment []string
}

// Dial logs in, and starts a session that must be closed.
func Dial(config Config) (*Client, error) {
	c := &Client{database: cmp.Or(config.Database, catalog.Admin), transport: &http.Transport{
		TLSClientConfig: config.TLS,
		// The server closes a connection after two idle minutes, which must not meet a request on its way.
		IdleConnTimeout: time.Minute,
		ReadBufferSize:  256 << 10,
		WriteBufferSize: 64 << 10,
	}}
	c.alive, c.hangUp = context.WithCancel(context.Background())
	defer time.AfterFunc(timeout, c.hangUp).Stop()
	err := c.connect(config)
	if err == nil {
		return c, nil
	}
	timedOut := c.alive.Err() != nil
	c.Close()
	_, isRefusal := errors.AsType[*api.Error](err)
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case isRefusal:
		return nil, fmt.Errorf("log in to the server at %s: %w", config.Address, err)
	case isUntrusted:
		err = fmt.Errorf("%w; name the certificate to trust with --server-ca", err)
	case timedOut, isDialError(err):
		err = fmt.Errorf("%w; check that vqload serve runs, and the address of its --listen", err)
	case !errors.Is(err, errNoTLS) && !errors.Is(err, api.ErrOtherCertificate):
		err = fmt.Errorf("it is another version of vqload, or not vqload serve (%w); use the same version on both sides", err)
	}
	return nil, fmt.Errorf("connect to the server at %s: %w", config.Address, err)
}

// connect tries TLS first, and does without only if the server answers in plain HTTP from this machine.
func (c *Client) connect(config Config) error {
	if config.SkipTLS {
		return c.logIn("http://"+config.Address, config)
	}
	err := c.logIn("https://"+config.Address, config)
	plain, isPlain := errors.AsType[tls.RecordHeaderError](err)
	if !isPlain || string(plain.RecordHeader[:]) != "HTTP/" {
		return err
	}
	at, isTCP := plain.Conn.RemoteAddr().(*net.TCPAddr)
	if config.TLS != nil || !isTCP || !at.IP.IsLoopback() {
		return errNoTLS
	}
	return c.logIn("http://"+at.String(), config)
}

func (c *Client) logIn(baseURL string, config Config) error {
	c.baseURL = baseURL
	// The name is in the query, since that of basic authentication cannot hold a colon.
	query := url.Values{"user": {config.User}, "database": {c.database}}
	form := strings.NewReader(url.Values{"folder": {config.Folder}, "env": config.Environment}.Encode())
	request, err := http.NewRequestWithContext(c.alive, http.MethodPost, baseURL+"/api/session?"+query.Encode(), form)
	if err != nil {
		return err
	}
	request.SetBasicAuth("", config.Password)
	answer, err := c.send(request) //nolint:bodyclose // The session lasts as long as this answer, which Close ends.
	if err != nil {
		return err
	}
	var first api.Session
	c.sessionLines = json.NewDecoder(answer.Body)
	err = c.sessionLines.Decode(&first)
	c.token = first.Token
	return err
}
