package native

import (
	"context"
	"encoding/gob"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// progressPeriod is the time between two reports of a load's progress.
const progressPeriod = 200 * time.Millisecond

// Peer is the server's end of a client that has logged in.
type Peer struct {
	Session *sessions.Session
	// IsOwner says that the client has shown the home folder's token.
	IsOwner bool
	// Begin starts a request, in a context that a cancel request ends.
	Begin func(context.Context) (_ context.Context, end func())
}

var errGone = errors.New("the client has gone")

// Serve answers requests until the client leaves. The caller then closes the connection.
func (p Peer) Serve(ctx context.Context, in io.Reader, out io.Writer) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	// Only one load of a connection gets standard input, as a process has only one.
	stdin, feed := io.Pipe()
	defer stdin.Close()
	requests := make(chan request)
	go func() {
		receive(ctx, gob.NewDecoder(in), requests, feed)
		leave(errors.Join(errGone, context.Canceled))
		feed.CloseWithError(errGone)
	}()
	encoder := gob.NewEncoder(out)
	for {
		select {
		case <-ctx.Done():
			if err := p.Session.Ended(); err != nil {
				// The client takes this for the answer to its next request.
				_ = encoder.Encode(event{Done: p.finish(result{}, err)})
			}
			return
		case r := <-requests:
			s := &sender{encoder: encoder, loads: map[string]*pipeline.Progress{}}
			if s.send(event{Done: p.answer(ctx, r, s, stdin)}) != nil {
				return
			}
		}
	}
}

func receive(ctx context.Context, decoder *gob.Decoder, requests chan<- request, feed *io.PipeWriter) {
	for {
		var r request
		if decoder.Decode(&r) != nil {
			return
		}
		switch {
		case r.Input == nil:
			select {
			case requests <- r:
			case <-ctx.Done():
				return
			}
		case r.Input.Failure != "":
			feed.CloseWithError(errors.New(r.Input.Failure))
		case r.Input.End:
			feed.CloseWithError(io.EOF)
		default:
			// What comes after a load has failed is dropped.
			_, _ = feed.Write(r.Input.Data)
		}
	}
}

func (p Peer) answer(ctx context.Context, r request, s *sender, stdin *io.PipeReader) *result {
	ctx, end := p.Begin(ctx)
	defer end()
	defer s.reportProgress()()
	if r.Folder != "" {
		p.Session.WorkingFolder = r.Folder
	}
	if p.IsOwner && r.Environment != nil {
		p.Session.Environment = r.Environment
	}
	var done result
	err := errors.New("the request is empty")
	if r.Style != nil {
		s.Style, s.Out = *r.Style, s
	}
	if r.Statement != nil {
		done.Outcome, err = p.Session.Execute(ctx, *r.Statement, s)
	} else if r.Transfer != nil {
		// The pipe closes on a cancel, which ends a wait for input, and else with the request.
		context.AfterFunc(ctx, func() { _ = stdin.Close() })
		r.Transfer.In = &requestedInput{ctx, stdin, sync.OnceValue(func() error { return s.send(event{WantsInput: true}) })}
		r.Transfer.Out = s
		done.Load, err = p.Session.Transfer(ctx, *r.Transfer, s)
	}
	return p.finish(done, err)
}

func (p Peer) finish(done result, err error) *result {
	done.Database, done.Failure = p.Session.Database(), failureOf(err)
	if err != nil {
		done.Failure.Lost = p.Session.Ended() != nil
	}
	return &done
}

// requestedInput leaves the client's standard input alone until it is read.
type requestedInput struct {
	ctx  context.Context
	pipe io.Reader
	ask  func() error
}

func (r *requestedInput) Read(p []byte) (int, error) {
	if err := r.ask(); err != nil {
		return 0, err
	}
	n, err := r.pipe.Read(p)
	if err != nil && r.ctx.Err() != nil {
		err = context.Cause(r.ctx)
	}
	return n, err
}

// sender is the sink of one request, and its standard output. An event that
// cannot be sent needs no handling where there is none: the client has gone,
// and that cancels the request.
type sender struct {
	exec.Printer
	encoder *gob.Encoder

	mu    sync.Mutex
	loads map[string]*pipeline.Progress
}

func (s *sender) send(e event) error { return s.encoder.Encode(e) }

func (s *sender) reportProgress() (stop func()) {
	stopped := make(chan struct{})
	go func() {
		ticker := time.NewTicker(progressPeriod)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				s.report(func() {})
			case <-stopped:
				return
			}
		}
	}()
	return func() {
		close(stopped)
		s.report(func() { clear(s.loads) })
	}
}

// report changes the set of loads, and sends their progress.
func (s *sender) report(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if len(s.loads) == 0 {
		return
	}
	snapshots := map[string]pipeline.Snapshot{}
	for id, progress := range s.loads {
		snapshots[id] = progress.Snapshot()
	}
	_ = s.send(event{Progress: snapshots})
}

func (s *sender) Started(id string, progress *pipeline.Progress) {
	s.report(func() { s.loads[id] = progress })
}

func (s *sender) Ended(load history.Record) {
	s.report(func() { delete(s.loads, load.ID) })
	_ = s.send(event{Ended: &load})
}

func (s *sender) Notice(text string) { _ = s.send(event{Notice: text}) }

func (s *sender) Columns(schema column.Schema) error {
	if err := s.send(event{Columns: schema}); err != nil || s.Out == nil {
		return err
	}
	return s.Printer.Columns(schema)
}

func (s *sender) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, chunk) {
		if err := s.send(event{Output: piece}); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
