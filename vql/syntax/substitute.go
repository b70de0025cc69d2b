package syntax

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
)

// Expand replaces each ${key} with what lookup returns for it. A value stays
// inside the string or quoted name that held its placeholder; anywhere else it
// must be one word or number, or nothing.
func (r Raw) Expand(lookup func(key string) (string, error)) (Raw, error) {
	if !strings.Contains(r.Text, "${") {
		return r, nil
	}
	return r.rewrite(func(kind lexer.TokenType, token string) (string, error) {
		switch {
		case kind == placeholderToken:
			value, err := lookup(token[2 : len(token)-1])
			if word := strings.TrimPrefix(value, "-"); err == nil && value != token && wordEnd(word) < len(word) {
				err = fmt.Errorf("%s stands outside quotes, so its value must be one word or number", token)
			}
			return " " + value + " ", err
		case kind == stringToken, kind == nameToken && token[0] == '"':
			return expandQuoted(token, lookup)
		}
		return token, nil
	})
}

func expandQuoted(token string, lookup func(key string) (string, error)) (string, error) {
	quote, rest := token[:1], unquote(token)
	var out strings.Builder
	for rest != "" {
		size := placeholderEnd(rest)
		if size == 0 {
			out.WriteByte(rest[0])
			rest = rest[1:]
			continue
		}
		value, err := lookup(rest[2 : size-1])
		if err != nil {
			return "", err
		}
		out.WriteString(value)
		rest = rest[size:]
	}
	return enclose(out.String(), quote), nil
}

// Parameters returns the highest n among the statement's $n.
func (r Raw) Parameters() int {
	highest := 0
	for token := scan(r.Text, 0); token.kind != lexer.EOF; token = scan(r.Text, token.end) {
		if token.kind == parameterToken {
			highest = max(highest, parameterNumber(r.Text[token.start:token.end]))
		}
	}
	return highest
}

// parameterNumber returns 0 for a number past the wire protocol's 16 bits.
func parameterNumber(token string) int {
	n, err := strconv.ParseUint(token[1:], 10, 16)
	if err != nil {
		return 0
	}
	return int(n)
}

// Bind puts values in place of $1, $2 and so on. A string takes the type of
// what it is compared with, so a value of unknown type can be bound as one.
func (r Raw) Bind(values []Literal) (Raw, error) {
	return r.rewrite(func(kind lexer.TokenType, token string) (string, error) {
		if kind != parameterToken {
			return token, nil
		}
		n := parameterNumber(token)
		if n < 1 || n > len(values) {
			return "", fmt.Errorf("%s has no value: %d were given", token, len(values))
		}
		if !values[n-1].valid() {
			return "", fmt.Errorf("the value of %s is not of its type", token)
		}
		// The spaces keep "1-$1" from turning into a comment.
		return " " + values[n-1].String() + " ", nil
	})
}

func (r Raw) rewrite(replace func(kind lexer.TokenType, token string) (string, error)) (Raw, error) {
	var out strings.Builder
	at := 0
	for token := scan(r.Text, 0); token.kind != lexer.EOF; token = scan(r.Text, at) {
		text, err := replace(token.kind, r.Text[token.start:token.end])
		if err != nil {
			return r, r.errorAt(token.start, err.Error())
		}
		out.WriteString(r.Text[at:token.start])
		out.WriteString(text)
		at = token.end
		if out.Len() > MaxStatementSize {
			return r, r.tooLong()
		}
	}
	return Raw{Text: out.String(), Pos: r.Pos}, nil
}
