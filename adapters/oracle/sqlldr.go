package oracle

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/delimited"
	"github.com/vqload/vqload/worker/pipeline"
)

const (
	controlFile, logFile = "load.ctl", "load.log"
	// allFiles stands for the staged files until they have names.
	allFiles = "part-*.dat"
	// numberBytes holds any NUMBER in plain digits.
	numberBytes = 200
	maxQuoted   = 4
)

// sqlLoader loads a work table from staged files, by the direct path.
type sqlLoader struct {
	*loader
	program string
	dialect delimited.Dialect
	format  *delimited.Format
}

func newSQLLoader(l *loader) (s *sqlLoader, err error) {
	s = &sqlLoader{loader: l}
	s.program, err = exec.LookPath(l.db.sqlldr)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; mend it, or remove it to load without sqlldr", sqlldrKey, err)
	}
	s.program, err = filepath.Abs(s.program)
	switch login := l.db.login; {
	case err != nil:
		return nil, err
	case !l.Request.Folder.IsLocal():
		return nil, errors.New("sqlldr reads only local files; give a local staging location, or none")
	case strings.ContainsAny(login.user+login.password, "\"\r\n"):
		return nil, errors.New("sqlldr takes no user or password with a double quote or a line end; remove " + sqlldrKey)
	case login.options.Has(encryption) || login.options.Has(dataIntegrity):
		return nil, errors.New("sqlldr cannot be given the URI's oracle.net encryption parameters; use tcps://, or remove " + sqlldrKey)
	}
	s.dialect, err = dialectOf(l.Request.Settings)
	if err != nil {
		return nil, err
	}
	s.dialect.Printers = map[int]column.Printer{}
	for at, c := range l.columns {
		if c.Type.Kind != column.Text {
			s.dialect.Printers[at] = c.printer()
		}
	}
	s.format, err = delimited.NewFormat(l.Batches(), s.dialect)
	return s, err
}

// dialectOf refuses the separators that sqlldr would misread.
func dialectOf(settings *properties.Settings) (delimited.Dialect, error) {
	d, err := delimited.DialectOf(settings)
	if err != nil {
		return d, err
	}
	refuse := func(p properties.Property[string], why string) error {
		return fmt.Errorf("sqlldr cannot load with '%s', %s; set '%s' to another value",
			properties.FormatSeparator(p.Of(settings)), why, p.KeyFor("oracle"))
	}
	for _, p := range []properties.Property[string]{properties.FieldSeparator, properties.QuoteCharacter} {
		if first, _ := utf8.DecodeRuneInString(p.Of(settings)); unicode.IsSpace(first) {
			return d, refuse(p, "because it skips white space before a quote")
		}
	}
	// Records are cut before fields are, so no quote protects their separator.
	emptyFields := strings.Repeat(d.FieldSeparator, len(d.RowSeparator))
	mayBeInValue := regexp.MustCompile(`[[:alnum:] +.:-]`).MatchString(d.RowSeparator)
	if mayBeInValue || strings.Index(emptyFields+d.RowSeparator, d.RowSeparator) < len(emptyFields) {
		return d, refuse(properties.RowSeparator, "which could appear inside a row")
	}
	d.Quoting = delimited.QuoteText
	return d, nil
}

func (s *sqlLoader) checks() []pipeline.Check {
	separator := []byte(s.dialect.RowSeparator)
	test := column.EachValue(func(value []byte) bool { return !bytes.Contains(value, separator) },
		fmt.Sprintf("holds the row separator, where sqlldr would cut it; set '%s' to another value",
			properties.RowSeparator.KeyFor("oracle")))
	checks := s.format.Checks()
	for at, c := range s.Schema {
		if c.Type.Kind == column.Text {
			checks = append(checks, pipeline.Check{Column: at, Test: test})
		}
	}
	return checks
}

// infile is the line of a control file that names a data file.
func (s *sqlLoader) infile(name string) string {
	return fmt.Sprintf(`INFILE '%s' "str X'%X'"`, name, s.dialect.RowSeparator)
}

