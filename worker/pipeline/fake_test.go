package pipeline_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// lines is a format with one line per row, which holds its first column.
type lines struct{ footer string }

func (lines) Extension() string                   { return ".txt" }
func (lines) PartBytes() int64                    { return pipeline.DefaultPartBytes }
func (lines) NewEncoder() pipeline.Encoder        { return &linesBlock{} }
func (l lines) NewFile(w io.Writer) pipeline.File { return linesFile{w, l.footer} }

type linesBlock struct{ text []byte }

func (b *linesBlock) Size() int64 { return int64(len(b.text)) }

func (b *linesBlock) Encode(batch *column.Batch) (bool, error) {
	for row := range batch.Rows {
		b.text = append(append(b.text, batch.Columns[0].Text(row)...), '\n')
	}
	return false, nil
}

func (b *linesBlock) Cut() (pipeline.Block, error) {
	block := *b
	b.text = nil
	return &block, nil
}

type linesFile struct {
	w      io.Writer
	footer string
}

func (f linesFile) Finish() error {
	_, err := io.WriteString(f.w, f.footer)
	return err
}

func (f linesFile) Append(block pipeline.Block) error {
	_, err := f.w.Write(block.(*linesBlock).text)
	return err
}

// table is a target in memory, with one long column. Its hooks inject faults.
type table struct {
	rows      []string
	files     []pipeline.StagedFile
	discarded []string
	format    lines

	streams   int // pipes instead of staging when above 0
	send      func(fill pipeline.Fill) error
	staged    func(rows []string) []string
	commitErr error
	outcome   pipeline.Outcome
}

func (*table) Place() string { return "memory" }
func (*table) Name() string  { return "numbers" }

func (t *table) Discard(_ context.Context, name string) error {
	t.discarded = append(t.discarded, name)
	return nil
}

func (t *table) Recover(context.Context, string) (pipeline.Outcome, error) { return t.outcome, nil }

func (t *table) Plan(_ context.Context, request pipeline.Request) (*pipeline.TargetPlan, error) {
	run := func(ctx context.Context, run *pipeline.Run) error {
		if err := run.Temporary("staging"); err != nil {
			return err
		}
		text, err := t.transfer(ctx, run, request)
		if err != nil {
			return err
		}
		rows := strings.Fields(text)
		if t.staged != nil {
			rows = t.staged(rows)
		}
		return run.Publish(ctx, int64(len(rows)), "receipt", func(context.Context) error {
			if t.commitErr == nil {
				t.rows = append(t.rows, rows...)
			}
			return t.commitErr
		})
	}
	schema := column.Schema{{Name: "n", Type: column.Type{Kind: column.Long}}}
	return &pipeline.TargetPlan{Schema: schema, Statements: []string{"LOAD numbers"}, Run: run}, nil
}

func (t *table) transfer(ctx context.Context, run *pipeline.Run, request pipeline.Request) (text string, err error) {
	if t.streams > 0 {
		var mu sync.Mutex
		err = run.Pipe(ctx, lines{}, t.streams, func(_ context.Context, _ int, fill pipeline.Fill) error {
			if t.send != nil {
				return t.send(fill)
			}
			var own bytes.Buffer
			err := fill(&own)
			mu.Lock()
			defer mu.Unlock()
			text += own.String()
			return err
		})
		return text, err
	}
	t.files, err = run.Stage(ctx, pipeline.Staging{Format: t.format, Folder: request.Folder})
	for _, file := range t.files {
		content, err := os.ReadFile(request.Folder.Join(file.Name).Path)
		if err != nil {
			return "", err
		}
		text += string(content)
	}
	return text, err
}

func numbers(n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = strconv.Itoa(i)
	}
	return texts
}

func textSource(t *testing.T, schema string, texts []string) pipeline.Source {
	var rows workertest.Rows
	for text := range slices.Chunk(texts, 1) {
		rows = append(rows, text)
	}
	return workertest.Source(t, schema, rows)
}

// planFor loads texts into a table on four goroutines, in parts of 1,024 rows.
func planFor(t *testing.T, texts []string, target *table, settings ...string) pipeline.Plan {
	plan := workertest.Plan(t, textSource(t, "n text", texts), target, pipeline.Append, "", nil)
	values := map[string]string{"concurrency": "4"}
	for pair := range slices.Chunk(settings, 2) {
		values[pair[0]] = pair[1]
	}
	plan.Request.Settings = workertest.Settings(t, "", values)
	plan.RejectFile = plan.Request.Folder.At(t.TempDir()).Join("rejects.csv")
	plan.ReadBack = func(context.Context) (pipeline.Source, error) { return textSource(t, "n long", target.rows), nil }
	return plan
}
