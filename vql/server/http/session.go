package http

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/vql/server/api"
	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/vql/syntax"
)

// heldSession is a session that outlives its requests. It lasts as long as the request that started it stays open.
type heldSession struct {
	*sessions.Session
	// busy is held while a statement or a load runs.
	busy sync.Mutex
	// running is by the ID in the Location of an answer, so a late cancel cannot hit the next statement.
	running sessions.Registry[string, running]
}

// running is what other requests need of a statement or a load.
type running struct {
	cancel context.CancelCauseFunc
	input  *io.PipeWriter
}

// holdSession answers with a token, and with a second line once the server ends the session.
func (s *Site) holdSession(c call) error {
	if s.service.IsStopping() {
		return sessions.ErrStopping
	}
	form, err := readForm(c.r)
	if err != nil {
		return err
	}
	c.session.WorkingFolder = form.Get("folder")
	if _, isOwner := c.session.User().(auth.Owner); isOwner {
		c.session.Environment = api.Assignments(form["env"])
	} else if form.Has("env") {
		return sessions.Errorf(sessions.Denied, "only the owner of the home folder may give an environment")
	}
	held, token := &heldSession{Session: c.session}, rand.Text()
	defer s.held.Add(token, held)()
	ctx, release := held.Within(c.r.Context())
	defer release()

	// A failed write needs no handling, since it ends the request's context.
	c.w.Header().Set("Content-Type", "application/jsonl")
	lines := json.NewEncoder(c.w)
	_ = lines.Encode(api.Session{Token: token})
	_ = http.NewResponseController(c.w).Flush()
	<-ctx.Done()
	held.End(sessions.ErrClientGone)
	held.busy.Lock()
	defer held.busy.Unlock()
	_ = lines.Encode(api.Session{Error: api.NewError(held.Ended())})
	return nil
}

// inHeldSession finds the session whose token a request bears.
func (s *Site) inHeldSession(handle func(*heldSession, http.ResponseWriter, *http.Request) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		held, found := s.held.Get(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		if !found {
			return sessions.Errorf(sessions.BadPassword, "the request bears no token of an open session")
		}
		return handle(held, w, r)
	}
}

// stream answers with the events of some work, and then with its result.
func (h *heldSession) stream(w http.ResponseWriter, r *http.Request, work func(context.Context, *eventWriter) (api.Result, error)) {
	// A client that hangs up, or is cut off for not reading, loses its session.
	defer context.AfterFunc(r.Context(), func() { h.End(sessions.ErrClientGone) })()
	h.busy.Lock()
	defer h.busy.Unlock()
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(r.Context()))
	defer cancel(nil)
	reader, writer := io.Pipe()
	defer reader.Close()
	defer context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })()
	id := rand.Text()
	defer h.running.Add(id, running{cancel, writer})()
	w.Header().Set("Location", "/api/session/running/"+id)

	events := newEventWriter(w, reader)
	result, err := work(ctx, events)
	result.Database, result.Error, result.SessionEnded = h.Database(), api.NewError(err), h.Ended() != nil
	events.finish(result)
}

func (h *heldSession) execute(w http.ResponseWriter, r *http.Request) error {
	text, err := readBody(r, maxBody)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	line, _ := strconv.Atoi(query.Get("line"))
	column, _ := strconv.Atoi(query.Get("column"))
	at := syntax.Position{Filename: query.Get("file"), Line: max(line, 1), Column: max(column, 1)}
	h.stream(w, r, func(ctx context.Context, events *eventWriter) (api.Result, error) {
		events.Format = cmp.Or(output.Format(query.Get("format")), output.Table)
		events.OnTerminal = query.Get("terminal") == "true"
		outcome, err := h.Execute(ctx, syntax.Raw{Text: string(text), Pos: at}, events)
		return api.Result{Outcome: outcome}, err
	})
	return nil
}

func (h *heldSession) load(w http.ResponseWriter, r *http.Request) error {
	form, err := readForm(r)
	if err != nil {
		return err
	}
	transfer, err := api.DecodeTransfer(form)
	if err != nil {
		return err
	}
	h.stream(w, r, func(ctx context.Context, events *eventWriter) (api.Result, error) {
		transfer.In, transfer.Out = events, events
		record, err := h.Transfer(ctx, transfer, events)
		return api.Result{Load: api.NewLoad(record)}, err
	})
	return nil
}

func (h *heldSession) receiveInput(w http.ResponseWriter, r *http.Request) error {
	load, found := h.running.Get(r.PathValue("id"))
	if !found {
		return sessions.Errorf(sessions.WrongState, "the load has ended")
	}
	// A pipe may stay open for longer than other bodies may take.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	if _, err := io.CopyBuffer(load.input, r.Body, make([]byte, 256<<10)); err != nil {
		// A body that was cut off must not pass for the end of the input.
		load.cancel(sessions.ErrClientGone)
		return err
	}
	return load.input.Close()
}

func (h *heldSession) cancel(_ http.ResponseWriter, r *http.Request) error {
	if statement, found := h.running.Get(r.PathValue("id")); found {
		statement.cancel(sessions.ErrClientCancelled)
	}
	return nil
}

func readForm(r *http.Request) (url.Values, error) {
	text, err := readBody(r, maxBody)
	if err != nil {
		return nil, err
	}
	form, err := url.ParseQuery(string(text))
	if err != nil {
		return nil, sessions.Errorf(sessions.BadMessage, "the body is not a URL-encoded form: %v", err)
	}
	return form, nil
}
