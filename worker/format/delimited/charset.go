package delimited

import (
	"bytes"
	"io"
	"unicode/utf8"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/format/textfile"
)

// Decode returns a file that was written in the dialect as UTF-8, without its
// byte order mark, for a database that cannot read the charset.
func (d Dialect) Decode(file io.Reader) io.Reader {
	if d.Charset.IsUTF8() {
		return file
	}
	return d.Charset.Encoding.NewDecoder().Reader(file)
}

// newRoundTrip returns a test of whether a text reads back unchanged from the
// charset. Many goroutines may call it at once.
func newRoundTrip(charset properties.Charset) func(text []byte) bool {
	if textfile.IsUnicode(charset) {
		return func([]byte) bool { return true }
	}
	survives := func(text []byte) bool {
		encoded, err := charset.Encoding.NewEncoder().Bytes(text)
		if err != nil {
			return false
		}
		decoded, err := charset.Encoding.NewDecoder().Bytes(encoded)
		return err == nil && bytes.Equal(decoded, text)
	}
	var doubtful byteSet
	for b := range doubtful {
		doubtful[b] = b >= utf8.RuneSelf || !survives([]byte{byte(b)})
	}
	return func(text []byte) bool { return !doubtful.meets(text) || survives(text) }
}

// byteSet has true for each of its members.
type byteSet [256]bool

func byteSetOf(members string) (set byteSet) {
	for _, b := range []byte(members) {
		set[b] = true
	}
	return set
}

func (s *byteSet) meets(text []byte) bool {
	for ; len(text) >= 4; text = text[4:] {
		if s[text[0]] || s[text[1]] || s[text[2]] || s[text[3]] {
			return true
		}
	}
	for _, b := range text {
		if s[b] {
			return true
		}
	}
	return false
}
