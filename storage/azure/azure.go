// Package azure is the store for Azure Data Lake Storage and Blob Storage. It
// uses the Blob API, which both kinds of account serve.
package azure

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/internal/remote"
)

// Store is one container.
type Store struct {
	remote.Folders
	container *container.Client
	http      *http.Client
	retrier   *remote.Retrier
}

var (
	_ storage.Store     = (*Store)(nil)
	_ storage.Abandoner = (*Store)(nil)
	_ storage.Reopener  = (*Store)(nil)
)

// New prepares a client. It sends no request.
func New(config Config) (*Store, error) {
	s := &Store{http: remote.HTTPClient(config.patience, nil), retrier: remote.NewRetrier(config.patience, classify)}
	s.Folders = remote.Folders{Objects: blobs{s}, Root: config.root}
	var err error
	s.container, err = config.connect(s.http)
	return s, err
}

// Close drops the idle connections. The store stays usable.
func (s *Store) Close() error {
	s.http.CloseIdleConnections()
	return nil
}

// call retries one request.
func call[Reply any](ctx context.Context, s *Store, request func() (Reply, error)) (reply Reply, err error) {
	err = s.retrier.Do(ctx, func() (err error) {
		reply, err = request()
		return scrub(err)
	})
	return reply, err
}

func (s *Store) blob(path string) *blockblob.Client {
	return s.container.NewBlockBlobClient(remote.Key(path))
}

func (s *Store) properties(ctx context.Context, path string) (blob.GetPropertiesResponse, error) {
	return call(ctx, s, func() (blob.GetPropertiesResponse, error) { return s.blob(path).GetProperties(ctx, nil) })
}

// Open pins the blob's version.
func (s *Store) Open(ctx context.Context, path string) (storage.Reader, error) {
	file, err := s.Objects.Head(ctx, path)
	switch {
	case err != nil:
		return nil, err
	case file.IsDir:
		return nil, s.explain("read", path, storage.ErrIsFolder)
	}
	return s.Reopen(ctx, file)
}

// Reopen names the blob's ETag in every request.
func (s *Store) Reopen(ctx context.Context, file storage.Entry) (storage.Reader, error) {
	return remote.NewReader(ctx, remote.File{
		Size:    file.Size,
		Retrier: s.retrier,
		Explain: func(err error) error { return s.explain("read", file.Path, err) },
		Stream: func(ctx context.Context, offset, end int64) (io.ReadCloser, error) {
			reply, err := s.blob(file.Path).DownloadStream(ctx, &blob.DownloadStreamOptions{
				Range: blob.HTTPRange{Offset: offset, Count: end - offset},
				AccessConditions: &blob.AccessConditions{
					ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(file.Version))},
				},
			})
			err = scrub(err)
			switch refusalIn(err).status {
			case http.StatusPreconditionFailed, http.StatusNotFound, http.StatusRequestedRangeNotSatisfiable:
				return nil, storage.ErrChanged
			}
			return reply.Body, err
		},
	}), nil
}

// Abandon has nothing to do: Azure hides blocks that were never committed, has
// no request that deletes them alone, and drops them after a week.
func (*Store) Abandon(context.Context, string, string) error { return nil }

// blobs is the container without folders.
type blobs struct{ *Store }

func (b blobs) Head(ctx context.Context, path string) (storage.Entry, error) {
	found, err := b.properties(ctx, path)
	if err != nil {
		return storage.Entry{}, b.explain("read", path, err)
	}
	return entryOf(path, found.ContentLength, found.LastModified, found.ETag, found.Metadata), nil
}

func (b blobs) Scan(ctx context.Context, prefix string, visit func(storage.Entry) bool) error {
	options := &container.ListBlobsFlatOptions{Prefix: new(remote.Key(prefix)), Include: container.ListBlobsInclude{Metadata: true}}
	for {
		page, err := call(ctx, b.Store, func() (container.ListBlobsFlatResponse, error) {
			// A pager that has failed once fails for ever, so each try has its own.
			return b.container.NewListBlobsFlatPager(options).NextPage(ctx)
		})
		if err != nil {
			return b.explain("list", prefix, err)
		}
		for _, item := range value(page.Segment).BlobItems {
			properties := value(item.Properties)
			if !visit(entryOf("/"+value(item.Name), properties.ContentLength, properties.LastModified, properties.ETag, item.Metadata)) {
				return nil
			}
		}
		if value(page.NextMarker) == "" {
			return nil
		}
		options.Marker = page.NextMarker
	}
}

var errCopyPending = errors.New("the copy is not finished")

func (b blobs) Copy(ctx context.Context, from storage.Entry, to string) error {
	started, err := call(ctx, b.Store, func() (blob.StartCopyFromURLResponse, error) {
		return b.blob(to).StartCopyFromURL(ctx, b.blob(from.Path).URL(), nil)
	})
	if err == nil && value(started.CopyStatus) != blob.CopyStatusTypeSuccess {
		err = b.awaitCopy(ctx, to)
		if err != nil {
			cleanUp, cancel := remote.CleanUpContext(ctx)
			defer cancel()
			err = errors.Join(err, b.Delete(cleanUp, to))
		}
	}
	return b.explain("copy "+b.Root+from.Path+" to", to, err)
}

func (b blobs) awaitCopy(ctx context.Context, path string) error {
	copied, err := call(ctx, b.Store, func() (blob.GetPropertiesResponse, error) {
		now, err := b.blob(path).GetProperties(ctx, nil)
		if value(now.CopyStatus) == blob.CopyStatusTypePending {
			err = errCopyPending
		}
		return now, err
	})
	if err == nil && value(copied.CopyStatus) != blob.CopyStatusTypeSuccess {
		return errors.New("the copy failed: " + value(copied.CopyStatusDescription))
	}
	return err
}

func (b blobs) Touch(ctx context.Context, path string) error {
	_, err := call(ctx, b.Store, func() (blockblob.UploadResponse, error) {
		return b.blob(path).Upload(ctx, streaming.NopCloser(strings.NewReader("")), nil)
	})
	return b.explain("write", path, err)
}

func (b blobs) Delete(ctx context.Context, path string) error {
	_, err := call(ctx, b.Store, func() (blob.DeleteResponse, error) { return b.blob(path).Delete(ctx, nil) })
	err = b.explain("delete", path, err)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func entryOf(path string, size *int64, modified *time.Time, version *azcore.ETag, metadata map[string]*string) storage.Entry {
	return storage.Entry{
		Path: path, Size: value(size), Modified: value(modified), Version: versionOf(version),
		IsDir: isFolder(metadata) || value(size) == 0 && strings.HasSuffix(path, "/"),
	}
}

// versionOf adds the quotes that a header has and a listing leaves out.
func versionOf(tag *azcore.ETag) string { return `"` + strings.Trim(string(value(tag)), `"`) + `"` }

// isFolder knows the folders of a Data Lake account, and those that Hadoop makes.
func isFolder(metadata map[string]*string) bool {
	return metadataValue(metadata, "hdi_isfolder") == "true"
}

// metadataValue ignores letter case, which HTTP headers do not keep.
func metadataValue(metadata map[string]*string, name string) string {
	for key, text := range metadata {
		if strings.EqualFold(key, name) {
			return value(text)
		}
	}
	return ""
}

func value[T any](pointer *T) (v T) {
	if pointer != nil {
		v = *pointer
	}
	return v
}
