package hive

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/thrift/lib/go/thrift"
	"github.com/beltran/gohive/hiveserver"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// stuckHive is a Hive whose statements run until they are cancelled.
type stuckHive struct {
	hiveserver.TCLIService
	configuration map[string]string
	polled        func()
	cancelled     bool
	// isGuarded forbids parameters that are not its own.
	isGuarded bool
}

func identifier() *hiveserver.THandleIdentifier {
	return &hiveserver.THandleIdentifier{GUID: []byte("id"), Secret: []byte("secret")}
}

func (h *stuckHive) OpenSession(_ context.Context, r *hiveserver.TOpenSessionReq) (*hiveserver.TOpenSessionResp, error) {
	h.configuration = r.Configuration
	if h.isGuarded && r.Configuration["set:hiveconf:spark.sql.ansi.enabled"] != "" {
		return &hiveserver.TOpenSessionResp{Status: &hiveserver.TStatus{StatusCode: hiveserver.TStatusCode_ERROR_STATUS}}, nil
	}
	return &hiveserver.TOpenSessionResp{Status: &hiveserver.TStatus{}, SessionHandle: &hiveserver.TSessionHandle{SessionId: identifier()}}, nil
}

func (*stuckHive) GetInfo(context.Context, *hiveserver.TGetInfoReq) (*hiveserver.TGetInfoResp, error) {
	return &hiveserver.TGetInfoResp{Status: &hiveserver.TStatus{}, InfoValue: &hiveserver.TGetInfoValue{StringValue: new("Apache Hive")}}, nil
}

func (*stuckHive) ExecuteStatement(context.Context, *hiveserver.TExecuteStatementReq) (*hiveserver.TExecuteStatementResp, error) {
	return &hiveserver.TExecuteStatementResp{Status: &hiveserver.TStatus{}, OperationHandle: &hiveserver.TOperationHandle{OperationId: identifier()}}, nil
}

func (h *stuckHive) GetOperationStatus(context.Context, *hiveserver.TGetOperationStatusReq) (*hiveserver.TGetOperationStatusResp, error) {
	h.polled()
	return &hiveserver.TGetOperationStatusResp{Status: &hiveserver.TStatus{}, OperationState: new(hiveserver.TOperationState_RUNNING_STATE)}, nil
}

func (h *stuckHive) CancelOperation(context.Context, *hiveserver.TCancelOperationReq) (*hiveserver.TCancelOperationResp, error) {
	h.cancelled = true
	return &hiveserver.TCancelOperationResp{Status: &hiveserver.TStatus{}}, nil
}

func (*stuckHive) CloseOperation(context.Context, *hiveserver.TCloseOperationReq) (*hiveserver.TCloseOperationResp, error) {
	return &hiveserver.TCloseOperationResp{Status: &hiveserver.TStatus{}}, nil
}

func (*stuckHive) CloseSession(context.Context, *hiveserver.TCloseSessionReq) (*hiveserver.TCloseSessionResp, error) {
	return &hiveserver.TCloseSessionResp{Status: &hiveserver.TStatus{}}, nil
}

func TestHiveIsRecognisedAndCancelledOverHTTPS(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	hive, protocol := &stuckHive{polled: cancel}, thrift.NewTBinaryProtocolFactoryConf(nil)
	serve := thrift.NewThriftHandlerFunc(hiveserver.NewTCLIServiceProcessor(hive), protocol, protocol)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+password+r.URL.Path != "etlsecret/gateway/hive" || r.Header.Get("X-XSRF-HEADER") == "" {
			http.Error(w, "who?", http.StatusUnauthorized)
			return
		}
		serve(w, r)
	}))
	defer server.Close()
	trusted := filepath.Join(t.TempDir(), "trusted.pem")
	require.NoError(t, os.WriteFile(trusted, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	uri := fmt.Sprintf("jdbc:hive2://%s/sales;transportMode=http;httpPath=gateway/hive;ssl=true;user=etl;password=secret", server.Listener.Addr())

	open := func(adapter adapters.Adapter, uri string) adapters.Database {
		db, err := adapter.Open(ctx, adapters.Config{URI: uri})
		require.NoError(t, err)
		return db
	}
	err := open(Adapter(), uri).Exec(ctx, "SELECT 1")
	require.ErrorContains(t, err, "certificate")
	require.NotContains(t, err.Error(), "secret")

	uri += ";sslTrustStore=" + trusted + "?tez.queue.name=etl"
	for _, hive.isGuarded = range []bool{false, true} {
		require.ErrorContains(t, open(SparkAdapter(), uri).Exec(ctx, "SELECT 1"), "is Hive, not Spark; give the data source DATABASENAME = 'hive'")
	}

	db := open(Adapter(), uri)
	require.Equal(t, "timestamp", db.TypeName(column.Type{Kind: column.Timestamp}))
	_, err = db.Read(ctx, adapters.Relation{SQL: "SELECT 1"}, workertest.Settings(t, "hive", map[string]string{"broadcast_joins": "off"}))
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, hive.cancelled)
	require.Subset(t, hive.configuration, map[string]string{
		"use:database": "sales", "set:hiveconf:tez.queue.name": "etl", "set:hiveconf:hive.auto.convert.join": "false",
		"set:hiveconf:hive.stats.autogather": "false",
	})
}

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
		if a, err := parseAddress(adapters.Config{URI: uri}, Impala); err != nil {
			got = err.Error()
		} else {
			got = fmt.Sprint(a.place(), " ", a.noSASL)
		}
		require.Contains(t, got, want)
		require.NotContains(t, got, "secret")
	}
}

