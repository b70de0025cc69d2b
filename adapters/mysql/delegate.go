package mysql

import (
	"context"
	"errors"
	"slices"

	"github.com/vqload/vqload/worker/pipeline"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// mayDelegate reports whether the server can copy the source's rows so that
// any change of a value gives a warning. It rounds times and floats without one.
func (l *loader) mayDelegate() bool {
	if l.Request.Query == "" || l.Key != nil || adapters.AsksForFiles(l.Request) || l.db.zeroDateIsNull {
		return false
	}
	return slices.EqualFunc(l.Request.Schema, l.columns, func(from column.Column, to serverColumn) bool {
		const microsecondDigits = 6
		hasClock := slices.Contains([]column.Kind{column.Time, column.Timestamp, column.TimestampTZ}, to.Type.Kind)
		mayRound := hasClock && to.Size < microsecondDigits || to.hasMembers() ||
			slices.Contains([]string{"year", "binary", "char"}, to.Base)
		return from.Type == to.Type && (!mayRound || from.Native == nativePrefix+to.Declared)
	})
}

// delegate runs an INSERT of the source's query, in a session that is set up for the query.
func (l *loader) delegate(ctx context.Context, _ *pipeline.Run, insert string) error {
	// The server's own modes stay, since they say how the query is to be read.
	const modes = "'NO_AUTO_VALUE_ON_ZERO,NO_ZERO_DATE,NO_ZERO_IN_DATE'"
	setup := []string{
		"SET sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), " + modes + "), sql_notes = 1",
		// At this level alone the query sees one snapshot of what is committed, and locks none of it.
		"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
	}
	if slices.ContainsFunc(l.Schema, func(c column.Column) bool { return c.Type.Kind == column.TimestampTZ }) {
		setup = append(setup, inUTC)
	}
	session, err := l.db.Prepared(ctx, setup...)
	if err != nil {
		return err
	}
	defer session.Close()
	loaded, err := l.insert(ctx, session, insert)
	if isError(err, logsStatementsOnly) {
		if err := session.Exec(ctx, repeatableRead); err != nil {
			return err
		}
		loaded, err = l.insert(ctx, session, insert)
	}
	l.Loaded.Add(loaded)
	return err
}

// adviseOnZeroDates is for the server's refusal of a date that it was copying by itself.
func (l *loader) adviseOnZeroDates(err error) error {
	const outOfRange, wrongValue = 1264, 1292
	warned, _ := errors.AsType[warning](err)
	isAboutValue := isError(err, outOfRange, wrongValue) || warned.code == outOfRange || warned.code == wrongValue
	if !isAboutValue || !slices.ContainsFunc(l.columns, serverColumn.hasDate) {
		return err
	}
	return &worker.Error{Code: worker.CodeBadInput, Err: err, Hint: zeroDateHint}
}
