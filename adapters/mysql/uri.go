package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
)

const connectTime = 30 * time.Second

// options are what a URI says.
type options struct {
	driver   *driver.Config
	place    string
	identity adapters.Identity
	// tinyIsBoolean is tinyInt1isBit, and zeroDateIsNull is zeroDateTimeBehavior.
	tinyIsBoolean, zeroDateIsNull bool
}

func readURI(config adapters.Config) (options, error) {
	uri, err := adapters.ParseURI(config, adapters.QueryParameters)
	if err != nil {
		return options{}, err
	}
	c := driver.NewConfig()
	// Of several hosts, the first is the one that takes writes.
	c.Addr, _, _ = strings.Cut(uri.Address("3306"), ",")
	c.Net, c.User, c.Passwd, c.DBName = "tcp", uri.User, cmp.Or(uri.Password, os.Getenv("MYSQL_PWD")), uri.Path
	c.Timeout, c.Logger = connectTime, &driver.NopLogger{}
	if millis, _ := strconv.Atoi(uri.Take("connecttimeout")); millis > 0 {
		c.Timeout = time.Duration(millis) * time.Millisecond
	}
	o := options{
		driver: c, place: "mysql://" + c.Addr + "/" + c.DBName,
		tinyIsBoolean:  !isOff(uri.Take("tinyint1isbit")),
		zeroDateIsNull: strings.EqualFold(strings.ReplaceAll(uri.Take("zerodatetimebehavior"), "_", ""), "convertToNull"),
	}
	o.identity = adapters.Identity{
		Server: adapters.NewServer("mysql", c.Addr, ""),
		Login:  adapters.Login{User: c.User, Schema: c.DBName, Options: uri.Options},
	}
	if err := configureTLS(c, &uri); err != nil {
		return o, err
	}
	if err := sqlbase.RefuseSecurityParameters(uri, "use sslMode, with PEM files in sslCa, sslCert and sslKey"); err != nil {
		return o, err
	}
	// The driver's own boolean would turn a stored 2 into true.
	return o, c.Apply(driver.Charset("utf8mb4", ""), driver.TinyInt1IsBool(false))
}

func isOn(value string) bool {
	return strings.EqualFold(value, "true") || strings.EqualFold(value, "yes") || value == "1"
}
func isOff(value string) bool { return value != "" && !isOn(value) }

// tlsMode reads sslMode, or else the older switches of the two JDBC drivers.
func tlsMode(uri *adapters.URI, hasAuthority bool) string {
	mode, use, require := uri.Take("sslmode", "ssl-mode", "tls"), uri.Take("usessl", "ssl"), uri.Take("requiressl")
	verify, trust := uri.Take("verifyservercertificate"), uri.Take("trustservercertificate")
	anyHost := uri.Take("disablesslhostnameverification")
	isMaria := uri.Scheme == "mariadb"
	switch {
	case mode != "":
		return strings.ReplaceAll(strings.ToLower(mode), "-", "_")
	case isOff(use):
		return "disabled"
	case isMaria && isOn(use) && !isOn(trust) && !isOn(anyHost):
		return "verify_identity"
	case isOn(verify), !isOn(trust) && (hasAuthority || isMaria && isOn(use)):
		return "verify_ca"
	case isOn(use), isOn(require):
		return "required"
	}
	return "preferred"
}

func configureTLS(c *driver.Config, uri *adapters.URI) error {
	authority := uri.Take("sslca", "ssl-ca", "serversslcert")
	host, _, _ := net.SplitHostPort(c.Addr)
	config := &tls.Config{ServerName: host}
	if versions := uri.Take("tlsversions", "enabledtlsprotocols", "enabledsslprotocolsuites"); versions == "TLSv1.3" {
		config.MinVersion = tls.VersionTLS13
	}
	if err := readCertificates(config, authority, uri.Take("sslcert", "ssl-cert"), uri.Take("sslkey", "ssl-key")); err != nil {
		return err
	}
	switch mode := tlsMode(uri, authority != ""); mode {
	case "disabled", "disable", "false":
		return nil
	case "preferred":
		config.InsecureSkipVerify, c.AllowFallbackToPlaintext = true, true
	case "required", "trust", "skip_verify":
		config.InsecureSkipVerify = true
	case "verify_ca":
		config.InsecureSkipVerify, config.VerifyConnection = true, chainsTo(config.RootCAs)
	case "verify_identity", "verify_full", "true":
	default:
		return fmt.Errorf("there is no sslMode %q; use DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY", mode)
	}
	c.TLS = config
	return nil
}

func readCertificates(config *tls.Config, authority, certificate, key string) error {
	if authority != "" {
		pem, err := os.ReadFile(authority)
		if err != nil {
			return fmt.Errorf("read the certificate authority: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s holds no certificate in PEM form", authority)
		}
	}
	if certificate != "" {
		pair, err := tls.LoadX509KeyPair(certificate, cmp.Or(key, certificate))
		if err != nil {
			return fmt.Errorf("read the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}

// chainsTo verifies a server's certificate, whatever host it names.
func chainsTo(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return errors.New("the server sent no certificate")
		}
		between := x509.NewCertPool()
		for _, certificate := range state.PeerCertificates[1:] {
			between.AddCert(certificate)
		}
		if _, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: between}); err != nil {
			return fmt.Errorf("%w; name the authority's PEM file with sslCa", err)
		}
		return nil
	}
}
