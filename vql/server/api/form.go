package api

import (
	"net/url"
	"strings"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/server/sessions"
)

func textFields(t *exec.Transfer) map[string]*string {
	return map[string]*string{
		"source": &t.Source, "target": &t.Target, "table": &t.Table, "sourceTable": &t.SourceTable, "query": &t.Query, "schema": &t.Schema,
		"columns": &t.Columns, "excludeColumns": &t.ExcludeColumns, "mode": (*string)(&t.Mode), "stage": &t.Stage,
	}
}

// EncodeTransfer makes a form of a load. JSON would not do, since a path or a delimiter need not be UTF-8.
func EncodeTransfer(t exec.Transfer) url.Values {
	form := url.Values{"key": t.Key}
	for name, field := range textFields(&t) {
		form.Set(name, *field)
	}
	for key, value := range t.Set {
		form.Add("set", key+"="+value)
	}
	return form
}

// DecodeTransfer reverses EncodeTransfer. It refuses an unknown field rather than ignore a setting.
func DecodeTransfer(form url.Values) (exec.Transfer, error) {
	t := exec.Transfer{Key: form["key"], Set: Assignments(form["set"])}
	fields := textFields(&t)
	for name := range form {
		if fields[name] != nil {
			*fields[name] = form.Get(name)
		} else if name != "key" && name != "set" {
			return t, sessions.Errorf(sessions.BadMessage, "a load has no field %q in this version of vqload", name)
		}
	}
	return t, nil
}

// Assignments makes a map of a list of NAME=VALUE.
func Assignments(list []string) map[string]string {
	values := map[string]string{}
	for _, assignment := range list {
		name, value, _ := strings.Cut(assignment, "=")
		values[name] = value
	}
	return values
}
