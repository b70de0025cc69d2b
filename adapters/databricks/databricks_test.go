package databricks_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/adapters/databricks"
	"github.com/vqload/vqload/adapters/lake/laketest"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const pairs = "id long, name text"

func (e *endpoint) subject() adaptertest.Subject {
	subject := bareSubject()
	subject.Config.URI, subject.Stage, subject.Query = e.uri, "/Volumes/main/staging/files", e.client.Query
	return subject
}

func bareSubject() adaptertest.Subject {
	return adaptertest.Subject{
		Adapter: databricks.Adapter(), ListTables: "SHOW TABLES", Parallel: true,
		Can: adaptertest.Capabilities{
			Upsert: true, AddColumns: true, Read: true, Delegate: true, Defaults: true, Lengths: true, CountsRemoved: true,
		},
		Refuses: []adaptertest.Trait{
			adaptertest.DecimalNotFinite, adaptertest.DecimalPast38, adaptertest.InfiniteMoment, adaptertest.YearBC,
			adaptertest.YearPast9999,
		},
	}
}

func TestConformance(t *testing.T) {
	e := newEndpoint(t)
	t.Cleanup(func() {
		left, err := os.ReadDir(filepath.Join(e.volumes, "main/staging/files"))
		require.NoError(t, err)
		require.Empty(t, left, "uploads were left in the volume")
	})
	adaptertest.Run(t, e.subject())
}

func TestElsewhere(t *testing.T) { adaptertest.RunElsewhere(t, bareSubject()) }

func TestLostAnswerToCopyIsSettledByCopyingAgain(t *testing.T) {
	e := newEndpoint(t)
	subject := e.subject()
	subject.Stage = engines.HDFS(t).NewFolder(t)
	table := adaptertest.NewTable(t, subject, adaptertest.Open(t, subject))
	rows := workertest.Rows{{"1", "a"}}
	table.Load(pipeline.Create, pairs, rows)

	e.dropAfter = "COPY INTO"
	table.Load(pipeline.Append, pairs, rows)
	table.Holds(pairs, slices.Concat(rows, rows))
	copies := slices.DeleteFunc(slices.Clone(e.statements), func(s string) bool { return !strings.HasPrefix(s, "COPY INTO") })
	require.Len(t, copies, 3)
	require.Equal(t, copies[1], copies[2])

	e.dropAfter = "INSERT OVERWRITE"
	require.ErrorIs(t, table.Try(pipeline.Replace, pairs, rows), pipeline.ErrOutcomeUnknown)
}

func TestBusyWorkspaceIsAskedAgain(t *testing.T) {
	e := newEndpoint(t)
	e.busy = map[string][]int{
		// The driver by itself tries five times.
		http.MethodPost: slices.Repeat([]int{http.StatusServiceUnavailable}, 5),
		http.MethodPut:  {http.StatusTooManyRequests, http.StatusServiceUnavailable},
	}
	table, rows := adaptertest.NewTable(t, e.subject(), adaptertest.Open(t, e.subject())), workertest.Rows{{"1", "a"}}
	table.Load(pipeline.Create, pairs, rows)
	table.Holds(pairs, rows)
}

func TestRefusals(t *testing.T) {
	e := newEndpoint(t)
	subject := e.subject()
	subject.Stage = t.TempDir()
	table := adaptertest.NewTable(t, subject, adaptertest.Open(t, subject))
	require.ErrorContains(t, table.Try(pipeline.Create, pairs, nil), "cannot read the local folder")

	subject.Config.Password = "wrong-secret"
	err := adaptertest.Open(t, subject).Exec(t.Context(), "SELECT 1")
	require.ErrorContains(t, err, "401")
	require.NotContains(t, err.Error(), "wrong-secret")
}

func TestURIs(t *testing.T) {
	const start = "jdbc:databricks://127.0.0.1"
	for uri, want := range map[string]string{
		start + ":443/sales;transportMode=http;ssl=1;AuthMech=3;httpPath=/sql/1.0/warehouses/a;UID=token;PWD=secret": "databricks://127.0.0.1:443/sales",
		start + ";httpPath=/w;ConnCatalog=main;AuthMech=11;Auth_Flow=1;OAuth2ClientId=id;OAuth2Secret=secret":        "databricks://127.0.0.1:443/main/default",
		start + ";PWD=secret":                      "needs httpPath",
		start + ";httpPath=/w":                     "needs an access token",
		start + ";httpPath=/w;PWD=secret;Colour=1": "not supported: colour",
	} {
		var got string
		if db, err := databricks.Adapter().Open(t.Context(), adapters.Config{URI: uri}); err != nil {
			got = err.Error()
		} else {
			got = db.Place()
		}
		require.Contains(t, got, want)
		require.NotContains(t, got, "secret")
	}
}

func TestOnlyAClusterGetsSparksParameters(t *testing.T) {
	e := newEndpoint(t)
	sent := func(path string) map[string]string {
		subject := e.subject()
		subject.Config.URI = strings.Replace(e.uri, "/sql/1.0/warehouses/", path, 1)
		require.NoError(t, adaptertest.Open(t, subject).Exec(t.Context(), "SELECT 1"))
		return e.parameters
	}
	require.Equal(t, map[string]string{"ansi_mode": "true", "timezone": "UTC"}, sent("/sql/1.0/warehouses/"))
	require.Subset(t, sent("/sql/protocolv1/o/42/"), map[string]string{
		"spark.sql.ansi.enabled": "true", "spark.sql.session.timeZone": "UTC", "spark.sql.sources.partitionOverwriteMode": "static",
	})
}

func TestTheDefaultCatalogIsAskedFor(t *testing.T) {
	server := laketest.Databricks(t, laketest.Case{})
	server.Answers = map[string]string{"SELECT current_catalog()": "Main"}
	name, err := server.Open(t, databricks.Adapter()).Resolve(t.Context(), adapters.TableName{Name: "T"})
	require.NoError(t, err)
	require.Equal(t, "main.sales.t", name.String())
}
