package trino

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// transport adds what the driver lacks: a query's ID before the query starts.
type transport struct{ base http.RoundTripper }

// acceptedFunc gets the ID of a query that the server has taken but not begun.
// It begins when the client first asks for its status, which an error prevents.
type acceptedFunc func(id string) error

type acceptedKey struct{}

func onAccepted(ctx context.Context, notify acceptedFunc) context.Context {
	return context.WithValue(ctx, acceptedKey{}, notify)
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.base.RoundTrip(request)
	notify, isWatched := request.Context().Value(acceptedKey{}).(acceptedFunc)
	if err != nil || !isWatched || request.Method != http.MethodPost || response.StatusCode != http.StatusOK {
		return response, err
	}
	body, err := readBody(response)
	if err != nil {
		return nil, err
	}
	var query struct{ ID string }
	if err := json.Unmarshal(body, &query); err != nil {
		return nil, fmt.Errorf("the server's answer is not that of Trino or Presto: %w", err)
	}
	if err := notify(query.ID); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func readBody(response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}
