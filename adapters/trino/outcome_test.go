package trino_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/adapters/trino"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// failWith starts what a change returns to have the proxy fail the query, before an error's name and type.
const failWith = "fail "

// behind puts the server behind a proxy that may change each statement.
func (s server) behind(t *testing.T, change func(statement string) string) server {
	address := engines.Trino(t).Address
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, kind, isFailed := strings.Cut(r.URL.Query().Get("failure"), " "); isFailed {
			fmt.Fprintf(w, `{"id":"1","error":{"message":"it failed","errorName":%q,"errorType":%q}}`, name, kind)
			return
		}
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body)
			statement := change(string(body))
			if failure, fails := strings.CutPrefix(statement, failWith); fails {
				fmt.Fprintf(w, `{"id":"1","nextUri":"http://%s/v1/statement/1?failure=%s"}`, r.Host, url.QueryEscape(failure))
				return
			}
			r.Body, r.ContentLength = io.NopCloser(strings.NewReader(statement)), int64(len(statement))
		}
		r.Header["X-Forwarded-For"] = nil
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	s.Config.URI = strings.Replace(s.Config.URI, address, front.Listener.Addr().String(), 1)
	return s
}

func TestAServerThatIsStartingIsWaitedFor(t *testing.T) {
	var seen sync.Map
	table := newServer(t, trino.Adapter(), "hive").behind(t, func(statement string) string {
		if _, isRepeated := seen.LoadOrStore(statement, true); isRepeated {
			return statement
		}
		if strings.Contains(statement, "system.metadata") {
			return failWith + "SERVER_STARTING_UP INTERNAL_ERROR"
		}
		return failWith + "NO_NODES_AVAILABLE INTERNAL_ERROR"
	}).table(t)
	table.Load(pipeline.Create, pairs, rows{{"1", "a"}})
	table.Load(pipeline.Append, pairs, rows{{"2", "b"}})
	table.Holds(pairs, rows{{"1", "a"}, {"2", "b"}})
}

func TestAdviceFitsTheCause(t *testing.T) {
	const aboutFiles = "must be able to reach"
	s := newServer(t, trino.Adapter(), "hive")
	for failure, advice := range map[string]string{
		"NO_NODES_AVAILABLE INTERNAL_ERROR":                   "the cluster is starting or has no workers",
		"EXCEEDED_GLOBAL_MEMORY_LIMIT INSUFFICIENT_RESOURCES": "",
		"HIVE_CANNOT_OPEN_SPLIT EXTERNAL":                     aboutFiles,
	} {
		err := s.behind(t, func(statement string) string {
			if strings.HasPrefix(statement, "INSERT") {
				return failWith + failure
			}
			return statement
		}).table(t).Try(pipeline.Create, pairs, rows{{"1", "a"}}, adaptertest.Set("vqload.engine.startTime", "200ms"))
		require.ErrorContains(t, err, "it failed")
		require.ErrorContains(t, err, advice)
		require.Equal(t, advice == aboutFiles, strings.Contains(err.Error(), aboutFiles), err)
		require.Equal(t, strings.HasPrefix(failure, "NO_NODES"), worker.HasCode(err, worker.CodeUnavailable), err)
	}
}

func TestRowsThatDoNotArriveFailTheLoad(t *testing.T) {
	s := newServer(t, trino.Adapter(), "iceberg")
	name := s.table(t).Name
	s.exec(t, "CREATE TABLE "+name.Name+" (id bigint, name varchar)")
	staged := regexp.MustCompile(` q \(vqload_0[^)]*\)`)
	table := s.behind(t, func(statement string) string {
		if strings.HasPrefix(statement, "INSERT") || strings.HasPrefix(statement, "MERGE") {
			// The statement that commits misses one of the staged rows.
			return staged.ReplaceAllString(statement, "$0 WHERE vqload_0 <> 2")
		}
		return statement
	}).table(t)
	table.Name = name
	for _, mode := range []pipeline.Mode{pipeline.Append, pipeline.Upsert, pipeline.Replace} {
		s.exec(t, "DELETE FROM "+name.Name)
		s.exec(t, "INSERT INTO "+name.Name+" VALUES (7, 'old'), (8, 'old')")
		var options []adaptertest.Option
		if mode == pipeline.Upsert {
			options = append(options, adaptertest.Key("id"))
		}
		err := table.Try(mode, pairs, rows{{"1", "a"}, {"2", "b"}, {"3", "c"}}, options...)
		require.ErrorIs(t, err, pipeline.ErrNotVerified, mode)
		require.Regexp(t, "2 rows are known to have reached .*, but 3 were sent", err.Error(), mode)
	}
}
