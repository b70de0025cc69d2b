package http

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"

	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/worker/history"
)

// load is a record, with its time by the server's clock.
type load struct {
	history.Record
	Seconds float64 `json:"seconds"`
}

func (c call) listLoads() error {
	limit, err := strconv.Atoi(cmp.Or(c.r.URL.Query().Get("limit"), "100"))
	if err != nil || limit < 1 || limit > 10_000 {
		return sessions.Errorf(sessions.BadMessage, "limit takes a number from 1 to 10000")
	}
	records, err := c.session.Loads(c.r.Context(), limit)
	if err != nil {
		return err
	}
	loads := make([]load, len(records))
	for i, record := range records {
		loads[i] = load{record, record.Took().Seconds()}
	}
	return answer(c.w, http.StatusOK, map[string][]load{"loads": loads})
}

func (c call) answerLoad(status int, id string) error {
	record, err := c.session.Load(c.r.Context(), id)
	if err != nil {
		return err
	}
	return answer(c.w, status, load{record, record.Took().Seconds()})
}

func (c call) showLoad() error { return c.answerLoad(http.StatusOK, c.r.PathValue("id")) }

func (c call) submitLoad() error {
	given, err := readJSON[struct {
		VQL string `json:"vql"`
	}](c.r, maxBody)
	if err != nil {
		return err
	}
	id, err := c.session.Submit(c.r.Context(), given.VQL)
	if err != nil {
		return err
	}
	c.w.Header().Set("Location", "/api/loads/"+url.PathEscape(id))
	return c.answerLoad(http.StatusAccepted, id)
}

func (c call) cancelLoad() error {
	if err := c.session.CancelLoad(c.r.Context(), c.r.PathValue("id")); err != nil {
		return err
	}
	return c.answerLoad(http.StatusAccepted, c.r.PathValue("id"))
}

func (c call) listViews() error {
	graph, err := c.session.Graph(c.r.Context())
	if err != nil {
		return err
	}
	return answer(c.w, http.StatusOK, graph)
}

func (c call) listProperties() error {
	sheet, err := c.session.PropertySheet(c.r.Context(), c.r.URL.Query().Get("adapter"))
	if err != nil {
		return err
	}
	return answer(c.w, http.StatusOK, sheet)
}

func (c call) setProperty() error {
	given, err := readJSON[struct {
		Key   string  `json:"key"`
		Value *string `json:"value"`
	}](c.r, maxBody)
	if err != nil {
		return err
	}
	notice, err := c.session.SetProperty(c.r.Context(), given.Key, given.Value)
	if err != nil {
		return err
	}
	return answer(c.w, http.StatusOK, map[string]string{"notice": notice})
}
