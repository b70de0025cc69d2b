package delimited

import (
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/vqload/vqload/properties"
)

const byteOrderMark = "\uFEFF"

// bodyEncoding returns the encoding of the text after the start of a file, and
// whether a byte order mark comes before that.
func bodyEncoding(charset properties.Charset) (_ encoding.Encoding, marked bool) {
	if charset.Name == "UTF-16" {
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), true
	}
	return charset.Encoding, false
}

func isUnicode(charset properties.Charset) bool { return strings.HasPrefix(charset.Name, "UTF-") }

// Decode returns a file that was written in the dialect as UTF-8, without its
// byte order mark, for a database that cannot read the charset.
func (d Dialect) Decode(file io.Reader) io.Reader {
	if d.Charset.IsUTF8() {
		return file
	}
	return d.Charset.Encoding.NewDecoder().Reader(file)
}

// announcedCharset returns the charset and length of a byte order mark, or 0.
func announcedCharset(start []byte) (properties.Charset, int) {
	for _, known := range [...]struct{ mark, name string }{
		{byteOrderMark, "UTF-8"}, {"\xFF\xFE\x00\x00", "UTF-32LE"}, {"\x00\x00\xFE\xFF", "UTF-32BE"}, {"\xFF\xFE", "UTF-16LE"}, {"\xFE\xFF", "UTF-16BE"},
	} {
		if bytes.HasPrefix(start, []byte(known.mark)) {
			charset, _ := properties.ParseCharset(known.name)
			return charset, len(known.mark)
		}
	}
	return properties.Charset{}, 0
}

// newRoundTrip returns a test of whether a text reads back unchanged from the
// charset. Many goroutines may call it at once.
func newRoundTrip(charset properties.Charset) func(text []byte) bool {
	if isUnicode(charset) {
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
