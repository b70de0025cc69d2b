package parquet

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestRecordsDecodeWhateverTheGuess(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		page, alphabet := make([]byte, random.IntN(1<<rapid.IntRange(1, 18).Draw(t, "bits"))), rapid.IntRange(1, 12).Draw(t, "alphabet")
		for i := range page {
			page[i] = byte(random.IntN(alphabet))
		}
		guess := records{random.IntN(len(page) + 1), rapid.IntRange(minWindow+1, maxRecordBytes).Draw(t, "size")}
		w := window{random.IntN(guess.size), rapid.IntRange(minWindow, min(maxWindow, guess.size-1)).Draw(t, "window")}
		decoded, err := snappy.DecodeStrict(nil, encodeRecords(nil, page, guess, w))
		require.NoError(t, err)
		require.True(t, bytes.Equal(page, decoded))
	})
}

func TestRecordsGiveWayWhereASearchDoesBetter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var prices, runs []byte
	for i := range uint64(10_000) {
		prices = binary.LittleEndian.AppendUint64(prices, random.Uint64N(1e7))
		runs = binary.LittleEndian.AppendUint64(runs, i/8)
	}
	var forPrices, forRuns recordCompressor
	forPrices.compress(nil, prices, records{size: 8})
	forRuns.compress(nil, runs, records{size: 8})
	require.Equal(t, window{offset: 2, size: 6}, forPrices.window)
	require.Zero(t, forRuns.window)
}
