package parquet

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// repetitive mixes noise with copies of what came before, near and far.
func repetitive(random *rand.Rand, size, longestNoise, longestCopy, alphabet int) []byte {
	page := make([]byte, 1, size)
	for len(page) < size {
		for range random.IntN(longestNoise + 1) {
			page = append(page, byte(random.IntN(alphabet)))
		}
		offset := 1 + random.IntN(min(len(page), 1<<random.IntN(18)))
		for range 1 + random.IntN(longestCopy) {
			page = append(page, page[len(page)-offset])
		}
	}
	return page[:size]
}

func TestLanesDecodeToThePage(t *testing.T) {
	var buffer []byte
	rapid.Check(t, func(t *rapid.T) {
		const round = laneCount * laneBytes
		size := rapid.OneOf(rapid.IntRange(minLanedBytes, 2*round), rapid.IntRange(round-laneCount, round+laneCount)).Draw(t, "size")
		page := repetitive(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), size,
			1<<rapid.IntRange(0, 18).Draw(t, "noise")-1, 1<<rapid.IntRange(0, 10).Draw(t, "copy"), 1<<rapid.IntRange(0, 8).Draw(t, "alphabet"))
		buffer = (&searcher{suitsLanes: true, trusted: 1}).compress(buffer, page)
		decoded, err := snappy.DecodeStrict(nil, buffer)
		require.NoError(t, err)
		require.True(t, bytes.Equal(page, decoded))
	})
}

func TestLanesGiveWayWhereTheLibraryDoesBetter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var prose []byte
	for len(prose) < 3*cachedPageBytes {
		prose = fmt.Appendf(prose, "%x ", uint32(random.IntN(200))*0x9E3779B1)
	}
	suitsLanes := func(page []byte) bool {
		var column searcher
		column.compress(nil, page)
		return column.suitsLanes
	}
	require.Equal(t, hasLanes, suitsLanes(prose))
	require.False(t, suitsLanes(repetitive(random, len(prose), 3, 1000, 26)), "long copies")
	require.False(t, suitsLanes(repetitive(random, len(prose), 1000, 3, 256)), "noise")
}
