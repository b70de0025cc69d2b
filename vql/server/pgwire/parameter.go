package pgwire

import (
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/server/sessions"
)

// fixedParameters tell drivers how values are written.
func fixedParameters() map[string]string {
	return map[string]string{
		"server_version": "15.0 (vqload)", "server_encoding": "UTF8", "client_encoding": "UTF8",
		"DateStyle": "ISO, MDY", "TimeZone": "UTC", "integer_datetimes": "on", "standard_conforming_strings": "on",
	}
}

// setParameter is PostgreSQL's SET, which drivers send on their own. It takes
// what changes nothing here, and refuses what it would have to ignore.
func (c *connection) setParameter(name, value string) error {
	plain := strings.NewReplacer("-", "", "_", "", " ", "", "'", "").Replace(strings.ToLower(value))
	var accepted []string
	switch name {
	case "application_name", "extra_float_digits", "client_min_messages", "intervalstyle":
		c.parameters[name] = cString(value)
		return nil
	case "client_encoding":
		// SQL_ASCII asks for no conversion.
		accepted = []string{"utf8", "unicode", "sqlascii"}
	case "datestyle":
		accepted = []string{"iso", "iso,mdy", "iso,dmy", "iso,ymd"}
	case "timezone":
		accepted = []string{"utc", "gmt", "etc/utc"}
	case "standard_conforming_strings":
		accepted = []string{"on"}
	case "statement_timeout":
		accepted = []string{"0"}
	default:
		return sessions.Errorf(sessions.Unsupported, "there is no setting %s; a property's key goes in single quotes", name)
	}
	if !slices.Contains(accepted, plain) {
		return sessions.Errorf(sessions.Unsupported, "%s is always %s in vqload", name, strings.ToUpper(accepted[0]))
	}
	return nil
}

// parameter is PostgreSQL's SHOW.
func (c *connection) parameter(name string) (string, error) {
	if name == "transaction isolation level" || name == "transaction_isolation" {
		return "read committed", nil
	}
	for known, value := range c.parameters {
		if strings.EqualFold(known, name) {
			return value, nil
		}
	}
	return "", sessions.Errorf(sessions.Unsupported, "there is no setting %s; LIST PROPERTIES shows the properties", name)
}
