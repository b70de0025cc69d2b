package mysql

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"unicode"

	driver "github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/delimited"
	"github.com/vqload/vqload/worker/pipeline"
)

// readAhead spares the encoder a hand-over for each of the driver's small packets.
const readAhead = 512 << 10

// dialectOf refuses the separators that LOAD DATA would misread.
func dialectOf(settings *properties.Settings) (delimited.Dialect, error) {
	d, err := delimited.DialectOf(settings)
	if err != nil {
		return d, err
	}
	refuse := func(p properties.Property[string], why string) error {
		return fmt.Errorf("MySQL cannot load with '%s', which %s; set '%s' to another value",
			properties.SpellSeparator(p.Of(settings)), why, p.KeyFor(settings.Adapter()))
	}
	for _, p := range []properties.Property[string]{properties.FieldSeparator, properties.RowSeparator, properties.QuoteCharacter} {
		if strings.ContainsFunc(p.Of(settings), func(r rune) bool { return r > unicode.MaxASCII }) {
			return d, refuse(p, "is not ASCII")
		}
		if strings.ContainsAny(p.Of(settings), "\\N0\x00") {
			return d, refuse(p, `has a character of the escapes \N and \0`)
		}
	}
	if strings.HasPrefix(d.FieldSeparator, d.RowSeparator) {
		return d, refuse(properties.RowSeparator, "starts the field separator")
	}
	// A bare NULL would be read as one.
	d.Quoting, d.Null, d.Backslashes = delimited.QuoteText, `\N`, true
	return d, nil
}

func (l *loader) chooseFormat() (err error) {
	l.dialect.Printers = map[int]column.Printer{}
	for at, c := range l.Schema {
		switch c.Type.Kind {
		case column.Blob:
			l.dialect.Printers[at] = sqlbase.PrintHex
		case column.Boolean:
			l.dialect.Printers[at] = column.NewPrinter(column.Type{Kind: column.Int})
		case column.Float:
			// The server reads a double and narrows it, so the short form may round twice.
			l.dialect.Printers[at] = column.NewPrinter(column.Type{Kind: column.Double})
		case column.TimestampTZ:
			l.dialect.Printers[at] = column.NewPrinter(column.Type{Kind: column.Timestamp})
		}
	}
	l.format, err = delimited.NewFormat(l.Batches(), l.dialect)
	return err
}

func (l *loader) FillStatement(into adapters.TableName) string {
	if l.Delegated {
		return fmt.Sprintf("INSERT INTO %s (%s)\n%s", into.SQL(l.db), adapters.QuoteAll(l.db, l.Schema.Names()), l.Request.Query)
	}
	if l.upsertsInline() {
		return strings.Join(l.inlineStatements("SELECT ...", "SELECT ..."), ";\n")
	}
	return l.loadData(l.Request.Tag, into)
}

func (l *loader) loadData(reader string, into adapters.TableName) string {
	var fields, conversions []string
	for at, c := range l.columns {
		field, variable := l.db.Quote(c.Name), fmt.Sprintf("@v%d", at)
		switch {
		case c.Type.Kind == column.Blob:
			field, conversions = variable, append(conversions, field+" = UNHEX("+variable+")")
		case c.base == "bit":
			field, conversions = variable, append(conversions, field+" = CAST("+variable+" AS UNSIGNED)")
		}
		fields = append(fields, field)
	}
	if l.Key != nil {
		fields = append(fields, pipeline.OrdinalColumn)
	}
	statement := fmt.Sprintf("LOAD DATA LOCAL INFILE 'Reader::%s' INTO TABLE %s CHARACTER SET utf8mb4 "+
		"FIELDS TERMINATED BY X'%X' ENCLOSED BY X'%X' ESCAPED BY X'5C' LINES TERMINATED BY X'%X' (%s)",
		reader, into.SQL(l.db), l.dialect.FieldSeparator, l.dialect.Quote, l.dialect.RowSeparator, strings.Join(fields, ", "))
	if conversions != nil {
		statement += " SET " + strings.Join(conversions, ", ")
	}
	return statement
}

// Fill streams the rows as they are encoded, unless the user asked for files.
func (l *loader) Fill(ctx context.Context, run *pipeline.Run, into adapters.TableName, session *sqlbase.Session) (int64, error) {
	if l.Delegated {
		loaded, err := l.delegate(ctx, into)
		return loaded, l.adviseOnZeroDates(err)
	}
	if l.upsertsInline() {
		return l.upsertInline(ctx, run, session)
	}
	f := &filling{loader: l, into: into, sessions: l.db.Sessions(ctx, session, l.Setup()...)}
	defer f.sessions.Close()
	send := f.sendStreams
	if l.stagesFiles() {
		send = f.sendFiles
	}
	streams := l.Connections(run, into)
	if l.temporary {
		// A temporary table belongs to one session.
		streams = 1
	}
	err := send(ctx, run, streams)
	return f.loaded.Load(), err
}

