package delimited

import (
	"slices"

	"github.com/vqload/vqload/properties"
)

// nullTexts are the unquoted texts that stand for NULL. In the zero value only the empty one does.
type nullTexts struct {
	// words are those that are not empty.
	words []string
	// keepsEmpty makes an empty field of a text column an empty text.
	keepsEmpty bool
}

func newNullTexts(texts ...string) nullTexts {
	words := slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" })
	return nullTexts{words: slices.Clip(words), keepsEmpty: len(words) > 0 && len(words) == len(texts)}
}

func nullTextsOf(s *properties.Settings) nullTexts {
	texts := properties.ReadNullValues.Of(s)
	if properties.ReadNullValue.IsSet(s) {
		texts = append(texts, properties.ReadNullValue.Of(s))
	}
	return newNullTexts(texts...)
}

func (o *options) nullsOf(column string) nullTexts {
	if text, found := o.nullValues[column]; found {
		return newNullTexts(text)
	}
	return o.nulls
}

// has is true of the words, and of the empty text, which is no value of any type but text.
func (n nullTexts) has(value []byte) bool {
	for _, word := range n.words {
		if string(value) == word {
			return true
		}
	}
	return len(value) == 0
}

// spelling returns a field that is NULL in every type.
func (n nullTexts) spelling() []byte {
	if n.keepsEmpty {
		return []byte(n.words[0])
	}
	return nil
}

func (n nullTexts) longest() (size int) {
	for _, word := range n.words {
		size = max(size, len(word))
	}
	return size
}
