//go:build !amd64

package column

var hasVectors = false

func (*plainNumbers) readByVectors(_ []byte, _ []Span, rows uint64) uint64 { return rows }

func vectorNumbers(Type) kernel { return nil }
func vectorDates() kernel       { return nil }
