package laketest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/apache/thrift/lib/go/thrift"
	"github.com/beltran/gohive/hiveserver"
	"github.com/stretchr/testify/assert"
)

// HiveServer imitates Spark, Hive or Impala.
func HiveServer(t *testing.T, c Case) *Server {
	return serveThrift(t, c, "jdbc:hive2://%s/sales;transportMode=http;user=etl")
}

// Databricks imitates a SQL warehouse and its Files API.
func Databricks(t *testing.T, c Case) *Server {
	return serveThrift(t, c, "jdbc:databricks://%s/sales;ssl=0;httpPath=/sql/1.0/warehouses/test;PWD=dummy")
}

type thriftServer struct {
	*Server
	t *testing.T
	// unread has the result of each statement by its text, which is also the ID of its operation.
	unread sync.Map
}

func serveThrift(t *testing.T, c Case, uri string) *Server {
	s := &thriftServer{Server: newServer(t, c), t: t}
	front := httptest.NewServer(s)
	t.Cleanup(front.Close)
	s.URI = fmt.Sprintf(uri, front.Listener.Addr())
	return s.Server
}

// Struct is a Thrift struct of structs, by the numbers of its fields. It can hold
// the parts of an answer that Databricks has added to HiveServer2's.
type Struct map[int16]thrift.TStruct

// Read implements thrift.TStruct.
func (Struct) Read(context.Context, thrift.TProtocol) error { return errors.ErrUnsupported }

// Write implements thrift.TStruct.
func (s Struct) Write(ctx context.Context, p thrift.TProtocol) (err error) {
	for _, id := range slices.Sorted(maps.Keys(s)) {
		err = errors.Join(err, p.WriteFieldBegin(ctx, "", thrift.STRUCT, id), s[id].Write(ctx, p))
	}
	return errors.Join(err, p.WriteFieldStop(ctx))
}

func (s *thriftServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/api/") {
		s.note(r.Method + " " + r.URL.Path)
		return
	}
	ctx := context.Background()
	protocol := thrift.NewTBinaryProtocolConf(thrift.NewStreamTransport(r.Body, w), nil)
	method, _, sequence, err := protocol.ReadMessageBegin(ctx)
	assert.NoError(s.t, err)
	// Databricks' driver leaves out a field that Hive requires, which is found once the others are read.
	answer := s.call(method, func(arguments thrift.TStruct) { _ = arguments.Read(ctx, protocol) })
	// A client that was cancelled has gone, and needs no answer.
	_ = protocol.WriteMessageBegin(ctx, method, thrift.REPLY, sequence)
	_ = Struct{0: answer}.Write(ctx, protocol)
	_ = protocol.Flush(ctx)
}

var success = &hiveserver.TStatus{}

func (s *thriftServer) call(method string, read func(arguments thrift.TStruct)) thrift.TStruct {
	switch method {
	case "OpenSession":
		var arguments hiveserver.TCLIServiceOpenSessionArgs
		read(&arguments)
		var parameters []string
		for name, value := range arguments.Req.Configuration {
			parameters = append(parameters, name+"="+value)
		}
		s.noteParameters(parameters)
		return &hiveserver.TOpenSessionResp{Status: success, SessionHandle: &hiveserver.TSessionHandle{SessionId: identifier("session")}}
	case "GetInfo":
		return &hiveserver.TGetInfoResp{Status: success, InfoValue: &hiveserver.TGetInfoValue{StringValue: new("Spark SQL")}}
	case "ExecuteStatement":
		var arguments hiveserver.TCLIServiceExecuteStatementArgs
		read(&arguments)
		return s.execute(arguments.Req.Statement)
	case "GetOperationStatus":
		var arguments hiveserver.TCLIServiceGetOperationStatusArgs
		read(&arguments)
		_, succeeded := s.unread.Load(string(arguments.Req.OperationHandle.OperationId.GUID))
		return status(succeeded)
	case "GetResultSetMetadata":
		return result{columns: []string{"id", "name"}}.metadata()
	case "FetchResults":
		var arguments hiveserver.TCLIServiceFetchResultsArgs
		read(&arguments)
		unread, _ := s.unread.Swap(string(arguments.Req.OperationHandle.OperationId.GUID), result{})
		return unread.(result).page()
	}
	return Struct{1: success}
}

