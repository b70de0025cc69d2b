package http

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"unicode/utf8"

	"github.com/vqload/vqload/vql/server/api"
	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/vql/syntax"
)

// maxBody leaves room for a statement and its escapes.
const maxBody = 2 * syntax.MaxStatementSize

// handler answers with its error, if it returns one.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if err := h(w, r); err != nil {
		_ = answer(w, statusOf(err), map[string]*api.Error{"error": briefError(err)})
	}
}

func briefError(err error) *api.Error {
	return &api.Error{Code: sessions.Code(err), Message: err.Error()}
}

var statuses = map[sessions.SQLState]int{
	sessions.Success:     http.StatusOK,
	sessions.BadMessage:  http.StatusBadRequest,
	sessions.BadSyntax:   http.StatusBadRequest,
	sessions.Unsupported: http.StatusBadRequest,
	sessions.BadPassword: http.StatusUnauthorized,
	sessions.Denied:      http.StatusForbidden,
	sessions.NotFound:    http.StatusNotFound,
	sessions.Exists:      http.StatusConflict,
	sessions.WrongState:  http.StatusConflict,
	sessions.Cancelled:   http.StatusConflict,
	sessions.QueueFull:   http.StatusTooManyRequests,
	sessions.Crowded:     http.StatusServiceUnavailable,
	sessions.ServerStops: http.StatusServiceUnavailable,
}

func statusOf(err error) int {
	return cmp.Or(statuses[sessions.Code(err)], http.StatusUnprocessableEntity)
}

func answer[T any](w http.ResponseWriter, status int, body T) error {
	text, err := json.Marshal(body)
	if err == nil {
		w.WriteHeader(status)
		// A client that has gone cannot be told so.
		_, _ = w.Write(append(text, '\n'))
	}
	return err
}

func readBody(r *http.Request, limit int64) ([]byte, error) {
	return io.ReadAll(http.MaxBytesReader(nil, r.Body, limit))
}

// readJSON insists on the media type, which no form of another site can send.
func readJSON[T any](r *http.Request, limit int64) (body T, err error) {
	media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if media != "application/json" {
		return body, sessions.Errorf(sessions.BadMessage, "send the body with Content-Type: application/json")
	}
	text, err := readBody(r, limit)
	if err == nil && !utf8.Valid(text) {
		// The decoder would silently replace them.
		err = errors.New("it has bytes that are not UTF-8")
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&body)
		if err == nil && decoder.More() {
			err = errors.New("it has more than one object")
		}
	}
	if err != nil {
		form, _ := json.Marshal(new(T))
		return body, sessions.Errorf(sessions.BadMessage, "the body is wrong (%v); its form is %s", err, form)
	}
	return body, nil
}
