package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/server"
	"github.com/vqload/vqload/vql/server/api"
)

// serveCommand is `vqload serve`.
type serveCommand struct {
	Listen string `default:"127.0.0.1:9996" env:"VQLOAD_LISTEN" placeholder:"HOST:PORT" help:"Address for sessions, in the PostgreSQL protocol. Default: ${default}."`
	HTTP   string `name:"http" default:"127.0.0.1:9090" env:"VQLOAD_HTTP" placeholder:"HOST:PORT" help:"Address of the console, the API and the metrics. Default: ${default}."`

	TLSCert       string   `name:"tls-cert" and:"tls" env:"VQLOAD_TLS_CERT" placeholder:"FILE" help:"Certificate chain, in PEM. Any address but loopback needs TLS."`
	TLSKey        string   `name:"tls-key" and:"tls" env:"VQLOAD_TLS_KEY" placeholder:"FILE" help:"Its private key."`
	TLSSelfSigned bool     `name:"tls-self-signed" env:"VQLOAD_TLS_SELF_SIGNED" help:"Without those, make a certificate: tls.crt in the home folder."`
	TLSName       []string `name:"tls-name" env:"VQLOAD_TLS_NAME" placeholder:"HOST" help:"Names for that certificate, besides localhost and this machine's."`

	LogFormat string     `enum:"text,json" default:"json" env:"VQLOAD_LOG_FORMAT" help:"How the log on standard error is written: ${enum}."`
	LogLevel  slog.Level `default:"info" env:"VQLOAD_LOG_LEVEL" placeholder:"LEVEL" help:"debug, info, warn or error."`
	Check     bool       `help:"Start nothing, but say by the exit status whether the home folder's server is ready."`
}

// Help explains the first login.
func (*serveCommand) Help() string {
	return `The first administrator is admin, in the database admin. Its password is
VQLOAD_ADMIN_PASSWORD, or else a random one that is shown once.

	vqload serve
	psql -h 127.0.0.1 -p 9996 -U admin admin`
}

// Run serves until a signal. A second one ends the drain, and a third the process.
func (c *serveCommand) Run(g *globals) error {
	if c.Check {
		return checkServer(g)
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	hurry := make(chan struct{})
	go func() {
		<-signals
		stop()
		<-signals
		signal.Stop(signals)
		close(hurry)
	}()
	return g.withEngine(func(engine *exec.Engine) error {
		config, err := c.config(engine.Runtime.Home)
		if err != nil {
			return err
		}
		return server.Run(ctx, engine, config, hurry)
	})
}

func (c *serveCommand) config(home string) (server.Config, error) {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	config := server.Config{
		Listen: c.Listen, HTTP: c.HTTP, AdminPassword: os.Getenv("VQLOAD_ADMIN_PASSWORD"),
		Log: slog.New(slog.NewJSONHandler(os.Stderr, options)),
		// Standard output keeps it out of the log.
		ShowPassword: func(password string) { fmt.Println("The password of admin, which is not shown again:", password) },
	}
	if c.LogFormat == "text" {
		config.Log = slog.New(slog.NewTextHandler(os.Stderr, options))
	}
	var certificate tls.Certificate
	var err error
	switch {
	case c.TLSCert != "" || c.TLSKey != "":
		certificate, err = tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
	case c.TLSSelfSigned:
		certificate, err = server.SelfSigned(home, c.TLSName)
	default:
		return config, nil
	}
	if err != nil {
		return config, fmt.Errorf("the TLS certificate: %w", err)
	}
	config.Certificate = &certificate
	return config, nil
}

// checkServer is for a container's health check, which has no curl.
func checkServer(g *globals) error {
	home, err := g.homeFolder()
	if err != nil {
		return err
	}
	found, err := api.ReadAnnouncement(home)
	if err != nil {
		return fmt.Errorf("the home folder has no server: %w", err)
	}
	return found.CheckReady()
}
