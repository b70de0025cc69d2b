package pipeline

import (
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
)

const (
	// batchBytes lets a batch, with its vectors, stay in a core's own cache.
	batchBytes = 256 << 10
	// slotBytes is what a value takes in a Vector, even a NULL.
	slotBytes = 8

	unsampledFileBytes = 256 << 20
)

func (r *Run) batchRows() int {
	if !properties.SizeSampling.Of(r.settings) || r.source.RowBytes == 0 {
		return defaultBatchRows
	}
	rows := batchBytes / (r.source.RowBytes + slotBytes*len(r.source.Schema))
	// Whole words of the NULL bitmap, and enough rows to pay for a pass per column.
	fewest := min(256, max(1, 16*batchBytes/r.source.RowBytes))
	return min(max(rows&^63, fewest), 4096)
}

// fileBytes aims at about sixteen files: enough for an engine to read in
// parallel and for a rerun to reuse, and none needlessly small.
func (r *Run) fileBytes(folder storage.Location) int64 {
	if size := properties.FileSize.Of(r.settings); size > 0 {
		return size
	}
	if !properties.SizeSampling.Of(r.settings) || r.source.Bytes == 0 {
		return unsampledFileBytes
	}
	least := int64(32 << 20)
	if !folder.IsLocal() {
		// Each file costs up to a dozen round trips.
		least = 128 << 20
	}
	return min(max(r.source.Bytes/16, least), 512<<20)
}
