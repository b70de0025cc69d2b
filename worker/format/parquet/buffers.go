package parquet

import "github.com/parquet-go/bitpack"

// padBytes is room after a page, into which whole-word loads may read.
const padBytes = max(bitpack.PaddingInt64, copyBytes)

// extend lengthens a slice by n elements, which are not cleared, and returns them
// too. It doubles the capacity, which leaves less garbage than append does.
func extend[T any](s []T, n int) (all, added []T) {
	if cap(s)-len(s) < n {
		s = append(make([]T, 0, max(2*len(s), len(s)+n)), s...)
	}
	return s[:len(s)+n], s[len(s) : len(s)+n]
}

func appendDoubling[T any](s []T, values ...T) []T {
	s, added := extend(s, len(values))
	copy(added, values)
	return s
}

// resized returns n elements that are not cleared.
func resized[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n, max(n, cap(s)+cap(s)/4))
	}
	return s[:n]
}

func padded(room []byte, n int) []byte { return resized(room, n+padBytes)[:n] }

// emptied lets go of a buffer that was far too large, so that not every column
// ends up holding the memory of its largest page.
func emptied(buffer []byte) []byte {
	if cap(buffer) > 4*len(buffer)+maxDictionaryBytes {
		return nil
	}
	return buffer[:0]
}
