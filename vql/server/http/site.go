// Package http serves the HTTP API, which the console, vqload's own commands and other programs use, and health and metrics.
package http

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/server/console"
	"github.com/vqload/vqload/vql/server/sessions"
)

// Site has the handlers of a server.
type Site struct {
	service *sessions.Service
	// ownerToken is the password of the home folder's owner.
	ownerToken string
	cookies    sessions.Registry[string, consoleLogin]
	held       sessions.Registry[string, *heldSession]
}

// New returns a site on which the token logs in the owner of the home folder.
func New(service *sessions.Service, ownerToken string) *Site {
	return &Site{service: service, ownerToken: ownerToken}
}

// Sessions serves only what vqload's commands need. It is for the PostgreSQL port, which may be open to more machines than the console.
func (s *Site) Sessions() http.Handler {
	mux := s.sessionRoutes()
	mux.Handle("/", handler(func(http.ResponseWriter, *http.Request) error {
		return sessions.Errorf(sessions.BadMessage, "this port is for sessions; the console and the rest of the API are on that of --http")
	}))
	return protect(mux)
}

func (s *Site) sessionRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("POST /api/session", s.inSession(s.holdSession))
	mux.Handle("POST /api/session/execute", s.inHeldSession((*heldSession).execute))
	mux.Handle("POST /api/session/load", s.inHeldSession((*heldSession).load))
	mux.Handle("POST /api/session/running/{id}/input", s.inHeldSession((*heldSession).receiveInput))
	mux.Handle("POST /api/session/running/{id}/cancel", s.inHeldSession((*heldSession).cancel))
	return mux
}

// All serves the whole API and the console.
func (s *Site) All() http.Handler {
	mux := s.sessionRoutes()
	mux.Handle("GET /", console.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.ready)
	mux.Handle("GET /metrics", s.service.Metrics())
	mux.Handle("POST /api/login", handler(s.logIn))
	mux.Handle("POST /api/logout", handler(s.logOut))
	routes := map[string]func(call) error{
		"GET /api/session":            call.whoAmI,
		"POST /api/vql":               call.runScript,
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
	known := strings.Join(slices.Sorted(maps.Keys(routes)), ", ")
	unknown := handler(func(http.ResponseWriter, *http.Request) error {
		return sessions.Errorf(sessions.NotFound, "there is no such request; the API has %s", known)
	})
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		mux.Handle(method+" /api/", unknown)
	}
	return protect(mux)
}

// protect refuses writes from other origins, and tells browsers to trust nothing from elsewhere.
func protect(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Trusted types make the browser itself refuse to read any text as markup.
		w.Header().Set("Content-Security-Policy",
			"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func (s *Site) ready(w http.ResponseWriter, r *http.Request) {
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
