package delimited

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/textfile"
)

const (
	// headroom is kept before a piece, for the end of the row that it starts in.
	headroom = 16 << 10
	// slack is kept after it, so that parsers may load whole words.
	slack = 16
)

// splitter cuts a file into chunks of whole rows.
//
// Goroutines read neighbouring pieces of the file at the same time. Then each
// takes over the unfinished row of the piece before, and hands on its own. So no
// byte is read twice, and where a row starts is known and never guessed.
type splitter struct {
	options *options
	content *textfile.Text
	layout  *layout
	// endings are worked out only if a row has surplus fields.
	endings func() rowEndings
	// head is the start of the rows.
	head []byte
	// last is what the piece that was claimed last hands on.
	last *handover
	// claimed is how much of the stored file the pieces so far account for.
	claimed int64
	done    bool
	// users counts the scan and the pieces that are being read.
	users atomic.Int32
}

// handover is what a piece passes to the next. Counting lines takes longer than
// finding the last row, so it has a signal of its own.
type handover struct {
	cut, counted chan struct{}
	unfinished   []byte
	// held is how much of that is whole rows, held back because they may be the last rows to skip.
	held int
	// searched is how much after those is known to hold no row end.
	searched int
	// failed and tooLong end the file.
	failed  error
	tooLong func(place string) error
	line    int64
}

func newHandover() *handover {
	return &handover{cut: make(chan struct{}), counted: make(chan struct{})}
}

func newSplitter(o *options, in *textfile.Text, l *layout) *splitter {
	start := newHandover()
	start.line = l.line
	close(start.cut)
	close(start.counted)
	cut := &splitter{options: o, content: in, layout: l, last: start}
	// Every pass has read at least this much, so all come to the same result.
	head := in.Head[:min(len(in.Head), smallHead/2)]
	isWhole := len(head) < smallHead/2
	cut.endings = sync.OnceValue(func() rowEndings { return o.rowShape(l).endingsOf(head, isWhole) })
	cut.head = head
	cut.users.Store(1)
	return cut
}

func (c *splitter) release() {
	if c.users.Add(-1) == 0 {
		c.content.Close()
	}
}

// chunk is whole rows of one file.
type chunk struct {
	layout  *layout
	endings func() rowEndings
	head    []byte
	// text has slack beyond its length.
	text []byte
	line int64
	// stored is the share of the stored file that the chunk stands for.
	stored int64
	// isLast is true at the end of the file, and skipped counts what was left out there.
	isLast  bool
	skipped skipCounts
}

// piece is a claim on the next bytes of a file.
type piece struct {
	textfile.Claim
	splitter      *splitter
	before, after *handover
	// buffer has the headroom, and then the piece.
	buffer []byte
	// stored is as in chunk.
	stored int64
}

// claim takes the next piece into a buffer. Calls do not overlap.
func (c *splitter) claim(buffer []byte, size int) (*piece, error) {
	size = int(min(int64(size), c.content.Left()))
	buffer = textfile.Grow(buffer[:0], headroom+size+slack)[:headroom+size]
	claim, err := c.content.Claim(buffer[headroom:])
	if err != nil {
		return nil, err
	}
	p := &piece{Claim: claim, splitter: c, before: c.last, after: newHandover(), buffer: buffer[:headroom+claim.Size]}
	p.stored = claim.Position - c.claimed
	c.done, c.claimed, c.last = claim.IsLast, claim.Position, p.after
	c.users.Add(1)
	return p, nil
}

// finish reads the piece, waits for the one before it, and returns their whole rows.
func (p *piece) finish(ctx context.Context) (chunk, error) {
	c := p.splitter
	err := p.Read()
	c.release()
	text, err := p.cut(ctx, err)
	p.after.failed = err
	close(p.after.cut)
	if err != nil {
		return chunk{}, err
	}
	lines := bytes.Count(text, c.layout.syntax.lineEnd)
	if err := await(ctx, p.before.counted); err != nil {
		return chunk{}, err
	}
	p.after.line = p.before.line + int64(lines)
	close(p.after.counted)
	if p.before.tooLong != nil {
		return chunk{}, p.before.tooLong(c.layout.file.Place(p.before.line))
	}
	whole := chunk{layout: c.layout, endings: c.endings, head: c.head, text: text, line: p.before.line, stored: p.stored, isLast: p.IsLast}
	if p.IsLast {
		err = c.dropFooter(&whole)
	}
	return whole, err
}

