package laketest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

// Trino imitates a server with the catalogs hive and iceberg, of which the URI names one.
// A Case's Table is what SHOW CREATE TABLE gives after the table's name.
func Trino(catalog string) Imitation {
	return serveTrino(catalog, "hive|bucketed_by\nhive|bucketing_version\niceberg|partitioning")
}

// Presto is like Trino, but its Hive catalog has no precision of timestamps.
func Presto(catalog string) Imitation {
	return serveTrino(catalog, "hive|bucketed_by\niceberg|partitioning")
}

type trinoServer struct {
	*Server
	tableProperties string
}

func serveTrino(catalog, tableProperties string) Imitation {
	return func(t *testing.T, c Case) *Server {
		s := &trinoServer{newServer(t, c), tableProperties}
		front := httptest.NewServer(s)
		t.Cleanup(front.Close)
		s.URI = fmt.Sprintf("jdbc:trino://%s/%s/sales?user=etl", front.Listener.Addr(), catalog)
		return s.Server
	}
}

var errNoTable = errors.New("no such table")

func (s *trinoServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := map[string]any{"id": "query_1"}
	switch r.Method {
	case http.MethodPost:
		statement, _ := io.ReadAll(r.Body)
		session := cmp.Or(r.Header.Get("X-Trino-Session"), r.Header.Get("X-Presto-Session"))
		query := url.Values{"sql": {string(statement)}, "session": {session}}
		answer["nextUri"] = "http://" + r.Host + "/v1/statement/1?" + query.Encode()
	case http.MethodGet:
		s.execute(r.URL.Query().Get("sql"), r.URL.Query().Get("session"), answer)
	}
	// A client that was cancelled has gone, and needs no answer.
	_ = json.NewEncoder(w).Encode(answer)
}

func (s *trinoServer) execute(statement, session string, answer map[string]any) {
	if strings.HasPrefix(statement, "INSERT") {
		s.note("session: " + session)
	}
	r, err := s.answer(statement, s.catalog)
	switch {
	case errors.Is(err, errNoTable):
		answer["error"] = map[string]string{"message": err.Error(), "errorName": "TABLE_NOT_FOUND", "errorType": "USER_ERROR"}
	case err != nil:
		answer["error"] = map[string]string{"message": err.Error(), "errorName": "HIVE_CANNOT_OPEN_SPLIT", "errorType": "EXTERNAL"}
	default:
		answer["columns"], answer["data"] = r.forTrino()
		answer["updateCount"] = 2
	}
}

func (r result) forTrino() (columns []any, data [][]any) {
	data = make([][]any, len(r.rows))
	for at, name := range r.columns {
		typeName, value := "varchar", func(text string) any { return text }
		if name == "id" {
			typeName, value = "bigint", func(text string) any { return json.Number(text) }
		}
		columns = append(columns, map[string]any{"name": name, "type": typeName, "typeSignature": map[string]any{"rawType": typeName}})
		for i, row := range r.rows {
			data[i] = append(data[i], value(row[at]))
		}
	}
	return columns, data
}

var columnDefinition = regexp.MustCompile(`(?m)^   (\w+) ([^=\n]+?),?$`)

func (s *trinoServer) catalog(query string) (result, error) {
	one := func(text string) result { return result{columns: []string{"a"}, rows: [][]string{{text}}} }
	switch {
	case strings.Contains(query, "table_properties"):
		return resultOf(s.tableProperties), nil
	case strings.HasPrefix(query, "SHOW CREATE TABLE") && s.Table == "":
		return result{}, errNoTable
	case strings.HasPrefix(query, "SHOW CREATE TABLE"):
		return one("CREATE TABLE t " + s.Table), nil
	case strings.HasPrefix(query, "SHOW CREATE SCHEMA"):
		return one("CREATE SCHEMA sales\nWITH (\n   location = '" + s.warehouse() + "'\n)"), nil
	case strings.Contains(query, "information_schema.columns"):
		var report strings.Builder
		for _, match := range columnDefinition.FindAllStringSubmatch(s.Table, -1) {
			report.WriteString(match[1] + "|" + match[2] + "|YES\n")
		}
		return resultOf(report.String()), nil
	case strings.Contains(query, "information_schema.table_privileges"):
		return resultOf("SELECT|ROLE|analysts|NO"), nil
	case strings.Contains(query, "information_schema.schemata") && (!s.Elsewhere || !strings.Contains(query, `"hive"`)):
		return one("1"), nil
	}
	return resultOf(""), nil
}
