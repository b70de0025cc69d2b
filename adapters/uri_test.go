package adapters_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
)

func TestParseURI(t *testing.T) {
	uri, err := adapters.ParseURI(adapters.Config{
		URI: "JDBC:MySQL://me:p@ss%2F@a,[::1]:7/my%20db?useSSL=true&Note=a+b&user=other", Driver: map[string]string{"USESSL": "false"},
	}, adapters.QueryParameters)
	require.NoError(t, err)
	require.Equal(t, adapters.URI{
		Scheme: "mysql", Hosts: "a,[::1]:7", Path: "my db", User: "other", Password: "p@ss/",
		Parameters: map[string]string{"usessl": "false", "note": "a b"}, Options: uri.Options,
	}, uri)
	require.Equal(t, "a:3306,[::1]:7", uri.Address("3306"))
	require.Equal(t, "a b", uri.Take("missing", "note"))
	require.Equal(t, []string{"usessl"}, uri.Untaken())

	uri, err = adapters.ParseURI(adapters.Config{URI: `jdbc:sqlserver://db\main;user=me;password={a;}}b};encrypt=true;`, User: "you"}, adapters.SemicolonParameters)
	require.NoError(t, err)
	require.Equal(t, adapters.URI{Scheme: "sqlserver", Hosts: `db\main`, User: "you", Password: "a;}b", Parameters: map[string]string{"encrypt": "true"}, Options: uri.Options}, uri)
}

func TestBrokenURIsDoNotEchoAPassword(t *testing.T) {
	for _, text := range []string{
		"me:hunter2@db", "x://me:hunter2/a@db/d", "x://me:12/hunter2@db", "x://me:12?hunter2@db/d?a=b",
		"x://me:hunter2%@db", "x://db?password=a&hunter2", "x://me:hunter2",
	} {
		_, err := adapters.ParseURI(adapters.Config{URI: text}, adapters.QueryParameters)
		require.Error(t, err, text)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
