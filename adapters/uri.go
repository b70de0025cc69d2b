package adapters

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// URI is a Config in parts. Only Password and Parameters hold secrets.
type URI struct {
	// Scheme is in lower case, without "jdbc:".
	Scheme string
	// Hosts is "host", "host:port", or several of them separated by commas.
	Hosts string
	// Path is unescaped, and has no leading slash.
	Path           string
	User, Password string
	// Parameters are the others, by lower-case name. Config.Driver beats the URI.
	Parameters map[string]string
	// Options is a Digest of the password and of all parameters as they were given.
	Options string
}

// ParameterStyle is how a database's URIs carry parameters.
type ParameterStyle uint8

// The styles.
const (
	// QueryParameters are ?a=1&b=2, with percent escapes.
	QueryParameters ParameterStyle = iota
	// SemicolonParameters are ;a=1;b={2;3}, where braces enclose a value.
	SemicolonParameters
)

// The errors quote nothing, since any part of a broken URI may be a password.
var (
	errNotURI    = errors.New("the database URI must look like jdbc:scheme://host:port/database")
	errURIHosts  = errors.New("the database URI has no valid host and port; in a password, write / ? ; and @ as %2F, %3F, %3B and %40")
	errURIEscape = errors.New("the database URI has a % that starts no escape; write it as %25")
	errURIPair   = errors.New("the database URI has a parameter that is not name=value; " +
		"in a value, write & as %26, or put braces around one with a semicolon")
)

// ParseURI reads [jdbc:]scheme://[user[:password]@]hosts[/path][parameters].
// The user and the password come from the Config, else from the parameters
// user and password, else from before the @.
func ParseURI(config Config, style ParameterStyle) (URI, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(config.URI), "://")
	if !found || strings.ContainsAny(scheme, "/?;@=") {
		return URI{}, errNotURI
	}
	u := URI{Parameters: map[string]string{}}
	var isJDBC bool
	u.Scheme, isJDBC = strings.CutPrefix(strings.ToLower(scheme), "jdbc:")
	var address, parameters string
	var err error
	if style == SemicolonParameters {
		address, parameters, _ = strings.Cut(rest, ";")
		err = u.readSemicolons(parameters)
	} else {
		address, parameters, _ = strings.Cut(rest, "?")
		err = u.readQuery(parameters, isJDBC)
	}
	err = cmp.Or(u.readAddress(address), err)
	if err != nil {
		return URI{}, err
	}
	for name, value := range config.Driver {
		u.Parameters[strings.ToLower(name)] = value
	}
	u.User = cmp.Or(config.User, u.Take("user"), u.User)
	u.Password = cmp.Or(config.Password, u.Take("password"), u.Password)
	_, otherHosts, _ := strings.Cut(u.Hosts, ",")
	u.Options = Digest(u.Password, otherHosts, fmt.Sprintf("%q", u.Parameters))
	return u, nil
}

func (u *URI) readAddress(address string) error {
	authority, path, _ := strings.Cut(address, "/")
	at := strings.LastIndexByte(authority, '@')
	u.Hosts = authority[at+1:]
	host := regexp.MustCompile(`^(\[[^\]]*\]|[^:\s?;]*)(:\d{1,5})?$`)
	for each := range strings.SplitSeq(u.Hosts, ",") {
		if !host.MatchString(each) || strings.Contains(path, "@") {
			return errURIHosts
		}
	}
	u.User, u.Password, _ = strings.Cut(authority[:max(at, 0)], ":")
	u.Path = path
	return unescape(url.PathUnescape, &u.User, &u.Password, &u.Path)
}

func (u *URI) readQuery(query string, isJDBC bool) error {
	// JDBC drivers read a plus as a space; other clients do not.
	decode := url.PathUnescape
	if isJDBC {
		decode = url.QueryUnescape
	}
	for _, pair := range strings.FieldsFunc(query, func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(pair, "=")
		if err := unescape(decode, &value); err != nil {
			return err
		}
		// "?ssl" is the one parameter that drivers take without a value.
		if name == pair && name != "ssl" {
			return errURIPair
		}
		if err := u.set(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (u *URI) readSemicolons(text string) error {
	pair := regexp.MustCompile(`^([^=;]+)=(?:\s*\{((?:[^}]|\}\})*)\}\s*|([^;]*))(?:;|$)`)
	for text = strings.TrimLeft(text, "; "); text != ""; text = strings.TrimLeft(text, "; ") {
		match := pair.FindStringSubmatch(text)
		if match == nil {
			return errURIPair
		}
		if err := u.set(strings.TrimSpace(match[1]), strings.ReplaceAll(match[2], "}}", "}")+match[3]); err != nil {
			return err
		}
		text = text[len(match[0]):]
	}
	return nil
}

func (u *URI) set(name, value string) error {
	if strings.Contains(name, "@") {
		// The separator was part of a password.
		return errURIHosts
	}
	u.Parameters[strings.ToLower(name)] = value
	return nil
}

func unescape(decode func(string) (string, error), parts ...*string) (err error) {
	for _, part := range parts {
		*part, err = decode(*part)
		if err != nil {
			return errURIEscape
		}
	}
	return nil
}

// Take removes the parameters of these lower-case names, and returns the
// first value that is not empty.
func (u *URI) Take(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, u.Parameters[name])
		delete(u.Parameters, name)
	}
	return value
}

// Untaken lists the names of the parameters that are left, sorted.
func (u *URI) Untaken() []string { return slices.Sorted(maps.Keys(u.Parameters)) }

// Address returns Hosts, with a default port for each host that has none.
func (u *URI) Address(port string) string {
	hosts := strings.Split(u.Hosts, ",")
	for i, host := range hosts {
		if strings.LastIndexByte(host, ':') <= strings.LastIndexByte(host, ']') {
			hosts[i] += ":" + port
		}
	}
	return strings.Join(hosts, ",")
}