// cut returns the whole rows, and hands on the rest.
func (p *piece) cut(ctx context.Context, failed error) ([]byte, error) {
	if failed != nil {
		return nil, failed
	}
	// This search reads the whole piece if it has no quote, so it is done before waiting for the piece before.
	s, own := p.splitter.layout.syntax, len(p.buffer)-headroom
	unquoted := !p.IsLast && !bytes.Contains(p.buffer[headroom:], s.quote)
	if err := await(ctx, p.before.cut); err != nil {
		return nil, err
	}
	p.after.tooLong = p.before.tooLong
	if p.before.failed != nil || p.before.tooLong != nil {
		return nil, p.before.failed
	}
	text := p.join(p.before.unfinished)
	p.before.unfinished = nil
	if p.IsLast {
		return text, nil
	}
	if unquoted && !bytes.Contains(text[:min(len(text)-own+len(s.quote), len(text))], s.quote) {
		s = s.withoutQuotes()
	}
	whole := p.findRows(s, text)
	p.after.unfinished = text[whole:]
	switch {
	case whole > 0:
		p.after.unfinished = bytes.Clone(text[whole:])
	case &text[len(text)-1] == &p.buffer[len(p.buffer)-1]:
		p.after.unfinished = p.withRoom(text, own)
	}
	return text[:whole], nil
}

// findRows returns the length of the rows that this piece keeps.
func (p *piece) findRows(s *syntax, text []byte) int {
	o, whole := p.splitter.options, p.before.held
	// The row may be complete but for the doubt about the last separator.
	most := o.maxRowBytes + 2*len(s.separators[0].text)
	p.after.searched = p.before.searched
	// A row that spans many pieces is searched again only when it has doubled, which keeps the work linear.
	if len(text)-whole >= min(2*p.before.searched, most) {
		whole += s.wholeRows(text[whole:])
		p.after.searched = len(text) - whole
	}
	if len(text)-whole > most {
		p.after.tooLong = o.tooLongAt
		return whole
	}
	kept, _ := s.lastRows(text[:whole], p.splitter.skipsLast())
	p.after.held = whole - kept
	if p.after.held > most {
		p.after.tooLong = o.footerTooLongAt
	}
	return kept
}

// join returns the piece after an unfinished row, whose memory it may take.
func (p *piece) join(unfinished []byte) []byte {
	if len(unfinished) <= headroom {
		text := p.buffer[headroom-len(unfinished):]
		copy(text, unfinished)
		return text
	}
	own := p.buffer[headroom:]
	if len(unfinished) >= min(len(own), maxWindow) {
		if len(unfinished)+len(own)+slack > cap(unfinished) {
			unfinished = p.withRoom(unfinished, len(own))
		}
		return append(unfinished, own...)
	}
	// The reader keeps the larger buffer, so long rows make no garbage of this size.
	p.buffer = slices.Grow(p.buffer, len(unfinished)+slack)
	p.buffer = slices.Insert(p.buffer, headroom, unfinished...)
	return p.buffer[headroom:]
}

// withRoom copies a long row into memory for more. Growing in a few steps leaves
// little garbage on the way to the limit.
func (p *piece) withRoom(row []byte, more int) []byte {
	size := len(row) + more + slack
	return append(make([]byte, 0, max(size, min(4*size, p.splitter.options.maxRowBytes+2*more))), row...)
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// skipsLast is how many rows end the file without being a part of its table. A reject file has none.
func (c *splitter) skipsLast() int {
	if c.layout.rejects {
		return 0
	}
	return c.options.skipLastRows
}

// dropFooter takes the last rows off the last chunk of a file.
func (c *splitter) dropFooter(last *chunk) error {
	s := c.layout.syntax
	start, count := s.lastRows(last.text, c.skipsLast())
	for rest := last.text[start:]; len(rest) > 0; {
		fields, after := s.split(rest)
		row := bytes.TrimRight(rest[:len(rest)-len(after)], "\r\n")
		if isBlankLine(fields) {
			last.skipped.blank++
		} else if swallowed := c.options.rowShape(c.layout).swallowed(row); swallowed > 0 && !c.options.quoteGiven {
			line := last.line + int64(bytes.Count(last.text[:len(last.text)-len(rest)], s.lineEnd))
			fault := c.options.strayQuote(row, swallowed)
			return badInput(c.layout.file.Place(line), fault.Reason, fault.Hint)
		}
		rest = after
	}
	last.text, last.skipped.last = last.text[:start], int64(count)
	return nil
}

func (o *options) footerTooLongAt(place string) error {
	return badInput(place, "the rows to skip at the end are together longer than the limit for one row",
		worker.Hintf("lower %s, or raise '%s'", worker.Option(properties.ReadSkipLastRows.Declaration, ""), properties.MaxRowSize.Key))
}