func cells(report string) (rows [][]string) {
	for line := range strings.Lines(report) {
		rows = append(rows, strings.Split(line, "|"))
	}
	return rows
}

func TestHivesOwnDescriptionIsRead(t *testing.T) {
	const report = `# col_name   |data_type   |comment
||
id          |bigint      |
at          |timestamp   |when
||
# Partition Information||
# col_name   |data_type   |comment
region      |varchar(9)  |
||
# Detailed Table Information||
Database:   |sales       |
Location:   |hdfs://nn/Warehouse/t|
Table Type: |EXTERNAL_TABLE  |
Table Parameters:||
|EXTERNAL    |TRUE
|external.table.purge|TRUE
|TRANSLATED_TO_EXTERNAL|TRUE
|comment     |Kept As Is
||
# Storage Information||
InputFormat:|org.apache.hadoop.hive.ql.io.orc.OrcInputFormat|
Num Buckets:|-1  |`
	rows := cells(report)
	table := Hive.readDescription(rows)
	require.Equal(t, "id long, at timestamp, region text(9)", table.Columns.String())
	require.Equal(t, []string{"region"}, table.partitions)
	require.Equal(t, []string{"hdfs://nn/Warehouse/t", formatORC, "Kept As Is"}, []string{table.location(), table.format(), table.details["comment"]})
	require.False(t, table.isExternal() || table.isBucketed() || table.isTransactional() || table.isView())
	delete(table.details, "translated_to_external")
	require.True(t, table.isExternal(), "a replace must keep the folder that its user chose")
	require.True(t, Hive.readDescription(append(rows, []string{"", "transactional", "true"})).isTransactional())
}

func TestHiveMergesWithoutAListOfColumns(t *testing.T) {
	id, name := column.Column{Name: "id"}, column.Column{Name: "name"}
	j := &job{
		target:  &target{database: &database{Engine: Hive}, name: adapters.TableName{Name: "t"}},
		Binding: adapters.Binding{Existing: true, Schema: column.Schema{name, id}, Key: []int{1}},
		table:   &table{Table: adapters.Table{Columns: column.Schema{id, name}}},
	}
	require.Equal(t, "MERGE INTO `t` t USING r s ON (t.`id` = s.`id`) WHEN MATCHED THEN UPDATE SET `name` = s.`name` "+
		"WHEN NOT MATCHED THEN INSERT VALUES (s.`id`, s.`name`)", j.merge("r"))
}

// described is a server with the one table a-b, of which it gives a report.
type described struct {
	Conn
	report string
}

func (described) Close() error { return nil }

func (d described) Rows(_ context.Context, query string) ([][]string, error) {
	switch query {
	case "SHOW TABLES IN `sales`":
		return [][]string{{"a-b"}}, nil
	case "DESCRIBE FORMATTED `sales`.`a-b`":
		return cells(d.report), nil
	}
	return nil, nil
}

func TestTablesThatHiveAndImpalaCannotLoadAreRefused(t *testing.T) {
	const (
		id, name  = "# col_name|data_type|comment\nid|bigint|\n", "name|string|\n"
		details   = "# Detailed Table Information||\nTable Type:|EXTERNAL_TABLE|\n"
		iceberg   = details + "|table_type|ICEBERG\nInputFormat:|org.apache.hadoop.mapred.FileInputFormat|"
		transform = "# Partition Transform Information||\n# col_name|transform_type|\nname|IDENTITY|\n"
		acid      = id + "# Partition Information||\n" + name + details + "|transactional|true\nInputFormat:|org.apache.hadoop.hive.ql.io.orc.OrcInputFormat|"
	)
	for _, c := range []struct {
		engine            Engine
		mode              pipeline.Mode
		key, report, want string
	}{
		{Impala, pipeline.Replace, "", id + name + iceberg, "INSERT OVERWRITE TABLE `sales`.`a-b` SELECT"},
		{Impala, pipeline.Append, "", id + name + transform + iceberg, "INSERT INTO `sales`.`a-b` (`id`, `name`) SELECT"},
		{Impala, pipeline.Replace, "", id + name + transform + iceberg, "cannot replace all partitions"},
		{Hive, pipeline.Replace, "", id + name + transform + iceberg, "cannot replace all partitions"},
		{Hive, pipeline.Upsert, "id", id + name + transform + iceberg, "INSERT (`id`, `name`) VALUES"},
		{Hive, pipeline.Upsert, "id", acid, "put name into the key"},
		{Hive, pipeline.Upsert, "id name", acid, "INSERT VALUES (s.`id`, s.`name`)"},
		{Hive, pipeline.Append, "", id + name + details + "InputFormat:|org.apache.hudi.hadoop.HoodieParquetInputFormat|", "load a Parquet or ORC table"},
	} {
		inSales := adapters.Identity{Login: adapters.Login{Schema: "sales"}}
		db := NewDatabase(Server{Engine: c.engine, Identity: inSales, Connect: func(context.Context, map[string]string) (Conn, error) {
			return described{report: c.report}, nil
		}})
		plan := workertest.Plan(t, workertest.Source(t, "id long, name text", nil), db.Table(adapters.TableName{Name: "a-b"}), c.mode, t.TempDir(), nil)
		plan.Request.Key, plan.Request.Settings = strings.Fields(c.key), workertest.Settings(t, "hive", map[string]string{"dry_run": "true"})
		result, err := pipeline.Execute(t.Context(), plan)
		require.Contains(t, fmt.Sprint(result.Statements, err), c.want)
		require.NoError(t, db.Close())
	}
}
