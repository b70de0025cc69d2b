package client

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/worker"
)

// answerWith reads what comes first, and sends a fixed answer.
func answerWith(conn net.Conn, answer string) {
	defer conn.Close()
	_, _ = conn.Read(make([]byte, 1<<16))
	_, _ = io.WriteString(conn, answer)
}

func TestNoPasswordLeavesTheMachineWithoutTLS(t *testing.T) {
	// A pipe's address is not loopback.
	c := &Client{dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go answerWith(server, "HTTP/1.1 400 Bad Request\r\n\r\n")
		return client, nil
	}}
	require.ErrorIs(t, c.open(Config{Address: "127.0.0.1:9996", Password: "secret"}), errNoTLS)
	c.Close()
}

func TestAServerOfAnEarlierReleaseIsNamed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	for _, skipTLS := range []bool{false, true} {
		go func() {
			if conn, err := listener.Accept(); err == nil {
				answerWith(conn, "E\x00\x00\x00\x13SFATAL\x00C08P01\x00\x00")
			}
		}()
		_, err := Dial(Config{Address: listener.Addr().String(), SkipTLS: skipTLS})
		require.ErrorContains(t, err, ": it is another version of vqload, or not vqload serve; use")
	}
}

func TestAnAnswerThatIsCutAnywhereIsNoResult(t *testing.T) {
	const whole = "--b\r\nContent-Type: application/octet-stream\r\nContent-Length: 5\r\n\r\nid\n1\n\r\n" +
		"--b\r\nContent-Type: application/json\r\nContent-Length: 21\r\n\r\n{\"result\":{\"rows\":1}}"
	for size := range len(whole) + 1 {
		recorder := httptest.NewRecorder()
		recorder.Header().Set("Content-Type", "multipart/mixed; boundary=b")
		recorder.Body.WriteString(whole[:size])
		var out strings.Builder
		answer := recorder.Result()
		result, err := (&receiver{sink: exec.Discard{}, out: &out}).receive(answer)
		require.NoError(t, answer.Body.Close())
		if size < len(whole) {
			require.Error(t, err, "%q", whole[:size])
			continue
		}
		require.NoError(t, err)
		require.EqualValues(t, 1, result.Rows)
		require.Equal(t, "id\n1\n", out.String())
	}
}

func TestParseConfig(t *testing.T) {
	config, err := ParseConfig("ann:secret@127.0.0.1/west", "")
	require.NoError(t, err)
	require.NotEmpty(t, config.Folder)
	want := Config{Address: "127.0.0.1:9996", User: "ann", Password: "secret", Database: "west", Folder: config.Folder}
	want.passwordInAddress = true
	require.Equal(t, want, config)

	_, err = ParseConfig("ann:secret@:port", "")
	require.True(t, worker.HasCode(err, worker.CodeUsage))
	require.NotContains(t, err.Error(), "secret")
}

func TestOffLoopbackOnlyTheHomeFoldersServerGetsTheFolder(t *testing.T) {
	for want, environment := range map[string][]string{"/data": {"A=1"}, "": nil} {
		// A pipe's address is not loopback. This server answers with the folder as the token.
		c := &Client{dial: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go func() {
				defer server.Close()
				request, err := http.ReadRequest(bufio.NewReader(server))
				if err == nil {
					request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
					_, _ = io.WriteString(server, "HTTP/1.1 200 OK\r\n\r\n"+`{"token":"`+request.FormValue("folder")+`"}`)
				}
			}()
			return client, nil
		}}
		require.NoError(t, c.open(Config{Address: "127.0.0.1:9996", SkipTLS: true, Folder: "/data", Environment: environment}))
		require.Equal(t, "Bearer "+want, c.authorization)
		c.Close()
	}
}

func TestALateCancelOrInputKeepsTheSession(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/session" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, `{"error":{"code":"42P01"}}`)
	}))
	defer server.Close()
	c, err := Dial(Config{Address: server.Listener.Addr().String(), SkipTLS: true})
	require.NoError(t, err)
	defer c.Close()
	c.cancel("/ended")
	require.NoError(t, c.alive.Err())
	require.NoError(t, c.postAside(c.alive, "/ended/input", strings.NewReader("id\n")))
}
