package hiveserver

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
)

func TestURIs(t *testing.T) {
	for uri, want := range map[string]string{
		"jdbc:hive2://127.0.0.1":                                         "@127.0.0.1:21050/default false",
		"jdbc:hive2://127.0.0.1:1/sales;auth=noSasl?a=b#c=d":             "@127.0.0.1:1/sales true",
		"jdbc:impala://127.0.0.1/sales;UseNativeQuery=1":                 "@127.0.0.1:21050/sales true",
		"jdbc:impala://127.0.0.1;AuthMech=3;UID=etl;PWD=secret;SSL=1":    "@127.0.0.1:21050/default false",
		"jdbc:impala://127.0.0.1;transportMode=http":                     "@127.0.0.1:28000/default",
		"jdbc:hive2://127.0.0.1/;principal=hive/_HOST@EXAMPLE.COM":       "Kerberos",
		"jdbc:hive2://127.0.0.1:2181/;serviceDiscoveryMode=zooKeeper":    "ZooKeeper",
		"jdbc:hive2://127.0.0.1/;password=secret;twoWay=true;colour=red": "not supported: colour, twoway",
	} {
		var got string
		a, err := NewServer(adapters.Config{URI: uri}, Product{Port: "21050", HTTPPort: "28000"})
		if err != nil {
			got = err.Error()
		} else {
			got = fmt.Sprint(a.Place(), " ", a.noSASL)
		}
		require.Contains(t, got, want)
		require.NotContains(t, got, "secret")
	}
}
