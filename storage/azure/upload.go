package azure

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/internal/remote"
)

// writeIDKey names the metadata by which a writer knows its own blob when the
// reply to its last request was lost.
const writeIDKey = "vqloadwrite"

// Create sends a small file in one request and a large one in blocks.
func (s *Store) Create(ctx context.Context, path string, options storage.CreateOptions) (storage.Writer, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	u := &upload{store: s, path: path, id: rand.Text(), options: options}
	return remote.NewWriter(ctx, u, remote.Parts{Size: 8 << 20, Underway: 24 << 20, Limit: blockblob.MaxBlocks}), nil
}

type upload struct {
	store    *Store
	path, id string
	options  storage.CreateOptions
	blocks   int // known with the last one, and zero for a file sent whole
}

func (u *upload) Explain(err error) error { return u.store.explain("write", u.path, err) }

// blockID keeps the blocks of two writers of one blob apart.
func (u *upload) blockID(number int) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s-%06d", u.id, number))
}

func (u *upload) Send(ctx context.Context, part remote.Part) error {
	sum := md5.Sum(part.Data)
	target, validation := u.store.blob(u.path), blob.TransferValidationTypeMD5(sum[:])
	body := func() io.ReadSeekCloser { return streaming.NopCloser(bytes.NewReader(part.Data)) }
	if part.IsWholeFile() {
		return u.conclude(ctx, func(metadata map[string]*string, conditions *blob.AccessConditions) error {
			_, err := target.Upload(ctx, body(), &blockblob.UploadOptions{
				Metadata: metadata, AccessConditions: conditions, TransactionalValidation: validation,
			})
			return err
		})
	}
	if part.Last {
		u.blocks = part.Number
	}
	_, err := call(ctx, u.store, func() (blockblob.StageBlockResponse, error) {
		return target.StageBlock(ctx, u.blockID(part.Number), body(), &blockblob.StageBlockOptions{TransactionalValidation: validation})
	})
	return err
}

func (u *upload) Publish(ctx context.Context) error {
	if u.blocks == 0 {
		return nil
	}
	ids := make([]string, u.blocks)
	for i := range ids {
		ids[i] = u.blockID(i + 1)
	}
	return u.conclude(ctx, func(metadata map[string]*string, conditions *blob.AccessConditions) error {
		_, err := u.store.blob(u.path).CommitBlockList(ctx, ids,
			&blockblob.CommitBlockListOptions{Metadata: metadata, AccessConditions: conditions})
		return err
	})
}

// conclude sends the request that makes the blob appear.
func (u *upload) conclude(ctx context.Context, request func(map[string]*string, *blob.AccessConditions) error) error {
	demanded := &blob.ModifiedAccessConditions{}
	if u.options.IfVersion != "" {
		demanded.IfMatch = new(azcore.ETag(u.options.IfVersion))
	}
	if u.options.Exclusive {
		demanded.IfNoneMatch = new(azcore.ETagAny)
	}
	conditions := &blob.AccessConditions{ModifiedAccessConditions: demanded}
	failure := u.store.retrier.Do(ctx, func() error { return scrub(request(map[string]*string{writeIDKey: &u.id}, conditions)) })
	if failure == nil {
		return nil
	}
	ctx, cancel := remote.CleanUpContext(ctx)
	defer cancel()
	switch found, err := u.store.properties(ctx, u.path); {
	case err == nil && metadataValue(found.Metadata, writeIDKey) == u.id:
		return nil
	case err == nil:
		return cmp.Or(u.options.Conflict(versionOf(found.ETag)), failure)
	case refusalIn(err).status == http.StatusNotFound:
		return cmp.Or(u.options.Conflict(""), failure)
	}
	return failure
}

// Discard has nothing to do, for the reason given at Abandon.
func (*upload) Discard(context.Context) error { return nil }
