//go:build !amd64

package parquet

const hasLanes = false

func findMatches(*lanes, int) {}

func writeMatches(_, _ []byte, _ []match) (written, end int) { return 0, 0 }
