package http

import (
	"io"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strconv"
	"sync"
	"time"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/server/api"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// progressPeriod is the time between two reports of a load's progress.
const progressPeriod = 200 * time.Millisecond

// eventWriter is the sink and the standard streams of one request. It sends each event and each block of rows as a part of
// a multipart answer. An event that cannot be sent needs no handling, since a client that has gone cancels the request.
type eventWriter struct {
	exec.Printer
	response *http.ResponseController
	input    io.Reader
	askInput sync.Once
	timer    *time.Timer

	mu      sync.Mutex
	parts   *multipart.Writer
	running map[string]*pipeline.Progress
	// err is the first failure to write, or says that the answer has ended.
	err error
}

func newEventWriter(w http.ResponseWriter, input io.Reader) *eventWriter {
	e := &eventWriter{response: http.NewResponseController(w), input: input, parts: multipart.NewWriter(w)}
	e.Out, e.running = e, map[string]*pipeline.Progress{}
	w.Header().Set("Content-Type", "multipart/mixed; boundary="+e.parts.Boundary())
	// Even with no load, the first report sends the header, which tells the client where to cancel.
	e.mu.Lock()
	defer e.mu.Unlock()
	e.timer = time.AfterFunc(progressPeriod, e.reportProgress)
	return e
}

// Read asks for the input only now, so that a load which never reads leaves the client's input alone.
func (e *eventWriter) Read(p []byte) (int, error) {
	e.askInput.Do(func() { e.send(api.Event{WantsInput: true}) })
	return e.input.Read(p)
}

func (e *eventWriter) Started(id string, progress *pipeline.Progress) {
	e.mu.Lock()
	e.running[id] = progress
	e.mu.Unlock()
	e.reportProgress()
}

func (e *eventWriter) reportProgress() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for id, progress := range e.running {
		e.writeEvent(api.Event{Progress: &api.Progress{ID: id, Snapshot: progress.Snapshot()}})
	}
	e.flush()
	if e.err == nil {
		e.timer.Reset(progressPeriod)
	}
}

func (e *eventWriter) Ended(record history.Record) {
	e.mu.Lock()
	delete(e.running, record.ID)
	e.mu.Unlock()
	e.send(api.Event{Ended: api.NewLoad(record)})
}

func (e *eventWriter) Notice(text string) { e.send(api.Event{Notice: text}) }

func (e *eventWriter) Columns(schema column.Schema) error {
	e.send(api.Event{Columns: schema})
	return e.Printer.Columns(schema)
}

func (e *eventWriter) Write(rows []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.writePart(api.OutputType, rows)
	e.flush()
	return len(rows), e.err
}

func (e *eventWriter) send(event api.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.writeEvent(event)
	e.flush()
}

// finish does not flush, so that a short answer leaves in one piece.
func (e *eventWriter) finish(result api.Result) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.writeEvent(api.Event{Result: &result})
	_ = e.parts.Close()
	e.timer.Stop()
	e.err = io.ErrClosedPipe
}

// The methods below need the lock.

func (e *eventWriter) writeEvent(event api.Event) {
	e.writePart("application/json", toJSON(event))
}

func (e *eventWriter) writePart(mediaType string, body []byte) {
	if e.err != nil {
		return
	}
	part, err := e.parts.CreatePart(textproto.MIMEHeader{"Content-Type": {mediaType}, "Content-Length": {strconv.Itoa(len(body))}})
	if err == nil {
		_, err = part.Write(body)
	}
	e.err = err
}

func (e *eventWriter) flush() {
	if e.err == nil {
		e.err = e.response.Flush()
	}
}
