package trino_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/trino"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// presto answers as Presto does, with a Delta, a Hive and an Iceberg catalog, and no table.
type presto struct {
	// headers are those of the last statement.
	headers atomic.Pointer[http.Header]
}

func (p *presto) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		query, _ := io.ReadAll(r.Body)
		p.headers.Store(new(r.Header.Clone()))
		fmt.Fprintf(w, `{"id":"1","nextUri":"https://%s/v1/statement/1?query=%s"}`, r.Host, url.QueryEscape(string(query)))
		return
	}
	const column = `{"name":"%s","type":"varchar(9)","typeSignature":{"rawType":"varchar","arguments":[{"kind":"LONG_LITERAL","value":9}]}}`
	query, data := r.URL.Query().Get("query"), "[]"
	if strings.Contains(query, "table_properties") {
		var found []string
		for _, row := range [][2]string{
			{"delta", "external_location"}, {"hive", "external_location"}, {"hive", "bucketed_by"}, {"iceberg", "partitioning"},
		} {
			if strings.Contains(query, row[1]) {
				found = append(found, fmt.Sprintf("[%q,%q]", row[0], row[1]))
			}
		}
		data = "[" + strings.Join(found, ",") + "]"
	} else if strings.Contains(query, "schemata") || strings.Contains(query, `from_unixtime("$file_modified_time" / 1000)`) {
		data = `[["1","1"]]`
	}
	fmt.Fprintf(w, `{"id":"1","columns":[`+column+","+column+`],"data":%s}`, "a", "b", data)
}

func openPresto(t *testing.T) (*presto, adapters.Database) {
	p := &presto{}
	server := httptest.NewTLSServer(p)
	t.Cleanup(server.Close)
	trusted := filepath.Join(t.TempDir(), "trusted.pem")
	require.NoError(t, os.WriteFile(trusted, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	db, err := trino.Presto().Open(t.Context(), adapters.Config{Password: "secret", URI: fmt.Sprintf(
		"jdbc:presto://%s/hive/sales?user=etl&SSL=true&SSLTrustStorePath=%s&sessionProperties=own:1", server.Listener.Addr(), trusted)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return p, db
}

func TestEngineParametersHoldForOneRead(t *testing.T) {
	p, db := openPresto(t)
	settings := workertest.Settings(t, "presto", map[string]string{
		"engine_parameters": "hive.names = a,b; x=1", "broadcast_joins": "false", "broadcast_threshold": "1KiB",
	})
	source, err := db.Read(t.Context(), adapters.Relation{SQL: "SELECT a, b FROM t"}, settings)
	require.NoError(t, err)
	require.Equal(t, "a text(9), b text(9)", source.Info().Schema.String())
	_, err = workertest.Read(t.Context(), source)
	require.NoError(t, err)
	require.Equal(t, "hive.names=a%2Cb,join_distribution_type=PARTITIONED,join_max_broadcast_table_size=1024B,own=1,x=1",
		p.headers.Load().Get("X-Presto-Session"))
	require.Equal(t, "etl", p.headers.Load().Get("X-Presto-User"))
	require.NotEmpty(t, p.headers.Load().Get("Authorization"))
	require.NotContains(t, fmt.Sprint(*p.headers.Load()), "X-Trino")

	require.NoError(t, db.Exec(t.Context(), "SELECT 1"))
	require.Equal(t, "own=1", p.headers.Load().Get("X-Presto-Session"))
}

// rehearse returns the statements that would load one timestamp into a new table.
func rehearse(t *testing.T, catalog, value string) (string, error) {
	_, db := openPresto(t)
	source := workertest.Source(t, "at timestamp", rows{{value}})
	plan := workertest.Plan(t, source, db.Table(adapters.TableName{Catalog: catalog, Name: "t"}), pipeline.Create, t.TempDir(), nil)
	plan.Request.Settings = workertest.Settings(t, "presto", map[string]string{"dry_run": "true"})
	result, err := pipeline.Execute(t.Context(), plan)
	return strings.Join(result.Statements, "\n"), err
}

func TestPrestoNeverRoundsATimestamp(t *testing.T) {
	statements, err := rehearse(t, "hive", "2020-01-01 00:00:00.001")
	require.NoError(t, err)
	require.Contains(t, statements, `("at" timestamp)`)
	_, err = rehearse(t, "hive", "2020-01-01 00:00:00.0001")
	require.ErrorContains(t, err, "would be rounded")
}

func TestPrestosDeltaCatalogIsNotTakenForHive(t *testing.T) {
	statements, err := rehearse(t, "iceberg", null)
	require.NoError(t, err)
	require.Regexp(t, `CREATE TABLE "hive"\."sales"\."\w+_files"`, statements)
	_, err = rehearse(t, "delta", null)
	require.ErrorContains(t, err, "no Hive or Iceberg catalog named delta")
}

func TestPrestoFindsAForgottenQueryInTheTable(t *testing.T) {
	_, db := openPresto(t)
	outcome, err := db.Table(adapters.TableName{Name: "t"}).Recover(t.Context(),
		`{"change":{"table":{"name":"t"},"rows":1,"query":"20240315_142530_00001_abcde"}}`)
	require.NoError(t, err)
	require.Equal(t, pipeline.Published, outcome)
}

func TestURIs(t *testing.T) {
	for uri, want := range map[string]string{
		"jdbc:trino://127.0.0.1/hive/sales?user=etl&clientTags=a,b":                     "trino://etl@127.0.0.1:8080/hive/sales",
		"jdbc:trino://127.0.0.1:443/hive?user=etl&password=secret&SSLVerification=NONE": "trino://etl@127.0.0.1:443/hive",
		"jdbc:trino://127.0.0.1?user=etl&password=secret":                               "add SSL=true",
		"jdbc:trino://127.0.0.1?timezone=Europe/Berlin":                                 "sessions run in UTC",
		"jdbc:trino://127.0.0.1?SSL=true&SSLTrustStorePath=protocol_test.go":            "keytool",
		"jdbc:trino://127.0.0.1?colour=secret":                                          "not supported: colour",
	} {
		var got string
		if db, err := trino.Adapter().Open(t.Context(), adapters.Config{URI: uri}); err != nil {
			got = err.Error()
		} else {
			got = db.Place()
			require.NoError(t, db.Close())
		}
		require.Contains(t, got, want)
		require.NotContains(t, got, "secret")
	}
}
