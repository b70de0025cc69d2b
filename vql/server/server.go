// Package server is vqload serve: it opens the ports, starts the background
// work, and takes it all down in order.
package server

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/server/api"
	httpapi "github.com/vqload/vqload/vql/server/http"
	"github.com/vqload/vqload/vql/server/pgwire"
	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/worker"
)

// lastAnswerTime is how long clients get to read their last answers.
const lastAnswerTime = 2 * time.Second

// Config says how to serve.
type Config struct {
	// Listen and HTTP are the two ports' addresses.
	Listen, HTTP string
	// Certificate is nil for no TLS, which only loopback addresses may have.
	Certificate *tls.Certificate
	// AdminPassword is for a home folder whose admin has none yet.
	AdminPassword string
	// ShowPassword gets the password that is made when that is empty.
	ShowPassword func(password string)
	Log          *slog.Logger
}

type server struct {
	service *sessions.Service
	tls     *tls.Config
	// sessions is the PostgreSQL port, and web the HTTP port.
	sessions, web net.Listener
}

// Run takes the home folder and the ports, serves until ctx ends, and then drains. Closing hurry cuts the drain short.
func Run(ctx context.Context, engine *exec.Engine, config Config, hurry <-chan struct{}) error {
	runtime := engine.Runtime
	// Other commands hold the lock for a moment, to see whether there is a server.
	waiting, cancel := context.WithTimeoutCause(ctx, time.Second,
		fmt.Errorf("another vqload serve holds the home folder %s; stop it, or give this one its own --home", runtime.Home))
	defer cancel()
	release, err := runtime.Locks.Wait(waiting, exec.ServerFile, func() {})
	if err != nil {
		return err
	}
	defer release()
	// A dead server's file must not pass for this one's.
	withdraw := func() { _ = os.Remove(filepath.Join(runtime.Home, exec.ServerFile)) }
	withdraw()
	defer withdraw()
	if _, err := runtime.Settings("", nil, nil); err != nil {
		return err
	}

	s := &server{service: sessions.New(engine, config.Log)}
	announcement, scheme := api.Announcement{Token: rand.Text()}, "http://"
	if config.Certificate != nil {
		s.tls = &tls.Config{Certificates: []tls.Certificate{*config.Certificate}, MinVersion: tls.VersionTLS12}
		announcement.Certificate, scheme = config.Certificate.Certificate[0], "https://"
	}
	s.sessions, err = s.listen("--listen", config.Listen)
	if err != nil {
		return err
	}
	defer s.sessions.Close()
	s.web, err = s.listen("--http", config.HTTP)
	if err != nil {
		return err
	}
	defer s.web.Close()
	if err := ensureAdmin(ctx, engine.Users, config); err != nil {
		return err
	}
	announcement.Address, announcement.Console = reachable(s.sessions), scheme+reachable(s.web)
	if err := announcement.Write(runtime.Home); err != nil {
		return err
	}
	config.Log.Info("listening", "sessions", s.sessions.Addr().String(), "console", announcement.Console, "home", runtime.Home)
	s.serve(ctx, httpapi.New(s.service, announcement.Token), hurry)
	return nil
}

func (s *server) listen(flag, address string) (net.Listener, error) {
	at, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, worker.Misuse("%s takes HOST:PORT: %w", flag, err)
	}
	if s.tls == nil && !at.IP.IsLoopback() {
		return nil, worker.Misuse("%s %s is not a loopback address, so it needs TLS; "+
			"give --tls-cert and --tls-key, or --tls-self-signed", flag, address)
	}
	listener, err := net.ListenTCP("tcp", at)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	return s.service.WithWriteTimeout(listener), nil
}

// reachable is a listener's address as this machine dials it.
func reachable(listener net.Listener) string {
	at := *listener.Addr().(*net.TCPAddr)
	if at.IP.IsUnspecified() {
		at.IP = net.IPv4(127, 0, 0, 1)
	}
	return at.String()
}

func ensureAdmin(ctx context.Context, users *auth.Store, config Config) error {
	return users.Put(ctx, auth.Admin, func(admin *auth.Account) (err error) {
		password := config.AdminPassword
		if admin.Hash != "" {
			if password != "" && !auth.Matches(admin.Hash, password) {
				config.Log.Warn("admin keeps the password that it has; " +
					"VQLOAD_ADMIN_PASSWORD is for the first start, and ALTER USER changes it")
			}
			return nil
		}
		if password == "" {
			password = rand.Text()
			config.ShowPassword(password)
		}
		admin.Hash, err = auth.Hash(password)
		return err
	})
}

func (s *server) serve(ctx context.Context, site *httpapi.Site, hurry <-chan struct{}) {
	log := s.service.Log
	open, end := context.WithCancelCause(context.Background())
	defer end(nil)
	hangUp := func() { end(sessions.ErrStopping) }
	web, commands := s.newHTTPServer(open, site.All()), s.newHTTPServer(open, site.Sessions())
	wire := &pgwire.Server{Service: s.service, TLS: s.tls, HandOver: func(conn net.Conn) {
		_ = commands.Serve(s.secure(&singleListener{s.sessions, conn}))
	}}
	var parts sync.WaitGroup
	defer parts.Wait()
	parts.Go(func() { wire.Serve(open, s.sessions) })
	parts.Go(func() {
		if err := web.Serve(s.secure(s.web)); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the HTTP port has failed", "error", err)
		}
	})
	parts.Go(func() { s.service.RunBackground(open) })

	<-ctx.Done()
	log.Info("draining", "time", properties.ServerDrainTime.Of(s.service.Settings()).String())
	// A client that reads very slowly could hold up a cancelled statement.
	s.service.Drain(hurry, func() { time.AfterFunc(5*lastAnswerTime, hangUp) })
	last, cancel := context.WithTimeout(open, lastAnswerTime)
	defer cancel()
	_ = commands.Shutdown(last)
	_ = web.Shutdown(last)
	hangUp()
	log.Info("stopped")
}

// newHTTPServer returns a server that hangs up when open ends.
func (s *server) newHTTPServer(open context.Context, handler http.Handler) *http.Server {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 30 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.service.Log.Handler(), slog.LevelDebug),
	}
	context.AfterFunc(open, func() { _ = server.Close() })
	return server
}

func (s *server) secure(listener net.Listener) net.Listener {
	if s.tls == nil {
		return listener
	}
	return tls.NewListener(listener, s.tls)
}

// singleListener gives an http.Server one connection of a port. The server goes on serving it after Serve has returned.
type singleListener struct {
	net.Listener
	conn net.Conn
}

func (l *singleListener) Accept() (conn net.Conn, _ error) {
	if l.conn == nil {
		return nil, net.ErrClosed
	}
	conn, l.conn = l.conn, nil
	return conn, nil
}

// Close leaves the port open.
func (*singleListener) Close() error { return nil }