func identifier(id string) *hiveserver.THandleIdentifier {
	return &hiveserver.THandleIdentifier{GUID: []byte(id), Secret: []byte("secret")}
}

// execute also puts the whole result into its answer, where Databricks' driver looks for it.
func (s *thriftServer) execute(statement string) thrift.TStruct {
	r, err := s.answer(statement, s.catalog)
	direct := Struct{1: status(err == nil), 4: Struct{1: success}}
	if err == nil {
		s.unread.Store(statement, r)
		direct[2], direct[3] = r.metadata(), r.page()
	}
	return Struct{1: success, 2: &hiveserver.TOperationHandle{OperationId: identifier(statement), HasResultSet: true}, 0x501: direct}
}

func status(succeeded bool) *hiveserver.TGetOperationStatusResp {
	if succeeded {
		return &hiveserver.TGetOperationStatusResp{Status: success, OperationState: new(hiveserver.TOperationState_FINISHED_STATE)}
	}
	return &hiveserver.TGetOperationStatusResp{
		Status: success, OperationState: new(hiveserver.TOperationState_ERROR_STATE),
		SqlState: new("42000"), ErrorMessage: new(errFailed.Error()),
	}
}

var describeTable = regexp.MustCompile("^DESCRIBE FORMATTED `sales`.`(.+)`$")

func (s *thriftServer) catalog(query string) (result, error) {
	described := describeTable.FindStringSubmatch(query)
	switch {
	case described != nil && described[1] != "t":
		return resultOf("# Detailed Table Information||\nLocation|" + s.warehouse() + "/" + described[1] + "|"), nil
	case described != nil && s.Table == "":
		return result{}, errFailed
	case described != nil:
		return resultOf(s.Table + "\nLocation|" + s.warehouse() + "/t|"), nil
	case strings.HasPrefix(query, "SHOW TABLES") && s.Table != "":
		return resultOf("t"), nil
	case strings.HasPrefix(query, "SHOW TBLPROPERTIES"):
		return resultOf("Team|Sales\nnumRows|2"), nil
	case strings.HasPrefix(query, "DESCRIBE QUERY"):
		return resultOf("id|bigint\nname|string"), nil
	}
	return resultOf(""), nil
}

func (r result) metadata() *hiveserver.TGetResultSetMetadataResp {
	schema := &hiveserver.TTableSchema{}
	for _, name := range r.columns {
		entry := &hiveserver.TPrimitiveTypeEntry{Type: hiveserver.TTypeId_STRING_TYPE}
		if name == "id" {
			entry.Type = hiveserver.TTypeId_BIGINT_TYPE
		}
		types := &hiveserver.TTypeDesc{Types: []*hiveserver.TTypeEntry{{PrimitiveEntry: entry}}}
		schema.Columns = append(schema.Columns, &hiveserver.TColumnDesc{ColumnName: name, TypeDesc: types})
	}
	return &hiveserver.TGetResultSetMetadataResp{Status: success, Schema: schema}
}

func (r result) page() *hiveserver.TFetchResultsResp {
	set := &hiveserver.TRowSet{}
	for at, name := range r.columns {
		texts, numbers := &hiveserver.TStringColumn{}, &hiveserver.TI64Column{}
		for _, row := range r.rows {
			number, _ := strconv.ParseInt(row[at], 10, 64)
			texts.Values, numbers.Values = append(texts.Values, row[at]), append(numbers.Values, number)
		}
		column := &hiveserver.TColumn{StringVal: texts}
		if name == "id" {
			column = &hiveserver.TColumn{I64Val: numbers}
		}
		set.Columns = append(set.Columns, column)
	}
	return &hiveserver.TFetchResultsResp{Status: success, HasMoreRows: new(false), Results: set}
}
