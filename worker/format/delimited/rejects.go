package delimited

import (
	"bytes"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/infer"
	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/pipeline"
)

var (
	_ pipeline.Verbatim = (*batcher)(nil)
	_ infer.Adviser     = (*batcher)(nil)
)

// AppendRejectHeader names the fields even where the source does not, because
// the first name is what marks a reject file.
func (b *batcher) AppendRejectHeader(to []byte) []byte {
	t := b.source.table
	var line []byte
	if _, marked := textfile.BodyEncoding(t.charset); marked || t.marked {
		line = []byte(textfile.BOM)
	}
	line = b.appendName(line, pipeline.RejectColumn)
	for _, name := range t.names {
		line = b.appendName(append(line, t.syntax.delimiters[0]...), name)
	}
	return b.appendLine(to, line)
}

func (b *batcher) appendName(to []byte, name string) []byte {
	if s := b.source.table.syntax; s.marks.meets([]byte(name)) {
		return s.appendQuoted(to, name)
	}
	return append(to, name...)
}

// AppendReject gives each row that a quote swallowed a reason of its own, so that
// they all load once the quote is removed or is said to be ordinary text.
func (b *batcher) AppendReject(to []byte, row int, reason string) []byte {
	s, line := b.index.syntax, b.index.line(b.index.rows[row])
	reason = strings.ToValidUTF8(reason, "?") + b.source.types.RejectNote()
	swallows := func(f column.Fault) bool { return f.Row == row && f.Swallowed > 0 }
	if !bytes.Contains(line, s.lineEnd) || !slices.ContainsFunc(b.batch.Faults, swallows) {
		fields, _ := s.split(line)
		return b.appendFields(to, s.appendQuoted(nil, reason), fields)
	}
	s.lines(line, func(fields [][]byte) { to = b.appendFields(to, []byte(s.withoutSymbols(reason)), fields) })
	return to
}

// appendFields puts the fields of every file in the order of the first.
func (b *batcher) appendFields(to, line []byte, fields [][]byte) []byte {
	l, s := b.chunk.layout, b.index.syntax
	add := func(field []byte) {
		line = append(append(line, s.delimiters[0]...), field...)
		if s.endsInEscape(field) {
			// It ended the file, and must not escape the separator that now follows.
			line = append(line, s.escape...)
		}
	}
	if len(fields) != l.width && (len(fields) > l.width || !b.shape.pads) {
		for at, field := range fields {
			if at > 0 || !l.rejects {
				add(field)
			}
		}
		return b.appendLine(to, line)
	}
	for first, at := range l.order {
		if at < len(fields) {
			add(fields[at])
		} else {
			add(b.source.options.values.NullsOf(b.source.table.names[first]).Text())
		}
	}
	return b.appendLine(to, line)
}

// appendLine ends a line, and encodes it as the source is. Only the reason can
// hold a character that the charset lacks.
func (b *batcher) appendLine(to, line []byte) []byte {
	t := b.source.table
	rowEnd := t.syntax.rowEnds[0]
	if rowEnd == "\n" && bytes.HasSuffix(line, []byte("\r")) && len(t.syntax.rowEnds) > 1 {
		rowEnd = "\r\n"
	}
	line = append(line, rowEnd...)
	if t.charset.IsUTF8() {
		return append(to, line...)
	}
	body, _ := textfile.BodyEncoding(t.charset)
	to, _, _ = transform.Append(encoding.ReplaceUnsupported(body.NewEncoder()), to, line)
	return to
}