// load returns the step that runs sqlldr, whose SQL is the control file.
func (s *sqlLoader) load(into adapters.TableName) adapters.Step {
	fields := make([]string, len(s.columns))
	for at, c := range s.columns {
		// A field is cut off at 255 bytes unless it is given a size.
		form := fmt.Sprintf("CHAR(%d)", max(c.Type.Length*utf8.UTFMax, numberBytes))
		if typeName, mask, _ := c.textForm(); mask != "" {
			form = typeName + ` "` + mask + `"`
		}
		fields[at] = "  " + s.db.Quote(c.Name) + " " + form
	}
	lines := []string{
		"OPTIONS (DIRECT=TRUE, ERRORS=0, READSIZE=20000000)", "LOAD DATA", "CHARACTERSET AL32UTF8", s.infile(allFiles),
		"APPEND", "PRESERVE BLANKS", "INTO TABLE " + into.SQL(s.db),
		fmt.Sprintf("FIELDS TERMINATED BY X'%X' OPTIONALLY ENCLOSED BY X'%X'", s.dialect.FieldSeparator, s.dialect.Quote),
		"TRAILING NULLCOLS", "(", strings.Join(fields, ",\n"), ")",
	}
	return adapters.Step{SQL: strings.Join(lines, "\n"), Do: func(ctx context.Context, run *pipeline.Run, control string) error {
		return s.fill(ctx, run, into, control)
	}}
}

// fill counts the table itself, rather than trust the log.
func (s *sqlLoader) fill(ctx context.Context, run *pipeline.Run, into adapters.TableName, control string) error {
	staged, err := run.Stage(ctx, pipeline.Staging{Format: s.format, Folder: s.Request.Folder})
	if err != nil || run.Written() == 0 {
		return err
	}
	infiles := make([]string, len(staged))
	for i, file := range staged {
		name, err := s.inUTF8(file.Name)
		if err != nil {
			return err
		}
		infiles[i] = s.infile(name)
	}
	control = strings.Replace(control, s.infile(allFiles), strings.Join(infiles, "\n"), 1)
	if err := os.WriteFile(s.path(controlFile), []byte(control+"\n"), 0o600); err != nil {
		return err
	}
	if err := s.execute(ctx); err != nil {
		return fmt.Errorf("table %s: %w", s.Table, err)
	}
	var loaded int64
	err = s.db.Row(ctx, "SELECT COUNT(*) FROM "+into.SQL(s.db), &loaded)
	s.Loaded.Add(loaded)
	return err
}

func (s *sqlLoader) path(file string) string {
	return filepath.Join(filepath.FromSlash(s.Request.Folder.Path), file)
}

// inUTF8 decodes a copy of a file in another encoding, since Oracle's character
// sets match few of the others in every character.
func (s *sqlLoader) inUTF8(name string) (string, error) {
	if s.dialect.Charset.IsUTF8() {
		return name, nil
	}
	in, err := os.Open(s.path(name))
	if err != nil {
		return "", err
	}
	defer in.Close()
	out, err := os.OpenFile(s.path("utf8-"+name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(out, s.dialect.Decode(in))
	return "utf8-" + name, cmp.Or(err, out.Close())
}

// execute answers sqlldr's prompt with the login, which so appears neither in
// the list of processes nor in a file.
func (s *sqlLoader) execute(ctx context.Context) error {
	login := s.db.login
	command := exec.CommandContext(ctx, s.program, "control="+controlFile, "log="+logFile, "silent=header,feedback")
	command.Dir, command.WaitDelay = s.path(""), 5*time.Second
	command.Env = append(command.Environ(), "NLS_LANG=AMERICAN_AMERICA.AL32UTF8", "NLS_NUMERIC_CHARACTERS=.,", "NLS_CALENDAR=GREGORIAN")
	command.Stdin = strings.NewReader(fmt.Sprintf("%s/\"%s\"@%s\n", login.user, login.password, login.descriptor))
	output, err := command.CombinedOutput()
	exit, ended := errors.AsType[*exec.ExitError](err)
	if !ended || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	// There is no log when sqlldr fails early.
	log, _ := os.ReadFile(s.path(logFile))
	complaint := regexp.MustCompile(`(?m)(SQL\*Loader-\d+|ORA-\d+|LRM-\d+|^Record \d+).*`)
	said := complaint.FindAllString(string(output)+"\n"+string(log), maxQuoted)
	reason := cmp.Or(strings.Join(said, "; "), strings.TrimSpace(string(output)), "it gave no reason")
	if login.password != "" {
		reason = strings.ReplaceAll(reason, login.password, properties.Mask)
	}
	return fmt.Errorf("sqlldr %s (%w), so nothing was loaded: %s", describeExit(exit.ExitCode()), exit, reason)
}

func describeExit(exitCode int) string {
	switch exitCode {
	case 1:
		return "failed"
	case 2:
		return "rejected or discarded rows, or stopped early"
	case 3, 4:
		return "met an error of the operating system"
	}
	return "ended unexpectedly"
}
