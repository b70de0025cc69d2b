package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/native"
	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/vql/shell"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
)

// serverFlags say where load, run and shell do their work.
type serverFlags struct {
	Server   string `group:"Server" env:"VQLOAD_SERVER" placeholder:"[USER@]HOST[:PORT][/DATABASE]" help:"Work in this server, with VQLOAD_PASSWORD or a typed password. Default: the home folder's server, if it has one."`
	ServerCA string `group:"Server" name:"server-ca" env:"VQLOAD_SERVER_CA" placeholder:"FILE" help:"Certificate to trust, in place of the system's authorities."`
	NoServer bool   `group:"Server" help:"Work in this process, even if there is a server."`
}

// executor is a session, in this process or in a server.
type executor interface {
	shell.Executor
	Transfer(ctx context.Context, transfer exec.Transfer, sink exec.Sink) (history.Record, error)
}

// withSession holds a session for as long as use runs. OwnFiles says that the
// work names files that only this process can open.
func (f *serverFlags) withSession(g *globals, ownFiles bool, use func(executor) error) error {
	config, err := f.findServer(g, ownFiles)
	if err != nil {
		return err
	}
	if config == nil {
		return g.withEngine(func(engine *exec.Engine) error { return use(engine.NewSession(exec.Owner{})) })
	}
	client, err := native.Dial(context.Background(), *config)
	if err != nil && config.IsOwner {
		return fmt.Errorf("%w; --no-server works without it", err)
	} else if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

func (f *serverFlags) isRemote() bool { return f.Server != "" && !f.NoServer }

// findServer returns nil when this process is to do the work.
func (f *serverFlags) findServer(g *globals, ownFiles bool) (*native.Config, error) {
	switch {
	case f.isRemote() && ownFiles:
		return nil, worker.Misuse("a server cannot open this process's streams by their paths; write - for standard input or output")
	case f.isRemote():
		return f.named()
	case f.NoServer, ownFiles:
		return nil, nil
	}
	runtime, err := g.openRuntime()
	if err != nil {
		return nil, err
	}
	defer runtime.Close()
	return homeServer(runtime)
}

func homeServer(runtime *load.Runtime) (*native.Config, error) {
	if !exec.IsServed(runtime) {
		return nil, nil
	}
	found, err := native.ReadAnnouncement(runtime.Home)
	if err != nil {
		return nil, fmt.Errorf("find the home folder's server: %w; --no-server works without it", err)
	}
	if differences := found.Differences(); len(differences) > 0 {
		output.NewMonitor(os.Stderr).Notice(fmt.Sprintf("working in this process, since the server's environment differs in %s; to work with the server's, add --server %s",
			strings.Join(differences, ", "), found.Address))
		return nil, nil
	}
	config, err := found.Config()
	return &config, err
}

func (f *serverFlags) named() (*native.Config, error) {
	text := f.Server
	if !strings.Contains(text, "://") {
		text = "postgres://" + text
	}
	// The parser's message would repeat a password.
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.RawQuery != "" || !strings.HasPrefix(address.Scheme, "postgres") {
		return nil, worker.Misuse("--server takes [USER@]HOST[:PORT][/DATABASE], with the port of the server's --listen")
	}
	config := &native.Config{
		Address: net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "9996")),
		User:    cmp.Or(address.User.Username(), auth.Admin), Database: strings.Trim(address.Path, "/"),
	}
	config.Folder, err = os.Getwd()
	if err != nil {
		return nil, err
	}
	if f.ServerCA != "" {
		trusted, err := os.ReadFile(f.ServerCA)
		if err != nil {
			return nil, err
		}
		config.TLS = (&tls.Config{RootCAs: x509.NewCertPool()})
		if !config.TLS.RootCAs.AppendCertsFromPEM(trusted) {
			return nil, worker.Misuse("--server-ca: %s holds no PEM certificate", f.ServerCA)
		}
	}
	given, _ := address.User.Password()
	config.Password = cmp.Or(given, os.Getenv("VQLOAD_PASSWORD"))
	if config.Password == "" {
		config.Password, err = askPassword(config.User)
	}
	return config, err
}

func askPassword(user string) (string, error) {
	if !shell.IsTerminal(os.Stdin) {
		return "", worker.Misuse("the server needs the password of %s; put it in VQLOAD_PASSWORD", user)
	}
	fmt.Fprintf(os.Stderr, "Password of %s: ", user)
	defer fmt.Fprintln(os.Stderr)
	password, err := term.ReadPassword(int(os.Stdin.Fd()))
	return string(password), err
}
