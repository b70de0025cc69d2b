package databricks

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/lake/hiveql"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/pipeline"
)

const (
	volumesRoot = "/Volumes/"
	// maxMessage bounds what is shown of a refusal.
	maxMessage = 1000
)

// planUpload stages on the local disk, for a staging location that is a volume.
func (w *writer) planUpload(ctx context.Context) (err error) {
	w.folder = w.Staging.Folder.Path
	if !strings.HasPrefix(w.folder, volumesRoot) {
		return fmt.Errorf("%s cannot read the local folder %s; stage on S3, on ADLS or in %scatalog/schema/volume",
			w.Product, w.Request.Stage, volumesRoot)
	}
	w.Upload = []adapters.Step{lake.Temporary(hiveql.UploadPrefix + w.folder + "/"), adapters.Action(w.upload)}
	w.Staging.Folder, err = w.Request.Storage.Locate(ctx, filepath.Join(os.TempDir(), w.Request.FileTag))
	return err
}

func (w *writer) upload(ctx context.Context, run *pipeline.Run) error {
	for _, file := range w.Files {
		to := path.Join(w.folder, file.Name)
		if err := run.Temporary(hiveql.UploadPrefix + to); err != nil {
			return err
		}
		if err := w.workspace.put(ctx, w.Staging.Folder.Join(file.Name), to, file.Size); err != nil {
			return fmt.Errorf("upload %s: %w", to, err)
		}
	}
	return nil
}

func (w *workspace) put(ctx context.Context, from storage.Location, path string, size int64) error {
	content, err := from.Store.Open(ctx, from.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	body := func() io.ReadCloser { return io.NopCloser(io.NewSectionReader(content, 0, size)) }
	request, err := w.request(ctx, http.MethodPut, "files", path, body())
	if err != nil {
		return err
	}
	request.GetBody = func() (io.ReadCloser, error) { return body(), nil }
	request.ContentLength, request.URL.RawQuery = size, "overwrite=true"
	request.Header.Set("Content-Type", "application/octet-stream")
	return w.send(request)
}

// remove deletes a file, or an empty folder if the path ends in a slash. A missing one is not an error.
func (w *workspace) remove(ctx context.Context, path string) error {
	kind := "files"
	if strings.HasSuffix(path, "/") {
		kind = "directories"
	}
	request, err := w.request(ctx, http.MethodDelete, kind, path, nil)
	if err != nil {
		return err
	}
	return w.send(request)
}

// request starts a call of the Files API.
func (w *workspace) request(ctx context.Context, method, kind, path string, body io.Reader) (*http.Request, error) {
	endpoint := w.url
	endpoint.Path = "/api/2.0/fs/" + kind + path
	request, err := http.NewRequestWithContext(ctx, method, endpoint.String(), body)
	if err != nil {
		return nil, err
	}
	// Where workspaces share a host, the warehouse's path names its own.
	warehouse, err := url.Parse(w.httpPath)
	if err == nil && warehouse.Query().Has("o") {
		request.Header.Set("X-Databricks-Org-Id", warehouse.Query().Get("o"))
	}
	return request, w.login.Authenticate(request)
}

func (w *workspace) send(request *http.Request) error {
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
