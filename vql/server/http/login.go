package http

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/server/sessions"
)

const (
	cookieName = "vqload"
	cookieTime = 12 * time.Hour
	// maxLogin bounds what a client may send before it has logged in.
	maxLogin = 10_000
)

// consoleLogin is what a cookie stands for. It ends when the password changes.
type consoleLogin struct {
	user     auth.User
	database string
}

func cookieOf(r *http.Request) string {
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

func (s *Site) logIn(w http.ResponseWriter, r *http.Request) error {
	given, err := readJSON[struct{ User, Password, Database string }](r, maxLogin)
	if err != nil {
		return err
	}
	user, err := s.service.Authenticate(r.Context(), r.RemoteAddr, given.User, given.Password)
	if err != nil {
		return err
	}
	entered, err := s.service.Enter(r.Context(), user, r.RemoteAddr, given.Database)
	if err != nil {
		return err
	}
	defer entered.Close()
	token := rand.Text()
	time.AfterFunc(cookieTime, s.cookies.Add(token, consoleLogin{user, given.Database}))
	setCookie(w, r, token, 0)
	return call{w, r, entered}.whoAmI()
}

func (s *Site) logOut(w http.ResponseWriter, r *http.Request) error {
	s.cookies.Remove(cookieOf(r))
	setCookie(w, r, "", -1)
	return answer(w, http.StatusOK, struct{}{})
}

// call is a request of a user who has logged in. Each has a session of its own.
type call struct {
	w       http.ResponseWriter
	r       *http.Request
	session *sessions.Session
}

// identify returns a request's user, and the database that the console logged in to.
func (s *Site) identify(r *http.Request) (_ auth.User, database string, _ error) {
	name, password, hasPassword := r.BasicAuth()
	name = cmp.Or(name, r.URL.Query().Get("user"))
	if s.ownerToken != "" && subtle.ConstantTimeCompare([]byte(password), []byte(s.ownerToken)) == 1 {
		return auth.Owner{Alias: name}, "", nil
	}
	if hasPassword && len(name) < maxLogin {
		user, err := s.service.Authenticate(r.Context(), r.RemoteAddr, name, password)
		return user, "", err
	}
	login, found := s.cookies.Get(cookieOf(r))
	if !found || !s.service.Engine.IsCurrent(r.Context(), login.user) {
		return nil, "", sessions.Errorf(sessions.BadPassword, "log in, or give a user and a password by basic authentication")
	}
	return login.user, login.database, nil
}

func (s *Site) inSession(handle func(call) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		user, database, err := s.identify(r)
		if err != nil {
			// A browser would put its own dialog over the console's.
			if r.Header.Get("X-Requested-With") == "" {
				w.Header().Set("WWW-Authenticate", `Basic realm="vqload", charset="UTF-8"`)
			}
			return err
		}
		database = cmp.Or(r.URL.Query().Get("database"), database)
		entered, err := s.service.Enter(r.Context(), user, r.RemoteAddr, database)
		if database == "" && errors.Is(err, auth.ErrDenied) {
			return fmt.Errorf("%w: the request names no database, and %s may not connect to admin; "+
				"add ?database= with one that you may use", auth.ErrDenied, user.Name())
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
	}{c.session.User().Name(), auth.IsAdministrator(c.r.Context(), c.session.User()), c.session.Database()})
}
