package mysql

import (
	"bytes"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/vqload/vqload/worker/pipeline"
)

func (c serverColumn) ignoresPadding() bool {
	return c.collation != "" && !strings.Contains(c.collation, "_0900_") && !strings.Contains(c.collation, "_nopad_")
}

// comparesLoosely reports whether texts of different spellings may be equal in the column.
func (c serverColumn) comparesLoosely() bool {
	return c.collation != "" && (c.ignoresPadding() || !strings.HasSuffix(c.collation, "_bin"))
}

// keyNormalizer approximates the column's collation: it drops the letter case,
// accents and trailing spaces that the collation's name says are ignored.
func (c serverColumn) keyNormalizer() pipeline.Essence {
	ignoresPadding, ignoresCase := c.ignoresPadding(), strings.HasSuffix(c.collation, "_ci")
	ignoresAccents := ignoresCase && !strings.Contains(c.collation, "_as_")
	withoutAccent := func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}
	return func(text []byte) []byte {
		if ignoresPadding {
			text = bytes.TrimRight(text, " ")
		}
		if ignoresAccents {
			text = bytes.Map(withoutAccent, norm.NFKD.Bytes(text))
		}
		if ignoresCase {
			text = cases.Fold().Bytes(text)
		}
		return text
	}
}
