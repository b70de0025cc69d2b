package pipeline

import (
	"context"
	"io"
	"strconv"

	"github.com/vqload/vqload/properties"
)

// shownPartBytes is small, since a server has many results open for slow clients.
const shownPartBytes = 1 << 20

type inSmallParts struct{ Format }

func (inSmallParts) PartBytes() int64 { return shownPartBytes }

// Show writes a source's rows as they are, in order, and encodes them on so many
// goroutines. None of a load's controls applies. The first bad row is a
// *RowError. An inferred source must be Settled first.
func Show(ctx context.Context, source Source, format Format, w io.Writer, concurrency int) (rows int64, _ error) {
	settings, err := properties.Of("", map[string]string{properties.Concurrency.Key: strconv.Itoa(concurrency)})
	if err != nil {
		return 0, err
	}
	r := &Run{
		plan: Plan{Source: source, Ledger: &Ledger{}, Notify: func(string) {}}, settings: settings, progress: &Progress{},
		source: source.Info(), targetPlan: &TargetPlan{TakesInfinity: true},
	}
	r.rejects = &rejects{run: r}
	r.source.Schema = nil
	for _, column := range source.Info().Schema {
		column.NotNull, column.Type.Length = false, 0
		r.source.Schema = append(r.source.Schema, column)
	}
	r.targetPlan.Schema = r.source.Schema
	err = r.Pipe(ctx, inSmallParts{format}, 1, func(_ context.Context, _ int, fill Fill) error { return fill(w) })
	return r.Written(), err
}
