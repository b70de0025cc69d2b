// Package http is the server's HTTP port: health, metrics, the JSON API and the console.
package http

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/vql/syntax"
)

//go:embed console
var files embed.FS

type site struct {
	service *sessions.Service
	visits  visits
}

// New returns the handler of the whole port.
func New(served *sessions.Service) http.Handler {
	s := &site{service: served}
	mux := http.NewServeMux()
	console, _ := fs.Sub(files, "console")
	mux.Handle("GET /", http.FileServerFS(console))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.ready)
	mux.Handle("GET /metrics", served.Metrics())
	mux.Handle("POST /api/login", handler(s.logIn))
	mux.Handle("POST /api/logout", handler(s.logOut))
	routes := map[string]func(call) error{
		"GET /api/session":            call.whoAmI,
		"POST /api/vql":               call.runVQL,
		"GET /api/loads":              call.listLoads,
		"POST /api/loads":             call.submitLoad,
		"GET /api/loads/{id}":         call.showLoad,
		"POST /api/loads/{id}/cancel": call.cancelLoad,
		"GET /api/views":              call.listViews,
		"GET /api/properties":         call.listProperties,
		"PUT /api/properties":         call.setProperty,
	}
	for route, handle := range routes {
		mux.Handle(route, s.inSession(handle))
	}
	unknown := handler(func(http.ResponseWriter, *http.Request) error {
		return &sessions.CodedError{Code: sessions.NotFound, Message: "there is no such request; the API has " + strings.Join(slices.Sorted(maps.Keys(routes)), ", ")}
	})
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		mux.Handle(method+" /api/", unknown)
	}
	return withHeaders(http.NewCrossOriginProtection().Handler(mux))
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Trusted types make the browser itself refuse to read any text as markup.
		w.Header().Set("Content-Security-Policy",
			"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func (s *site) ready(w http.ResponseWriter, r *http.Request) {
	if s.service.IsStopping() {
		http.Error(w, sessions.ErrStopping.Error(), http.StatusServiceUnavailable)
		return
	}
	_, err := s.service.Engine.Runtime.Settings("", nil, nil)
	if err == nil {
		_, err = s.service.Engine.Catalog.Database(r.Context(), "admin")
	}
	if err != nil {
		s.service.Log.Warn("not ready", "error", err)
		http.Error(w, "the home folder cannot be read; see the log", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// handler answers with its error, if it returns one.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if err := h(w, r); err != nil {
		_ = answer(w, statusOf(err), map[string]*problem{"error": problemOf(err)})
	}
}

type problem struct {
	Code    sessions.SQLState `json:"code"`
	Message string            `json:"message"`
}

func problemOf(err error) *problem { return &problem{sessions.Code(err), err.Error()} }

func statusOf(err error) int {
	switch sessions.Code(err) {
	case sessions.Success:
		return http.StatusOK
	case sessions.BadMessage, sessions.BadSyntax, sessions.Unsupported:
		return http.StatusBadRequest
	case sessions.BadPassword:
		return http.StatusUnauthorized
	case sessions.Denied:
		return http.StatusForbidden
	case sessions.NotFound:
		return http.StatusNotFound
	case sessions.Exists, sessions.WrongState, sessions.Cancelled:
		return http.StatusConflict
	case sessions.QueueFull:
		return http.StatusTooManyRequests
	case sessions.Crowded, sessions.ServerStops:
		return http.StatusServiceUnavailable
	}
	return http.StatusUnprocessableEntity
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

func badRequest(format string, arguments ...any) error {
	return &sessions.CodedError{Code: sessions.BadMessage, Message: fmt.Sprintf(format, arguments...)}
}

const longestBody = 2 * syntax.MaxStatementSize

// readJSON insists on the media type, which no form of another site can send.
func readJSON[T any](r *http.Request, most int64) (body T, err error) {
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
		return body, badRequest("send the body with Content-Type: application/json")
	}
	text, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, most))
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
		return body, badRequest("the body is wrong (%v); its form is %s", err, form)
	}
	return body, nil
}
