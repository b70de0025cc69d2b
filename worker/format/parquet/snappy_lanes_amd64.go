package parquet

import "golang.org/x/sys/cpu"

var hasLanes = cpu.X86.HasAVX2 && cpu.X86.HasBMI1

// findMatches lists, in each lane, the matches that start before the limit.
//
//go:noescape
func findMatches(all *lanes, limit int)

// writeMatches writes each match after the literal before it, and returns where
// the last ends in the text. It may read and write longestMatch bytes too many.
//
//go:noescape
func writeMatches(out, text []byte, matches []match) (written, end int)
