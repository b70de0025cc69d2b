package pipeline

import (
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// Bits lose their type in a file, where 10 may then be two or ten.

// typeToAdopt is the type in which a text source gives the values of a table's
// column. Bits stay text, and it notes those that were inferred to be numbers.
func (p *TargetPlan) typeToAdopt(at int, inferred column.Type, numerals map[int]bool) column.Type {
	to := p.Schema[at]
	if !to.TakesBits() {
		return to.Type
	}
	if inferred.IsNumber() {
		numerals[at] = true
	}
	return column.Type{Kind: column.Text}
}

// planBits gives a cast to each bit column whose source does not say how it is to be read.
func (p *TargetPlan) planBits(source column.Schema, format properties.BitSpelling, numerals map[int]bool) {
	for at, from := range source {
		to := p.Schema[at]
		if from.IsBits() || !to.TakesBits() {
			continue
		}
		isText, keepsText := from.Type.Kind == column.Text, to.Type.Kind == column.Text
		mayBeNumbers := !keepsText || to.FixedBits() == 0 && numerals[at]
		switch {
		case !isText && (!from.Type.IsNumber() || from.Type.Kind == column.Boolean):
			continue
		case format == properties.AutoBits && (!isText || !mayBeNumbers):
			continue
		}
		if p.Casts == nil {
			p.Casts = map[int]column.Cast{}
		}
		p.Casts[at] = column.NewBitCast(format, to)
		if format == properties.AutoBits {
			if p.Hints == nil {
				p.Hints = map[int]worker.Hint{}
			}
			p.Hints[at] = column.BitFormatHint
		}
	}
}
