package worker

import (
	"strings"

	"github.com/dustin/go-humanize"
)

// Count formats a number of things, such as "1,200 rows".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Enclose puts text between two quotes, doubling those inside it.
func Enclose(text, quote string) string {
	return quote + strings.ReplaceAll(text, quote, quote+quote) + quote
}