func (l *loader) stagesFiles() bool {
	return l.Request.Stage != "" || properties.DelimitedIsSet(l.Request.Settings)
}

// filling is the rows on their way into one table.
type filling struct {
	*loader
	into     adapters.TableName
	sessions *sqlbase.Sessions
	loaded   atomic.Int64
}

func (f *filling) sendStreams(ctx context.Context, run *pipeline.Run, streams int) error {
	return run.Pipe(ctx, f.format, streams, func(ctx context.Context, stream int, fill pipeline.Fill) error {
		return fill.Into(func(rows io.Reader) error {
			// A stream that gets no rows needs no connection.
			ahead := bufio.NewReaderSize(rows, readAhead)
			if _, err := ahead.Peek(1); err != nil {
				// Into returns the reason, unless this is the end.
				return nil
			}
			session, err := f.sessions.Take()
			if err != nil {
				return err
			}
			return f.send(ctx, session, stream, ahead)
		})
	})
}

func (f *filling) sendFiles(ctx context.Context, run *pipeline.Run, streams int) error {
	folder := f.Request.Folder
	files, err := run.Stage(ctx, pipeline.Staging{Format: f.format, Folder: folder})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for stream := range min(streams, len(files)) {
		send := func() error {
			session, err := f.sessions.Take()
			for at := stream; at < len(files) && err == nil; at += streams {
				var in io.ReadCloser
				in, err = folder.Store.Open(ctx, folder.Join(files[at].Name).Path)
				if err == nil {
					err = errors.Join(f.send(ctx, session, stream, f.dialect.Decode(in)), in.Close())
				}
			}
			return err
		}
		group.Go(func() error { return worker.Safely(send) })
	}
	return group.Wait()
}

// send runs one LOAD DATA. When the rows break off the server takes that for
// their end, which is harmless only in a transaction or a work table.
func (f *filling) send(ctx context.Context, session *sqlbase.Session, stream int, rows io.Reader) error {
	name := fmt.Sprintf("%s_%d", f.Request.Tag, stream)
	driver.RegisterReaderHandler(name, func() io.Reader { return bufio.NewReaderSize(rows, readAhead) })
	defer driver.DeregisterReaderHandler(name)
	loaded, err := f.insert(ctx, session, f.loadData(name, f.into))
	f.loaded.Add(loaded)
	return err
}

// insert runs a statement that may neither skip nor change a row, and counts its rows.
func (l *loader) insert(ctx context.Context, session *sqlbase.Session, statement string) (int64, error) {
	result, err := session.Conn.ExecContext(ctx, statement)
	if isError(err, commandNotAllowed, localFilesOff, mariaLocalOff) {
		return 0, errLocalFilesOff
	}
	if err == nil {
		err = checkWarnings(ctx, session)
	}
	if err != nil {
		return 0, fmt.Errorf("table %s: %w", l.Table, err)
	}
	return result.RowsAffected()
}

// These warnings are about a statement, and not about a value.
const deprecatedSyntax, unsafeForBinlog, deprecated = 1287, 1592, 1681

// warning is one that the server gave about a row.
type warning struct {
	code    int
	message string
}

func (w warning) Error() string {
	return fmt.Sprintf("the server would skip or change a row, so nothing was loaded: %s (warning %d)", w.message, w.code)
}

// checkWarnings is needed because LOCAL turns errors into warnings in any
// sql_mode: the server skips repeated keys, and cuts or replaces values.
func checkWarnings(ctx context.Context, session *sqlbase.Session) error {
	var count int
	if err := session.Conn.QueryRowContext(ctx, "SHOW COUNT(*) WARNINGS").Scan(&count); err != nil || count == 0 {
		return err
	}
	rows, err := session.Conn.QueryContext(ctx, "SHOW WARNINGS")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var level, message string
		var code int
		if err := rows.Scan(&level, &code, &message); err != nil {
			return err
		}
		if code != deprecatedSyntax && code != unsafeForBinlog && code != deprecated {
			return warning{code, message}
		}
		count--
	}
	if err := rows.Err(); err != nil || count == 0 {
		return err
	}
	return fmt.Errorf("the server gave %d warnings, so nothing was loaded; raise max_error_count to see them", count)
}
