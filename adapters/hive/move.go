package hive

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/worker/pipeline"
)

// move publishes by LOAD DATA from the folder of a work table. The rows that
// are left there tell how far it got.
type move struct {
	Table adapters.TableName `json:"table"`
	Tag   string             `json:"tag"`
	// Into is the table, or a chute: an external table over its folder, for a
	// table that refuses LOAD DATA itself.
	Into       adapters.TableName `json:"into"`
	Rows       int64              `json:"rows"`
	Overwrites bool               `json:"overwrites,omitempty"`
}

func (j *job) move(rows int64) *move {
	m := &move{Table: j.name, Tag: j.request.Tag, Into: j.name, Rows: rows, Overwrites: j.Mode == pipeline.Replace}
	if !j.table.hasSerDe() {
		m.Into = j.name.Sibling(j.request.Tag + "_chute")
	}
	return m
}

func (j *job) defineChute(m *move) []string {
	if m.Into == m.Table {
		return nil
	}
	return []string{fmt.Sprintf("CREATE EXTERNAL TABLE %s (unused int) STORED AS PARQUET LOCATION %s", m.Into.SQL(j), j.Literal(j.table.location()))}
}

func (m *move) statements(e Engine, folder string, overwrites bool) []string {
	return append([]string{loadData(e, folder, m.Into, overwrites)}, e.refresh(m.Table)...)
}

func (j *job) publishMove(ctx context.Context, s session, run *pipeline.Run, rows int64, folder string) error {
	m := j.move(rows)
	if chute := j.defineChute(m); chute != nil {
		if err := lake.Announce(run, m.Into); err != nil {
			return err
		}
		if err := lake.Define(ctx, s, chute...); err != nil {
			return err
		}
	}
	return run.Publish(ctx, rows, j.encode(receipt{Move: m}), func(ctx context.Context) error {
		if err := j.widen(ctx, s, run, receipt{Move: m}); err != nil {
			return err
		}
		return lake.Define(ctx, s, m.statements(j.Engine, folder, m.Overwrites)...)
	})
}

// recover moves the files that are left, unless the target is untouched. It
// renames the work table first, which takes them from a LOAD that still runs.
func (m *move) recover(ctx context.Context, s session) (pipeline.Outcome, error) {
	work, aside := lake.Work(m.Table, m.Tag), lake.Aside(m.Table, m.Tag)
	waiting, err := s.Exists(ctx, work)
	if err == nil && waiting {
		err = lake.Define(ctx, s, lake.Rename(s, work, aside))
	}
	if err != nil {
		return pipeline.Unknown, err
	}
	rest, err := s.find(ctx, aside)
	if err != nil || rest == nil {
		return pipeline.Unknown, err
	}
	if err := lake.Define(ctx, s, s.refresh(aside)...); err != nil {
		return pipeline.Unknown, err
	}
	var left int64
	switch err := lake.Numbers(ctx, s, "SELECT count(*) FROM "+aside.SQL(s), &left); {
	case err != nil:
		return pipeline.Unknown, err
	case left == 0:
		return pipeline.Published, nil
	case left == m.Rows && !m.Overwrites:
		return pipeline.NotPublished, nil
	}
	// An overwrite may have deleted old rows before it moved any file.
	if err := lake.Define(ctx, s, m.statements(s.Engine, rest.location(), m.Overwrites && left == m.Rows)...); err != nil {
		return pipeline.Unknown, err
	}
	return pipeline.Published, nil
}
