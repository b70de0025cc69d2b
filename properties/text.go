package properties

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	utf16 "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Charset is a character encoding under its preferred name.
type Charset struct {
	Name     string
	Encoding encoding.Encoding
}

// IsUTF8 reports whether text needs no conversion.
func (c Charset) IsUTF8() bool { return c.Encoding == utf16.UTF8 }

// javaCharsets maps the names that only Java uses to IANA's.
var javaCharsets = map[string]string{
	"utf8": "UTF-8", "utf16": "UTF-16", "unicodebig": "UTF-16", "unicodebigunmarked": "UTF-16BE",
	"unicodelittleunmarked": "UTF-16LE", "ascii": "US-ASCII", "sjis": "Shift_JIS", "ms932": "Shift_JIS",
	"windows-31j": "Shift_JIS", "euc_jp": "EUC-JP", "euc_kr": "EUC-KR", "ms949": "EUC-KR", "ms936": "GBK",
	"koi8_r": "KOI8-R", "koi8_u": "KOI8-U", "macroman": "macintosh", "iso2022jp": "ISO-2022-JP",
	"ms874": "windows-874", "cp1047": "IBM1047", "cp1140": "IBM01140", "cp858": "IBM00858", "latin9": "ISO-8859-15",
}

// ParseCharset reads an IANA or Java charset name.
func ParseCharset(name string) (Charset, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	switch {
	case javaCharsets[name] != "":
		name = javaCharsets[name]
	case strings.HasPrefix(name, "cp125"):
		name = "windows-" + name[2:]
	case strings.HasPrefix(name, "iso8859"):
		name = "ISO-8859-" + strings.TrimLeft(name[len("iso8859"):], "-_")
	case name == "utf-32", name == "utf-32be":
		return Charset{strings.ToUpper(name), utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)}, nil
	case name == "utf-32le":
		return Charset{"UTF-32LE", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)}, nil
	}
	found, err := ianaindex.MIME.Encoding(name)
	if err != nil || found == nil {
		return Charset{}, errors.New("it takes a charset name such as UTF-8, UTF-16, ISO-8859-1 or windows-1252")
	}
	name, err = ianaindex.MIME.Name(found)
	return Charset{name, found}, err
}

func charset() valueKind[Charset] {
	return valueKind[Charset]{"an IANA or Java charset name", ParseCharset}
}

var (
	hexBytes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(0[xX][[:xdigit:]]{2})+$`) })
	escapes  = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\\(u[[:xdigit:]]{4}|x[0-7][[:xdigit:]]|0x[[:xdigit:]]{1,3}|0[0-7]{0,3}|1[0-7]{2}|[btnr\\])`)
	})
)

// ParseSeparator reads a separator typed as itself, with the escapes \t, \n,
// \r, \\, \u001E, \x1E and \036, or as 0x1E, or with Sqoop's \b, \0x1E and \0036.
// Any other backslash stands for itself.
func ParseSeparator(text string) (string, error) {
	if text == "" || !utf8.ValidString(text) {
		return "", errors.New(`it takes one or more characters, typed as they are or as \t, \n, \r, \\, \u001E or 0x1E`)
	}
	if hexBytes().MatchString(text) {
		text = strings.NewReplacer("0x", `\u00`, "0X", `\u00`).Replace(text)
	}
	var failure error
	text = escapes().ReplaceAllStringFunc(text, func(escape string) string {
		if code, err := strconv.ParseInt(escape[1:], 0, 32); escape[1] == '0' && err == nil {
			return string(rune(code))
		}
		r, _, _, err := strconv.UnquoteChar(escape, 0)
		if err != nil {
			failure = fmt.Errorf("%s is not a character; type the character itself", escape)
		}
		return string(r)
	})
	return text, failure
}

// FormatSeparator writes a separator so that it can be seen, and typed again.
func FormatSeparator(separator string) string {
	if hexBytes().MatchString(separator) {
		return `\u0030` + separator[1:]
	}
	var escaped strings.Builder
	for _, r := range separator {
		switch at := strings.IndexRune("\t\n\r\\", r); {
		case at >= 0:
			escaped.WriteString(`\` + `tnr\`[at:at+1])
		case unicode.IsControl(r):
			fmt.Fprintf(&escaped, `\u%04X`, r)
		default:
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

func separator() valueKind[string] { return valueKind[string]{"text", ParseSeparator} }

func character() valueKind[string] {
	return valueKind[string]{"one character", func(text string) (string, error) {
		text, err := ParseSeparator(text)
		if err == nil && utf8.RuneCountInString(text) != 1 {
			err = errors.New("it takes exactly one character")
		}
		return text, err
	}}
}
