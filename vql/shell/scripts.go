package shell

import (
	"context"
	"io"
	"math"
	"os"

	"github.com/vqload/vqload/vql/syntax"
)

// Script is VQL to run. Only a file has a name.
type Script struct {
	Name string
	Text io.Reader
}

// lookahead is an Executor that can share work between statements if it is shown them first.
type lookahead interface {
	Foresee(statement syntax.Raw)
	EndScript() error
}

// Run runs scripts in order, and then prints their summary.
func (r *Runner) Run(ctx context.Context, scripts []Script) {
	defer r.summarize()
	if executor, looksAhead := r.Executor.(lookahead); looksAhead {
		for _, script := range scripts {
			r.preview(executor, script)
		}
		defer func() {
			if err := executor.EndScript(); err != nil {
				r.Monitor.Print("the next load will drop a scratch table that was left: " + err.Error())
			}
		}()
	}
	for _, script := range scripts {
		if !r.runScript(ctx, script.Name, cancellable(ctx, script.Text)) {
			return
		}
	}
}

// preview leaves out a pipe, which cannot be read twice. It reports no error, since each shows when its statement runs.
func (r *Runner) preview(executor lookahead, script Script) {
	whole, canReread := script.Text.(io.ReaderAt)
	if !canReread || script.Text == os.Stdin {
		return
	}
	for statement, err := range syntax.Split(script.Name, io.NewSectionReader(whole, 0, math.MaxInt64)) {
		if err == nil {
			statement, err = statement.Expand(r.lookUp)
		}
		if err == nil {
			executor.Foresee(statement)
		}
	}
}

// cancellable lets a signal end the wait for a pipe that stays open.
func cancellable(ctx context.Context, input io.Reader) io.Reader {
	from, to := io.Pipe()
	context.AfterFunc(ctx, func() { to.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(to, input)
		to.CloseWithError(err)
	}()
	return from
}
