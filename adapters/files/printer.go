package files

import (
	"context"
	"io"

	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/formats"
	"github.com/vqload/vqload/worker/pipeline"
)

// StandardOutput is the Place and Name of a Printer.
const StandardOutput = "standard output"

// Printer returns a target that writes CSV as the rows come. Unlike the other
// targets, it cannot take back what a failed load has written.
func Printer(out io.Writer) pipeline.Target { return printer{out} }

type printer struct{ out io.Writer }

func (printer) Place() string { return StandardOutput }
func (printer) Name() string  { return StandardOutput }

func (p printer) Plan(_ context.Context, request pipeline.Request) (*pipeline.TargetPlan, error) {
	if err := refuseDatabaseOptions(request); err != nil {
		return nil, err
	}
	plan, encoding, err := bind(StandardOutput, formats.Default.Writer, format.Append{}, request)
	if err != nil {
		return nil, err
	}
	plan.Run = func(ctx context.Context, run *pipeline.Run) error {
		err := run.Pipe(ctx, encoding, 1, func(_ context.Context, _ int, fill pipeline.Fill) error { return fill(p.out) })
		if err != nil {
			return err
		}
		return run.Publish(ctx, run.Written(), "printed", func(context.Context) error { return nil })
	}
	return plan, nil
}

func (printer) Discard(context.Context, string) error { return nil }

func (printer) Recover(context.Context, string) (pipeline.Outcome, error) {
	return pipeline.Published, nil
}
