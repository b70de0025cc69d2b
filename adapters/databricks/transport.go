package databricks

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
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
