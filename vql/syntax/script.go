package syntax

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on a statement.
const (
	MaxStatementSize = 16 << 20 // bytes
	MaxNesting       = 100      // parentheses and CASEs inside one another
	MaxChain         = 500      // operators other than AND and OR, joins or unions in a row
)

const readSize = 64 << 10

// Position is a place in a script. Lines and columns count from 1.
type Position = lexer.Position

// Raw is one statement that has not been parsed yet.
type Raw struct {
	// Text runs from the first token to the last, without the semicolon.
	Text string
	Pos  Position
}

// Split yields a script's statements as they arrive. The last needs no
// semicolon. An error ends the sequence.
func Split(filename string, script io.Reader) iter.Seq2[Raw, error] {
	return func(yield func(Raw, error) bool) {
		s := splitter{
			input: transform.NewReader(script, unicode.BOMOverride(transform.Nop)),
			pos:   Position{Filename: filename, Line: 1, Column: 1},
		}
		for {
			raw, err := s.next()
			if errors.Is(err, io.EOF) || !yield(raw, err) || err != nil {
				return
			}
		}
	}
}

// Complete reports whether text ends at the end of a statement, so that a
// shell can run it rather than ask for another line.
func Complete(text string) bool {
	for {
		found := firstStatement(text)
		if found.next == 0 {
			return found.start == found.end
		}
		text = text[found.next:]
	}
}

type splitter struct {
	input   io.Reader
	buffer  []byte
	pending string
	pos     Position // of pending
	failure error    // of the last read, which may be io.EOF
}

func (s *splitter) next() (Raw, error) {
	for {
		found := firstStatement(s.pending)
		raw := Raw{Text: s.pending[found.start:found.end], Pos: s.pos}
		raw.Pos.Advance(s.pending[:found.start])
		switch {
		case len(raw.Text) > MaxStatementSize, found.next == 0 && len(s.pending) > 2*MaxStatementSize:
			return Raw{}, raw.tooLong()
		case found.next == 0 && s.failure == nil:
			s.fill()
			continue
		case found.next == 0 && !errors.Is(s.failure, io.EOF):
			return Raw{}, fmt.Errorf("read the script: %w", s.failure)
		case found.next == 0 && raw.Text == "":
			return Raw{}, io.EOF
		case found.next == 0:
			found.next = len(s.pending)
		}
		s.pos.Advance(s.pending[:found.next])
		s.pending = s.pending[found.next:]
		if raw.Text != "" {
			return raw, nil
		}
	}
}

// fill doubles a long unfinished statement, so that scanning it again after
// each read stays linear. For a short one it takes whatever has arrived.
func (s *splitter) fill() {
	least := 1
	if len(s.pending) > readSize {
		least = len(s.pending)
	}
	if size := max(least, readSize); len(s.buffer) < size {
		s.buffer = make([]byte, size)
	}
	// io.ReadAtLeast would report a cut connection and a clean end alike.
	filled := 0
	for filled < least && s.failure == nil {
		var n int
		n, s.failure = s.input.Read(s.buffer[filled:])
		filled += n
	}
	s.pending += string(s.buffer[:filled])
}

func (r Raw) tooLong() error {
	return &Error{Pos: r.Pos, Message: fmt.Sprintf(
		"the statement is longer than %d MiB; look for a missing quote or semicolon, or load the rows from a file", MaxStatementSize>>20)}
}

// extent bounds a statement. next is past its semicolon, or 0 if it has none.
type extent struct {
	start, end, next int
	// open says that the text ends inside a quote, a comment or a body.
	open bool
}

func firstStatement(text string) extent {
	token := scan(text, 0)
	found := extent{start: token.start, end: token.start}
	body := bodyOf(text[token.start:])
	for ; token.kind != lexer.EOF; token = scan(text, token.end) {
		word := text[token.start:token.end]
		found.open = body != nil && body(word) || token.kind == unclosedToken
		if word == ";" && !found.open {
			found.next = token.end
			break
		}
		found.end = token.end
	}
	return found
}

// bodyOf returns, for a statement that has semicolons of its own, a function
// that is fed each token and says whether the statement's body is still open.
func bodyOf(text string) func(token string) bool {
	switch head := headOf(text); {
	case len(head) > 0 && head[0] == "CHOWNS":
		depth := 0
		return func(token string) bool {
			switch token {
			case "(":
				depth++
			case ")":
				depth--
			}
			return depth > 0
		}
	case len(head) > 2 && head[0] == "CREATE" && head[1] == "VQL" && head[2] == "PROCEDURE":
		return procedureBody()
	}
	return nil
}

func procedureBody() func(token string) bool {
	depth, begun, previous := 0, false, ""
	return func(token string) bool {
		token = strings.ToUpper(token)
		switch {
		case token == "BEGIN":
			depth, begun = depth+1, true
		case token == "END":
			depth--
		case token == "CASE" && previous != "END", previous == "END" && (token == "IF" || token == "LOOP"):
			depth++
		}
		previous = token
		return !begun || depth > 0
	}
}

// headOf returns a statement's first words in upper case, without OR REPLACE.
func headOf(text string) []string {
	const longest = 4
	head := make([]string, 0, longest)
	for token := scan(text, 0); token.kind == nameToken && len(head) < longest; token = scan(text, token.end) {
		head = append(head, strings.ToUpper(text[token.start:token.end]))
		if len(head) == 3 && head[1] == "OR" && head[2] == "REPLACE" {
			head = head[:1]
		}
	}
	return head
}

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
