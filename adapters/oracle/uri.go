package oracle

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/sijms/go-ora/v2/configurations"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
)

// login is what a URI says.
type login struct {
	user, password string
	// descriptor is such as (DESCRIPTION=...), which both the driver and sqlldr take.
	descriptor string
	place      string
	identity   adapters.Identity
	options    url.Values
}

// The driver's options for Oracle's own encryption.
const (
	encryption    = "ENCRYPTION"
	dataIntegrity = "DATA INTEGRITY"
)

var errNoAddress = errors.New("the Oracle URI must look like jdbc:oracle:thin:@host:1521/service, @host:1521:SID or @(DESCRIPTION=...); " +
	"for a name in tnsnames.ora, paste its description")

func readURI(config adapters.Config) (login, error) {
	var l login
	thin := regexp.MustCompile(`(?is)^\s*(?:jdbc:)?oracle:thin:(?:([^/@]*)/("[^"]*"|.*))?@\s*([^@]*?)\s*$`).FindStringSubmatch(config.URI)
	sid := ""
	if thin != nil {
		l.user, l.password = thin[1], strings.Trim(thin[2], `"`)
		config.URI, l.descriptor, sid = fromThin(thin[3])
	}
	uri, err := adapters.ParseURI(config, adapters.QueryParameters)
	if err != nil {
		return l, errNoAddress
	}
	l.user, l.password = cmp.Or(uri.User, l.user), cmp.Or(uri.Password, l.password)
	l.options = url.Values{"PREFETCH_ROWS": {"1000"}, "PROGRAM": {"vqload"}}
	for option, names := range map[string][]string{
		"WALLET": {"wallet_location", "oracle.net.wallet_location"}, "WALLET PASSWORD": {"oracle.net.wallet_password"},
		encryption: {"oracle.net.encryption_client"}, dataIntegrity: {"oracle.net.crypto_checksum_client"},
	} {
		if value := uri.Take(names...); value != "" {
			l.options.Set(option, value)
		}
	}
	// The driver always matches the host's name, which is the stricter choice.
	uri.Take("ssl_server_dn_match", "oracle.net.ssl_server_dn_match")
	if l.descriptor == "" {
		l.descriptor, err = describeAddress(uri, sid, l.options.Get("WALLET"))
		if err != nil {
			return l, err
		}
	}
	if err := sqlbase.RefuseSecurityParameters(uri, "use tcps:// with wallet_location=FOLDER"); err != nil {
		return l, err
	}
	return l, l.readDescriptor()
}

// fromThin turns what follows the @ into a URI, and a descriptor or SID if it has one.
func fromThin(address string) (uri, descriptor, sid string) {
	address, parameters, _ := strings.Cut(address, "?")
	if strings.HasPrefix(address, "(") {
		return "oracle://?" + parameters, strings.NewReplacer("\r", "", "\n", " ").Replace(address), ""
	}
	if match := regexp.MustCompile(`^([^/]+:\d+):([\w.$#]+)$`).FindStringSubmatch(address); match != nil {
		address, sid = match[1], match[2]
	}
	if !strings.Contains(address, "://") {
		address = "tcp://" + strings.TrimPrefix(address, "//")
	}
	return address + "?" + parameters, "", sid
}

func describeAddress(uri adapters.URI, sid, wallet string) (string, error) {
	service, _, _ := strings.Cut(uri.Path, ":")
	target, protocol := "SERVICE_NAME="+service, "TCP"
	if sid != "" {
		target = "SID=" + sid
	} else if service == "" {
		return "", errNoAddress
	}
	if uri.Scheme == "tcps" {
		protocol = "TCPS"
	}
	descriptor := "(DESCRIPTION="
	for address := range strings.SplitSeq(uri.Address("1521"), ",") {
		host, port, _ := net.SplitHostPort(address)
		descriptor += fmt.Sprintf("(ADDRESS=(PROTOCOL=%s)(HOST=%s)(PORT=%s))", protocol, host, port)
	}
	descriptor += "(CONNECT_DATA=(" + target + "))"
	if wallet != "" {
		descriptor += "(SECURITY=(MY_WALLET_DIRECTORY=" + wallet + "))"
	}
	return descriptor + ")", nil
}

func (l *login) readDescriptor() error {
	var info configurations.DatabaseInfo
	if info.UpdateDatabaseInfo(l.descriptor) != nil {
		return errNoAddress
	}
	first := info.Servers[0]
	if strings.EqualFold(first.Protocol, "tcps") {
		l.options.Set("SSL", "true")
	}
	walletPattern := regexp.MustCompile(`(?i)\(\s*(?:MY_WALLET_DIRECTORY|WALLET_LOCATION)\s*=\s*"?([^()"]+)`)
	if wallet := walletPattern.FindStringSubmatch(l.descriptor); wallet != nil {
		l.options.Set("WALLET", strings.TrimSpace(wallet[1]))
	}
	l.options.Set("connStr", l.descriptor)
	address, service := net.JoinHostPort(first.Addr, fmt.Sprint(first.Port)), cmp.Or(info.ServiceName, info.SID)
	l.place = fmt.Sprintf("oracle://%s@%s/%s", l.user, address, service)
	l.identity = adapters.Identity{
		Server: adapters.NewServer("oracle", address, strings.ToLower(service)),
		Login:  adapters.Login{User: l.user, Options: adapters.Digest(l.password, l.options.Encode())},
	}
	return nil
}

// url is the login as the driver reads it, which takes the address from connStr.
func (l login) url() string {
	return (&url.URL{Scheme: "oracle", User: url.UserPassword(l.user, l.password), Host: ":0", RawQuery: l.options.Encode()}).String()
}
