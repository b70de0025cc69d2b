package output

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// escapeLetter returns the letter that stands for a character after a
// backslash, or 0.
func escapeLetter(r rune) byte {
	switch r {
	case '\n':
		return 'n'
	case '\r':
		return 'r'
	case '\t':
		return 't'
	}
	return 0
}

// steersTerminal is true of the characters that move the cursor, start an
// escape sequence or reverse the text.
func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// appendVisible writes control characters as escapes, except for those in keep.
func appendVisible(to []byte, text, keep string) []byte {
	for _, r := range text {
		switch {
		case !steersTerminal(r) || strings.ContainsRune(keep, r):
			to = utf8.AppendRune(to, r)
		case escapeLetter(r) != 0:
			to = append(to, '\\', escapeLetter(r))
		default:
			to = fmt.Appendf(to, `\u%04X`, r)
		}
	}
	return to
}

// Visible escapes the control characters of a message, which may quote data, except for its line ends and tabs.
func Visible(message string) string { return string(appendVisible(nil, message, "\n\t")) }
