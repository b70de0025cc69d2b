package client

import (
	"context"
	"io"
	"net"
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
		require.ErrorContains(t, err, "another version of vqload")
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
	require.Equal(t, Config{Address: "127.0.0.1:9996", User: "ann", Password: "secret", Database: "west", Folder: config.Folder}, config)

	_, err = ParseConfig("ann:secret@:port", "")
	require.True(t, worker.HasCode(err, worker.CodeUsage))
	require.NotContains(t, err.Error(), "secret")
}
