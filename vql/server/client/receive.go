package client

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strconv"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/server/api"
	"github.com/vqload/vqload/worker/pipeline"
)

// receiver hands the parts of one answer to a sink.
type receiver struct {
	sink   exec.Sink
	out    io.Writer
	upload func() error
	cancel context.CancelCauseFunc

	loads map[string]*pipeline.Progress
	// sinkErr is the first failure on this side. It cancels the statement, and later output is dropped.
	sinkErr error
}

// receive reads an answer up to its result.
func (r *receiver) receive(answer *http.Response) (api.Result, error) {
	r.loads = map[string]*pipeline.Progress{}
	_, parameters, _ := mime.ParseMediaType(answer.Header.Get("Content-Type"))
	parts := multipart.NewReader(answer.Body, parameters["boundary"])
	var body bytes.Buffer
	for {
		part, err := parts.NextRawPart()
		if err != nil {
			return api.Result{}, err
		}
		// Reading to the part's end would wait for the next part to begin.
		size, _ := strconv.ParseInt(part.Header.Get("Content-Length"), 10, 64)
		body.Reset()
		if _, err := io.CopyN(&body, part, size); err != nil {
			return api.Result{}, err
		}
		var event api.Event
		if part.Header.Get("Content-Type") == api.OutputType {
			r.write(body.Bytes())
		} else if err := json.Unmarshal(body.Bytes(), &event); err != nil {
			return api.Result{}, err
		}
		if event.Result != nil {
			return *event.Result, nil
		}
		r.handle(event)
	}
}

func (r *receiver) write(output []byte) {
	if r.sinkErr == nil {
		_, err := r.out.Write(output)
		r.check(err)
	}
}

func (r *receiver) check(err error) {
	if err != nil {
		r.sinkErr = err
		r.cancel(err)
	}
}

func (r *receiver) handle(event api.Event) {
	switch {
	case event.Notice != "":
		r.sink.Notice(event.Notice)
	case event.Progress != nil:
		id := event.Progress.ID
		if r.loads[id] == nil {
			r.loads[id] = &pipeline.Progress{}
			r.sink.Started(id, r.loads[id])
		}
		r.loads[id].Mirror(event.Progress.Snapshot)
	case event.Ended != nil:
		delete(r.loads, event.Ended.ID)
		r.sink.Ended(event.Ended.Restore())
	case event.Columns != nil:
		r.check(r.sink.Columns(event.Columns))
	case event.WantsInput:
		go func() {
			if err := r.upload(); err != nil {
				r.cancel(err)
			}
		}()
	}
}
