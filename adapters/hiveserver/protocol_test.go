package hiveserver_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/thrift/lib/go/thrift"
	tcli "github.com/beltran/gohive/hiveserver"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/hive"
	"github.com/vqload/vqload/adapters/spark"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/workertest"
)

// stuckHive is a Hive whose statements run until they are cancelled.
type stuckHive struct {
	tcli.TCLIService
	configuration map[string]string
	polled        func()
	cancelled     bool
	// isGuarded forbids parameters that are not its own.
	isGuarded bool
}

func identifier() *tcli.THandleIdentifier {
	return &tcli.THandleIdentifier{GUID: []byte("id"), Secret: []byte("secret")}
}

func (h *stuckHive) OpenSession(_ context.Context, r *tcli.TOpenSessionReq) (*tcli.TOpenSessionResp, error) {
	h.configuration = r.Configuration
	if h.isGuarded && r.Configuration["set:hiveconf:spark.sql.ansi.enabled"] != "" {
		return &tcli.TOpenSessionResp{Status: &tcli.TStatus{StatusCode: tcli.TStatusCode_ERROR_STATUS}}, nil
	}
	return &tcli.TOpenSessionResp{Status: &tcli.TStatus{}, SessionHandle: &tcli.TSessionHandle{SessionId: identifier()}}, nil
}

func (*stuckHive) GetInfo(context.Context, *tcli.TGetInfoReq) (*tcli.TGetInfoResp, error) {
	return &tcli.TGetInfoResp{Status: &tcli.TStatus{}, InfoValue: &tcli.TGetInfoValue{StringValue: new("Apache Hive")}}, nil
}

func (*stuckHive) ExecuteStatement(context.Context, *tcli.TExecuteStatementReq) (*tcli.TExecuteStatementResp, error) {
	return &tcli.TExecuteStatementResp{Status: &tcli.TStatus{}, OperationHandle: &tcli.TOperationHandle{OperationId: identifier()}}, nil
}

func (h *stuckHive) GetOperationStatus(context.Context, *tcli.TGetOperationStatusReq) (*tcli.TGetOperationStatusResp, error) {
	h.polled()
	return &tcli.TGetOperationStatusResp{Status: &tcli.TStatus{}, OperationState: new(tcli.TOperationState_RUNNING_STATE)}, nil
}

func (h *stuckHive) CancelOperation(context.Context, *tcli.TCancelOperationReq) (*tcli.TCancelOperationResp, error) {
	h.cancelled = true
	return &tcli.TCancelOperationResp{Status: &tcli.TStatus{}}, nil
}

func (*stuckHive) CloseOperation(context.Context, *tcli.TCloseOperationReq) (*tcli.TCloseOperationResp, error) {
	return &tcli.TCloseOperationResp{Status: &tcli.TStatus{}}, nil
}

func (*stuckHive) CloseSession(context.Context, *tcli.TCloseSessionReq) (*tcli.TCloseSessionResp, error) {
	return &tcli.TCloseSessionResp{Status: &tcli.TStatus{}}, nil
}

func TestHiveIsRecognisedAndCancelledOverHTTPS(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stuck, protocol := &stuckHive{polled: cancel}, thrift.NewTBinaryProtocolFactoryConf(nil)
	serve := thrift.NewThriftHandlerFunc(tcli.NewTCLIServiceProcessor(stuck), protocol, protocol)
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
	uri := fmt.Sprintf("jdbc:hive2://%s/sales;transportMode=http;httpPath=gateway/hive;ssl=true;user=etl;password=secret",
		server.Listener.Addr())

	open := func(adapter adapters.Adapter, uri string) adapters.Database {
		db, err := adapter.Open(ctx, adapters.Config{URI: uri})
		require.NoError(t, err)
		return db
	}
	err := open(hive.Adapter(), uri).Exec(ctx, "SELECT 1")
	require.ErrorContains(t, err, "certificate")
	require.NotContains(t, err.Error(), "secret")

	uri += ";sslTrustStore=" + trusted + "?tez.queue.name=etl"
	for _, stuck.isGuarded = range []bool{false, true} {
		require.ErrorContains(t, open(spark.Adapter(), uri).Exec(ctx, "SELECT 1"),
			"is Hive, not Spark; give the data source DATABASENAME = 'hive'")
	}

	db := open(hive.Adapter(), uri)
	require.Equal(t, "timestamp", db.TypeName(column.Type{Kind: column.Timestamp}))
	_, err = db.Read(ctx, adapters.Relation{SQL: "SELECT 1"}, workertest.Settings(t, "hive", map[string]string{"broadcast_joins": "off"}))
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, stuck.cancelled)
	require.Subset(t, stuck.configuration, map[string]string{
		"use:database": "sales", "set:hiveconf:tez.queue.name": "etl", "set:hiveconf:hive.auto.convert.join": "false",
		"set:hiveconf:hive.stats.autogather": "false",
	})
}
