package databricks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/vqload/vqload/storage"
)

// wakeTime is how long a stopped warehouse or cluster may take to start. The
// driver by itself gives up after a quarter of a minute.
const wakeTime = 10 * time.Minute

// RoundTrip carries the requests of the driver and of the Files API, and
// repeats those that the workspace turned away for now.
func (w *workspace) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.Contains(request.URL.Path, "/feature-flags/") {
		// This is the only way to switch off the driver's telemetry that goes with TLS options.
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"flags":[]}`)), Request: request}, nil
	}
	return backoff.Retry(request.Context(), func() (*http.Response, error) {
		response, err := w.transport.RoundTrip(request)
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		isBusy := response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable
		if !isBusy || request.Body != nil && request.GetBody == nil {
			return response, nil
		}
		// The answer has nothing to say but its status.
		_ = response.Body.Close()
		request = request.Clone(request.Context())
		if request.GetBody != nil {
			request.Body, err = request.GetBody()
			if err != nil {
				return nil, backoff.Permanent(err)
			}
		}
		busy := errors.New("the workspace keeps answering " + response.Status)
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		if seconds > 0 {
			return nil, errors.Join(busy, backoff.RetryAfter(seconds))
		}
		return nil, busy
	}, backoff.WithMaxElapsedTime(wakeTime))
}

// maxMessage bounds what is shown of a refusal.
const maxMessage = 1000

func (w *workspace) put(ctx context.Context, from storage.Location, path string, size int64) error {
	content, err := from.Store.Open(ctx, from.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	return w.callFiles(ctx, http.MethodPut, "files"+path, io.NewSectionReader(content, 0, size))
}

// remove deletes a file, or an empty folder if the path ends in a slash. A missing one is not an error.
func (w *workspace) remove(ctx context.Context, path string) error {
	if strings.HasSuffix(path, "/") {
		return w.callFiles(ctx, http.MethodDelete, "directories"+path, nil)
	}
	return w.callFiles(ctx, http.MethodDelete, "files"+path, nil)
}

// callFiles makes one call of the Files API. Content is nil unless it puts a file.
func (w *workspace) callFiles(ctx context.Context, method, resource string, content *io.SectionReader) error {
	endpoint := w.url
	endpoint.Path = "/api/2.0/fs/" + resource
	request, err := http.NewRequestWithContext(ctx, method, endpoint.String(), nil)
	if err != nil {
		return err
	}
	if content != nil {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(content.Outer())), nil }
		request.Body, request.ContentLength, request.URL.RawQuery = io.NopCloser(content), content.Size(), "overwrite=true"
		request.Header.Set("Content-Type", "application/octet-stream")
	}
	// Where workspaces share a host, the warehouse's path names its own.
	warehouse, err := url.Parse(w.httpPath)
	if err == nil && warehouse.Query().Has("o") {
		request.Header.Set("X-Databricks-Org-Id", warehouse.Query().Get("o"))
	}
	if err := w.login.Authenticate(request); err != nil {
		return err
	}
	response, err := w.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	isGone := response.StatusCode == http.StatusNotFound && request.Method == http.MethodDelete
	if response.StatusCode < http.StatusMultipleChoices || isGone {
		return nil
	}
	// The status says enough when the body cannot be read.
	message, _ := io.ReadAll(io.LimitReader(response.Body, maxMessage))
	return fmt.Errorf("the Files API answered %s: %s", response.Status, message)
}
