package lzo_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/format/parquet/lzo"
)

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return data
}

// roundTrip checks our encoder against anchore/go-lzo, which Decode calls.
func roundTrip(t *testing.T, data []byte) (size int) {
	t.Helper()
	framed := lzo.Append(nil, data)
	decoded := make([]byte, len(data))
	require.NoError(t, lzo.Decode(decoded, framed))
	require.True(t, bytes.Equal(data, decoded))
	return len(framed)
}

func TestEveryLengthOfLiteralAndMatch(t *testing.T) {
	for n := range 600 {
		roundTrip(t, noise(n))
		roundTrip(t, make([]byte, n))
		roundTrip(t, slices.Concat(make([]byte, 20), noise(n), make([]byte, 20)))
	}
}

func TestMatchesAtTheEdgesOfEachDistance(t *testing.T) {
	for _, edge := range []int{2048, 16384, 32768, 49151} {
		for distance := edge - 1; distance <= edge+1; distance++ {
			for _, length := range []int{4, 8, 9, 10, 33, 34, 300} {
				word := noise(length)
				roundTrip(t, slices.Concat([]byte{1}, word, make([]byte, distance-length), word, []byte{2}))
			}
		}
	}
}

func TestBlocksFitHadoopsBuffers(t *testing.T) {
	framed := lzo.Append(nil, noise(1<<20))
	for len(framed) > 0 {
		raw, stored := binary.BigEndian.Uint32(framed), binary.BigEndian.Uint32(framed[4:])
		require.Less(t, max(raw, stored), uint32(256<<10))
		framed = framed[8+stored:]
	}
}

func TestRepetitionShrinks(t *testing.T) {
	text := bytes.Repeat([]byte("the same line, over and over\n"), 20_000)
	require.Less(t, roundTrip(t, text), len(text)/50)
}

func TestABlockMayHoldSeveralStreams(t *testing.T) {
	framed := slices.Concat([]byte{0, 0, 0, 7}, lzo.Append(nil, []byte("kiwi"))[4:], lzo.Append(nil, []byte("fig"))[4:])
	decoded := make([]byte, 7)
	require.NoError(t, lzo.Decode(decoded, framed))
	require.Equal(t, "kiwifig", string(decoded))
}

func TestCutOffDataIsAnError(t *testing.T) {
	data := slices.Concat(noise(40), make([]byte, 40))
	framed := lzo.Append(nil, data)
	for n := range framed {
		require.Error(t, lzo.Decode(make([]byte, len(data)), framed[:n]))
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add([]byte("abcdabcdabcd"), uint16(0))
	f.Add(noise(300), uint16(20_000))
	f.Fuzz(func(t *testing.T, data []byte, gap uint16) {
		roundTrip(t, slices.Concat(data, make([]byte, gap), data))
	})
}
