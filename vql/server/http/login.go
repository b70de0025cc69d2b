package http

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/server/sessions"
)

const (
	cookieName = "vqload"
	visitTime  = 12 * time.Hour
	// longestLogin bounds what a stranger may send.
	longestLogin = 10_000
)

// visit is a login to the console. It ends when the password changes.
type visit struct {
	user     exec.User
	database string
	ends     time.Time
}

type visits struct {
	mu      sync.Mutex
	byToken map[string]visit
}

func (v *visits) add(added visit) (token string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.byToken == nil {
		v.byToken = map[string]visit{}
	}
	maps.DeleteFunc(v.byToken, func(_ string, old visit) bool { return time.Now().After(old.ends) })
	token = rand.Text()
	v.byToken[token] = added
	return token
}

func (v *visits) find(token string) (visit, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	found := v.byToken[token]
	return found, time.Now().Before(found.ends)
}

func hostOf(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}

func tokenOf(r *http.Request) string {
	if cookie, err := r.Cookie(cookieName); err == nil {
		return cookie.Value
	}
	return ""
}

func setCookie(w http.ResponseWriter, r *http.Request, token string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName, Value: token, Path: "/", MaxAge: seconds, HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode,
	})
}

func (s *site) logIn(w http.ResponseWriter, r *http.Request) error {
	given, err := readJSON[struct{ User, Password, Database string }](r, longestLogin)
	if err != nil {
		return err
	}
	user, err := s.service.Authenticate(r.Context(), hostOf(r), given.User, given.Password)
	if err != nil {
		return err
	}
	entered, err := s.service.Enter(r.Context(), user, hostOf(r), given.Database)
	if err != nil {
		return err
	}
	defer entered.Close()
	setCookie(w, r, s.visits.add(visit{user, given.Database, time.Now().Add(visitTime)}), 0)
	return call{w, r, entered}.whoAmI()
}

func (s *site) logOut(w http.ResponseWriter, r *http.Request) error {
	s.visits.mu.Lock()
	delete(s.visits.byToken, tokenOf(r))
	s.visits.mu.Unlock()
	setCookie(w, r, "", -1)
	return answer(w, http.StatusOK, struct{}{})
}

// call is a request of a user who has logged in. Each has a session of its own.
type call struct {
	w       http.ResponseWriter
	r       *http.Request
	session *sessions.Session
}

func (s *site) identify(r *http.Request) (v visit, err error) {
	if name, password, found := r.BasicAuth(); found && len(name) < longestLogin {
		v.user, err = s.service.Authenticate(r.Context(), hostOf(r), name, password)
		return v, err
	}
	if v, found := s.visits.find(tokenOf(r)); found && s.service.Engine.IsCurrent(r.Context(), v.user) {
		return v, nil
	}
	return v, &sessions.CodedError{Code: sessions.BadPassword, Message: "log in, or give a user and a password by basic authentication"}
}

func (s *site) inSession(handle func(call) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		v, err := s.identify(r)
		if err != nil {
			// A browser would put its own dialog over the console's.
			if r.Header.Get("X-Requested-With") == "" {
				w.Header().Set("WWW-Authenticate", `Basic realm="vqload", charset="UTF-8"`)
			}
			return err
		}
		if database := r.URL.Query().Get("database"); database != "" {
			v.database = database
		}
		entered, err := s.service.Enter(r.Context(), v.user, hostOf(r), v.database)
		if v.database == "" && errors.Is(err, exec.ErrDenied) {
			return fmt.Errorf("%w: the request names no database, and %s may not connect to admin; add ?database= with one that you may use",
				exec.ErrDenied, v.user.Name())
		}
		if err != nil {
			return err
		}
		defer entered.Close()
		_, _, isAPI := r.BasicAuth()
		entered.KeepsUser = !isAPI
		return handle(call{w, r, entered})
	}
}

func (c call) whoAmI() error {
	return answer(c.w, http.StatusOK, struct {
		User          string `json:"user"`
		Administrator bool   `json:"administrator"`
		Database      string `json:"database"`
	}{c.session.User().Name(), exec.IsAdministrator(c.r.Context(), c.session.User()), c.session.Database()})
}
