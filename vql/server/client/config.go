package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/server/api"
	"github.com/vqload/vqload/worker"
)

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
	config.Password, _ = address.User.Password()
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
